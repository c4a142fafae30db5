package disruption

import (
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	// calm is how long the number of pods must stand still before a search. Halfway through a burst
	// or a scale-down it would spend evictions on a state that is about to change.
	calm = 10 * time.Second
	// maxPutOff is how long a search waits for calm, and for earlier moves, in a cluster that is never still.
	maxPutOff = 2 * time.Minute
	// backlogPutOff replaces it while more than backlogShare of the pods wait for the scheduler, since
	// evicted pods would queue behind them.
	backlogPutOff = 15 * time.Minute
	backlogShare  = 0.05
	// searchPause follows a search that found nothing. With the same inputs there is none for restFor,
	// after which prices and availability may have changed.
	searchPause = 10 * time.Second
	restFor     = 5 * time.Minute
)

// consolidate searches for cheaper homes for the pods of nodes that may go.
func (c *chooser) consolidate() {
	search := &c.memory.search
	defer c.retireDeferred()
	if !c.searchIsDue() {
		return
	}
	request := c.request()
	c.eligible[eligibility.Underutilized] = len(request.Candidates)
	if len(request.Candidates) == 0 {
		search.deferred = nil
	}
	if len(request.Allowance) == 0 {
		return
	}
	v := c.destinations()
	inputs := fingerprint(v.snapshot, request)
	if again := search.at.Add(restFor); inputs == search.inputs && c.now.Before(again) {
		c.wakeAt(again)
		return
	}
	if again := search.at.Add(searchPause); search.inputs != 0 && c.now.Before(again) {
		c.wakeAt(again)
		return
	}
	result := solver.Consolidate(v.snapshot, c.settings.Engine, request)
	search.at, search.inputs, search.putOff, search.deferred = c.now, inputs, time.Time{}, sets.New(result.Deferred...)
	for _, planned := range result.Moves {
		c.moves = append(c.moves, &move{method: eligibility.Underutilized, Move: planned})
	}
	if len(c.moves) > 0 {
		search.inputs = 0
		return
	}
	c.wakeAt(c.now.Add(restFor))
	for _, name := range request.Candidates {
		if reason, kept := result.Kept[name]; kept {
			c.unconsolidatable(c.node(name), reason)
		}
	}
}

// searchIsDue waits for the pods of earlier moves to land, since the scheduler may not put them where
// they were planned, and for the load to stop changing.
func (c *chooser) searchIsDue() bool {
	search := &c.memory.search
	busy := slices.ContainsFunc(c.memory.moves, func(m *move) bool { return m.method.Consolidates() && c.now.Sub(m.started) < maxPutOff })
	if !busy {
		if pods := c.podCount(); pods != search.pods {
			search.pods, search.changed = pods, c.now
		}
		if !c.now.Before(search.changed.Add(calm)) {
			search.putOff = time.Time{}
			return true
		}
		c.wakeAt(search.changed.Add(calm))
	}
	if search.putOff.IsZero() {
		search.putOff = c.now
	}
	latest := search.putOff.Add(maxPutOff)
	if c.backlogged() {
		latest = search.putOff.Add(backlogPutOff)
	}
	c.wakeAt(latest)
	return !c.now.Before(latest)
}

func (c *chooser) backlogged() bool {
	waiting := 0
	for _, pod := range c.snapshot.Pending {
		if unbound(pod) {
			waiting++
		}
	}
	return float64(waiting) > backlogShare*float64(waiting+c.memory.search.pods)
}

// podCount counts the pods that have been placed, so that it also moves while a burst is scheduled.
func (c *chooser) podCount() int {
	count := 0
	for i := range c.snapshot.Nodes {
		for _, pod := range c.snapshot.Nodes[i].Pods {
			if model.Movable(pod) {
				count++
			}
		}
	}
	return count
}

