package solver

import (
	"cmp"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	// exhaustiveUpTo is the size of a family up to which every pair of its nodes is tried.
	exhaustiveUpTo = 10
	// thoroughUpTo is the size up to which windows overlap and none is skipped for lack of promise.
	thoroughUpTo = 48
)

var (
	windowSizes    = []int{2, 3, 4, 8}
	sizesAmongMany = []int{2, 4}
)

// relative is a candidate within a family: the nodes whose pods could share a new node.
type relative struct {
	*candidate
	demand []float64
	// waste is the part of the price that the pods do not account for, per unit of eviction cost.
	waste float64
}

// groupings yields sets of nodes worth replacing together: neighbours in order of waste, within
// each family and again within each of its zones, since many pods cannot change zone.
func (c *consolidator) groupings(candidates []*candidate, admit func([]*candidate) bool) iter.Seq[[]*candidate] {
	return func(yield func([]*candidate) bool) {
		families := map[*pool][]*candidate{}
		for _, n := range candidates {
			home := c.home(n)
			families[home] = append(families[home], n)
		}
		for _, p := range c.usablePools() {
			if len(families[p]) < 2 {
				continue
			}
			market := c.supplyOf(p, supplyKey{filter: c.filter(filterRules{terms: []Requirements{{}}, tolerations: tolerateEverything}), exotic: true}).market
			family := c.byWaste(families[p], market)
			for group := range windows(family) {
				nodes := make([]*candidate, len(group))
				for i := range group {
					nodes[i] = group[i].candidate
				}
				if !admit(nodes) {
					continue
				}
				if (len(family) <= thoroughUpTo || c.promising(group, nodes, market)) && !yield(nodes) {
					return
				}
			}
		}
	}
}

// home is the first pool that could launch a node for each of the candidate's pods, or else its own.
func (c *consolidator) home(n *candidate) *pool {
	for _, p := range c.pools {
		if p.unusable == "" && !slices.ContainsFunc(n.entries, func(e entry) bool {
			loosest := e.class.loosest()
			return len(c.supplyOf(p, supplyKey{loosest.onNew, loosest.extras, true}).stands) == 0
		}) {
			return p
		}
	}
	return n.pool
}

func (c *consolidator) byWaste(candidates []*candidate, market *market) []relative {
	family := make([]relative, len(candidates))
	clear(market.demand)
	for i, n := range candidates {
		family[i] = relative{candidate: n, demand: make([]float64, len(market.demand))}
		for _, e := range n.entries {
			addDemand(family[i].demand, e.class.requests, e.count)
			addDemand(market.demand, e.class.requests, e.count)
		}
	}
	market.reprice()
	for i := range family {
		worth := 0.0
		for dim, amount := range family[i].demand {
			worth += amount * market.unitPrices[dim]
		}
		family[i].waste = (family[i].price - worth) / (1 + family[i].evictionCost)
	}
	slices.SortStableFunc(family, func(a, b relative) int { return cmp.Compare(b.waste, a.waste) })
	return family
}

func windows(family []relative) iter.Seq[[]relative] {
	return func(yield func([]relative) bool) {
		var branches [][]relative
		index := map[[2]string]int{}
		for _, n := range family {
			key := [2]string{n.labels[corev1.LabelTopologyZone], n.labels[corev1.LabelArchStable]}
			if _, known := index[key]; !known {
				index[key], branches = len(branches), append(branches, nil)
			}
			branches[index[key]] = append(branches[index[key]], n)
		}
		// In a large family each zone has partners enough.
		if len(branches) > 1 && len(family) <= thoroughUpTo*len(branches) {
			branches = append(branches, family)
		}
		for _, branch := range branches {
			sizes := windowSizes
			if len(branch) > thoroughUpTo {
				sizes = sizesAmongMany
			}
			for _, size := range sizes {
				if !slide(branch, size, yield) {
					return
				}
			}
		}
	}
}

func slide(branch []relative, size int, yield func([]relative) bool) bool {
	stride := size
	if len(branch) <= thoroughUpTo {
		stride = (size + 1) / 2
	}
	for i := 0; i+size <= len(branch); i += stride {
		if !yield(branch[i : i+size]) {
			return false
		}
		for j := i + 2; size == 2 && len(branch) <= exhaustiveUpTo && j < len(branch); j++ {
			if !yield([]relative{branch[i], branch[j]}) {
				return false
			}
		}
	}
	return true
}

// packingLoss is the share by which a real packing of a few nodes typically misses the bound.
const packingLoss = 0.05

// promising reports whether a good packing of the group's pods would save enough, and more than
// replacing its nodes one by one.
func (c *consolidator) promising(group []relative, nodes []*candidate, market *market) bool {
	demand := make([]float64, len(market.demand))
	var price, gainAlone float64
	for _, n := range group {
		price, gainAlone = price+n.price, gainAlone+n.gainAlone
		for dim, amount := range n.demand {
			demand[dim] += amount
		}
	}
	return price-(1+packingLoss)*market.program.solve(market.offers, demand, nil) > c.requiredSaving(nodes)+gainAlone
}
