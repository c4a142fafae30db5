package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/internal/install/takeover"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/internal/shape"
)

// mayTakeOver is true if takeover is set, or in a plan that does not know it yet.
func mayTakeOver(attributes tftypes.Value) bool {
	value := rawAttribute(attributes, "takeover")
	return !value.IsKnown() || shape.Plain(value) == true
}

func takeoverFor(cluster *install.Cluster, attributes tftypes.Value) *takeover.Takeover {
	t := takeover.New(cluster)
	t.ControllerRole = stringAttribute(attributes, "controller_role_arn")
	return t
}

// planTakeover gives the account of a takeover. A cluster that cannot be reached has been reported already.
func (d *providerData) planTakeover(ctx context.Context, plan tftypes.Value, diags *diag.Diagnostics) {
	name := stringAttribute(plan, "cluster_name")
	if name == "" || d.unknown() {
		return
	}
	cluster, err := d.cluster(ctx, name)
	if err != nil {
		return
	}
	report, err := takeoverFor(cluster, plan).Review(ctx)
	switch {
	case err != nil:
		diags.AddError("Cannot review the takeover of cluster "+name, explained(err))
	case report != nil:
		diags.AddWarning("This plan takes over Karpenter in cluster "+name, bullets(report.Changes)+"\n\nNo CRD is deleted. An apply that is interrupted can be run again.")
		reportConsequences(name, report, diags)
		if len(report.Blockers) > 0 {
			diags.AddError("The takeover of cluster "+name+" is blocked", bullets(report.Blockers))
		}
	}
}

func reportConsequences(cluster string, report *takeover.Report, diags *diag.Diagnostics) {
	if len(report.Differences) > 0 {
		diags.AddWarning("What will differ under Joiner in cluster "+cluster, bullets(report.Differences))
	}
	if len(report.Drifting) == 0 {
		return
	}
	byCause := map[string][]string{}
	for _, node := range report.Drifting {
		byCause[node.Cause] = append(byCause[node.Cause], node.Node)
	}
	var lines []string
	for _, cause := range slices.Sorted(maps.Keys(byCause)) {
		lines = append(lines, fmt.Sprintf("%s: %s.", phrase.Some(byCause[cause]), cause))
	}
	diags.AddWarning(fmt.Sprintf("After the takeover of cluster %s, drift replaces %s", cluster, phrase.Counted(len(report.Drifting), "node")),
		bullets(lines)+"\n\nThey go within their pools' budgets. To keep them, remove the cause, or give the pools a budget of 0 for Drifted.")
}

func takeOver(ctx context.Context, cluster *install.Cluster, plan tftypes.Value, diags *diag.Diagnostics) {
	result, err := takeoverFor(cluster, plan).Run(ctx)
	if result.Late != nil {
		reportConsequences(cluster.Name, result.Late, diags)
	}
	_, blocked := errors.AsType[takeover.Blocked](err)
	switch {
	case err != nil && result.Saved == "" && blocked:
		diags.AddError("The takeover of cluster "+cluster.Name+" is blocked", explained(err)+"\n\nThis attempt changed nothing in the cluster.")
	case err != nil:
		diags.AddError("The takeover of cluster "+cluster.Name+" did not finish",
			explained(err)+"\n\nNodes keep running, but if Karpenter was stopped none is launched until an apply finishes. Apply again; it carries on from here.")
	case result.Saved != "":
		detail := fmt.Sprintf("The old objects are in the Secrets labelled %s in %s.", result.Saved, takeover.SavedNamespace)
		if len(result.Retire) > 0 {
			detail += "\n\nOnce Joiner is launching nodes, remove what is left of Karpenter. That no longer deletes a CRD, pool or class:\n\n  " + strings.Join(result.Retire, "\n  ")
		}
		diags.AddWarning("Took over Karpenter in cluster "+cluster.Name, detail)
	}
}

// settingsLost warns at plan of Karpenter's settings that the controller will not have.
func (c controllerCheck) settingsLost(ctx context.Context, plan tftypes.Value) {
	controller, err := c.config.controller("")
	if err != nil || !fullyKnown(plan, "settings", "env") {
		return
	}
	var unknown []string
	for _, name := range []string{"feature_gates", "interruption_queue"} {
		if !fullyKnown(plan, name) {
			unknown = append(unknown, strings.ToUpper(name))
		}
	}
	if lost, err := takeover.New(c.cluster).SettingsLost(ctx, controller.Env, unknown...); err != nil {
		c.skipped("Karpenter's settings", err)
	} else if len(lost) > 0 {
		c.diags.AddWarning("The controller's settings differ from Karpenter's in cluster "+c.cluster.Name,
			bullets(lost)+"\n\nTo keep one, give it in settings, feature_gates, interruption_queue or env.")
	}
}

// finishTakeover makes sure that Karpenter is stopped. It leaves a running one alone until its CRDs are ours.
func (c controllerCheck) finishTakeover(ctx context.Context) {
	t := takeover.New(c.cluster)
	err := t.RequireCRDs(ctx)
	if err == nil {
		err = t.StopKarpenter(ctx)
	}
	if err != nil {
		addError(c.diags, "Cannot take over from Karpenter in cluster "+c.cluster.Name, err)
	}
}

// refuseKarpenter objects to another installation, of which the caller may already have found some parts.
func refuseKarpenter(ctx context.Context, cluster *install.Cluster, found []string, isError bool, diags *diag.Diagnostics) {
	controllers, err := cluster.OtherControllers(ctx)
	if err != nil {
		addErrorOrWarning(diags, isError, "Cannot look for Karpenter in cluster "+cluster.Name, err.Error())
	} else if found = slices.Concat(controllers, found); len(found) > 0 {
		addErrorOrWarning(diags, isError, "Karpenter is already installed in cluster "+cluster.Name,
			"Found:\n  - "+strings.Join(found, "\n  - ")+"\n\nTwo autoscalers would fight over the same pods and nodes, so nothing was changed. "+
				"To adopt it with its nodes, set takeover = true on joiner_crds and joiner_controller, or on the module; the plan then lists what changes. "+
				"To start afresh, delete its NodePools, wait until its nodes are gone, then uninstall it and its CRDs.")
	}
}
