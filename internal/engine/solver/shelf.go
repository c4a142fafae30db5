package solver

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// shelf sorts pending classes so that a node can be filled without looking at most of them.
type shelf struct {
	bins []*bin
	// followers must share a node with other pods, so they get the first turn after a seed.
	followers []*class
	cursors   []cursor
	scale     []float64
}

// bin holds the classes with the same filters whose requests point the same way.
type bin struct {
	sample *class
	// rows are sorted by falling bulk.
	rows  []row
	least vector
}

type row struct {
	*size
	classes []*class
}

func newShelf(classes []*class) *shelf {
	type binKey struct {
		onNew, onExisting *filter
		extras            uint64
		lean              [2]int8
	}
	s := &shelf{}
	bins := map[binKey]*bin{}
	classes = slices.Clone(classes)
	slices.SortStableFunc(classes, func(a, b *class) int {
		if a.size == b.size {
			return falseFirst(b.hasTopology(), a.hasTopology())
		}
		return cmp.Or(cmp.Compare(b.bulk, a.bulk), slices.Compare(b.requests, a.requests))
	})
	for _, c := range classes {
		if c.followsOnHost() {
			s.followers = append(s.followers, c)
		}
		key := binKey{c.onNew, c.onExisting, c.extras, c.lean}
		b := bins[key]
		if b == nil {
			b = &bin{sample: c, least: slices.Clone(c.requests)}
			s.bins, bins[key] = append(s.bins, b), b
		}
		if len(b.rows) == 0 || b.rows[len(b.rows)-1].size != c.size {
			b.rows = append(b.rows, row{size: c.size})
		}
		last := &b.rows[len(b.rows)-1]
		last.classes = append(last.classes, c)
		for dim, amount := range c.requests {
			b.least[dim] = min(b.least[dim], amount)
		}
	}
	return s
}

// tidy drops classes that have run out. It must not be called while their placement may be undone.
// Classes run out from the front, so only the front is examined.
func (s *shelf) tidy() {
	s.bins = slices.DeleteFunc(s.bins, func(b *bin) bool {
		for len(b.rows) > 0 {
			first := &b.rows[0]
			for len(first.classes) > 0 && first.classes[0].pending == 0 {
				first.classes = first.classes[1:]
			}
			if len(first.classes) > 0 {
				break
			}
			b.rows = b.rows[1:]
		}
		return len(b.rows) == 0
	})
}

// cursor is the largest class of a bin that may still fit the node being filled. A node only gets
// fuller, so cursors only move forward.
type cursor struct {
	bin        *bin
	row, index int
}

// advance returns the class at the cursor and how many of it fit, or nil at the end of the bin.
func (k *cursor) advance(m *problem, n *node, heldBack []*group) (*class, int) {
	if !n.free.holds(k.bin.least) {
		return nil, 0
	}
	for rows := k.bin.rows; k.row < len(rows); k.row, k.index = k.row+1, 0 {
		if !n.free.holds(rows[k.row].requests) {
			bulk := m.freeBulk(n)
			k.row += sort.Search(len(rows)-k.row-1, func(i int) bool { return rows[k.row+1+i].bulk <= bulk })
			continue
		}
		for classes := rows[k.row].classes; k.index < len(classes); k.index++ {
			c := classes[k.index]
			if c.pending == 0 || len(heldBack) > 0 && slices.ContainsFunc(heldBack, c.countsIn) {
				continue
			}
			if fit := m.room(c, n, c.pending); fit == c.pending || fit > 0 && !c.indivisible() {
				return c, fit
			}
		}
	}
	return nil, 0
}

func (m *problem) freeBulk(n *node) float64 {
	var bulk float64
	for dim, weight := range m.bulkWeights {
		bulk += float64(max(0, n.free[dim])) * weight
	}
	return bulk * (1 + tolerance)
}

// indivisible reports whether the node that takes the class's first pod must take them all.
func (c *class) indivisible() bool {
	return slices.ContainsFunc(c.attracts, func(g *group) bool { return g.key == nil && g.total == 0 })
}

// fill loads the node to its shape. At each step it takes the most valuable pod that points the way
// of the room that is left, so that all priced resources run out together. The higher the
// sharpness, the more direction counts against size. unitPrices is nil for a node already paid for.
func (s *shelf) fill(m *problem, n *node, unitPrices []float64, sharpness int) {
	heldBack := s.seatFollowers(m, n)
	s.cursors = s.cursors[:0]
	for _, b := range s.bins {
		if n.free.holds(b.least) && b.sample.filterFor(n).matches(n) {
			s.cursors = append(s.cursors, cursor{bin: b})
		}
	}
	s.scale = s.scale[:0]
	for dim, total := range n.allocatable {
		scarce := dim < dimPods || dim >= standardDims && m.bulkWeights[dim] > 0 || unitPrices != nil && unitPrices[dim] > 0
		if s.scale = append(s.scale, 0); scarce && total > 0 {
			s.scale[dim] = 1 / float64(total)
		}
	}
	for {
		var best *class
		var bestFit int
		var bestScore float64
		live := s.cursors[:0]
		for _, k := range s.cursors {
			c, fit := k.advance(m, n, heldBack)
			if c == nil {
				continue
			}
			live = append(live, k)
			if score := c.worth() * power(cosine(c.requests, n.free, s.scale), sharpness); best == nil || score > bestScore {
				best, bestFit, bestScore = c, fit, score
			}
		}
		m.work += len(s.cursors)
		if s.cursors = live; best == nil {
			return
		}
		if len(live) > 1 && !best.indivisible() {
			bestFit = min(bestFit, max(1, n.free.times(best.requests, math.MaxInt32)/4))
		}
		m.place(best, n, bestFit)
	}
}

// seatFollowers returns the groups whose pods should wait for other nodes, because followers that
// found no room here will need them there.
func (s *shelf) seatFollowers(m *problem, n *node) (heldBack []*group) {
	for _, c := range s.followers {
		if c.pending == 0 || c.indivisible() {
			continue
		}
		if fit := m.room(c, n, c.pending); fit > 0 {
			m.place(c, n, fit)
		}
		if c.pending > 0 && slices.ContainsFunc(n.entries, func(e entry) bool { return e.class == c }) {
			heldBack = append(heldBack, slices.DeleteFunc(slices.Clone(c.attracts), func(g *group) bool { return g.key != nil })...)
		}
	}
	return heldBack
}

// worth is the price of one pod's resources. Bulk keeps it above zero for those that are in surplus.
func (c *class) worth() float64 {
	if c.market == nil {
		return c.bulk
	}
	return c.requests.dot(c.market.unitPrices) + c.bulk*1e-5
}

func cosine(request, free vector, scale []float64) float64 {
	var product, requestNorm, freeNorm float64
	for dim, factor := range scale {
		a, b := float64(request[dim])*factor, float64(max(0, free[dim]))*factor
		product, requestNorm, freeNorm = product+a*b, requestNorm+a*a, freeNorm+b*b
	}
	if product == 0 {
		return 0
	}
	return product / math.Sqrt(requestNorm*freeNorm)
}

func power(base float64, exponent int) float64 {
	result := 1.0
	for ; exponent > 0; exponent, base = exponent/2, base*base {
		if exponent%2 == 1 {
			result *= base
		}
	}
	return result
}
