package solver

import "slices"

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

func (m *problem) supplyOf(p *pool, key supplyKey) *supply {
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
func (m *problem) supplyFor(p *pool, c *class) *supply {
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
