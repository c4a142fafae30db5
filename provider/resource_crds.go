package provider

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/install"
)

var (
	_ resource.ResourceWithModifyPlan  = (*crdsResource)(nil)
	_ resource.ResourceWithImportState = (*crdsResource)(nil)
)

// installation is what joiner_crds stands for, in messages and in the notes of a run.
const installation = "The installation"

type crdsResource struct{ configured }

func (*crdsResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_crds"
}

func (*crdsResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "The CustomResourceDefinitions of pools, claims, classes, overlays and buffers. They follow the provider's release and never move back.\n\n" +
			"~> **Destroying this resource drains and terminates every node that Joiner launched**, and deletes all pools and classes, " +
			"those made with kubectl too. It refuses while a pool that this state does not manage runs workloads. Replacing it within a cluster removes nothing.",
		Attributes: map[string]schema.Attribute{
			"id":           importIDAttribute("<cluster_name>"),
			"cluster_name": clusterNameAttribute(),
			adopt:          adoptAttribute(),
			"drain_timeout": drainTimeoutAttribute("On destroy, how long the drain may go without a pod leaving before the remaining nodes are terminated, " +
				"past disruption budgets and `do-not-disrupt`. Default: `5m`, or half of the delete timeout if that is less."),
			forceDestroy: schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Let a destroy end the workloads of pools that this state does not manage, such as those made with kubectl. " +
					"It does not override `deletion_protection`. Apply it before the destroy. Default: `false`.",
			},
			"takeover": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Adopt an installation of Karpenter 0.33 or later: save its objects, stop its controller, and move its CRDs and objects forward in place. " +
					"Set it on `joiner_controller` too. Without it, the plan fails if Karpenter is installed. See the guide to migrating.",
			},
			"controller_role_arn": textOption("With `takeover`, the role of Joiner's controller. Karpenter is not stopped unless that role may pass the node roles of the existing classes.",
				roleARN(), stringvalidator.AlsoRequires(path.MatchRoot("takeover"))),
			"version": schema.StringAttribute{
				Computed:            true,
				MarkdownDescription: "The release that the CRDs are from. Pass it to the controller's `crds_version`.",
			},
			"names":    schema.ListAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "The names of the CRDs."},
			"drift":    clusterDriftAttribute(),
			"timeouts": clusterTimeoutsAttribute(ctx),
		},
	}
}

func (r *crdsResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	noteSuccessor(ctx, req, resp)
	before, name := stringAttribute(req.State.Raw, "cluster_name"), stringAttribute(req.Plan.Raw, "cluster_name")
	if before != "" {
		r.provider.noteInState(before, installation)
	}
	if before != "" && before != name {
		r.planRemoval(ctx, req, &resp.Diagnostics)
	}
	if req.Plan.Raw.IsNull() || before != "" && before != name {
		return
	}

	planned := map[string]any{"drift": []string{}, "names": install.CRDNames()}
	if before != "" {
		installed, _ := compat.ParseVersion(stringAttribute(req.State.Raw, "version"))
		planned["version"] = crdsAfterApply(installed).String()
	} else if cluster := r.provider.clusterAtPlan(ctx, name, &resp.Diagnostics); cluster != nil {
		// A cluster that cannot be read now is checked at apply.
		if managed, _ := cluster.Managed(ctx); managed && !mayAdopt(req.Plan.Raw) && !r.provider.inState(name, installation) {
			refuseAdoption(installation, name, &resp.Diagnostics)
		}
		if state, err := cluster.ReadCRDs(ctx); err == nil {
			planned["version"] = crdsAfterApply(state.Release).String()
			if !mayTakeOver(req.Plan.Raw) {
				refuseKarpenter(ctx, cluster, state.Foreign, true, &resp.Diagnostics)
			}
		}
	}
	setAttributes(ctx, &resp.Plan, planned, &resp.Diagnostics)
	if mayTakeOver(req.Plan.Raw) && !resp.Plan.Raw.Equal(req.State.Raw) {
		r.provider.planTakeover(ctx, req.Plan.Raw, &resp.Diagnostics)
	}
}

func crdsAfterApply(installed *compat.Version) *compat.Version {
	if installed != nil && installed.GreaterThan(compat.Current()) {
		return installed
	}
	return compat.Current()
}

