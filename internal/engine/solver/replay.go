package solver

import "slices"

// onCredit runs a function that opens nodes and places pods, with credit for the classes' spreads.
// It then keeps only the placements that the exact rules admit in some order, and reports whether
// it had to take any back.
func (s *search) onCredit(classes []*class, run func()) (revoked bool) {
	start := s.mark()
	var groups []*group
	for _, c := range classes {
		for _, rule := range c.spreads {
			if g := rule.group; g.key != nil && c.countsIn(g) {
				if g.credit == nil {
					groups = append(groups, g)
				}
				s.extendCredit(c, g)
			}
		}
	}
	run()
	for _, g := range groups {
		g.credit = nil
	}
	return len(groups) > 0 && !s.replay(start)
}

func (s *search) extendCredit(c *class, g *group) {
	if g.credit == nil {
		g.credit = &credit{reachable: make([]bool, len(g.domains))}
		for i, domain := range g.domains {
			g.credit.before = append(g.credit.before, g.members.get(domain))
			// Without pools, only placing the pods shows which domains have room.
			g.credit.reachable[i] = len(s.pools) == 0
		}
	}
	reach := func(domains []int32) {
		if i, found := slices.BinarySearch(g.domains, domains[g.key.index]); found {
			g.credit.reachable[i] = true
		}
	}
	for _, p := range s.pools {
		if supply := s.supplyFor(p, c); supply != nil {
			for _, at := range supply.stands {
				if at.holds(c) {
					reach(at.domains)
				}
			}
		}
	}
	if slices.Contains(g.credit.reachable, false) {
		for _, n := range s.existing {
			if !n.closed && n.free.holds(c.requests) && c.onExisting.matches(n) {
				reach(n.domains)
			}
		}
	}
}

// replay undoes the steps since the mark and does them again, each when the rules allow. It reports
// whether all were done. Nodes that lost pods are made smaller or closed.
func (s *search) replay(from mark) (complete bool) {
	steps := slices.Clone(s.since(from))
	s.rollback(from)

	// Placements of one class in one domain wait for the same thing, so they queue.
	type queueKey struct {
		class  *class
		domain int32
	}
	var queues [][]*step
	index := map[queueKey]int{}
	for i := range steps {
		next := &steps[i]
		if next.action != placed {
			s.do(*next)
			continue
		}
		if s.attempt(next); next.count == 0 {
			continue
		}
		key := queueKey{next.class, noDomain}
		if i := slices.IndexFunc(next.class.spreads, func(r spreadRule) bool { return r.group.key != nil }); i >= 0 {
			key.domain = next.class.spreads[i].group.domainOf(next.node)
		}
		if _, known := index[key]; !known {
			index[key], queues = len(queues), append(queues, nil)
		}
		queues[index[key]] = append(queues[index[key]], next)
	}
	for s.sweep(&queues, false) || s.sweep(&queues, true) {
		continue
	}

	var lightened []*node
	for _, queue := range queues {
		for _, left := range queue {
			if left.node.offer != nil && !slices.Contains(lightened, left.node) {
				lightened = append(lightened, left.node)
			}
		}
	}
	for _, n := range lightened {
		if len(n.entries) == 0 {
			s.close(n)
		} else {
			s.refit(n, []*node{n}, refitting{maxPrice: n.offer.Price})
		}
	}
	return len(queues) == 0
}

// sweep tries the head of each queue, or when thorough every placement, and reports progress.
func (s *search) sweep(queues *[][]*step, thorough bool) (progress bool) {
	kept := (*queues)[:0]
	for _, queue := range *queues {
		for _, next := range queue {
			progress = s.attempt(next) || progress
			if next.count > 0 && !thorough {
				break
			}
		}
		for len(queue) > 0 && queue[0].count == 0 {
			queue = queue[1:]
		}
		if thorough {
			queue = slices.DeleteFunc(queue, func(next *step) bool { return next.count == 0 })
		}
		if len(queue) > 0 {
			kept = append(kept, queue)
		}
	}
	*queues = kept
	return progress
}

// attempt places what it can of the step, and leaves the rest in its count.
func (s *search) attempt(next *step) bool {
	if next.count == 0 {
		return false
	}
	fit := s.room(next.class, next.node, next.count)
	if fit > 0 {
		s.place(next.class, next.node, fit)
		next.count -= fit
	}
	return fit > 0
}
