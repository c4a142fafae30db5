package disruption

import (
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	// stabilizationWindow is how long the number of pods must stand still before a search. Halfway through a burst
	// or a scale-down it would spend evictions on a state that is about to change.
	stabilizationWindow = 10 * time.Second
	// maxDeferral is how long a search waits for that, and for earlier moves, in a cluster that is never still.
	maxDeferral = 2 * time.Minute
	// restlessDeferral replaces it where surcharges already keep moves from being made for a passing state.
	restlessDeferral = 15 * time.Second
	// backlogDeferral replaces both while more than backlogShare of the pods wait for the scheduler, since
	// evicted pods would queue behind them.
	backlogDeferral = 15 * time.Minute
	backlogShare    = 0.05
	// searchCooldown follows a search that found nothing. With the same inputs there is none for idlePoll,
	// after which prices and availability may have changed.
	searchCooldown = 10 * time.Second
)

// consolidation searches for cheaper homes for the pods of nodes that may go.
type consolidation struct{}

// searchMemory paces the search.
type searchMemory struct {
	at time.Time
	// inputs fingerprints what the last search saw, if it found nothing.
	inputs uint64
	// deferred are the nodes that the last search would have removed, given the budget.
	deferred sets.Set[string]
	// pods is the cluster's size, which last changed at changed.
	pods    int
	changed time.Time
	// waitingSince is since when a search has been put off.
	waitingSince time.Time
}

func (consolidation) obsolete(c *cycle.Cycle, move *Move) string {
	// A replacement that has yet to come up may still be lost, which is another failure.
	up := !slices.ContainsFunc(move.Replacements, func(name string) bool { return c.Node(name).Deleted() || !eligibility.Serving(c.Node(name)) })
	if up && len(staying(c, move)) > 0 && launchedSaving(c, move)+move.LaterSaving <= 0 {
		return "the replacements that EC2 could supply cost as much as the nodes they were to replace"
	}
	return ""
}

func (consolidation) choose(c *chooser) {
	search := &c.memory.search
	defer c.retireDeferred()
	if !c.searchIsDue() {
		return
	}
	request := c.request()
	c.report.Eligible[v1.DisruptionReasonUnderutilized] = len(request.Candidates)
	if len(request.Candidates) == 0 {
		search.deferred = nil
	}
	if len(request.Allowance) == 0 {
		return
	}
	snapshot := c.destinations()
	inputs := fingerprint(snapshot, request)
	if again := search.at.Add(idlePoll); inputs == search.inputs && c.Now.Before(again) {
		c.WakeAt(again)
		return
	}
	if again := search.at.Add(searchCooldown); search.inputs != 0 && c.Now.Before(again) {
		c.WakeAt(again)
		return
	}
	c.count(searchWork)
	c.noteOutages(snapshot)
	c.survey(snapshot, request)
	result := solver.Consolidate(snapshot, c.Settings.Solver, request)
	search.at, search.inputs, search.waitingSince, search.deferred = c.Now, inputs, time.Time{}, sets.New(result.Deferred...)
	for _, planned := range result.Moves {
		c.moves = append(c.moves, &Move{Cause: eligibility.Underutilized, Move: planned})
	}
	for name, reason := range result.Kept {
		c.report.Blockers[name] = &eligibility.Blocker{Reason: reason}
	}
	if len(c.moves) > 0 {
		search.inputs = 0
		return
	}
	for _, name := range request.Candidates {
		if reason, kept := result.Kept[name]; kept {
			c.unconsolidatable(c.Node(name), reason)
		}
	}
}

// searchIsDue waits for the pods of earlier moves to land, since the scheduler may not put them where
// they were planned, and for the load to stop changing.
func (c *chooser) searchIsDue() bool {
	search := &c.memory.search
	if c.Settings.Immediate {
		return !search.at.Equal(c.Now)
	}
	busy := slices.ContainsFunc(c.memory.moves, func(m *Move) bool { return m.Cause.Consolidates() && c.Now.Sub(m.Started) < maxDeferral })
	if !busy {
		if pods := c.podCount(); pods != search.pods {
			search.pods, search.changed = pods, c.Now
		}
		if !c.Now.Before(search.changed.Add(stabilizationWindow)) {
			search.waitingSince = time.Time{}
			return true
		}
		c.WakeAt(search.changed.Add(stabilizationWindow))
	}
	if search.waitingSince.IsZero() {
		search.waitingSince = c.Now
	}
	latest := search.waitingSince.Add(maxDeferral)
	if c.backlogged() {
		latest = search.waitingSince.Add(backlogDeferral)
	} else if c.restless() {
		latest = search.waitingSince.Add(restlessDeferral)
	}
	c.WakeAt(latest)
	return !c.Now.Before(latest)
}

