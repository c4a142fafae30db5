package engine

import (
	"cmp"
	"slices"
)

// A packing that uses up both CPU and memory needs each pod on the right node, and kube-scheduler
// will not do that: it strands CPU on some nodes and memory on others, and the pods left over cost
// a further round of nodes. With one of the two in surplus, nearly any placement works. So a burst
// of mixed pods gets a surplus of whichever is cheaper.
const (
	// cushionShare is the surplus aimed for, and cushionBudget the share of the price it may cost.
	cushionShare  = 0.15
	cushionBudget = 0.035
	// A node is mixed if it has this many pods, of this many shapes.
	mixedPods   = 20
	mixedShapes = 3
	// cushionStep is the least factor by which one upgrade raises a node's room.
	cushionStep = 1.3
)

// upgrade is a larger offer for a planned node.
type upgrade struct {
	from, to *node
	gain     float64
}

func (u upgrade) extraPrice() float64 { return u.to.offer.Price - u.from.offer.Price }

// cushion upgrades some of the mixed nodes opened since the mark.
func (m *model) cushion(from mark) {
	nodes := slices.DeleteFunc(m.openedSince(from), func(n *node) bool { return !n.mixed() })
	if len(nodes) < 2 {
		return
	}
	var best []upgrade
	var bestSurplus float64
	for _, dim := range []int{dimMemory, dimCPU} {
		var used, free float64
		for _, n := range nodes {
			used, free = used+float64(n.allocatable[dim]-n.free[dim]), free+float64(n.free[dim])
		}
		chosen, gain := m.upgrades(nodes, dim, cushionShare*used-free)
		if surplus := min(cushionShare, (free+gain)/max(1, used)); surplus > bestSurplus || surplus == bestSurplus && len(chosen) == 0 {
			best, bestSurplus = chosen, surplus
		}
	}
	// A thin surplus is used up by chance, and only costs.
	if bestSurplus < cushionShare/2 {
		return
	}
	for _, u := range best {
		if n := m.refit(u.from, []*node{u.from}, refitting{atLeast: u.to.allocatable, maxPrice: u.to.offer.Price}); n != nil {
			n.cushioned = true
		}
	}
}

func (n *node) mixed() bool {
	var shapes []int8
	pods := 0
	for _, e := range n.entries {
		if pods += e.count; !slices.Contains(shapes, e.class.lean[0]) {
			shapes = append(shapes, e.class.lean[0])
		}
	}
	return pods >= mixedPods && len(shapes) >= mixedShapes && n.offer.slots == nil
}

// upgrades picks the cheapest ways to add the wanted amount of a dimension, from each place in turn.
func (m *model) upgrades(nodes []*node, dim int, wanted float64) (chosen []upgrade, gain float64) {
	if wanted <= 0 {
		return nil, 0
	}
	var options []upgrade
	for _, n := range nodes {
		atLeast := n.used()
		atLeast[dim] = int64(cushionStep * float64(n.allocatable[dim]))
		if to := m.cheapest(n, n.cargo(), atLeast, n.place.offers.and(n.pool.ordinary), n); to != nil {
			options = append(options, upgrade{n, to, float64(to.allocatable[dim] - n.allocatable[dim])})
		}
	}
	slices.SortStableFunc(options, func(a, b upgrade) int { return cmp.Compare(a.extraPrice()/a.gain, b.extraPrice()/b.gain) })
	budget := cushionBudget * priceOf(nodes)
	added := map[*place]float64{}
	for gain < wanted {
		next := -1
		for i, u := range options {
			if next >= 0 && u.extraPrice()/u.gain > cushionStep*options[next].extraPrice()/options[next].gain {
				break
			}
			if u.extraPrice() <= budget && (next < 0 || added[u.from.place] < added[options[next].from.place]) {
				next = i
			}
		}
		if next < 0 {
			break
		}
		u := options[next]
		chosen, options = append(chosen, u), slices.Delete(options, next, next+1)
		gain, budget, added[u.from.place] = gain+u.gain, budget-u.extraPrice(), added[u.from.place]+u.gain
	}
	return chosen, gain
}
