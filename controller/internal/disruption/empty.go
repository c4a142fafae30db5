package disruption

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/controller/engine"
	"joiner.dev/joiner/controller/engine/permit"
)

// empty takes as many empty nodes as the budgets allow, each in a move of its own so that a pod which
// arrives on one saves only that one.
func (c *chooser) empty() {
	toll := c.rules.Toll()
	left := map[string]int{}
	c.eligible[permit.Empty] = 0
	for i := range c.snapshot.Nodes {
		node := &c.snapshot.Nodes[i]
		if node.Claim == nil || !c.isEmpty(node) || c.refusal(node, permit.Empty) != nil || c.wanted().Has(node.Name) {
			continue
		}
		c.eligible[permit.Empty]++
		pool := permit.PoolName(node)
		if _, asked := left[pool]; !asked {
			left[pool] = c.allowance(pool, permit.Empty).Nodes
		}
		if left[pool] > 0 && toll.Take(permit.Empty, node) == nil {
			left[pool]--
			price, _ := engine.NodePrice(c.snapshot, node)
			c.moves = append(c.moves, &move{method: permit.Empty, Move: engine.Move{Remove: []string{node.Name}, HourlySaving: price}})
		}
	}
}

// isEmpty does not take a node for empty if its pods would only be given another, again and again.
func (c *chooser) isEmpty(node *engine.Node) bool {
	return permit.IsEmpty(node) && !slices.ContainsFunc(movablePods(node), func(pod *corev1.Pod) bool {
		_, returning := c.memory.returning[permit.WorkloadOf(pod)]
		return returning || slices.ContainsFunc(c.memory.moves, func(m *move) bool { return m.method == permit.Empty && m.successor(pod) })
	})
}