// request lists the candidates, with an allowance for those of their pools that have one.
func (c *chooser) request() model.ConsolidationRequest {
	request := model.ConsolidationRequest{
		Allowance:            map[string]int{},
		MinSavingPerEviction: c.settings.MinSavingPerEviction,
		SpotToSpot:           c.settings.Gates.SpotToSpotConsolidation,
	}
	spared := c.sparedWorkloads()
	pools, account := sets.New[string](), c.rules.PDBAccount()
	for i := range c.snapshot.Nodes {
		node := &c.snapshot.Nodes[i]
		// An empty node goes under its own budget or not at all.
		if node.Claim == nil || c.isEmpty(node) || c.refusal(node, eligibility.Underutilized) != nil {
			continue
		}
		if blocker := c.history(node, spared); blocker != nil {
			c.report(node, blocker)
			continue
		}
		if blocker := account.Take(eligibility.Underutilized, node); blocker != nil {
			c.report(node, blocker)
			continue
		}
		request.Candidates = append(request.Candidates, node.Name)
		pools.Insert(eligibility.PoolName(node))
	}
	// A budget of one, which is the default up to ten nodes, would rule out every merge.
	narrow := map[string]bool{}
	for _, pool := range sets.List(pools) {
		if allowance := c.allowance(pool, eligibility.Underutilized); allowance.Nodes > 0 && c.mayLaunch(c.pool(pool)) {
			request.Allowance[pool], narrow[pool] = allowance.Nodes, allowance.Limit == 1
		}
	}
	for _, name := range request.Candidates {
		if narrow[eligibility.PoolName(c.node(name))] && !c.memory.awaited.Has(name) {
			request.Stageable = append(request.Stageable, name)
		}
	}
	return request
}

// sparedWorkloads are those that earlier moves have troubled enough.
func (c *chooser) sparedWorkloads() map[eligibility.Workload]*eligibility.Blocker {
	if len(c.memory.evictions) == 0 && len(c.memory.misplaced) == 0 {
		return nil
	}
	spared := map[eligibility.Workload]*eligibility.Blocker{}
	for workload, replicas := range c.replicas() {
		times := c.memory.evictions[workload]
		if most := c.settings.MaxEvictionsPerReplicaHour * replicas; most > 0 && len(times) >= most {
			spared[workload] = refuse(reasonChurn, times[len(times)-most].Add(time.Hour),
				fmt.Sprintf("consolidation has evicted pods of %s %d times in the last hour; MAX_EVICTIONS_PER_REPLICA_HOUR allows no more", workload, len(times)))
		}
		// Once may be bad luck.
		if h, held := c.memory.misplaced.active(workload, int64(replicas), c.now); held && h.strikes > 1 {
			spared[workload] = refuse(reasonBackoff, h.until, h.reason)
		}
	}
	return spared
}

func (c *chooser) history(node *model.Node, spared map[eligibility.Workload]*eligibility.Blocker) *eligibility.Blocker {
	if len(spared) == 0 && len(c.memory.forcedNodes) == 0 {
		return nil
	}
	pods := movablePods(node)
	if h, forced := c.memory.forcedNodes[node.Name]; forced && c.now.Before(h.until) && int64(len(pods)) >= h.load {
		return refuse(reasonBackoff, h.until, h.reason)
	}
	for _, pod := range pods {
		if blocker := spared[eligibility.WorkloadOf(pod)]; blocker != nil {
			return blocker
		}
	}
	return nil
}

// retireDeferred keeps pods off the nodes that only wait for their turn in the budget.
func (c *chooser) retireDeferred() {
	for name := range c.memory.search.deferred {
		node := c.node(name)
		if node != nil && passing(c.rules.Node(node, eligibility.Underutilized)) && c.rules.Allowance(eligibility.PoolName(node), eligibility.Underutilized).Limit > 0 {
			c.retiring.Insert(name)
		}
	}
}

// fingerprint covers the inputs of a search that change often. The rest is caught after restFor.
func fingerprint(snapshot *model.Snapshot, request model.ConsolidationRequest) uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, request, len(snapshot.Daemons))
	for _, pool := range snapshot.Pools {
		fmt.Fprint(hash, pool.NodePool.Name, pool.NodePool.Generation, pool.Unusable, len(pool.InstanceTypes))
	}
	for _, pod := range snapshot.Pending {
		hash.Write([]byte(pod.Name))
	}
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		if node.Removing {
			continue
		}
		fmt.Fprint(hash, node.Name, node.Unsettled)
		for _, pod := range node.Pods {
			if model.Movable(pod) {
				hash.Write([]byte(pod.Name))
			}
		}
	}
	return hash.Sum64() | 1
}
