package check

import (
	"slices"
	"sync"

	"joiner.dev/joiner/test/bench/scenario"
)

// Floor returns the hourly price of these requests on fractions of the nodes that the pool of scenario.Base allows,
// after its DaemonSets. No set of whole nodes that runs them costs less.
//
// This is a linear program, solved through its dual: the floor is the most that the requests are worth under any prices
// for CPU and memory at which no node is worth more than it costs.
func Floor(milliCPU, memoryBytes int64) float64 {
	floor := 0.0
	for _, prices := range dualVertices() {
		floor = max(floor, prices.dot(vector{float64(milliCPU), float64(memoryBytes)}))
	}
	return floor
}

type vector struct{ cpu, memory float64 }

func (a vector) dot(b vector) float64 { return a.cpu*b.cpu + a.memory*b.memory }

// dualVertices returns prices that include every corner of the dual's feasible region.
var dualVertices = sync.OnceValue(func() []vector {
	base := scenario.Base()
	overhead := daemonSetOverhead(base)
	var perDollar []vector
	for _, m := range machines() {
		if m.allowedIn(base.Pools[0]) {
			perDollar = append(perDollar, vector{
				float64(m.allocatable[milliCPU]-overhead[milliCPU]) / m.OnDemandPrice,
				float64(m.allocatable[memoryBytes]-overhead[memoryBytes]) / m.OnDemandPrice,
			})
		}
	}
	best := slices.DeleteFunc(slices.Clone(perDollar), func(a vector) bool {
		return slices.ContainsFunc(perDollar, func(b vector) bool { return b.cpu > a.cpu && b.memory > a.memory })
	})
	// At a corner, one resource is free, or two types are equally good value.
	vertices := []vector{{1, 0}, {0, 1}}
	for _, a := range best {
		for _, b := range best {
			if a.cpu > b.cpu && b.memory > a.memory {
				vertices = append(vertices, vector{b.memory - a.memory, a.cpu - b.cpu})
			}
		}
	}
	// Each ratio of prices is scaled so that the type of best value is worth just what it costs.
	for i, ratio := range vertices {
		worth := 0.0
		for _, bought := range best {
			worth = max(worth, ratio.dot(bought))
		}
		vertices[i] = vector{ratio.cpu / worth, ratio.memory / worth}
	}
	return vertices
})
