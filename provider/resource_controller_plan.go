package provider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/infra"
	"joiner.dev/joiner/internal/install"
)

func (r *controllerResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	noteSuccessor(ctx, req, resp)
	// A move to another cluster is planned again, as a creation.
	before := stringAttribute(req.State.Raw, "cluster_name")
	if req.Plan.Raw.IsNull() || before != "" && before != stringAttribute(req.Plan.Raw, "cluster_name") {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.Plan.Raw, "read"))
	defer cancel()
	config, err := controllerConfigOf(req.Plan.Raw)
	if err != nil {
		addError(&resp.Diagnostics, "Invalid controller configuration", err)
		return
	}
	cluster := r.provider.clusterAtPlan(ctx, config.ClusterName, &resp.Diagnostics)
	installed, installedKnown := stringAttribute(req.State.Raw, "resolved_version"), before != ""
	if before == "" && cluster != nil {
		running, err := installedController(ctx, cluster)
		if installedKnown = err == nil; running != nil {
			installed = running.ResolvedVersion
			resp.Diagnostics.AddWarning("Joiner is already installed in cluster "+cluster.Name,
				fmt.Sprintf("Release %s is in namespace %s. This resource updates it in place, and its nodes are kept.", installed, running.Namespace))
		}
	}

	config.ResolvedVersion = ""
	request, _ := compat.ParseRequest(config.Version)
	decidable := request.Exact != nil || installedKnown && (request.Constraint == nil || cluster != nil)
	if decidable && rawAttribute(req.Plan.Raw, "version").IsKnown() {
		if config.ResolvedVersion, err = r.resolve(config, installed, cluster); err != nil {
			addErrorOrWarning(&resp.Diagnostics, refusesPlan(true), "No release meets the version constraint", err.Error())
		}
	}
	planned := map[string]any{"drift": []string{}, "resolved_version": types.StringUnknown(), "image": types.StringUnknown()}
	if config.ResolvedVersion != "" {
		planned["resolved_version"] = config.ResolvedVersion
		if config.ImageRepository != "" && rawAttribute(req.Plan.Raw, "image_digest").IsKnown() {
			planned["image"] = config.image(config.ResolvedVersion)
		}
	}
	setAttributes(ctx, &resp.Plan, planned, &resp.Diagnostics)
	if cluster == nil {
		return
	}

	changes := !resp.Plan.Raw.Equal(req.State.Raw)
	known := func(names ...string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return !rawAttribute(req.Plan.Raw, name).IsFullyKnown() })
	}
	check := controllerCheck{provider: r.provider, cluster: cluster, config: config, diags: &resp.Diagnostics, refuses: known("allow_findings") && refusesPlan(changes)}
	check.kubernetes()
	if known("crds_version") {
		check.crds(ctx, config.CRDsVersion)
	}
	// With the controller unchanged, this may be the very plan that repairs its role or removes Karpenter.
	check.refuses = check.refuses && changes
	if known("interruption_queue") {
		check.role(ctx)
	}
	if changes {
		r.previewSettings(ctx, req.State.Raw, req.Plan.Raw, &resp.Diagnostics)
		check.monitor(ctx, false)
		if config.observes() {
			check.besideKarpenter(ctx, refusesPlan(true))
		} else if mayTakeOver(req.Plan.Raw) {
			check.settingsLost(ctx, req.Plan.Raw)
		} else if known("mode") {
			refuseKarpenter(ctx, cluster, nil, refusesPlan(true), &resp.Diagnostics)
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
	version, err := r.provider.releases().Resolve(request, running, kubernetes)
	if err != nil {
		return "", err
	}
	return version.String(), nil
}

// controllerCheck holds the checks that run at plan, as far as they can, and again at apply before any write.
type controllerCheck struct {
	provider *providerData
	cluster  *install.Cluster
	config   controllerConfig
	diags    *diag.Diagnostics
	// refuses is false where findings may only warn.
	refuses bool
}

func (c controllerCheck) report(findings ...compat.Finding) {
	for _, finding := range findings {
		override := fmt.Sprintf("To go ahead regardless, add %q to allow_findings.", finding.ID)
		allowed := slices.Contains(c.config.AllowFindings, finding.ID)
		if allowed {
			override = fmt.Sprintf("This is a warning because allow_findings has %q.", finding.ID)
		}
		addErrorOrWarning(c.diags, c.refuses && !allowed && finding.Severity == compat.Error,
			finding.Summary, finding.Detail+"\n\n"+finding.Remedy+" "+override)
	}
}

func (c controllerCheck) skipped(what string, err error) {
	c.diags.AddWarning("Could not check "+what, infra.Explain(err))
}

func (c controllerCheck) kubernetes() {
	release, err := compat.ParseVersion(c.config.ResolvedVersion)
	if err != nil {
		c.diags.AddWarning("The version check will run at apply", "The controller's version is not known yet.")
		return
	}
	kubernetes, err := compat.ParseKubernetes(c.cluster.Version)
	if err != nil {
		addErrorOrWarning(c.diags, c.refuses, "Cannot read the cluster's Kubernetes version", err.Error())
		return
	}
	c.report(c.provider.releases().CheckKubernetes(release, kubernetes)...)
}

// crds checks the release that the CRDs are planned to have or, if that is empty, the one that they have.
func (c controllerCheck) crds(ctx context.Context, planned string) {
	crds, _ := compat.ParseVersion(planned)
	if crds == nil {
		state, err := c.cluster.ReadCRDs(ctx)
		if err != nil {
			c.skipped("the CRDs", err)
		}
		crds = state.Release
	}
	if release, err := compat.ParseVersion(c.config.ResolvedVersion); err == nil && crds != nil {
		c.report(c.provider.releases().CheckCRDs(release, crds)...)
	}
}

func (c controllerCheck) role(ctx context.Context) {
	clients, err := c.provider.clients(ctx)
	if c.config.RoleARN == "" || err != nil {
		return
	}
	missing, err := clients.MissingActions(ctx, c.config.RoleARN, infra.ControllerAccess{Cluster: c.cluster.Name, Queue: c.config.InterruptionQueue})
	if err != nil {
		c.skipped("the controller's role", err)
	} else if len(missing) > 0 {
		c.report(compat.Finding{
			ID: compat.RoleLacksActions, Severity: compat.Error,
			Summary: "The controller's role lacks actions that it needs",
			Detail:  fmt.Sprintf("%s is not allowed %s.", c.config.RoleARN, strings.Join(missing, ", ")),
			Remedy:  "Grant them first; the joiner_controller_policy data source has the documents.",
		})
	}
}

func (c controllerCheck) placement(ctx context.Context) {
	controller, err := c.config.controller("")
	if err != nil || controller.Replicas == 0 {
		return
	}
	profile, errFargate := c.cluster.FargateProfile(ctx, controller)
	if profile != "" {
		if c.config.Identity == identityPod {
			c.report(compat.Finding{
				ID: compat.PodIdentityOnFargate, Severity: compat.Error,
				Summary: "Pod Identity does not work on Fargate",
				Detail:  fmt.Sprintf("The Fargate profile %q selects the controller's pods, so they would have no AWS credentials.", profile),
				Remedy:  `Set identity = "irsa", here and on the controller's role.`,
			})
		}
		return
	}
	hosts, err := c.cluster.Hosts(ctx, controller)
	if err != nil {
		c.skipped("where the controller can run", err)
	} else if hosts < int(controller.Replicas) {
		detail := fmt.Sprintf("Its selector, affinity and tolerations admit %s, for %s. It cannot launch its own nodes: give it a node group or a Fargate profile, "+
			"or change its placement or replicas. This is harmless if the same apply adds them first.", counted(hosts, "node"), counted(int(controller.Replicas), "replica"))
		if errFargate != nil {
			detail += fmt.Sprintf("\n\nFargate profiles could not be read: %v.", errFargate)
		}
		c.diags.AddWarning("The controller has too few nodes to run on", detail)
	}
	if problem := c.missingAgent(ctx); problem != "" {
		c.diags.AddWarning("The controller may get no AWS credentials", problem)
	}
}

// missingAgent says nothing if the add-ons cannot be read.
func (c controllerCheck) missingAgent(ctx context.Context) string {
	clients, err := c.provider.clients(ctx)
	if err != nil || c.config.Identity != identityPod {
		return ""
	}
	if installed, err := clients.HasPodIdentityAgent(ctx, c.cluster.Name); err != nil || installed {
		return ""
	}
	return `The cluster lacks the add-on eks-pod-identity-agent. Install it, unless the agent runs by other means, or set identity = "irsa".`
}

// identityProblem explains a controller that failed to start, if its identity is the likely cause.
func (c controllerCheck) identityProblem(ctx context.Context) string {
	clients, err := c.provider.clients(ctx)
	if err != nil || c.config.Identity != identityPod {
		return ""
	}
	if role, err := clients.PodIdentityRole(ctx, c.cluster.Name, c.config.Namespace, c.config.ServiceAccount); err == nil && role == "" {
		return fmt.Sprintf("Service account %s/%s has no Pod Identity association. Give joiner_controller_role that namespace and service account, "+
			"and set role_arn to its ARN so that it is created first.", c.config.Namespace, c.config.ServiceAccount)
	}
	return c.missingAgent(ctx)
}
