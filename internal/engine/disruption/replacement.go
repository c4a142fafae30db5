package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	// driftSettle lets all the claims that one edit drifts be marked, and those that it mends be cleared, before any is replaced.
	driftSettle = 3 * time.Second
	// repackGroup is how many nodes are repacked together. More would pack better, and would all wait
	// for the slowest of their replacements. A large allowance is split into this many groups instead.
	repackGroup = 10
	// maxFailedPlans bounds the planning that one pool's hopeless nodes cost in a pass.
	maxFailedPlans = 5
)

// stale is a node that is due for replacement.
type stale struct {
	*model.Node
	cause eligibility.Cause
	// since is when it became due.
	since time.Time
	idle  bool
	// held marks a node of a deleted pool whose drain would have to wait, and so keep its share of the budget.
	held bool
}

// replacement takes the nodes that must go at any price: drifted, undersized and expiring ones, and those of deleted or retiring pools.
type replacement struct{}

func (replacement) obsolete(c *cycle.Cycle, move *Move) string {
	if move.Cause == eligibility.Undersized && hasRoomAgain(c, move) {
		return "its DaemonSets have room again"
	}
	for _, node := range staying(c, move) {
		if move.Cause == eligibility.Drifted && !node.Is(v1.ConditionDrifted) {
			return "node " + node.Name + " is no longer drifted"
		}
	}
	return ""
}

// choose serves one pool, the next in turn that has work, so that each plan sees the ones before it.
func (replacement) choose(c *chooser) {
	byPool := c.staleNodes()
	pools := slices.Sorted(maps.Keys(byPool))
	next, found := slices.BinarySearch(pools, c.memory.lastPool)
	if found {
		next++
	}
	for _, name := range slices.Concat(pools[next:], pools[:next]) {
		allowance := c.allowance(name, eligibility.Drifted).Nodes
		if allowance == 0 {
			continue
		}
		switch pool, wave := c.Pool(name), min(allowance, c.wave(name)); {
		case c.memory.Rollouts.Halted(name):
		case !pool.NodePool.IsStatic() || v1.IsLeaving(pool.NodePool):
			c.repack(pool, byPool[name], allowance, groupSize(wave))
		case wave > 0:
			c.replaceStatic(pool, byPool[name], wave)
		}
		if len(c.moves) > 0 {
			c.memory.lastPool = name
			return
		}
		if c.work > maxChoiceWork && !c.Settings.Immediate {
			c.memory.lastPool = name
			c.WakeSoon()
			return
		}
	}
}

// staleNodes returns the nodes that may be replaced, by pool and in the order in which they should be.
func (c *chooser) staleNodes() map[string][]stale {
	byPool := map[string][]stale{}
	open := map[string]bool{}
	for _, pool := range c.Pools {
		open[pool.NodePool.Name] = c.rules.Allowance(pool.NodePool.Name, eligibility.Drifted).Limit > 0 && pool.Unusable == "" &&
			!c.memory.Rollouts.Halted(pool.NodePool.Name)
	}
	c.report.Eligible[v1.DisruptionReasonDrifted] = 0
	for i := range c.Nodes {
		if c.memory.Rollouts.Failed(c.Nodes[i].Name) {
			c.retiring.Insert(c.Nodes[i].Name)
		}
		s, due := c.staleness(&c.Nodes[i])
		if !due || s.cause == eligibility.Unhealthy {
			continue
		}
		pool := eligibility.PoolName(s.Node)
		blocker := c.blocker(s.Node, s.cause)
		if open[pool] && passing(blocker) || s.cause == eligibility.PoolRemoved && !c.memory.Rollouts.Halted(pool) {
			c.retiring.Insert(s.Name)
		}
		if blocker == nil {
			c.report.Eligible[v1.DisruptionReasonDrifted]++
			byPool[pool] = append(byPool[pool], s)
		}
	}
	account := c.rules.PDBAccount()
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		nodes := byPool[pool]
		slices.SortStableFunc(nodes, func(a, b stale) int {
			// An expiring node has a deadline, and a drifted one has none.
			return cmp.Or(firstIf(a.idle, b.idle), firstIf(b.held, a.held), firstIf(a.cause == eligibility.Expiring, b.cause == eligibility.Expiring), a.since.Compare(b.since))
		})
		if !open[pool] {
			continue
		}
		// Any of those that remain may go together.
		if byPool[pool] = slices.DeleteFunc(nodes, func(s stale) bool { return account.Take(s.cause, s.Node) != nil }); len(byPool[pool]) == 0 {
			delete(byPool, pool)
		}
	}
	return byPool
}

