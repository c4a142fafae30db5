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

	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
	"joiner.dev/joiner/provider/takeover"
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
		bullets(lines)+"\n\nTheir pods are evicted and the nodes terminated, as their pools' budgets allow. To keep them, remove the cause, or give the pools a budget of 0 for Drifted.")
}

// takeOver is the part of joiner_crds. While Joiner does not run yet, it only looks for blockers, and defers the rest to
// joiner_controller. Beside a Joiner that works, it stops a Karpenter that has come back.
func takeOver(ctx context.Context, cluster *install.Cluster, plan tftypes.Value, diags *diag.Diagnostics) (deferred bool) {
	t := takeoverFor(cluster, plan)
	status, err := t.Status(ctx)
	var result takeover.Result
	if deferred = status.Pending && !status.JoinerActs; err == nil && deferred {
		err = t.Check(ctx)
	} else if err == nil {
		result, err = t.Run(ctx)
	}
	outcome := "This attempt changed nothing in the cluster."
	if result.Saved != "" {
		outcome = "Apply again; it carries on from here."
	}
	reportTakeover(cluster.Name, result, err, outcome, diags)
	return deferred
}

// takeoverUnfinished is true when joiner_crds is in the state though the CRDs and nodes are still Karpenter's, so that
// its removal must touch nothing. It is also true, with an error, if that cannot be told.
func takeoverUnfinished(ctx context.Context, cluster *install.Cluster, state tftypes.Value, diags *diag.Diagnostics) bool {
	if !mayTakeOver(state) {
		return false
	}
	status, err := takeover.New(cluster).Status(ctx)
	if err != nil {
		addError(diags, "Cannot look for Karpenter in cluster "+cluster.Name, err)
	} else if status.Pending {
		diags.AddWarning("The CRDs and nodes of cluster "+cluster.Name+" stay in place", "They are Karpenter's, because it is running or its takeover did not finish.")
	}
	return err != nil || status.Pending
}

// reportTakeover adds outcome to an error.
func reportTakeover(cluster string, result takeover.Result, err error, outcome string, diags *diag.Diagnostics) {
	if late := result.Late; late != nil {
		late.Differences = slices.Concat(late.Blockers, late.Differences)
		reportConsequences(cluster, late, diags)
	}
	_, blocked := errors.AsType[takeover.Blocked](err)
	switch {
	case blocked && result.Saved == "":
		diags.AddError("The takeover of cluster "+cluster+" is blocked", explained(err)+"\n\n"+outcome)
	case err != nil:
		diags.AddError("The takeover of cluster "+cluster+" did not finish", explained(err)+"\n\n"+outcome)
	case result.Saved != "":
		detail := fmt.Sprintf("The old objects are in the Secrets labelled %s in %s.", result.Saved, takeover.SavedNamespace)
		if len(result.Retire) > 0 {
			detail += "\n\nOnce Joiner is launching nodes, remove what is left of Karpenter. That no longer deletes a CRD, pool or class:\n\n  " + strings.Join(result.Retire, "\n  ")
		}
		diags.AddWarning("Took over Karpenter in cluster "+cluster, detail)
	}
}

const karpenterStopped = "The cluster has no autoscaler now: nodes keep running, but none is launched until an apply finishes. Apply again; it carries on from here. " +
	"Karpenter could not be started again, which is expected of a release before 1.1 once its CRDs have been replaced."

// failedHandovers says what each stage leaves.
var failedHandovers = map[takeover.Stage]string{
	takeover.Untouched: "This attempt did not stop Karpenter.",
	takeover.Restored:  "Karpenter was scaled up again, and runs the cluster. No node was touched.",
	takeover.Stranded:  karpenterStopped,
	takeover.Installed: karpenterStopped,
}

// keepKarpenterStopped follows the controller to another lease, and stops a Karpenter that has come back.
func (c controllerCheck) keepKarpenterStopped(ctx context.Context) {
	if err := takeover.New(c.cluster).StopKarpenter(ctx); err != nil {
		addError(c.diags, "Cannot stop Karpenter in cluster "+c.cluster.Name, err)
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
