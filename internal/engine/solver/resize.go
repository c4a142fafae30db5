package solver

import (
	"cmp"
	"slices"
)

// twin is an empty, unopened copy of a planned node.
func (m *problem) twin(n *node) *node {
	twin := m.newNode(n.site(), n.offer)
	twin.charge, twin.shortOfValues = n.charge, n.shortOfValues
	return twin
}

// cheapest returns an unopened node at like's site, of the cheapest offer within the set that can
// carry the cargo, or nil. The limits and reservations that the replaced nodes hold count as free.
func (m *problem) cheapest(like *node, cargo []entry, used vector, within bitset, replaced ...*node) *node {
	for _, n := range replaced {
		n.release(1)
	}
	defer func() {
		for _, n := range replaced {
			n.release(-1)
		}
	}()
	m.scratch.offers = append(m.scratch.offers[:0], within...)
	var last *filter
	for _, e := range cargo {
		if f := e.class.onNew; f != last {
			m.scratch.offers.keep(f.offersIn(like.variant))
			last = f
		}
	}
	for id := range m.scratch.offers.membersFrom(like.pool.firstHolding(used)) {
		o := like.pool.offers[id]
		if !o.room.holds(used) || !like.pool.launchable(o) {
			continue
		}
		n := m.newNode(like.site(), o)
		if n.shortOfValues = like.shortOfValues; !n.keepsVariety() {
			return n
		}
		needed, met := n.variety(cargo, used)
		if !met {
			return nil
		}
		n.charge = largestCharge(append(needed, o))
		return n
	}
	return nil
}

// release lends back what the node holds of limits and reservations, or with -1 takes it again.
func (n *node) release(sign int) {
	n.pool.headroom.add(n.charge, sign)
	if n.offer.reserved() {
		n.pool.slots[n.offer.ReservationID] += sign
	}
}

func largestCharge(offers []*offer) vector {
	largest := slices.Clone(offers[0].charge)
	for _, o := range offers[1:] {
		for dim, amount := range o.charge {
			largest[dim] = max(largest[dim], amount)
		}
	}
	return largest
}

// refitting is what a node must offer besides room for the pods that it takes over.
type refitting struct {
	maxPrice float64
	// newcomer, unless nil, has one pending pod to add.
	newcomer *class
	// atLeast, unless nil, is room that it must have in any case.
	atLeast vector
}

// refit replaces planned nodes with one at like's site that carries all their pods. It changes
// nothing and returns nil if there is no such node.
func (m *problem) refit(like *node, replaced []*node, r refitting) *node {
	var cargo []entry
	used, within := m.zero(), like.place.offers
	for _, n := range replaced {
		cargo = append(cargo, n.cargo()...)
		used.add(n.used(), 1)
	}
	carried := len(cargo)
	if r.newcomer != nil {
		cargo = append(cargo, entry{r.newcomer, 1})
		used.add(r.newcomer.requests, 1)
	}
	for dim, amount := range r.atLeast {
		used[dim] = max(used[dim], amount)
	}
	if !slices.ContainsFunc(replaced, func(n *node) bool { return !n.pool.ordinary.has(n.offer.id) }) {
		within = within.and(like.pool.ordinary)
	}
	with := m.cheapest(like, cargo, used, within, replaced...)
	if with == nil || with.offer.Price > r.maxPrice {
		return nil
	}
	start := m.mark()
	for _, n := range replaced {
		m.close(n)
	}
	m.open(with)
	for i, e := range cargo {
		covering := allRules
		if i < carried {
			covering = hostRules
			m.want(e.class, e.count)
		}
		if m.roomUnder(covering, e.class, with, e.count) < e.count {
			m.rollback(start)
			return nil
		}
		m.place(e.class, with, e.count)
	}
	return with
}

// mergeCandidates bounds the nodes whose pairs are tried. The cheapest are the tail of a packing,
// where choosing one node at a time does worst.
const mergeCandidates = 16

// merge joins pairs of the nodes opened since the mark wherever one node costs no more than two.
func (m *problem) merge(from mark) {
	nodes := m.openedSince(from)
	for before := 0; before != len(nodes); {
		before = len(nodes)
		slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(a.offer.Price, b.offer.Price) })
		for i := 0; i < min(len(nodes), mergeCandidates); i++ {
			for j := i + 1; j < min(len(nodes), mergeCandidates); j++ {
				if joined := m.join(nodes[i], nodes[j]); joined != nil {
					nodes[i], nodes = joined, slices.Delete(nodes, j, j+1)
					j--
				}
			}
		}
	}
}

func (m *problem) join(a, b *node) *node {
	if a.pool != b.pool || a.shortOfValues != b.shortOfValues {
		return nil
	}
	for _, pair := range [][]*node{{a, b}, {b, a}} {
		stays, moves := pair[0], pair[1]
		sameSite := stays.place == moves.place && stays.variant == moves.variant
		if sameSite || len(pinnedKeys(moves, moves.entries, nil)) == 0 {
			m.work += 20
			if joined := m.refit(stays, pair, refitting{maxPrice: (a.offer.Price + b.offer.Price) * (1 + tolerance)}); joined != nil || sameSite {
				return joined
			}
		}
	}
	return nil
}
