package disruption

import (
	"slices"
	"time"

	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// successorTimeout is how long after a pool's deletion another may still appear for its pods, as in a rename.
const successorTimeout = 15 * time.Second

// abandonPods plans the removal of a deleted pool's node although some of its pods have no place, since nothing else
// would ever end the pool. The others still get theirs first. It returns false if they only lack
// capacity or room under a limit, which may come.
func (c *chooser) abandonPods(pool *model.Pool, snapshot *model.Snapshot, node stale) bool {
	if until := pool.NodePool.DeletionTimestamp.Add(successorTimeout); c.Now.Before(until) {
		c.WakeAt(until)
		return true
	}
	alone := *snapshot
	alone.Pending, alone.Nodes = node.MovablePods(), slices.Clone(snapshot.Nodes)
	for i := range alone.Nodes {
		if other := &alone.Nodes[i]; c.rules.GoesWithPool(other) {
			other.Removing = true
		}
	}
	plan := solver.Provision(&alone, c.Settings.Solver)
	if slices.ContainsFunc(plan.Unschedulable, func(left model.Unschedulable) bool {
		return left.Reason.Code == model.ReasonCapacity || left.Reason.Code == model.ReasonLimits
	}) {
		return false
	}
	plan.Unschedulable = nil
	c.moves = append(c.moves, &Move{Cause: eligibility.PoolRemoved, regardless: true, Move: model.Move{Remove: []string{node.Name}, Plan: plan, Evictions: len(alone.Pending)}})
	return true
}
