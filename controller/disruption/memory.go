package disruption

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// move is a removal of nodes, from its choice to its judgement.
type move struct {
	model.Move
	method eligibility.Method
	// regardless is set when the node goes whether or not its pods have a place.
	regardless bool
	// replacements name the claims of Plan.NewNodes, once they exist.
	replacements []string

	started time.Time
	// blocked is when something that may pass first held the move up.
	blocked time.Time
	// committed is when its claims were deleted, and drained when their instances were let go.
	committed, drained time.Time

	// The rest is noted at the commit, for the judgement.
	pools []string
	// saving is HourlySaving at the prices of what was really launched.
	saving float64
	// replicas holds the size of each workload that lost pods.
	replicas map[eligibility.Workload]int
}

func (m *move) waiting() bool { return m.committed.IsZero() }

// destinations names the nodes that the move's pods are meant for.
func (m *move) destinations() []string {
	names := sets.New(m.replacements...)
	for _, placement := range m.Plan.Placements {
		names.Insert(placement.Node)
	}
	return sets.List(names)
}

// hold keeps something from being tried again, for longer after each failure.
type hold struct {
	until   time.Time
	strikes int
	reason  string
	// load is a measure of the circumstances in which it failed. When that changes, so may the result.
	load int64
}

// holds are kept by what they hold back.
type holds[K comparable] map[K]hold

// strike adds a failure, and holds for first, doubled for each earlier one, up to longest.
func (h holds[K]) strike(key K, load int64, now time.Time, first, longest time.Duration, reason string) {
	strikes := 0
	if old, held := h[key]; held && old.load == load {
		strikes = old.strikes
	}
	h[key] = hold{until: now.Add(min(first<<min(strikes, 16), longest)), strikes: strikes + 1, reason: reason, load: load}
}

func (h holds[K]) active(key K, load int64, now time.Time) (hold, bool) {
	found, held := h[key]
	return found, held && found.load == load && now.Before(found.until)
}

func (h holds[K]) forget(now time.Time) {
	maps.DeleteFunc(h, func(_ K, old hold) bool { return now.Sub(old.until) > longestHold })
}

const longestHold = 24 * time.Hour

// memory is what one leader has done and learned.
type memory struct {
	began time.Time
	moves []*move

	// failedNodes were in a move that was abandoned, or could not be planned. The load is the pool's generation.
	failedNodes holds[string]
	// failedPools could not launch a replacement. The load is the pool's generation.
	failedPools holds[string]
	// forcedNodes were launched because the scheduler undid a move. The load is the number of their pods.
	forcedNodes holds[string]
	// misplaced workloads landed on such nodes. The load is the number of their replicas.
	misplaced holds[eligibility.Workload]
	// returning workloads cost nothing to evict, but needed a new node when theirs was removed as
	// empty. The value is the number of their replicas.
	returning map[eligibility.Workload]int
	// merges are those made in stages, under the names of their new nodes.
	merges map[string]merge
	// awaited are the nodes that such a merge has left for later. One that then stayed would stay
	// again, so none is given a second merge.
	awaited sets.Set[string]
	// accounted are the nodes whose price a move has answered for, with the drift that they were to cure.
	accounted map[string]string
	// evictions are the times of the last hour's evictions by consolidation, oldest first.
	evictions map[eligibility.Workload][]time.Time

	// lastPool had the last turn at drift.
	lastPool string
	search   searchMemory
}

// merge keeps a node for the pods of others that wait for their turn in the budget.
type merge struct {
	later []string
	until time.Time
}

// searchMemory paces the search for consolidation.
type searchMemory struct {
	at time.Time
	// inputs fingerprints what the last search saw, if it found nothing.
	inputs uint64
	// deferred are the nodes that the last search would have removed, given the budget.
	deferred sets.Set[string]
	// pods is the cluster's size, which last changed at changed.
	pods    int
	changed time.Time
	// putOff is since when a search has been waiting for calm.
	putOff time.Time
}

func newMemory(now time.Time) *memory {
	return &memory{
		began:       now,
		failedNodes: holds[string]{},
		failedPools: holds[string]{},
		forcedNodes: holds[string]{},
		misplaced:   holds[eligibility.Workload]{},
		returning:   map[eligibility.Workload]int{},
		merges:      map[string]merge{},
		awaited:     sets.New[string](),
		accounted:   map[string]string{},
		evictions:   map[eligibility.Workload][]time.Time{},
	}
}

func (m *memory) waiting() []*move {
	return slices.DeleteFunc(slices.Clone(m.moves), func(mv *move) bool { return !mv.waiting() })
}

func (m *memory) drop(mv *move) {
	m.moves = slices.DeleteFunc(m.moves, func(other *move) bool { return other == mv })
}

// forget drops what can no longer matter, so that memory is bounded by the size of the cluster.
func (m *memory) forget(v *view) {
	maps.DeleteFunc(m.failedNodes, func(name string, _ hold) bool { return v.node(name) == nil })
	maps.DeleteFunc(m.forcedNodes, func(name string, _ hold) bool { return v.node(name) == nil })
	maps.DeleteFunc(m.accounted, func(name, _ string) bool { return v.node(name) == nil })
	maps.DeleteFunc(m.awaited, func(name string, _ sets.Empty) bool { return v.node(name) == nil })
	maps.DeleteFunc(m.merges, func(_ string, open merge) bool {
		return !v.now.Before(open.until) || !slices.ContainsFunc(open.later, func(name string) bool { return !deleted(v.node(name)) })
	})
	// While pods move, some are in no count.
	if len(m.returning) > 0 && len(m.moves) == 0 {
		replicas := v.replicas()
		maps.DeleteFunc(m.returning, func(workload eligibility.Workload, then int) bool { return replicas[workload] < then })
	}
	m.failedPools.forget(v.now)
	m.misplaced.forget(v.now)
	for workload, times := range m.evictions {
		recent := slices.IndexFunc(times, func(at time.Time) bool { return v.now.Sub(at) < time.Hour })
		if recent < 0 {
			delete(m.evictions, workload)
		} else {
			m.evictions[workload] = times[recent:]
		}
	}
}

// giveUp records an abandoned move, so that it is not tried again at once.
func (m *memory) giveUp(v *view, mv *move, why verdict) {
	m.drop(mv)
	struck := map[string]bool{}
	for _, node := range v.staying(mv) {
		pool := v.pool(eligibility.PoolName(node))
		if pool == nil {
			continue
		}
		name, generation := pool.NodePool.Name, pool.NodePool.Generation
		m.failedNodes.strike(node.Name, generation, v.now, 15*time.Second, 30*time.Minute, "the last attempt to remove the node was abandoned: "+why.reason)
		// Moves that fail together are one failure of the pool.
		if _, held := m.failedPools.active(name, generation, v.now); why.outcome == unlaunched && !held && !struck[name] {
			m.failedPools.strike(name, generation, v.now, 10*time.Second, 30*time.Minute, why.reason)
			struck[name] = true
		}
	}
}
