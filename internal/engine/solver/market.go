package solver

import (
	"encoding/binary"
	"math"
	"slices"
)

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

func (m *problem) marketOf(frontier []*offer) *market {
	// A reservation costs next to nothing, which would make every pod worthless.
	offers := slices.DeleteFunc(slices.Clone(frontier), func(o *offer) bool { return o.reserved() })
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

func (o *offer) cost() float64 {
	if o.Price < minPrice {
		return minPrice
	}
	return o.Price
}