func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (c *chooser) staleness(node *model.Node) (stale, bool) {
	if node.Claim == nil || node.Removing {
		return stale{}, false
	}
	s := stale{Node: node}
	if c.Unhealthy[node.Name] != "" {
		s.cause = eligibility.Unhealthy
	} else if c.rules.GoesWithPool(node) {
		s.cause, s.held = eligibility.PoolRemoved, c.rules.Protection(node, eligibility.PoolRemoved) != nil
	} else if marked := condition.Get(node.Claim, v1.ConditionDrifted); node.Is(v1.ConditionDrifted) {
		pool, changed := eligibility.PoolName(node), marked.LastTransitionTime.Time
		if r := c.memory.Rollouts.Of(pool); r != nil && r.Started.After(changed) {
			changed = r.Started
		}
		switch settled := changed.Add(driftSettle); {
		case c.Now.Before(settled) && !c.Settings.Immediate:
			c.WakeAt(settled)
			c.settling.Insert(pool)
		case marked.Reason == drift.ReasonSecurityGroup && marked.Message == c.memory.accounted[node.Name]:
			c.noteDelay(node, block(reasonBackoff, time.Time{}, "the node replaced one with the same drift, so replacing it would not help: "+marked.Message))
		default:
			s.cause, s.since = eligibility.Drifted, marked.LastTransitionTime.Time
		}
	}
	if s.cause == "" {
		if since, due := c.undersizedSince(node); due {
			s.cause, s.since = eligibility.Undersized, since
		}
	}
	if s.cause == "" {
		s.cause, s.since = eligibility.Expiring, c.rules.Rotation(node)
		if c.WakeAt(s.since); s.since.IsZero() || c.Now.Before(s.since) {
			c.urgentBy = model.Earliest(c.urgentBy, s.since)
			return stale{}, false
		}
	}
	if deadline := eligibility.Expiry(node.Claim); deadline.After(c.Now) {
		c.urgentBy = model.Earliest(c.urgentBy, c.Now.Add(deadline.Sub(c.Now)/expiryShare))
	}
	s.idle = !slices.ContainsFunc(node.Pods, model.Movable) && !c.wanted().Has(node.Name)
	return s, true
}

func (c *chooser) canReplace(pool *model.Pool) bool {
	if pool.Unusable != "" && !v1.IsLeaving(pool.NodePool) {
		c.poolBlocked(pool.NodePool, false, "No node is replaced while the pool cannot launch: "+pool.Unusable)
		return false
	}
	return c.mayLaunch(pool)
}

func groupSize(allowance int) int { return min(allowance, max(repackGroup, allowance/repackGroup)) }

// repack removes idle nodes, or else replaces a group of up to size nodes with whatever holds their pods best.
func (c *chooser) repack(pool *model.Pool, nodes []stale, allowance, size int) {
	for _, s := range nodes {
		if s.idle && len(c.moves) < allowance {
			c.moves = append(c.moves, &Move{Cause: s.cause, Move: model.Move{Remove: []string{s.Name}}})
		}
	}
	if len(c.moves) > 0 || size == 0 || !c.canReplace(pool) {
		return
	}
	snapshot := c.destinations()
	for failures := 0; len(nodes) > 0; {
		var names []string
		for _, s := range nodes {
			if len(names) < size && s.cause == nodes[0].cause {
				names = append(names, s.Name)
			}
		}
		c.count(replacementWork)
		planned, reason := solver.Replace(snapshot, c.Settings.Solver, names)
		if reason == nil {
			reason = c.limitPrice(&planned, nodes[0].cause, snapshot, func(plenty *model.Snapshot) model.Plan {
				usual, _ := solver.Replace(plenty, c.Settings.Solver, names)
				return usual.Plan
			})
		}
		switch {
		case reason == nil:
			c.moves = append(c.moves, &Move{Cause: nodes[0].cause, Move: planned})
			return
		case len(names) > 1:
			size = len(names) / 2
		case nodes[0].cause == eligibility.PoolRemoved && pool.NodePool.DeletionTimestamp != nil && c.abandonPods(pool, snapshot, nodes[0]):
			return
		case c.terminateReserved(pool, snapshot, nodes[0]):
			return
		default:
			c.cannotReplace(nodes[0], reason.Message)
			nodes = nodes[1:]
			if failures++; failures == maxFailedPlans {
				c.WakeAt(c.Now.Add(time.Second))
				return
			}
		}
	}
}

