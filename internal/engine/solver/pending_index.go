package solver

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// pendingIndex sorts pending pod sets so that a node can be filled without looking at most of them.
type pendingIndex struct {
	buckets []*bucket
	// colocated must share a node with other pods, so they get the first turn after a seed.
	colocated []*podSet
	cursors   []cursor
	scale     []float64
}

// bucket holds the pod sets with the same filters whose requests point the same way.
type bucket struct {
	sample *podSet
	// rows are sorted by falling magnitude.
	rows  []row
	least vector
}

type row struct {
	*size
	podSets []*podSet
}

func newPendingIndex(podSets []*podSet) *pendingIndex {
	type bucketKey struct {
		onNew, onExisting *filter
		extended          uint64
		shape             [2]int8
	}
	index := &pendingIndex{}
	buckets := map[bucketKey]*bucket{}
	podSets = slices.Clone(podSets)
	slices.SortStableFunc(podSets, func(a, b *podSet) int {
		if a.size == b.size {
			return falseFirst(b.hasTopology(), a.hasTopology())
		}
		return cmp.Or(cmp.Compare(b.magnitude, a.magnitude), slices.Compare(b.requests, a.requests))
	})
	for _, ps := range podSets {
		if ps.hasHostAffinity() {
			index.colocated = append(index.colocated, ps)
		}
		key := bucketKey{ps.onNew, ps.onExisting, ps.extended, ps.shape}
		b := buckets[key]
		if b == nil {
			b = &bucket{sample: ps, least: slices.Clone(ps.requests)}
			index.buckets, buckets[key] = append(index.buckets, b), b
		}
		if len(b.rows) == 0 || b.rows[len(b.rows)-1].size != ps.size {
			b.rows = append(b.rows, row{size: ps.size})
		}
		last := &b.rows[len(b.rows)-1]
		last.podSets = append(last.podSets, ps)
		for dim, amount := range ps.requests {
			b.least[dim] = min(b.least[dim], amount)
		}
	}
	return index
}

// dropExhausted drops pod sets that have run out. It must not be called while their placement may be undone.
// Sets run out from the front, so only the front is examined.
func (index *pendingIndex) dropExhausted() {
	index.buckets = slices.DeleteFunc(index.buckets, func(b *bucket) bool {
		for len(b.rows) > 0 {
			first := &b.rows[0]
			for len(first.podSets) > 0 && first.podSets[0].pending == 0 {
				first.podSets = first.podSets[1:]
			}
			if len(first.podSets) > 0 {
				break
			}
			b.rows = b.rows[1:]
		}
		return len(b.rows) == 0
	})
}

// cursor is the largest pod set of a bucket that may still fit the node being filled. A node only gets
// fuller, so cursors only move forward.
type cursor struct {
	bucket     *bucket
	row, index int
}

// advance returns the set at the cursor and how many of it fit, or nil at the end of the bucket.
func (cur *cursor) advance(pr *problem, n *node, heldBack []*podCounter) (*podSet, int) {
	if !n.free.holds(cur.bucket.least) {
		return nil, 0
	}
	for rows := cur.bucket.rows; cur.row < len(rows); cur.row, cur.index = cur.row+1, 0 {
		if !n.free.holds(rows[cur.row].requests) {
			magnitude := pr.freeMagnitude(n)
			cur.row += sort.Search(len(rows)-cur.row-1, func(i int) bool { return rows[cur.row+1+i].magnitude <= magnitude })
			continue
		}
		for podSets := rows[cur.row].podSets; cur.index < len(podSets); cur.index++ {
			ps := podSets[cur.index]
			if ps.pending == 0 || len(heldBack) > 0 && slices.ContainsFunc(heldBack, ps.countsIn) {
				continue
			}
			if fit := pr.room(ps, n, ps.pending); fit == ps.pending || fit > 0 && !ps.indivisible() {
				return ps, fit
			}
		}
	}
	return nil, 0
}

func (pr *problem) freeMagnitude(n *node) float64 {
	var magnitude float64
	for dim, weight := range pr.magnitudeWeights {
		magnitude += float64(max(0, n.free[dim])) * weight
	}
	return magnitude * (1 + tolerance)
}

// fill places pods on the node until none fits. Each time it takes the most valuable pod that points the way
// of the room that is left, so that all priced resources run out together. The higher the
// alignment, the more direction counts against size. unitPrices is nil for a node already paid for.
func (index *pendingIndex) fill(pr *problem, n *node, unitPrices []float64, alignment int) {
	heldBack := index.placeColocated(pr, n)
	index.cursors = index.cursors[:0]
	for _, b := range index.buckets {
		if n.free.holds(b.least) && b.sample.filterFor(n).matches(n) {
			index.cursors = append(index.cursors, cursor{bucket: b})
		}
	}
	index.scale = index.scale[:0]
	for dim, total := range n.allocatable {
		scarce := dim < dimPods || dim >= standardDims && pr.magnitudeWeights[dim] > 0 || unitPrices != nil && unitPrices[dim] > 0
		index.scale = append(index.scale, 0)
		if scarce && total > 0 {
			index.scale[dim] = 1 / float64(total)
		}
	}
	for {
		var best *podSet
		var bestFit int
		var bestRating float64
		live := index.cursors[:0]
		for _, cur := range index.cursors {
			ps, fit := cur.advance(pr, n, heldBack)
			if ps == nil {
				continue
			}
			live = append(live, cur)
			if rating := ps.value() * power(cosine(ps.requests, n.free, index.scale), alignment); best == nil || rating > bestRating {
				best, bestFit, bestRating = ps, fit, rating
			}
		}
		pr.work += len(index.cursors)
		index.cursors = live
		if best == nil {
			return
		}
		if len(live) > 1 && !best.indivisible() {
			bestFit = min(bestFit, max(1, n.free.times(best.requests, math.MaxInt32)/4))
		}
		pr.place(best, n, bestFit)
	}
}

// placeColocated returns the counters whose pods should wait for other nodes, because colocated pods that
// found no room here will need them there.
func (index *pendingIndex) placeColocated(pr *problem, n *node) (heldBack []*podCounter) {
	for _, ps := range index.colocated {
		if ps.pending == 0 || ps.indivisible() {
			continue
		}
		if fit := pr.room(ps, n, ps.pending); fit > 0 {
			pr.place(ps, n, fit)
		}
		if ps.pending > 0 && slices.ContainsFunc(n.assigned, func(a podCount) bool { return a.podSet == ps }) {
			heldBack = append(heldBack, slices.DeleteFunc(slices.Clone(ps.affinity), func(counter *podCounter) bool { return counter.key != nil })...)
		}
	}
	return heldBack
}

// value is the price of one pod's resources. Magnitude keeps it above zero for those that are in surplus.
func (ps *podSet) value() float64 {
	if ps.lp == nil {
		return ps.magnitude
	}
	return ps.requests.dot(ps.lp.unitPrices) + ps.magnitude*1e-5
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
