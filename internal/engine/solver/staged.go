package solver

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// firstStage begins the best merge that takes more nodes than the budgets let go at once. The new
// node is sized for them all and one is removed, which leaves the others with a place to go: later
// searches find them as plain removals.
func (c *consolidator) firstStage() (model.Move, bool) {
	stageable := nameSet(c.request.Stageable)
	candidates := slices.DeleteFunc(slices.Clone(c.candidates), func(n *candidate) bool {
		return !stageable[n.source.Name] || n.lastResort || c.allowed(n.pool) == 0
	})
	var best []*candidate
	var bestGain float64
	for subset := range c.subsets(candidates, func(subset []*candidate) bool { return overAllowance(subset, c.allowed) != nil }) {
		start := c.mark()
		if tried := c.tryInStages(subset); tried != nil {
			if gain := tried.saving - c.required(subset); best == nil || gain > bestGain {
				best, bestGain = subset, gain
			}
		}
		c.rollback(start)
	}
	if best == nil {
		return model.Move{}, false
	}
	tried := c.tryInStages(best)
	if tried == nil {
		return model.Move{}, false
	}
	first, later := tried.subset[0], tried.subset[1:]
	move := c.move(tried)
	leaving := map[*corev1.Pod]bool{}
	for _, named := range first.pods {
		leaving[named.pod] = true
	}
	move.Plan.Placements = slices.DeleteFunc(move.Plan.Placements, func(p model.Placement) bool { return !leaving[p.Pod] })
	merged := move.Plan.NewNodes[0]
	merged.Pods = slices.DeleteFunc(merged.Pods, func(pod *corev1.Pod) bool { return !leaving[pod] })
	if len(merged.Pods) == 0 {
		return model.Move{}, false // The first node can go without it, so it would only stand empty until the others' turn.
	}
	move.Remove, move.Later, move.Evictions = move.Remove[:1:1], move.Remove[1:], first.evictions
	for _, n := range later {
		move.LaterSaving += n.price
	}
	move.HourlySaving -= move.LaterSaving
	// The pods of the later nodes are still there at this stage, and count in topology rules.
	if Recheck(c.snapshot, c.settings, move) != nil {
		return model.Move{}, false
	}
	delete(c.kept, first.source.Name)
	c.keep(later, &model.Reason{Code: model.ReasonBudget, Message: fmt.Sprintf("it will be merged with %s when the disruption budget allows", first.source.Name)})
	return move, true
}

// tryInStages returns a trial that lists the nodes in the order of their removal, or nil. The
// caller rolls back either way.
func (c *consolidator) tryInStages(subset []*candidate) *trial {
	margin := func(n *candidate) float64 { return n.price - c.required([]*candidate{n}) }
	subset = slices.Clone(subset)
	slices.SortStableFunc(subset, func(a, b *candidate) int { return cmp.Compare(margin(a), margin(b)) })
	for _, n := range subset[1:] {
		if c.checkWorthwhile([]*candidate{n}, n.price) != nil {
			return nil // no later search would remove it
		}
		// It still counts against limits when the new node launches.
		c.charge(n.pool, n.charge)
	}
	tried, _ := c.try(subset, true)
	if tried == nil || len(c.openedSince(tried.from)) != 1 {
		return nil
	}
	return tried
}
