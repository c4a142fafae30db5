package solver

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// scheduler imitates kube-scheduler, which takes pods one at a time and favours the emptiest and
// most evenly used node. Like the real one in a large cluster, it scores only a sample of the nodes
// that would do, which keeps the cost of a pod independent of the cluster's size.
type scheduler struct {
	*problem
	destinations []*node
	// fresh are planned nodes, which are always scored.
	fresh []*node
	// settled is the mark before which nothing will be undone.
	settled mark
	lists   map[fitKey]*fitList
}

const (
	// sampleSize is how many suitable nodes are scored for a pod.
	sampleSize = 24
	// maxRefusals is how many nodes with room may be ruled out by topology before a search ends.
	maxRefusals = 256
)

type fitKey struct {
	filter *filter
	size   *size
}

// fitList remembers which destinations have room for one kind of pod. It grows on demand.
type fitList struct {
	nodes []*node
	// examined counts the destinations that were considered for the list.
	examined int
}

func (m *problem) newScheduler(destinations []*node) *scheduler {
	return &scheduler{problem: m, destinations: destinations, settled: m.mark(), lists: map[fitKey]*fitList{}}
}

// pick returns the node that the next pod of the class would get, or nil.
func (s *scheduler) pick(c *class) *node {
	var best *node
	var bestScore float64
	suitable, refused := 0, 0
	consider := func(n *node) {
		if n.closed || !n.free.holds(c.requests) {
			return
		}
		if s.room(c, n, 1) == 0 {
			refused++
			return
		}
		suitable++
		if score := n.appeal(c); best == nil || score > bestScore {
			best, bestScore = n, score
		}
	}
	for _, n := range s.fresh {
		consider(n)
	}

	key := fitKey{c.onExisting, c.size}
	list := s.lists[key]
	if list == nil {
		list = &fitList{}
		s.lists[key] = list
	}
	// A node that is full for good leaves the list; one that a rollback could free stays.
	gone := func(n *node) bool { return (n.closed || !n.free.holds(c.requests)) && n.touchedAt < s.settled }
	seen, stale := 0, false
	for ; suitable < sampleSize && refused < maxRefusals; seen++ {
		for seen == len(list.nodes) && list.examined < len(s.destinations) {
			if n := s.destinations[list.examined]; !gone(n) && key.filter.matches(n) {
				list.nodes = append(list.nodes, n)
			}
			list.examined++
		}
		if seen == len(list.nodes) {
			break
		}
		stale = stale || gone(list.nodes[seen])
		consider(list.nodes[seen])
	}
	if stale {
		kept := slices.DeleteFunc(list.nodes[:seen], gone)
		dropped := seen - len(kept)
		copy(list.nodes[dropped:], kept)
		list.nodes = list.nodes[dropped:]
	}
	s.work += seen
	return best
}

// appeal adds kube-scheduler's two resource scores: least allocated, and balanced allocation.
func (n *node) appeal(c *class) float64 {
	left := func(dim int) float64 {
		return float64(n.free[dim]-c.requests[dim]) / float64(max(1, n.allocatable[dim]))
	}
	cpu, memory := left(dimCPU), left(dimMemory)
	score := (cpu+memory)/2 - math.Abs(cpu-memory)/2
	if n.shunned {
		score -= 3
	}
	return score
}

// largestFirst lists one class for each pending pod, in the order in which a drain evicts them.
func largestFirst(classes []*class) []*class {
	classes = slices.Clone(classes)
	slices.SortStableFunc(classes, func(a, b *class) int { return cmp.Compare(b.bulk, a.bulk) })
	queue := make([]*class, 0, countPending(classes))
	for _, c := range classes {
		for range c.pending {
			queue = append(queue, c)
		}
	}
	return queue
}

// seat schedules the pods that it can, up to the given bulk, and returns the bulk placed.
func (s *scheduler) seat(classes []*class, most float64) float64 {
	bulk, _ := s.run(largestFirst(classes), most, false)
	return bulk
}

// run works through the queue, and retries pods that others' placement may unblock. When all must
// be placed it stops at the first that cannot be.
func (s *scheduler) run(queue []*class, most float64, all bool) (bulk float64, done bool) {
	for len(queue) > 0 {
		var waiting []*class
		var stuck *class
		progress := false
		for _, c := range queue {
			var n *node
			if c != stuck && bulk+c.bulk <= most {
				n = s.pick(c)
			}
			switch {
			case n != nil:
				s.place(c, n, 1)
				bulk, progress, stuck = bulk+c.bulk, true, nil
			case len(c.spreads)+len(c.attracts) > 0:
				waiting, stuck = append(waiting, c), c
			case all:
				return bulk, false
			default:
				stuck = c
			}
		}
		if queue = waiting; !progress {
			break
		}
	}
	return bulk, len(queue) == 0
}

// absorbs reports whether every pending pod finds a node both in the order of eviction and in a
// disturbed one, since controllers recreate pods at their own pace. If so, they stay placed.
func (s *scheduler) absorbs(classes []*class) bool {
	start := s.mark()
	queue := largestFirst(classes)
	if _, done := s.run(queue, unlimited, true); done {
		ordered := slices.Clone(s.since(start))
		s.rollback(start)
		random := rand.New(rand.NewPCG(uint64(len(queue)), 1))
		for i := range queue {
			j := i + random.IntN(1+min(len(queue)/2, len(queue)-1-i))
			queue[i], queue[j] = queue[j], queue[i]
		}
		_, done = s.run(queue, unlimited, true)
		if s.rollback(start); done {
			s.redo(ordered)
			return true
		}
	}
	s.rollback(start)
	return false
}
