package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// controllerCheck holds the checks that run at plan, as far as they can, and again at apply before any write.
type controllerCheck struct {
	provider *providerData
	cluster  *install.Cluster
	config   controllerConfig
	// installed is the release that runs, or "".
	installed string
	diags     *diag.Diagnostics
	// refuses is false where findings may only warn.
	refuses bool
}

func (c controllerCheck) beforeWriting(ctx context.Context, handsOver bool) {
	c.kubernetes()
	c.features()
	c.role(ctx)
	c.placement(ctx)
	c.monitor(ctx, true)
	kinds := install.Kinds()
	if c.config.observes() {
		kinds = install.ObservedKinds()
		c.besideKarpenter(ctx, true)
	} else if !c.config.Takeover {
		refuseKarpenter(ctx, c.cluster, nil, true, c.diags)
	} else if handsOver {
		// The CRDs are Karpenter's until the handover moves them.
		c.crds(ctx, c.config.CRDsVersion)
		return
	} else if !c.diags.HasError() {
		c.keepKarpenterStopped(ctx)
	}
	if c.diags.HasError() {
		return
	}
	if err := c.cluster.RequireKinds(ctx, kinds...); err != nil {
		addError(c.diags, "The CRDs are not installed", err)
		return
	}
	c.crds(ctx, "")
}

func (c controllerCheck) report(findings ...compat.Finding) {
	for _, finding := range findings {
		override := fmt.Sprintf("To go ahead regardless, add %q to allow_findings.", finding.ID)
		allowed := slices.Contains(c.config.AllowFindings, finding.ID)
		if !slices.Contains(compat.ControllerFindings(), finding.ID) {
			override = ""
		} else if allowed {
			override = fmt.Sprintf("This is a warning because allow_findings has %q.", finding.ID)
		}
		addErrorOrWarning(c.diags, c.refuses && !allowed && finding.Severity == compat.Error,
			finding.Summary, strings.TrimSpace(finding.Detail+"\n\n"+finding.Remedy+" "+override))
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
	installed, _ := compat.ParseVersion(c.installed)
	c.report(c.provider.releases().CheckInstall(installed, release, kubernetes)...)
}

// features checks what the configuration asks of a release that is older than the provider.
func (c controllerCheck) features() {
	release, err := compat.ParseVersion(c.config.ResolvedVersion)
	if err != nil {
		return
	}
	used := slices.AppendSeq(slices.Collect(maps.Keys(c.config.Settings)), maps.Keys(c.config.FeatureGates))
	if len(c.config.Pricing) > 0 {
		used = append(used, "pricing")
	}
	c.report(compat.CheckFeatures(release, used...)...)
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
	missing, err := clients.MissingActions(ctx, c.config.RoleARN, infra.ControllerAccess{Cluster: c.cluster.Name, Queue: c.config.InterruptionQueue, ReadOnly: c.config.observes()})
	if err != nil {
		c.skipped("the controller's role", err)
	} else if len(missing) > 0 {
		c.report(compat.Finding{
			ID: compat.RoleLacksActions, Severity: compat.Error,
			Summary: "The controller's role lacks actions that it needs",
			Detail:  fmt.Sprintf("%s is not allowed %s.", c.config.RoleARN, strings.Join(missing, ", ")),
			Remedy:  "The controller would fail wherever it needs them. Attach the documents of the data source joiner_controller_policy to the role first.",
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
		if c.config.Identity == infra.PodIdentity {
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
		detail := fmt.Sprintf("Its selector, affinity and tolerations admit %s, for %s, and each replica needs a node of its own. "+
			"The controller cannot launch those nodes: add a node group or a Fargate profile, or change its placement or replicas. "+
			"Ignore this if the same apply adds the nodes first.", phrase.Counted(hosts, "node"), phrase.Counted(int(controller.Replicas), "replica"))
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
	if err != nil || c.config.Identity != infra.PodIdentity {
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
	if err != nil || c.config.Identity != infra.PodIdentity {
		return ""
	}
	if role, err := clients.PodIdentityRole(ctx, c.cluster.Name, c.config.Namespace, c.config.ServiceAccount); err == nil && role == "" {
		return fmt.Sprintf("Service account %s/%s has no Pod Identity association. Give joiner_controller_role that namespace and service account, "+
			"and set role_arn to its ARN so that it is created first.", c.config.Namespace, c.config.ServiceAccount)
	}
	return c.missingAgent(ctx)
}

// besideKarpenter is what an observer needs of a cluster that Karpenter may run.
func (c controllerCheck) besideKarpenter(ctx context.Context, isError bool) {
	if err := c.cluster.RequireOwnAccount(ctx, c.config.Namespace, c.config.ServiceAccount); err != nil {
		addErrorOrWarning(c.diags, isError, "Cannot install an observer beside Karpenter", err.Error())
	}
}

// monitor may only warn at plan, since the same apply may install the CRD first.
func (c controllerCheck) monitor(ctx context.Context, isError bool) {
	if c.config.Monitor == nil {
		return
	}
	if err := c.cluster.RequireMonitors(ctx); err != nil {
		addErrorOrWarning(c.diags, isError, "Cannot create the ServiceMonitor", err.Error())
	}
}
