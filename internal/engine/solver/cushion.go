package solver

import (
	"cmp"
	"slices"
)

// A packing that uses up both CPU and memory needs each pod on the right node, and kube-scheduler
// will not do that: it strands CPU on some nodes and memory on others, and the pods left over cost
// a further round of nodes. Each node gets much the same mixture, so one with less memory for each CPU
// than the burst as a whole strands CPU, and the other way round. A burst of mixed pods therefore has
// its nodes of one of those two kinds enlarged, whichever buys the greater surplus.
const (
	// cushionBudget is the share of the price that the surplus may cost.
	cushionBudget = 0.05
	// A surplus below leastSurplus is used up by chance, and only costs.
	leastSurplus = 0.075
	// A node is mixed if it has this many pods, of this many shapes.
	mixedPods   = 20
	mixedShapes = 3
	// A node is short of a resource below this share of the burst's mixture.
	shortfall = 0.95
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
func (m *problem) cushion(from mark) {
	nodes := slices.DeleteFunc(m.openedSince(from), func(n *node) bool { return !n.mixed() })
	if len(nodes) < 2 {
		return
	}
	used, total := m.zero(), m.zero()
	for _, n := range nodes {
		used.add(n.used(), 1)
		total.add(n.allocatable, 1)
	}
	var best []upgrade
	bestSurplus := leastSurplus
	for _, dims := range [][2]int{{dimMemory, dimCPU}, {dimCPU, dimMemory}} {
		dim, other := dims[0], dims[1]
		short := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool {
			return float64(n.allocatable[dim])*float64(used[other]) >= shortfall*float64(used[dim])*float64(n.allocatable[other])
		})
		chosen, gain := m.upgrades(short, dim, cushionBudget*priceOf(nodes))
		if surplus := (float64(total[dim]-used[dim]) + gain) / float64(max(1, used[dim])); surplus > bestSurplus {
			best, bestSurplus = chosen, surplus
		}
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
	return pods >= mixedPods && len(shapes) >= mixedShapes && !n.offer.reserved()
}

// upgrades picks the cheapest ways to add to a dimension within the budget, from each place in turn.
func (m *problem) upgrades(nodes []*node, dim int, budget float64) (chosen []upgrade, gain float64) {
	var options []upgrade
	for _, n := range nodes {
		atLeast := n.used()
		atLeast[dim] = int64(cushionStep * float64(n.allocatable[dim]))
		if to := m.cheapest(n, n.cargo(), atLeast, n.place.offers.and(n.pool.ordinary), n); to != nil {
			options = append(options, upgrade{n, to, float64(to.allocatable[dim] - n.allocatable[dim])})
		}
	}
	slices.SortStableFunc(options, func(a, b upgrade) int { return cmp.Compare(a.extraPrice()/a.gain, b.extraPrice()/b.gain) })
	added := map[*place]float64{}
	for {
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
