package preview

import (
	"fmt"
	"math"
	"strings"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/internal/phrase"
)

// negligibleShare of the bill is too little to predict, since the order in which pods arrive moves it as much.
const negligibleShare = 0.02

// ChangeScoring says in sentences what a change of kube-scheduler's scoring is predicted to save.
func (c Cluster) ChangeScoring(from, to model.Scoring) string {
	if len(c.Pools) == 0 {
		return UnknownSaving("The cluster has no node pools yet.")
	}
	snapshot := c.Snapshot()
	for _, pool := range snapshot.Pools {
		if pool.PricesUnknown != "" {
			return UnknownSaving("For pool " + pool.NodePool.Name + ", " + pool.PricesUnknown + ".")
		}
	}
	rebuild := func(scoring model.Scoring) solver.Rebuilt {
		snapshot.Scoring = scoring
		return solver.Rebuild(snapshot, c.Settings.ForEngine().Solver)
	}
	return describeSaving(rebuild(from), rebuild(to), c.Caveats(snapshot))
}

// UnknownSaving stands in for a prediction that cannot be made. The reason is a sentence.
func UnknownSaving(reason string) string { return "The saving is unknown. " + reason }

func describeSaving(before, after solver.Rebuilt, caveats []string) string {
	switch {
	case before.Pods == 0:
		return UnknownSaving("The cluster's pools run no pods yet.")
	case before.HourlyCost == 0:
		return UnknownSaving("No pool would buy a priced node for the cluster's pods.")
	case before.Unplaced != after.Unplaced:
		return UnknownSaving(fmt.Sprintf("The pools would leave %s without a node before the change and %d after it, so the two bills cannot be compared.",
			phrase.Counted(before.Unplaced, "pod"), after.Unplaced))
	}
	saving := before.HourlyCost - after.HourlyCost
	share := math.Abs(saving) / before.HourlyCost
	verdict := fmt.Sprintf("The predicted saving is $%.2f an hour, or %.0f%%.", saving, 100*share)
	if share < negligibleShare {
		verdict = "The predicted saving is about zero."
	} else if saving < 0 {
		verdict = fmt.Sprintf("No saving is predicted: the cost rises by $%.2f an hour, or %.0f%%.", -saving, 100*share)
	}
	return fmt.Sprintf("%s Placed on new nodes, the cluster's %s would cost $%.2f an hour before the change and $%.2f after it. "+
		"That leaves out how rollouts and scale-downs empty nodes over a day, which joiner replay --scoring measures.\n\n%s",
		verdict, phrase.Counted(before.Pods-before.Unplaced, "movable pod"), before.HourlyCost, after.HourlyCost, strings.Join(caveats, " "))
}
