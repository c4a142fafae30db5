package engine

import (
	"encoding/binary"
	"math"
	"slices"
)

// supply is what one pool can launch for pods with one filter.
type supply struct {
	stands []*stand
	market *market
}

type supplyKey struct {
	filter *filter
	// extras are the dimensions that an offer must have; see size.extras.
	extras uint64
	exotic bool
}

// stand is the part of a supply at one site.
type stand struct {
	site
	offers   bitset
	frontier []*offer
}

func (m *model) supplyOf(p *pool, key supplyKey) *supply {
	if s := p.supplies[key]; s != nil {
		return s
	}
	eligible := p.available
	if !key.exotic {
		eligible = eligible.and(p.ordinary)
	}
	if key.extras != 0 {
		eligible = eligible.and(p.where(func(o *offer) bool {
			for dim := standardDims; dim < min(len(o.room), 63); dim++ {
				if key.extras&(1<<dim) != 0 && o.room[dim] <= 0 {
					return false
				}
			}
			return true
		}))
	}
	s := &supply{}
	all := make(bitset, len(eligible))
	for _, v := range key.filter.variantsIn(p) {
		allowed := key.filter.offersIn(v).and(eligible)
		all = all.or(allowed)
		for _, at := range p.places {
			if offers := allowed.and(at.offers); offers.count() > 0 {
				s.stands = append(s.stands, &stand{m.newSite(v, at), offers, p.frontier(offers)})
			}
		}
	}
	s.market = m.marketOf(p.frontier(all))
	p.supplies[key] = s
	return s
}

// supplyFor returns nil when no available offer of the pool holds a pod of the class.
func (m *model) supplyFor(p *pool, c *class) *supply {
	for _, exotic := range []bool{false, true} {
		s := m.supplyOf(p, supplyKey{c.onNew, c.extras, exotic})
		if slices.ContainsFunc(s.stands, func(at *stand) bool { return at.holds(c) }) {
			return s
		}
	}
	return nil
}

func (s *stand) holds(c *class) bool {
	for _, o := range slices.Backward(s.frontier) {
		if o.room.holds(c.requests) {
			return true
		}
	}
	return false
}

// smallestFor returns the cheapest offer that holds a pod of the class. There must be one.
func (s *stand) smallestFor(c *class) *offer {
	return s.frontier[slices.IndexFunc(s.frontier, func(o *offer) bool { return o.room.holds(c.requests) })]
}

func (p *pool) frontier(offers bitset) []*offer {
	key := offers.key()
	frontier, known := p.frontiers[key]
	if !known {
		frontier = p.undominated(offers, func(*offer) bool { return true })
		p.frontiers[key] = frontier
	}
	return frontier
}

// undominated leaves out each offer that a cheaper one covers in every dimension. A reservation
// covers nothing, since it runs out.
func (p *pool) undominated(offers bitset, eligible func(*offer) bool) []*offer {
	var kept []*offer
next:
	for id := range offers.members() {
		o := p.offers[id]
		if !eligible(o) {
			continue
		}
		for _, cheaper := range slices.Backward(kept) {
			if cheaper.slots == nil && cheaper.room.holds(o.room) {
				continue next
			}
		}
		kept = append(kept, o)
	}
	return kept
}

// market prices resources for the pods that can choose among the same offers.
type market struct {
	offers []*offer
	// demand is what those pods still need. cost is a lower bound on the price of meeting it, and
	// unitPrices, the duals of that bound, say what each resource is worth.
	demand     []float64
	cost       float64
	unitPrices []float64
	program    program
}

func (m *model) marketOf(frontier []*offer) *market {
	// A reservation costs next to nothing, which would make every pod worthless.
	offers := slices.DeleteFunc(slices.Clone(frontier), func(o *offer) bool { return o.slots != nil })
	if len(offers) == 0 {
		offers = frontier
	}
	var key []byte
	for _, o := range offers {
		key = binary.AppendUvarint(key, math.Float64bits(o.Price))
		for _, amount := range o.room {
			key = binary.AppendVarint(key, amount)
		}
	}
	if m.markets[string(key)] == nil {
		dims := len(m.dims.names)
		m.markets[string(key)] = &market{offers: offers, demand: make([]float64, dims), unitPrices: make([]float64, dims)}
	}
	return m.markets[string(key)]
}

func (k *market) reprice() { k.cost = k.program.solve(k.offers, k.demand, k.unitPrices) }

func addDemand(demand []float64, requests vector, count int) {
	for dim, amount := range requests {
		demand[dim] += float64(amount) * float64(count)
	}
}

// minPrice keeps ratios finite when an overlay makes an offer free.
const minPrice = 1e-9

func (o *offer) cost() float64 { return max(o.Price, minPrice) }
