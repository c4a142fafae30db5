package solver

import (
	"cmp"
	"math"
	"slices"
)

// style is one way to steer the packer. No style is best everywhere, so a plan tries several.
type style struct {
	// sharpness is passed to shelf.fill.
	sharpness int
	// trials is how many offers are filled, and undone, to choose each node.
	trials int
	// evenness, unless zero, caps a node's price at this multiple of an equal share, when topology
	// rules dictate the number of nodes anyway.
	evenness float64
	// fewest takes the node that carries most rather than the best value, for pools near a limit.
	fewest bool
	// detour passes over this many of the best offers for the first node. It decides small plans,
	// where one choice shapes all the rest.
	detour int
}

// packer opens nodes in one pool. Each node starts from a seed, the hardest pod left, and is the
// offer that lowers the cost bound of the remaining demand by most for its price.
type packer struct {
	*problem
	style
	pool     *pool
	seeds    []*class
	supplies map[*class]*supply
	shelf    *shelf
	markets  []*market
	// crowded are the classes that allow few pods on a node, those that need most nodes first.
	crowded      []crowdedClass
	spreadsWide  bool
	demandBuffer []float64
}

type crowdedClass struct {
	*class
	perNode      int
	nodesAtStart int
}

func (c crowdedClass) nodesNeeded() int { return (c.pending + c.perNode - 1) / c.perNode }

func (m *problem) newPacker(p *pool, classes []*class, how style) *packer {
	k := &packer{problem: m, style: how, pool: p, supplies: map[*class]*supply{}}
	var anchors []*group
	for _, c := range classes {
		if c.pending == 0 {
			continue
		}
		s := m.supplyFor(p, c)
		if s == nil {
			continue
		}
		k.seeds, k.supplies[c], c.market = append(k.seeds, c), s, s.market
		if !slices.Contains(k.markets, s.market) {
			k.markets = append(k.markets, s.market)
			clear(s.market.demand)
		}
		addDemand(s.market.demand, c.requests, c.pending)
		if perNode := c.perNode(); perNode > 0 {
			k.crowded = append(k.crowded, crowdedClass{c, perNode, (c.pending + perNode - 1) / perNode})
		}
		k.spreadsWide = k.spreadsWide || slices.ContainsFunc(c.spreads, func(r spreadRule) bool { return r.group.key != nil })
		for _, g := range c.attracts {
			if g.key == nil {
				anchors = append(anchors, g)
			}
		}
	}
	for _, market := range k.markets {
		market.reprice()
	}
	k.shelf = newShelf(k.seeds)
	slices.SortStableFunc(k.crowded, func(a, b crowdedClass) int { return cmp.Compare(b.nodesAtStart, a.nodesAtStart) })
	slices.SortStableFunc(k.seeds, func(a, b *class) int {
		return cmp.Or(
			falseFirst(slices.ContainsFunc(anchors, b.countsIn), slices.ContainsFunc(anchors, a.countsIn)),
			cmp.Compare(b.worth(), a.worth()),
		)
	})
	return k
}

// run opens nodes until no seed can get one. topUp, unless nil, may find a seed a place first.
func (k *packer) run(topUp func(*class) bool) {
	for _, seed := range k.seeds {
		for seed.pending > 0 {
			if before := seed.pending; topUp != nil && topUp(seed) {
				addDemand(seed.market.demand, seed.requests, seed.pending-before)
			} else if !k.openFor(seed) {
				break
			}
		}
	}
	for _, c := range k.seeds {
		c.market = nil
	}
}

func (k *packer) openFor(seed *class) bool {
	for _, at := range k.standsFor(seed) {
		if best := k.bestLoad(seed, at); best != nil {
			k.commit(best)
			return true
		}
	}
	return false
}

// samePrice is the share by which two sites may differ and still be chosen between by load.
const samePrice = 0.01

