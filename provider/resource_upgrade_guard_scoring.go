package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/provider/guard"
	"joiner.dev/joiner/provider/preview"
)

const (
	leastAllocated = "LeastAllocated"
	mostAllocated  = "MostAllocated"

	scoringReach = "This changes where kube-scheduler puts every new pod in the cluster. Running pods stay where they are."
)

// firstScoringVersion is the oldest on which EKS lets a cluster configure its scheduler.
var firstScoringVersion = compat.Kubernetes{Major: 1, Minor: 31}

func strategyOf(scoring model.Scoring) string {
	if scoring.MostAllocated {
		return mostAllocated
	}
	return leastAllocated
}

// changesScoring reports whether the configuration asks for another strategy than the given one.
func (m guardModel) changesScoring(from model.Scoring) bool {
	wanted := m.SchedulerScoring.ValueString()
	return wanted != "" && wanted != strategyOf(from)
}

func (m guardModel) checkScoringOn(version compat.Kubernetes, refuses bool) (diags diag.Diagnostics) {
	if version.Compare(firstScoringVersion) < 0 {
		addErrorOrWarning(&diags, refuses, fmt.Sprintf("scheduler_scoring needs Kubernetes %s or later", firstScoringVersion),
			fmt.Sprintf("EKS cannot set the scheduler's scoring of %s on Kubernetes %s. Leave scheduler_scoring unset until the cluster has been upgraded.",
				m.ClusterName.ValueString(), version))
	}
	return diags
}

// previewScoring warns of a change of the scheduler's strategy, with the saving that the engine predicts.
func (r *guardResource) previewScoring(ctx context.Context, plan guardModel, situation guard.Situation, refuses bool) diag.Diagnostics {
	from := situation.Lifecycle.Scoring
	if !plan.changesScoring(from) {
		return nil
	}
	diags := plan.checkScoringOn(situation.Live, refuses)
	if len(diags) > 0 {
		return diags
	}
	to := model.Scoring{MostAllocated: !from.MostAllocated, Weights: from.Weights}
	var saving string
	if cluster, err := r.provider.previewCluster(ctx, situation.Cluster); err != nil {
		saving = preview.UnknownSaving("The cluster could not be read: " + explained(err))
	} else {
		saving = cluster.ChangeScoring(from, to)
	}
	diags.AddWarning(fmt.Sprintf("The scheduler's scoring changes from %s to %s", strategyOf(from), strategyOf(to)), scoringReach+"\n\n"+saving)
	return diags
}

// previewScoringUnseen is previewScoring for a cluster that EKS cannot describe yet.
func (m guardModel) previewScoringUnseen(prior guardModel, refuses bool) (diags diag.Diagnostics) {
	if !m.changesScoring(model.Scoring{MostAllocated: prior.SchedulerScoring.ValueString() == mostAllocated}) {
		return nil
	}
	if pin := m.intent(prior).Pin; pin != nil {
		diags = m.checkScoringOn(*pin, refuses)
	}
	if len(diags) == 0 {
		diags.AddWarning("The scheduler's scoring is set to "+m.SchedulerScoring.ValueString(), scoringReach+"\n\n"+preview.UnknownSaving("The cluster cannot be read yet."))
	}
	return diags
}
