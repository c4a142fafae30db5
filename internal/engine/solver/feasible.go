package solver

import "slices"

// feasibleOffers is what one pool can launch for pods with one filter.
type feasibleOffers struct {
	byDomain []*feasibleDomain
	lp       *lpRelaxation
}

type feasibleKey struct {
	filter *filter
	// extended are the dimensions that an offer must have; see size.extended.
	extended uint64
	exotic   bool
}

// feasibleDomain is the part of a feasibleOffers in one launch domain.
type feasibleDomain struct {
	launchDomain
	offers   bitset
	frontier []*offer
}

func (pr *problem) feasibleIn(p *pool, key feasibleKey) *feasibleOffers {
	if feasible := p.feasible[key]; feasible != nil {
		return feasible
	}
	eligible := p.available
	if !key.exotic {
		eligible = eligible.and(p.ordinary)
	}
	if key.extended != 0 {
		eligible = eligible.and(p.where(func(o *offer) bool {
			for dim := standardDims; dim < min(len(o.room), 63); dim++ {
				if key.extended&(1<<dim) != 0 && o.room[dim] <= 0 {
					return false
				}
			}
			return true
		}))
	}
	feasible := &feasibleOffers{}
	all := make(bitset, len(eligible))
	for _, v := range key.filter.variantsIn(p) {
		allowed := key.filter.offersIn(v).and(eligible)
		all = all.or(allowed)
		for _, part := range p.domainOffers {
			if offers := allowed.and(part.offers); offers.count() > 0 {
				feasible.byDomain = append(feasible.byDomain, &feasibleDomain{pr.newLaunchDomain(v, part), offers, p.frontier(offers)})
			}
		}
	}
	feasible.lp = pr.lpOf(p.frontier(all))
	p.feasible[key] = feasible
	return feasible
}

// feasibleFor returns nil when no available offer of the pool holds a pod of the set.
func (pr *problem) feasibleFor(p *pool, ps *podSet) *feasibleOffers {
	for _, exotic := range []bool{false, true} {
		feasible := pr.feasibleIn(p, feasibleKey{ps.onNew, ps.extended, exotic})
		if slices.ContainsFunc(feasible.byDomain, func(at *feasibleDomain) bool { return at.holds(ps) }) {
			return feasible
		}
	}
	return nil
}

func (d *feasibleDomain) holds(ps *podSet) bool {
	for _, o := range slices.Backward(d.frontier) {
		if o.room.holds(ps.requests) {
			return true
		}
	}
	return false
}

// smallestFor returns the cheapest offer that holds a pod of the set. There must be one.
func (d *feasibleDomain) smallestFor(ps *podSet) *offer {
	return d.frontier[slices.IndexFunc(d.frontier, func(o *offer) bool { return o.room.holds(ps.requests) })]
}
