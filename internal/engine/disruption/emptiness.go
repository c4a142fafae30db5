package disruption

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// emptiness removes the nodes that run no pod worth keeping them for.
type emptiness struct {
	// sparesNew leaves a rollout's nodes of the new kind until replacement has had its turn. A move that was undone, or
	// another controller, may have launched them for the very pods that are about to move.
	sparesNew bool
}

// choose takes as many as the budgets allow, each in a move of its own so that a pod which
// arrives on one saves only that one.
func (e emptiness) choose(c *chooser) {
	if !e.sparesNew && !c.spared {
		return
	}
	account := c.rules.PDBAccount()
	left := map[string]int{}
	c.report.Eligible[v1.DisruptionReasonEmpty] = 0
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if node.Claim == nil || !c.isEmpty(node) || c.blocker(node, eligibility.Empty) != nil || c.wanted().Has(node.Name) {
			continue
		}
		c.report.Eligible[v1.DisruptionReasonEmpty]++
		pool := eligibility.PoolName(node)
		if (e.sparesNew || c.settling.Has(pool)) && c.memory.Rollouts.Of(pool) != nil && !node.Is(v1.ConditionDrifted) {
			c.spared = true
			continue
		}
		if _, asked := left[pool]; !asked {
			left[pool] = c.allowance(pool, eligibility.Empty).Nodes
		}
		if left[pool] > 0 && account.Take(eligibility.Empty, node) == nil {
			left[pool]--
			price, _ := model.MarginalPrice(c.Snapshot, node)
			c.moves = append(c.moves, &Move{Cause: eligibility.Empty, Move: model.Move{Remove: []string{node.Name}, HourlySaving: price}})
		}
	}
}

func (emptiness) obsolete(*cycle.Cycle, *Move) string { return "" }

// isEmpty does not take a node for empty if its pods would only be given another, again and again.
func (c *chooser) isEmpty(node *model.Node) bool {
	return eligibility.IsEmpty(node) && !slices.ContainsFunc(node.MovablePods(), func(pod *corev1.Pod) bool {
		_, returned := c.Backoff.Lookup(backoff.Key{Kind: backoff.WorkloadEmptiness, Name: eligibility.WorkloadOf(pod).String()})
		return returned || slices.ContainsFunc(c.memory.moves, func(move *Move) bool { return move.Cause == eligibility.Empty && move.successor(pod) })
	})
}
