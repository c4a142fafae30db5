package solver

import (
	"math"
	"slices"
)

// search finds places for pending classes: on existing nodes, then on new ones from each pool in
// turn, giving up preferences for the pods that are left.
type search struct {
	*problem
	style style
	// seat puts pods on existing nodes.
	seat func([]*class)
	// pools may launch. With none, only existing nodes are used.
	pools []*pool
	start mark
}

// solve returns the classes that still have pending pods.
func (s *search) solve(classes []*class) []*class {
	s.start = s.mark()
	for classes = stillPending(classes); len(classes) > 0; {
		classes = s.exhaust(classes)
		relaxed := false
		for i, c := range classes {
			if count := c.pending; c.next != nil {
				s.want(c, -count)
				s.want(c.next, count)
				classes[i], relaxed = c.next, true
			}
		}
		if !relaxed {
			break
		}
	}
	s.merge(s.start)
	return classes
}

// exhaust runs rounds while they place pods, since one pod's place can be another's precondition.
func (s *search) exhaust(classes []*class) []*class {
	for careful := false; ; {
		before := countPending(classes)
		if careful {
			s.carefulRound(classes)
		} else {
			careful = s.onCredit(classes, func() { s.round(classes, nil) })
			if careful {
				before = math.MaxInt
			}
		}
		classes = stillPending(classes)
		switch {
		case !slices.ContainsFunc(classes, (*class).hasTopology):
			return classes
		case countPending(classes) < before:
		case !careful && slices.ContainsFunc(classes, (*class).followsOnHost):
			careful = true
		default:
			return classes
		}
	}
}

func (s *search) round(classes []*class, topUp func(*class) bool) {
	s.seat(classes)
	s.fillEach(slices.DeleteFunc(s.openedSince(s.start), (*node).keepsVariety), classes)
	for _, p := range s.pools {
		if countPending(classes) > 0 {
			s.newPacker(p, classes, s.style).run(topUp)
		}
	}
}

// carefulRound keeps every rule at every step. That admits few pods at a time, so before opening a
// node it looks for room again, and enlarges a planned node where it can.
func (s *search) carefulRound(classes []*class) {
	firstNew := len(s.planned)
	s.round(classes, func(c *class) bool {
		before := c.pending
		if s.seat([]*class{c}); c.pending < before {
			return true
		}
		for _, n := range slices.Backward(s.planned) {
			if !n.closed && n.touchedAt >= s.start && !n.keepsVariety() && s.room(c, n, 1) > 0 {
				s.place(c, n, 1)
				return true
			}
		}
		for i, n := range slices.Backward(s.planned) {
			if n.closed || n.touchedAt < s.start || i < firstNew && !c.followsOnHost() {
				continue
			}
			if c.companyRoom(n, 1, allRules) > 0 && s.refit(n, []*node{n}, refitting{maxPrice: math.Inf(1), newcomer: c}) != nil {
				return true
			}
		}
		return false
	})
}

// existingSharpness leans towards large pods, which have the fewest gaps to choose from.
const existingSharpness = 2

func (m *problem) fillEach(nodes []*node, classes []*class) {
	if len(nodes) == 0 {
		return
	}
	s := newShelf(stillPending(classes))
	for _, n := range nodes {
		if s.tidy(); len(s.bins) == 0 {
			return
		}
		s.fill(m, n, nil, existingSharpness)
	}
}

func stillPending(classes []*class) []*class {
	return slices.DeleteFunc(slices.Clone(classes), func(c *class) bool { return c.pending == 0 })
}

func countPending(classes []*class) int {
	var pods int
	for _, c := range classes {
		pods += c.pending
	}
	return pods
}