func (r *crdsResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.Plan.Raw, "create"))
	defer cancel()
	name := stringAttribute(req.Plan.Raw, "cluster_name")
	var managed, running bool
	cluster, err := r.provider.clusterWhenReady(ctx, name)
	if err == nil {
		managed, err = cluster.Managed(ctx)
	}
	if err == nil {
		running, err = cluster.HasInstallation(ctx)
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot connect to cluster "+name, err)
		return
	}
	if managed && !mayAdopt(req.Plan.Raw) {
		refuseAdoption(installation, name, &resp.Diagnostics)
		return
	}
	r.apply(ctx, "create", req.Plan, &resp.State, &resp.Diagnostics)
	switch {
	case resp.Diagnostics.HasError() && running:
		// Saved, it would be tainted, and a destroy would take nodes that this state never ran.
		resp.State.RemoveResource(ctx)
	case resp.Diagnostics.HasError():
	case running:
		r.provider.takeOwnership(ctx, cluster, install.InstallationMarker(), resp.Private, &resp.Diagnostics)
	default:
		if err := cluster.SetManaged(ctx, false); err != nil {
			addError(&resp.Diagnostics, "Cannot install the CRDs", err)
		}
	}
}

func (r *crdsResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.apply(ctx, "update", req.Plan, &resp.State, &resp.Diagnostics)
}

func (r *crdsResource) apply(ctx context.Context, operation string, plan tfsdk.Plan, state *tfsdk.State, diags *diag.Diagnostics) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(plan.Raw, operation))
	defer cancel()
	name := stringAttribute(plan.Raw, "cluster_name")
	cluster, err := r.provider.clusterWhenReady(ctx, name)
	if err != nil {
		addError(diags, "Cannot connect to cluster "+name, err)
		return
	}
	if mayTakeOver(plan.Raw) {
		if takeOver(ctx, cluster, plan.Raw, diags); diags.HasError() {
			return
		}
	}
	found, err := cluster.ReadCRDs(ctx)
	if err != nil {
		addError(diags, "Cannot read the CRDs", err)
		return
	}
	// CRDs that are in the state are ours even if an outside edit removed our mark.
	if operation == "update" {
		found.Foreign = nil
	}
	if len(found.Drift) > 0 || operation == "create" {
		if refuseKarpenter(ctx, cluster, found.Foreign, true, diags); diags.HasError() {
			return
		}
	}
	if err = cluster.InstallCRDs(ctx); err != nil {
		addError(diags, "Cannot install the CRDs", err)
	}
	// A creation that fails halfway is saved, so that a destroy removes what it wrote. After a takeover that would be
	// nodes which Joiner never ran.
	if err == nil || operation == "create" && !mayTakeOver(plan.Raw) {
		state.Raw = plan.Raw
		release := cmp.Or(stringAttribute(plan.Raw, "version"), crdsAfterApply(found.Release).String())
		setAttributes(ctx, state, map[string]any{"id": name, "version": release, "names": install.CRDNames(), "drift": []string{}}, diags)
	}
}

func (r *crdsResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	name := stringAttribute(req.State.Raw, "cluster_name")
	r.provider.noteInState(name, installation)
	cluster, gone := r.provider.clusterToRefresh(ctx, name, &resp.Diagnostics)
	if gone {
		// Instances outlive their cluster. The resource stays in the state so that its Delete can terminate them.
		setAttributes(ctx, &resp.State, map[string]any{"drift": []string{fmt.Sprintf("cluster %s does not exist", name)}}, &resp.Diagnostics)
	}
	if cluster == nil {
		return
	}
	state, err := cluster.ReadCRDs(ctx)
	if err == nil && mayTakeOver(req.State.Raw) {
		var running []string
		running, err = cluster.OtherControllers(ctx)
		for _, controller := range running {
			state.Drift = append(state.Drift, controller+" is not stopped")
		}
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot read the CRDs", err)
		return
	}
	r.provider.warnOfRetirements(ctx, cluster, &resp.Diagnostics)
	values := map[string]any{"drift": state.Drift, "names": install.CRDNames()}
	if state.Release != nil {
		values["version"] = state.Release.String()
	}
	setAttributes(ctx, &resp.State, values, &resp.Diagnostics)
}

func (r *crdsResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	var state install.CRDState
	var marker *install.Object
	cluster, err := r.provider.cluster(ctx, req.ID)
	if err == nil {
		state, err = cluster.ReadCRDs(ctx)
	}
	if err == nil {
		marker, err = cluster.Get(ctx, install.InstallationMarker())
	}
	switch {
	case err != nil:
		addError(&resp.Diagnostics, "Cannot import the CRDs of cluster "+req.ID, err)
	case len(state.Foreign) > 0:
		refuseKarpenter(ctx, cluster, state.Foreign, true, &resp.Diagnostics)
	case state.Release == nil:
		resp.Diagnostics.AddError("Nothing to import", fmt.Sprintf("Cluster %q has none of Joiner's CRDs.", req.ID))
	default:
		setAttributes(ctx, &resp.State, map[string]any{"id": req.ID, "cluster_name": req.ID}, &resp.Diagnostics)
		if marker != nil {
			shareOwnership(ctx, marker, resp.Private, &resp.Diagnostics)
		}
	}
}
