package disruption

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// empty takes as many empty nodes as the budgets allow, each in a move of its own so that a pod which
// arrives on one saves only that one.
func (c *chooser) empty() {
	account := c.rules.PDBAccount()
	left := map[string]int{}
	c.eligible[eligibility.Empty] = 0
	for i := range c.snapshot.Nodes {
		node := &c.snapshot.Nodes[i]
		if node.Claim == nil || !c.isEmpty(node) || c.refusal(node, eligibility.Empty) != nil || c.wanted().Has(node.Name) {
			continue
		}
		c.eligible[eligibility.Empty]++
		pool := eligibility.PoolName(node)
		if _, asked := left[pool]; !asked {
			left[pool] = c.allowance(pool, eligibility.Empty).Nodes
		}
		if left[pool] > 0 && account.Take(eligibility.Empty, node) == nil {
			left[pool]--
			price, _ := model.NodePrice(c.snapshot, node)
			c.moves = append(c.moves, &move{method: eligibility.Empty, Move: model.Move{Remove: []string{node.Name}, HourlySaving: price}})
		}
	}
}

// isEmpty does not take a node for empty if its pods would only be given another, again and again.
func (c *chooser) isEmpty(node *model.Node) bool {
	return eligibility.IsEmpty(node) && !slices.ContainsFunc(movablePods(node), func(pod *corev1.Pod) bool {
		_, returning := c.memory.returning[eligibility.WorkloadOf(pod)]
		return returning || slices.ContainsFunc(c.memory.moves, func(m *move) bool { return m.method == eligibility.Empty && m.successor(pod) })
	})
}
