package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/internal/install/takeover"
)

var (
	_ resource.ResourceWithValidateConfig = (*controllerResource)(nil)
	_ resource.ResourceWithModifyPlan     = (*controllerResource)(nil)
	_ resource.ResourceWithImportState    = (*controllerResource)(nil)
)

type controllerResource struct{ configured }

func (*controllerResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_controller"
}

// installedController returns nil for a cluster without Joiner's controller.
func installedController(ctx context.Context, cluster *install.Cluster) (*controllerConfig, error) {
	record, err := cluster.Installed(ctx)
	if err != nil || record == "" {
		return nil, err
	}
	// A record that an outside edit has spoilt is as good as none, and the next apply rewrites it.
	if config, err := parseControllerRecord(record); err == nil && config.Namespace != "" && config.ServiceAccount != "" {
		return &config, nil
	}
	return nil, nil
}

// restoreRecord makes the state describe an installed controller.
func restoreRecord(ctx context.Context, config controllerConfig, cluster string, state *tfsdk.State, diags *diag.Diagnostics) {
	// A later release may have recorded attributes that this one lacks.
	options := tfprotov6.UnmarshalOpts{ValueFromJSONOpts: tftypes.ValueFromJSONOpts{IgnoreUndefinedAttributes: true}}
	raw, err := tfprotov6.RawState{JSON: []byte(config.record)}.UnmarshalWithOpts(state.Schema.Type().TerraformType(ctx), options)
	if err != nil {
		addError(diags, "Cannot read the installed controller's configuration", err)
		return
	}
	state.Raw = raw
	setAttributes(ctx, state, map[string]any{"id": cluster, "cluster_name": cluster, "drift": []string{}}, diags)
}

func (r *controllerResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.apply(ctx, "create", req.Plan, &resp.State, resp.Private, &resp.Diagnostics)
}

func (r *controllerResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.apply(ctx, "update", req.Plan, &resp.State, resp.Private, &resp.Diagnostics)
}

// apply keeps state true at each step. State and an error taint a new resource, which is harmless here: its
// replacement is applied in place.
func (r *controllerResource) apply(ctx context.Context, operation string, plan tfsdk.Plan, state *tfsdk.State, private privateState, diags *diag.Diagnostics) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(plan.Raw, operation))
	defer cancel()
	name := stringAttribute(plan.Raw, "cluster_name")
	var running *controllerConfig
	cluster, err := r.provider.clusterWhenReady(ctx, name)
	if err == nil {
		running, err = installedController(ctx, cluster)
	}
	if err != nil {
		addError(diags, "Cannot connect to cluster "+name, err)
		return
	}
	if running != nil && state.Raw.IsNull() {
		restoreRecord(ctx, *running, name, state, diags)
	} else if prior, err := controllerConfigOf(state.Raw); running == nil && !state.Raw.IsNull() && err == nil {
		running = &prior
	}

	config, err := r.complete(ctx, &plan, stringAttribute(state.Raw, "resolved_version"), cluster, diags)
	if err != nil {
		addError(diags, "Cannot choose the controller's release", err)
		return
	}
	// The plan has shown the warnings.
	var found diag.Diagnostics
	check := controllerCheck{provider: r.provider, cluster: cluster, config: config, diags: &found, refuses: true}
	check.beforeWriting(ctx)
	if diags.Append(found.Errors()...); diags.HasError() {
		return
	}

	wanted, err := config.controller(cluster.Region())
	var previous *install.Controller
	if err == nil && running != nil {
		previous = new(install.Controller)
		*previous, err = running.controller(cluster.Region())
	}
	if err != nil {
		addError(diags, "Invalid controller configuration", err)
		return
	}
	if !config.observes() {
		if err := takeover.New(cluster).Admit(ctx, wanted); err != nil {
			addError(diags, "Cannot take Karpenter's lease and service account", err)
			return
		}
	}
	outcome, err := cluster.InstallController(ctx, wanted, previous)
	if err == nil || previous == nil {
		state.Raw = plan.Raw
		setPrivate(ctx, private, rewritesKey, outcome.Rewritten, diags)
	}
	if err != nil {
		addError(diags, "Cannot start the controller", explainRollout(ctx, check, outcome, err))
	} else if outcome.Shortfall != "" {
		diags.AddWarning("The controller runs with fewer replicas than asked for", outcome.Shortfall)
	}
}

