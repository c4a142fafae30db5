package disruption

import (
	"maps"
	"slices"

	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// unhealthy replaces the nodes that package repair has found to be due.
type unhealthy struct{}

func (unhealthy) obsolete(c *cycle.Cycle, move *Move) string {
	for _, node := range staying(c, move) {
		if c.Unhealthy[node.Name] == "" {
			return "node " + node.Name + " is no longer due for repair"
		}
	}
	return ""
}

// choose takes one node, so that each has a move of its own and none waits for another's replacement.
func (unhealthy) choose(c *chooser) {
	for _, name := range slices.Sorted(maps.Keys(c.Unhealthy)) {
		node := c.Node(name)
		if node.Removing || c.blocker(node, eligibility.Unhealthy) != nil {
			continue
		}
		pool := c.Pool(eligibility.PoolName(node))
		if allowance := c.allowance(pool.NodePool.Name, eligibility.Unhealthy); allowance.Nodes == 0 {
			c.Announce(node, model.Event{Warning: true, Reason: "NodeRepairBlocked", Key: "budget", Message: c.Unhealthy[name] + ", but " + allowance.Blocker.Message})
			continue
		}
		due := []stale{{Node: node, cause: eligibility.Unhealthy, idle: len(node.MovablePods()) == 0}}
		if pool.NodePool.IsStatic() {
			c.replaceStatic(pool, due, 1)
		} else {
			c.repack(pool, due, 1, 1)
		}
		// A node that is not Ready serves nothing, so keeping it for want of a replacement helps no pod.
		if len(c.moves) == 0 && !eligibility.Ready(node.Node) {
			c.moves = append(c.moves, &Move{Cause: eligibility.Unhealthy, regardless: true, Move: model.Move{Remove: []string{name}}})
		}
		if len(c.moves) > 0 {
			return
		}
	}
}
