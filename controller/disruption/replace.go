package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	// driftSettle lets all the claims that one edit drifts be marked before any is replaced.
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
	method eligibility.Method
	// since is when it became due.
	since time.Time
	idle  bool
	// held marks a node of a deleted pool whose drain would have to wait, and so keep its share of the budget.
	held bool
}

// replace picks the next moves for drifted and expiring nodes, and those of deleted or retiring pools. It serves one
// pool, the next in turn that has work, so that each plan sees the ones before it.
func (c *chooser) replace() {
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
		if pool := c.pool(name); pool.NodePool.IsStatic() && !v1.IsLeaving(pool.NodePool) {
			c.replaceStatic(pool, byPool[name], allowance)
		} else {
			c.repack(pool, byPool[name], allowance)
		}
		if len(c.moves) > 0 {
			c.memory.lastPool = name
			return
		}
	}
}

// staleNodes returns the nodes that may be replaced, by pool and in the order in which they should be.
func (c *chooser) staleNodes() map[string][]stale {
	byPool := map[string][]stale{}
	open := map[string]bool{}
	for _, pool := range c.snapshot.Pools {
		open[pool.NodePool.Name] = c.rules.Allowance(pool.NodePool.Name, eligibility.Drifted).Limit > 0 && pool.Unusable == ""
	}
	c.eligible[eligibility.Drifted] = 0
	for i := range c.snapshot.Nodes {
		s, due := c.staleness(&c.snapshot.Nodes[i])
		if !due {
			continue
		}
		pool := eligibility.PoolName(s.Node)
		blocker := c.refusal(s.Node, s.method)
		if open[pool] && passing(blocker) || s.method == eligibility.PoolDeleted {
			c.retiring.Insert(s.Name)
		}
		if blocker == nil {
			c.eligible[eligibility.Drifted]++
			byPool[pool] = append(byPool[pool], s)
		}
	}
	account := c.rules.PDBAccount()
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		nodes := byPool[pool]
		slices.SortStableFunc(nodes, func(a, b stale) int {
			// An expiring node has a deadline, and a drifted one has none.
			return cmp.Or(firstIf(a.idle, b.idle), firstIf(b.held, a.held), firstIf(a.method == eligibility.Expiring, b.method == eligibility.Expiring), a.since.Compare(b.since))
		})
		if !open[pool] {
			continue
		}
		// Any of those that remain may go together.
		if byPool[pool] = slices.DeleteFunc(nodes, func(s stale) bool { return account.Take(s.method, s.Node) != nil }); len(byPool[pool]) == 0 {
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
	if c.rules.GoesWithPool(node) {
		s.method, s.held = eligibility.PoolDeleted, c.rules.Protection(node, eligibility.PoolDeleted) != nil
	} else if marked := condition.Get(node.Claim, v1.ConditionDrifted); is(node, v1.ConditionDrifted) {
		settled := marked.LastTransitionTime.Add(driftSettle)
		switch {
		case c.now.Before(settled):
			c.wakeAt(settled)
		case marked.Reason == drift.ReasonSecurityGroup && marked.Message == c.memory.accounted[node.Name]:
			c.report(node, refuse(reasonBackoff, time.Time{}, "the node replaced one with the same drift, so replacing it would not help: "+marked.Message))
		default:
			s.method, s.since = eligibility.Drifted, marked.LastTransitionTime.Time
		}
	}
	if s.method == "" {
		s.method, s.since = eligibility.Expiring, c.rules.Rotation(node)
		if c.wakeAt(s.since); s.since.IsZero() || c.now.Before(s.since) {
			c.pressing = eligibility.Earliest(c.pressing, s.since)
			return stale{}, false
		}
	}
	if deadline := eligibility.Expiry(node.Claim); deadline.After(c.now) {
		c.pressing = eligibility.Earliest(c.pressing, c.now.Add(deadline.Sub(c.now)/expiryShare))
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

// repack removes idle nodes, or else replaces a group of nodes with whatever holds their pods best.
func (c *chooser) repack(pool *model.Pool, nodes []stale, allowance int) {
	for _, s := range nodes {
		if s.idle && len(c.moves) < allowance {
			c.moves = append(c.moves, &move{method: s.method, Move: model.Move{Remove: []string{s.Name}}})
		}
	}
	if len(c.moves) > 0 || !c.canReplace(pool) {
		return
	}
	snapshot := c.destinations().snapshot
	size := min(allowance, max(repackGroup, allowance/repackGroup))
	for failures := 0; len(nodes) > 0; {
		var names []string
		for _, s := range nodes {
			if len(names) < size && s.method == nodes[0].method {
				names = append(names, s.Name)
			}
		}
		planned, reason := solver.Replace(snapshot, c.settings.Engine, names)
		switch {
		case reason == nil:
			c.moves = append(c.moves, &move{method: nodes[0].method, Move: planned})
			return
		case len(names) > 1:
			size = len(names) / 2
		case nodes[0].method == eligibility.PoolDeleted && pool.NodePool.DeletionTimestamp != nil && c.abandonPods(pool, snapshot, nodes[0]):
			return
		default:
			c.cannotReplace(pool, nodes[0], reason.Message)
			nodes = nodes[1:]
			if failures++; failures == maxFailedPlans {
				c.wakeAt(c.now.Add(time.Second))
				return
			}
		}
	}
}

func (c *chooser) cannotReplace(pool *model.Pool, node stale, why string) {
	why = "the node cannot be replaced: " + why
	first := 30 * time.Second
	if node.method == eligibility.PoolDeleted {
		first = 5 * time.Second // In a rename, the pool for its pods is about to appear.
	} else {
		c.retiring.Delete(node.Name)
	}
	c.memory.failedNodes.strike(node.Name, pool.NodePool.Generation, c.now, first, 5*time.Minute, why)
	c.report(node.Node, refuse(reasonBackoff, c.memory.failedNodes[node.Name].until, why))
}

// replaceStatic swaps nodes of a static pool one for one.
func (c *chooser) replaceStatic(pool *model.Pool, nodes []stale, allowance int) {
	if !c.canReplace(pool) {
		return
	}
	var all, staying, ready int64
	for i := range c.snapshot.Nodes {
		if node := &c.snapshot.Nodes[i]; eligibility.PoolName(node) == pool.NodePool.Name {
			all++
			if !node.Removing {
				staying++
				if serving(node) {
					ready++
				}
			}
		}
	}
	replicas := *pool.NodePool.Spec.Replicas
	if staying > replicas {
		return // scaling down may take the stale nodes anyway
	}
	fresh, reason := solver.StaticNode(c.snapshot, pool, c.settings.Engine)
	if limit, limited := pool.NodePool.Spec.Limits[v1.ResourceNodes]; limited && all >= limit.Value() {
		reason = &model.Reason{Code: model.ReasonLimits, Message: fmt.Sprintf("it is at its limit of %d nodes", limit.Value())}
	}
	if reason == nil {
		// One at a time: the next may need the next slot of a reservation, or be over the limit.
		plan := model.Plan{NewNodes: []*model.NewNode{fresh}}
		c.moves = append(c.moves, &move{method: nodes[0].method, regardless: true, Move: model.Move{Remove: []string{nodes[0].Name}, Plan: plan}})
		return
	}
	full := reason.Code == model.ReasonLimits || reason.Code == model.ReasonCapacity
	if !full || !c.rules.Policy(pool.NodePool.Name).TerminateFirst {
		message := "No replacement can be launched: " + reason.Message
		if full {
			message += fmt.Sprintf("; make room for one more node, or annotate the pool %s=true", eligibility.AnnotationTerminateFirst)
		}
		c.poolBlocked(pool.NodePool, false, message)
		return
	}
	// Nodes that have gone and not come back count against the budget, or a pool that cannot launch
	// would be emptied one batch after another.
	limit := int64(c.rules.Allowance(pool.NodePool.Name, eligibility.Drifted).Limit)
	for _, s := range nodes[:max(0, min(int64(len(nodes)), int64(allowance), limit-(replicas-ready)))] {
		c.moves = append(c.moves, &move{method: s.method, regardless: true, Move: model.Move{Remove: []string{s.Name}}})
	}
}