// complete fills in what the plan could not know.
func (r *controllerResource) complete(ctx context.Context, plan *tfsdk.Plan, installed string, cluster *install.Cluster, diags *diag.Diagnostics) (controllerConfig, error) {
	config, err := controllerConfigOf(plan.Raw)
	if err == nil && config.ResolvedVersion == "" {
		config.ResolvedVersion, err = r.resolve(config, installed, cluster)
	}
	if err != nil {
		return config, err
	}
	setAttributes(ctx, plan, map[string]any{
		"id": cluster.Name, "drift": []string{}, "resolved_version": config.ResolvedVersion, "image": config.image(config.ResolvedVersion),
	}, diags)
	return controllerConfigOf(plan.Raw)
}

func explainRollout(ctx context.Context, check controllerCheck, outcome install.Outcome, err error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	var notes []string
	if errors.Is(err, install.ErrNotReady) {
		notes = append(notes, cmp.Or(check.identityProblem(ctx), "Correct the cause, then apply again."))
	}
	if outcome.Restored {
		notes = append(notes, "The previous configuration was put back, and no node was touched.")
	}
	return fmt.Errorf("%w%s", err, strings.Join(append([]string{""}, notes...), "\n\n"))
}

func (r *controllerResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	cluster, gone := r.provider.clusterToRefresh(ctx, stringAttribute(req.State.Raw, "cluster_name"), &resp.Diagnostics)
	if gone {
		resp.State.RemoveResource(ctx)
	}
	if cluster == nil {
		return
	}
	var drift []string
	controller, err := controllerInState(req.State, cluster)
	if err == nil {
		drift, err = cluster.ControllerDrift(ctx, controller)
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot read the controller", err)
		return
	}
	rewritten := getPrivate[[]string](ctx, req.Private, rewritesKey)
	drift = slices.DeleteFunc(drift, func(difference string) bool { return slices.Contains(rewritten, difference) })
	setAttributes(ctx, &resp.State, map[string]any{"drift": drift}, &resp.Diagnostics)
}

func controllerInState(state tfsdk.State, cluster *install.Cluster) (install.Controller, error) {
	config, err := controllerConfigOf(state.Raw)
	if err != nil {
		return install.Controller{}, err
	}
	return config.controller(cluster.Region())
}

func (r *controllerResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if hasSuccessor(ctx, req) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "delete"))
	defer cancel()
	cluster, _ := r.provider.clusterToClear(ctx, stringAttribute(req.State.Raw, "cluster_name"), &resp.Diagnostics)
	if cluster == nil {
		return
	}
	controller, err := controllerInState(req.State, cluster)
	if err == nil {
		err = cluster.UninstallController(ctx, controller)
	}
	if err == nil && !controller.Observes() {
		err = takeover.New(cluster).HandBack(ctx)
	}
	if err != nil && !errors.Is(err, install.ErrNoCluster) {
		addError(&resp.Diagnostics, "Cannot remove the controller", err)
	}
}

func (r *controllerResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	var running *controllerConfig
	cluster, err := r.provider.cluster(ctx, req.ID)
	if err == nil {
		running, err = installedController(ctx, cluster)
	}
	if err == nil && running == nil {
		err = errors.New("it has no Deployment of Joiner's controller")
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot import the controller of cluster "+req.ID, err)
		return
	}
	restoreRecord(ctx, *running, req.ID, &resp.State, &resp.Diagnostics)
}