// backlogged leaves out the pods that have waited so long that nothing is coming for them.
func (c *chooser) backlogged() bool {
	waiting := 0
	for _, pod := range c.Pending {
		if unbound(pod) && c.Now.Sub(pod.CreationTimestamp.Time) < backlogDeferral {
			waiting++
		}
	}
	return float64(waiting) > backlogShare*float64(waiting+c.memory.search.pods)
}

// podCount counts the pods that have been placed, so that it also moves while a burst is scheduled.
func (c *chooser) podCount() int {
	count := 0
	for i := range c.Nodes {
		for _, pod := range c.Nodes[i].Pods {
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
		MinSavingPerEviction: c.Settings.MinSavingPerEviction,
		SpotToSpot:           c.Settings.SpotToSpot,
	}
	spared := c.sparedWorkloads()
	pools, account := sets.New[string](), c.rules.PDBAccount()
	for i := range c.Nodes {
		node := &c.Nodes[i]
		// An empty node goes under its own budget or not at all.
		if node.Claim == nil || c.isEmpty(node) || c.blocker(node, eligibility.Underutilized) != nil {
			continue
		}
		if blocker := c.history(node, spared); blocker != nil {
			c.noteBlocker(node, blocker)
			continue
		}
		if blocker := account.Take(eligibility.Underutilized, node); blocker != nil {
			c.noteBlocker(node, blocker)
			continue
		}
		request.Candidates = append(request.Candidates, node.Name)
		pools.Insert(eligibility.PoolName(node))
	}
	// A budget of one, which is the default up to ten nodes, would rule out every merge.
	narrow := map[string]bool{}
	for _, pool := range sets.List(pools) {
		// During a rollout a consolidation moves pods to the new kind of node too.
		if allowance := c.allowance(pool, eligibility.Underutilized); allowance.Nodes > 0 && c.wave(pool) > 0 && c.mayLaunch(c.Pool(pool)) {
			request.Allowance[pool], narrow[pool] = min(allowance.Nodes, c.wave(pool)), allowance.Limit == 1
		}
	}
	for _, name := range request.Candidates {
		if narrow[eligibility.PoolName(c.Node(name))] && !c.memory.awaited.Has(name) {
			request.Stageable = append(request.Stageable, name)
		}
	}
	request.Surcharges = c.surcharges(request.Candidates)
	return request
}

// sparedWorkloads are those that earlier moves have troubled enough.
func (c *chooser) sparedWorkloads() map[eligibility.Workload]*eligibility.Blocker {
	evictions := c.memory.Evictions.byWorkload()
	if len(evictions) == 0 && !c.Backoff.Has(backoff.WorkloadConsolidation) {
		return nil
	}
	spared := map[eligibility.Workload]*eligibility.Blocker{}
	for workload, replicas := range countReplicas(c.Snapshot) {
		times := evictions[workload.String()]
		if most := c.Settings.MaxEvictionsPerReplicaHour * replicas; most > 0 && len(times) >= most {
			spared[workload] = block(reasonChurn, times[len(times)-most].Add(evictionWindow),
				fmt.Sprintf("consolidation has evicted pods of %s %d times in the last hour; MAX_EVICTIONS_PER_REPLICA_HOUR allows no more", workload, len(times)))
		}
		key := backoff.Key{Kind: backoff.WorkloadConsolidation, Name: workload.String()}
		if entry, active := c.Backoff.Active(key, int64(replicas), c.Now); active {
			spared[workload] = block(reasonBackoff, entry.Until, entry.Reason)
		}
	}
	return spared
}

// history says what earlier moves have taught about the node.
func (c *chooser) history(node *model.Node, spared map[eligibility.Workload]*eligibility.Blocker) *eligibility.Blocker {
	entry, _ := c.Backoff.Lookup(backoff.Key{Kind: backoff.NodeConsolidation, Name: node.Name})
	if c.Now.Before(entry.Until) && int64(len(node.MovablePods())) >= entry.Version {
		return block(reasonBackoff, entry.Until, entry.Reason)
	}
	for _, pod := range node.Pods {
		if len(spared) > 0 && model.Movable(pod) && spared[eligibility.WorkloadOf(pod)] != nil {
			return spared[eligibility.WorkloadOf(pod)]
		}
	}
	return nil
}

// retireDeferred keeps pods off the nodes that only wait for their turn in the budget.
func (c *chooser) retireDeferred() {
	for name := range c.memory.search.deferred {
		node := c.Node(name)
		if node != nil && passing(c.rules.Node(node, eligibility.Underutilized)) && c.rules.Allowance(eligibility.PoolName(node), eligibility.Underutilized).Limit > 0 {
			c.retiring.Insert(name)
		}
	}
}

// fingerprint covers the inputs of a search that change often. The rest is caught after idlePoll.
func fingerprint(snapshot *model.Snapshot, request model.ConsolidationRequest) uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, request, len(snapshot.Daemons))
	for _, pool := range snapshot.Pools {
		fmt.Fprint(hash, pool.NodePool.Name, pool.NodePool.Generation, pool.Unusable, pool.Deprioritized, len(pool.InstanceTypes))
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