// standsFor orders the sites where the seed may go by price, and equal ones by load. Even zones
// matter, because kube-scheduler sends the pods that could go anywhere to all nodes alike.
func (k *packer) standsFor(seed *class) []*stand {
	type rated struct {
		*stand
		value float64
	}
	sites := make([]rated, 0, 8)
	var best float64
	for _, at := range k.supplies[seed].stands {
		start := k.mark()
		n := k.trialNode(at.site, at.frontier[0])
		k.open(n)
		allowed := seed.topologyRoom(n, 1, allRules) > 0
		if k.rollback(start); !allowed {
			continue
		}
		var value float64
		for _, o := range at.frontier {
			if o.room.holds(seed.requests) && k.pool.hasSlot(o) {
				value = max(value, k.bound(seed, o))
			}
		}
		sites, best = append(sites, rated{at, value}), max(best, value)
	}
	for i := range sites {
		if sites[i].value >= best*(1-samePrice) {
			sites[i].value = best
		}
	}
	slices.SortStableFunc(sites, func(a, b rated) int {
		return cmp.Or(cmp.Compare(b.value, a.value), cmp.Compare(math.Round(a.place.load*1e6), math.Round(b.place.load*1e6)))
	})
	stands := make([]*stand, len(sites))
	for i := range sites {
		stands[i] = sites[i].stand
	}
	return stands
}

// bound is the score that the offer would have if it could be filled perfectly.
func (k *packer) bound(seed *class, o *offer) float64 {
	var value float64
	for dim, room := range o.room {
		if seed.market.unitPrices[dim] == 0 {
			continue
		}
		var demand float64
		for _, market := range k.markets {
			demand += market.demand[dim]
		}
		value += seed.market.unitPrices[dim] * min(float64(max(0, room)), demand)
	}
	return k.score(value, o)
}

func (k *packer) score(value float64, o *offer) float64 {
	if k.fewest {
		return value - o.cost()*1e-3
	}
	return value / o.cost()
}

// load is a node that could be opened, with its pods.
type load struct {
	node  *node
	cargo []entry
	score float64
}

func (k *packer) bestLoad(seed *class, at *stand) *load {
	short := false
	if len(k.pool.minValues) > 0 && at.holds(seed) {
		if _, met := k.newNode(at.site, at.smallestFor(seed)).variety([]entry{{seed, 1}}, seed.requests); !met {
			if short = k.settings.BestEffortMinValues; !short {
				return nil
			}
		}
	}
	var loads []*load
	var best float64
	rated := k.shortlist(seed, at)
	for i := range rated {
		o := takeBest(rated[i:])
		if len(loads) > k.detour && (i >= k.trials || k.detour == 0 && len(k.markets) == 1 && o.bound <= best) {
			break
		}
		tried := k.try(seed, at, o.offer, short)
		if tried != nil && !slices.ContainsFunc(loads, func(l *load) bool { return l.node.offer == tried.node.offer && l.score >= tried.score }) {
			loads, best = append(loads, tried), max(best, tried.score)
		}
	}
	if len(loads) == 0 {
		return nil
	}
	slices.SortStableFunc(loads, func(a, b *load) int { return cmp.Compare(b.score, a.score) })
	chosen := loads[min(k.detour, len(loads)-1)]
	k.detour = 0
	return chosen
}

type ratedOffer struct {
	*offer
	bound float64
}

// shortlist returns the offers that can take the seed, in a list that the next call overwrites.
func (k *packer) shortlist(seed *class, at *stand) []ratedOffer {
	frontier := at.frontier
	if slices.ContainsFunc(frontier, func(o *offer) bool { return !affords(k.pool.headroom, o.charge) }) {
		frontier = k.pool.undominated(at.offers, k.pool.launchable)
	}
	together := 1
	if seed.indivisible() {
		for _, o := range frontier {
			together = max(together, o.room.times(seed.requests, seed.pending))
		}
	}
	priceCap := k.priceCap(seed)
	rated := k.scratch.rated[:0]
	for _, o := range frontier {
		if len(rated) > 0 && o.Price > priceCap {
			break
		}
		if k.pool.launchable(o) && o.room.times(seed.requests, together) == together {
			rated = append(rated, ratedOffer{o, k.bound(seed, o)})
		}
	}
	k.scratch.rated = rated
	return rated
}

// takeBest moves the most promising offer to the front, the cheapest among equals. Few offers are
// ever taken, so this is quicker than sorting them.
func takeBest(rated []ratedOffer) ratedOffer {
	best := 0
	for i, o := range rated {
		if o.bound > rated[best].bound || o.bound == rated[best].bound && o.id < rated[best].id {
			best = i
		}
	}
	rated[0], rated[best] = rated[best], rated[0]
	return rated[0]
}

