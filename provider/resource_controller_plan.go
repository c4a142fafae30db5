package provider

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/spf13/pflag"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/settings"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/preview"
)

func (r *controllerResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	noteSuccessor(ctx, req, resp)
	r.provider.noteLimit(req.State.Raw, req.Plan.Raw)
	// A move to another cluster is planned again, as a creation.
	before := stringAttribute(req.State.Raw, "cluster_name")
	if req.Plan.Raw.IsNull() || before != "" && before != stringAttribute(req.Plan.Raw, "cluster_name") {
		return
	}
	if before != "" {
		r.provider.noteInState(before, controllerNote)
	}
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.Plan.Raw, "read"))
	defer cancel()
	config, err := controllerConfigOf(req.Plan.Raw)
	if err != nil {
		addError(&resp.Diagnostics, "Invalid controller configuration", err)
		return
	}
	cluster := r.provider.clusterAtPlan(ctx, config.ClusterName, &resp.Diagnostics)
	var running *controllerConfig
	runningKnown := !req.State.Raw.IsNull()
	if runningKnown {
		// What Terraform has saved always parses.
		prior, _ := controllerConfigOf(req.State.Raw)
		running = &prior
	} else if cluster != nil {
		running, err = installedController(ctx, cluster)
		if runningKnown = err == nil; running != nil {
			r.checkAdoption(ctx, cluster, *running, config, req.Config.Raw, &resp.Diagnostics)
		}
	}
	config.ResolvedVersion = r.planRelease(ctx, config, cluster, running.release(), runningKnown, req, resp)
	planInherited(ctx, req, resp)
	planRoleID(ctx, config, cluster, req, resp)
	reportMistakes("joiner_controller", req.Plan.Raw, !resp.Plan.Raw.Equal(req.State.Raw), &resp.Diagnostics)
	if cluster != nil {
		r.checkPlan(ctx, config, cluster, running, req, resp)
		reportActivity(ctx, cluster, config, &resp.Diagnostics)
	}
}

// planRelease plans the computed attributes. It returns the release, or "" if that cannot be chosen yet. cluster may be nil.
func (r *controllerResource) planRelease(ctx context.Context, config controllerConfig, cluster *install.Cluster, installed string, installedKnown bool,
	req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) string {
	var version string
	request, _ := compat.ParseRequest(config.Version)
	imagesKnown := fullyKnown(req.Plan.Raw, "image_digests")
	decidable := request.Exact != nil || installedKnown && (request.Constraint == nil || cluster != nil)
	if decidable && rawAttribute(req.Plan.Raw, "version").IsKnown() && (request.Constraint == nil || imagesKnown) {
		var err error
		if version, err = r.resolve(config, installed, cluster); err != nil {
			resp.Diagnostics.AddError("No release meets the version constraint", err.Error())
		} else if err = config.checkImage(version); err != nil && imagesKnown {
			addError(&resp.Diagnostics, "The controller has no image to run", err)
		}
	}
	planned := map[string]any{"drift": []string{}, "resolved_version": types.StringUnknown(), "image": types.StringUnknown()}
	if version != "" {
		planned["resolved_version"] = version
		if config.ImageRepository != "" && imagesKnown && rawAttribute(req.Plan.Raw, "image_digest").IsKnown() {
			planned["image"] = config.image(version)
		}
	}
	setAttributes(ctx, &resp.Plan, planned, &resp.Diagnostics)
	return version
}

func (r *controllerResource) checkPlan(ctx context.Context, config controllerConfig, cluster *install.Cluster, running *controllerConfig, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	changes := !resp.Plan.Raw.Equal(req.State.Raw)
	known := func(names ...string) bool { return fullyKnown(req.Plan.Raw, names...) }
	check := controllerCheck{provider: r.provider, cluster: cluster, config: config, installed: running.release(), diags: &resp.Diagnostics, refuses: known("allow_findings") && changes}
	check.kubernetes()
	check.features()
	if release, err := compat.ParseVersion(config.ResolvedVersion); err == nil && release.LessThan(compat.Current()) {
		check.report(compat.CheckOlder(release)...)
	} else {
		r.provider.note(factCurrentRelease, cluster.Name, "")
	}
	if known("crds_version") {
		check.crds(ctx, config.CRDsVersion)
	}
	if known("interruption_queue") {
		check.role(ctx)
	}
	if changes {
		r.previewSettings(ctx, req.State.Raw, resp.Plan.Raw, &resp.Diagnostics)
		check.monitor(ctx, false)
		if config.observes() {
			check.besideKarpenter(ctx, true)
		} else if mayTakeOver(req.Plan.Raw) {
			if mayInherit(running) {
				check.describeInheritance(ctx, req.Plan.Raw)
			}
		} else if known("mode") {
			refuseKarpenter(ctx, cluster, nil, true, &resp.Diagnostics)
		}
		if known("namespace", "identity", "labels", "pod_labels", "replicas", "node_selector", "tolerations", "affinity") {
			check.placement(ctx)
		}
	}
}

// resolve needs the cluster only for a constraint.
func (r *controllerResource) resolve(config controllerConfig, installed string, cluster *install.Cluster) (string, error) {
	request, err := compat.ParseRequest(config.Version)
	if err != nil {
		return "", err
	}
	var kubernetes compat.Kubernetes
	if request.Constraint != nil {
		if kubernetes, err = compat.ParseKubernetes(cluster.Version); err != nil {
			return "", err
		}
	}
	running, _ := compat.ParseVersion(installed)
	version, err := config.published(r.provider.releases()).Resolve(request, running, kubernetes)
	if err != nil {
		return "", err
	}
	return version.String(), nil
}

// previewSettings covers all that a change of the controller can do to nodes: a new release replaces none.
func (r *controllerResource) previewSettings(ctx context.Context, prior, planned tftypes.Value, diags *diag.Diagnostics) {
	if prior.IsNull() {
		return
	}
	before, errBefore := controllerSettings(prior)
	after, errAfter := controllerSettings(planned)
	known := fullyKnown(planned, "settings", "env", "feature_gates")
	// Settings that cannot be read are refused by validation.
	if known && (errors.Join(errBefore, errAfter) != nil || !preview.SettingsMatter(before, after)) {
		return
	}
	r.provider.previewChange(ctx, nodeChange{
		title: "the controller", planned: planned, known: known,
		try: func(cluster preview.Cluster) (*preview.Impact, error) {
			return cluster.EditSettings(ctx, before, after)
		},
		spell: func(setting string) string { return setting },
	}, diags)
}

func controllerSettings(attributes tftypes.Value) (*settings.Settings, error) {
	config, err := controllerConfigOf(attributes)
	if err != nil {
		return nil, err
	}
	controller, err := config.controller("")
	if err != nil {
		return nil, err
	}
	var environ []string
	for name, value := range controller.Env {
		environ = append(environ, name+"="+value)
	}
	flags := pflag.NewFlagSet("controller", pflag.ContinueOnError)
	found := settings.Bind(flags)
	_, err = found.Resolve(flags, environ)
	return found, err
}