func (c *chooser) cannotReplace(node stale, why string) {
	why = "the node cannot be replaced: " + why
	policy := backoff.NoSuccessorPool
	if node.cause != eligibility.PoolRemoved {
		policy = backoff.NoReplacement
		c.retiring.Delete(node.Name)
	}
	c.noteDelay(node.Node, block(reasonBackoff, c.backOffNode(node.Node, policy, why).Until, why))
}

// replaceStatic swaps nodes of a static pool one for one.
func (c *chooser) replaceStatic(pool *model.Pool, nodes []stale, allowance int) {
	if !c.canReplace(pool) {
		return
	}
	var all, staying, ready int64
	for i := range c.Nodes {
		if node := &c.Nodes[i]; eligibility.PoolName(node) == pool.NodePool.Name {
			all++
			if !node.Removing {
				staying++
				if eligibility.Serving(node) {
					ready++
				}
			}
		}
	}
	replicas := *pool.NodePool.Spec.Replicas
	if staying > replicas {
		return // scaling down may take the stale nodes anyway
	}
	fresh, reason := solver.StaticNode(c.Snapshot, pool, c.Settings.Solver)
	if limit, limited := pool.NodePool.Spec.Limits[v1.ResourceNodes]; limited && all >= limit.Value() {
		reason = &model.Reason{Code: model.ReasonLimits, Message: fmt.Sprintf("it is at its limit of %d nodes", limit.Value())}
	}
	if reason == nil {
		// One at a time: the next may need the next slot of a reservation, or be over the limit.
		move := model.Move{Remove: []string{nodes[0].Name}, Plan: model.Plan{NewNodes: []*model.NewNode{fresh}}}
		if reason := c.limitPrice(&move, nodes[0].cause, c.Snapshot, func(plenty *model.Snapshot) (plan model.Plan) {
			if usual, reason := solver.StaticNode(plenty, plenty.Pool(pool.NodePool.Name), c.Settings.Solver); reason == nil {
				plan.NewNodes = append(plan.NewNodes, usual)
			}
			return plan
		}); reason != nil {
			c.cannotReplace(nodes[0], reason.Message)
			return
		}
		c.moves = append(c.moves, &Move{Cause: nodes[0].cause, regardless: true, Move: move})
		return
	}
	full := reason.Code == model.ReasonLimits || reason.Code == model.ReasonCapacity
	if full && nodes[0].cause == eligibility.Unhealthy {
		c.moves = append(c.moves, &Move{Cause: eligibility.Unhealthy, regardless: true, Move: model.Move{Remove: []string{nodes[0].Name}}})
		return
	}
	if !full || !c.TerminatesFirst(pool.NodePool, nodes[0].cause) {
		message := "No replacement can be launched: " + reason.Message
		if full {
			message += fmt.Sprintf("; make room for one more node, or annotate the pool %s=true to drain each node before its replacement is launched", eligibility.AnnotationTerminateFirst)
		}
		c.poolBlocked(pool.NodePool, false, message)
		return
	}
	// Nodes that have gone and not come back count against the budget, or a pool that cannot launch
	// would be emptied one batch after another.
	limit := int64(c.rules.Allowance(pool.NodePool.Name, eligibility.Drifted).Limit)
	for _, s := range nodes[:max(0, min(int64(len(nodes)), int64(allowance), limit-(replicas-ready)))] {
		c.moves = append(c.moves, &Move{Cause: s.cause, regardless: true, Move: model.Move{Remove: []string{s.Name}}})
	}
}