func (k *packer) remainingCost() float64 {
	var cost float64
	for _, market := range k.markets {
		cost += market.cost
	}
	return cost
}

// priceCap keeps the first nodes from using up the pods that later nodes, which must exist
// anyway, need to fill their gaps.
func (k *packer) priceCap(seed *class) float64 {
	if k.evenness == 0 {
		return math.Inf(1)
	}
	nodes := 0
	if k.spreadsWide {
		for _, at := range k.supplies[seed].stands {
			if at.place.load < minPrice {
				nodes++
			}
		}
	}
	for _, c := range k.crowded {
		if c.nodesAtStart <= nodes {
			break
		}
		nodes = max(nodes, c.nodesNeeded())
	}
	if nodes <= 1 {
		return math.Inf(1)
	}
	return k.evenness * k.remainingCost() / float64(nodes)
}

// try fills a node of the offer, rates it at the cheapest offer that holds the result, and undoes it.
func (k *packer) try(seed *class, at *stand, o *offer, short bool) *load {
	start := k.mark()
	defer k.rollback(start)
	n := k.trialNode(at.site, o)
	n.shortOfValues = short
	k.open(n)
	fit := k.room(seed, n, seed.pending)
	if fit == 0 {
		return nil
	}
	if !seed.indivisible() {
		fit = 1
	}
	k.place(seed, n, fit)
	k.seatCrowded(n)
	k.shelf.fill(k.problem, n, seed.market.unitPrices, k.sharpness)

	for {
		cargo := n.cargo()
		if sized := k.cheapest(n, cargo, n.used(), at.offers, n); sized != nil {
			return &load{sized, cargo, k.score(k.relief(cargo), sized.offer)}
		}
		// So full a node would leave too few types for minValues.
		last := n.entries[len(n.entries)-1]
		if k.rollback(k.mark() - 1); last.count > 1 {
			k.place(last.class, n, last.count*3/4)
		} else if len(n.entries) == 0 {
			return nil
		}
	}
}

// seatCrowded gives a turn to the classes that need about every node still to come.
func (k *packer) seatCrowded(n *node) {
	urgent := k.remainingCost() / n.offer.cost() / 2
	for _, c := range k.crowded {
		if float64(c.nodesAtStart) < urgent {
			return
		}
		if c.pending > 0 && float64(c.nodesNeeded()) >= urgent && !c.indivisible() {
			if fit := k.room(c.class, n, c.pending); fit > 0 {
				k.place(c.class, n, fit)
			}
		}
	}
}

// relief is how much placing the cargo lowers the cost bound.
func (k *packer) relief(cargo []entry) float64 {
	var relief float64
	for _, market := range k.markets {
		k.demandBuffer = append(k.demandBuffer[:0], market.demand...)
		touched := false
		for _, e := range cargo {
			if e.class.market == market {
				addDemand(k.demandBuffer, e.class.requests, -e.count)
				touched = true
				// Among loads that do nothing for the bound, the one that carries more is better.
				relief += e.class.bulk * float64(e.count) * 1e-5
			}
		}
		if touched {
			relief += market.cost - market.program.solve(market.offers, k.demandBuffer, nil)
			k.work += len(market.offers) / 4
		}
	}
	return relief
}

// commit opens the node. While no topology rule is involved it opens copies too, for up to half of
// the pods that are left, since the choice would come out the same.
func (k *packer) commit(best *load) {
	copies := math.MaxInt32
	for _, e := range best.cargo {
		if copies = min(copies, e.class.pending/e.count/2); e.class.hasTopology() {
			copies = 0
		}
	}
	for n := best.node; ; n = k.twin(n) {
		k.open(n)
		for _, e := range best.cargo {
			k.place(e.class, n, e.count)
			addDemand(e.class.market.demand, e.class.requests, -e.count)
		}
		if copies--; copies <= 0 || !k.pool.launchable(n.offer) || !affords(k.pool.headroom, n.charge) {
			break
		}
	}
	for _, market := range k.markets {
		if slices.ContainsFunc(best.cargo, func(e entry) bool { return e.class.market == market }) {
			market.reprice()
		}
	}
	k.shelf.tidy()
}
