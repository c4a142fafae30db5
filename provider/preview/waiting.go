package preview

import (
	"slices"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// Waiting is what a pool's planned budgets do to nodes that are due to go for some other cause than its own edit.
type Waiting struct {
	// Pace is that of the nodes which other changes make drift. It has no nodes if there are none.
	Pace Pace
	// Freed counts, by reason, the nodes that the live budgets hold and the planned ones let go.
	Freed map[v1.DisruptionReason]int
}

// EditBudgets tries a pool as planned on the nodes that wait now, and on those that drifting names.
func (c Cluster) EditBudgets(edit Edit, drifting func(claim string) bool) (Waiting, error) {
	waiting := Waiting{Freed: map[v1.DisruptionReason]int{}}
	live := named(c.Pools, edit.After.GetName())
	if live == nil {
		return waiting, nil
	}
	pool, err := applied(edit, live)
	if err != nil {
		return waiting, err
	}
	after := *c.Survey
	after.Pools = with(c.Pools, pool)
	snapshot := after.Snapshot()
	rules := eligibility.New(snapshot, c.Budgets, c.Now)
	size := rules.Usage(pool.Name).Nodes
	if names := c.claims(func(claim *v1.NodeClaim) bool {
		return claim.Labels[v1.LabelNodePool] == pool.Name && drifting(claim.Name)
	}); len(names) > 0 {
		waiting.Pace = paceOf(pool, len(names), size, c.Now)
	}
	lifted := func(cause eligibility.Cause) bool {
		open := func(pool *v1.NodePool) bool {
			return eligibility.PolicyOf(pool).Allowance(cause.Reason(), eligibility.Usage{Nodes: size}, c.Now).Nodes > 0
		}
		return !open(live) && open(pool)
	}
	request := model.ConsolidationRequest{
		Allowance: map[string]int{pool.Name: size}, MinSavingPerEviction: c.Settings.MinSavingPerEviction, SpotToSpot: c.Settings.Gates.SpotToSpotConsolidation,
	}
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		if eligibility.PoolName(node) != pool.Name {
			continue
		}
		due := []eligibility.Cause{eligibility.Underutilized}
		if eligibility.IsEmpty(node) {
			due[0] = eligibility.Empty
		}
		if rotation := rules.Rotation(node); !rotation.IsZero() && !c.Now.Before(rotation) {
			due = slices.Insert(due, 0, eligibility.Expiring)
		}
		if condition.IsTrue(node.Claim, v1.ConditionDrifted) && !c.cures(pool, node.Claim) {
			due = slices.Insert(due, 0, eligibility.Drifted)
		}
		switch first := slices.IndexFunc(due, func(cause eligibility.Cause) bool { return lifted(cause) && rules.Node(node, cause) == nil }); {
		case first < 0:
		case due[first] == eligibility.Underutilized:
			request.Candidates = append(request.Candidates, node.Name)
		default:
			waiting.Freed[due[first].Reason()]++
		}
	}
	if len(request.Candidates) > 0 {
		for _, move := range solver.Consolidate(snapshot, c.Settings.Engine, request).Moves {
			waiting.Freed[v1.DisruptionReasonUnderutilized] += len(move.Remove)
		}
	}
	return waiting, nil
}

// cures reports whether the claim drifted from its pool, and matches the pool as planned.
func (c Cluster) cures(planned *v1.NodePool, claim *v1.NodeClaim) bool {
	live := drift.Subject{Pool: named(c.Pools, planned.Name)}
	claim = adopted(claim, live)
	return drift.Check(claim, live, c.Now) != nil && drift.Check(claim, drift.Subject{Pool: planned}, c.Now) == nil
}
