package provider

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/internal/snapshot/survey"
	"joiner.dev/joiner/provider/install"
)

// reportActivity says in every plan what an apply neither shows nor changes: a pause, and the pools' rollouts.
func reportActivity(ctx context.Context, cluster *install.Cluster, config controllerConfig, diags *diag.Diagnostics) {
	if paused, _ := strconv.ParseBool(settingVariables(config.Settings)["PAUSE_DISRUPTION"]); paused {
		diags.AddWarning("Disruption is paused in cluster "+cluster.Name,
			"No node is consolidated, replaced, repaired or retired while pause_disruption is true, so empty nodes are still billed. "+
				"Pending pods still get nodes. To resume, set it to false and apply.")
	}
	reader, err := survey.Connect(cluster.Config)
	var list v1.NodePoolList
	if err != nil || reader.List(ctx, &list) != nil {
		return // There are no pools before the CRDs, and other checks report a cluster that cannot be read.
	}
	var pools []*v1.NodePool
	rejections := map[string][]string{}
	for i := range list.Items {
		pool := &list.Items[i]
		pools = append(pools, pool)
		switch rollout := condition.Get(pool, v1.ConditionRolloutHealthy); {
		case rollout == nil, rollout.Reason == v1.ReasonPaused, config.observes() && rollout.Status == metav1.ConditionTrue:
		case rollout.Reason == v1.ReasonImageRejected:
			rejections[rollout.Message] = append(rejections[rollout.Message], pool.Name)
		case rollout.Status == metav1.ConditionFalse:
			diags.AddWarning("The rollout of pool "+pool.Name+" has halted", fmt.Sprintf(
				"%s.\n\nNo more nodes are replaced until you act. Fix the pool or its class, which starts a new rollout, or try this one again with joiner retry %s.", rollout.Message, pool.Name))
		case !v1.IsRetiring(pool): // A retirement has a warning of its own.
			diags.AddWarning("Pool "+pool.Name+" has a rollout under way", "Unless disruption is paused, its nodes are replaced whether or not you apply this plan. Progress so far: "+rollout.Message+".")
		}
	}
	for _, message := range slices.Sorted(maps.Keys(rejections)) {
		names := rejections[message]
		diags.AddWarning("A new image was rejected for "+phrase.Counted(len(names), "pool")+": "+phrase.Some(names), fmt.Sprintf(
			"%s.\n\nYou need do nothing. Nodes that run the rejected image are replaced, unless disruption is paused, and the class takes the next image that is published. "+
				"To try the rejected one again, run joiner retry %s.", message, names[0]))
	}
	if why := v1.PausedByHand(pools); why != "" {
		diags.AddWarning("Disruption is paused in cluster "+cluster.Name+" by joiner pause", fmt.Sprintf(
			"No node is consolidated, replaced, repaired or retired (%s). An apply does not lift the pause; joiner resume does.", why))
	}
}
