package virtual

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/eligibility"
)

// Excess divides the cost above the floor by its cause, in dollars an hour. Room is valued at the floor's own prices.
type Excess struct {
	// Booting is the price of instances that have not joined.
	Booting float64 `json:"booting"`
	// Empty is the price of nodes that run only DaemonSets.
	Empty float64 `json:"empty"`
	// NodeType is what the other nodes cost beyond the value of their room, because they are small or of a dearer type.
	NodeType float64 `json:"nodeType"`
	// Held is the free room of nodes that are less than half full and run a do-not-disrupt pod.
	Held float64 `json:"held"`
	// Stranded is the room that the remaining nodes have in CPU without the memory to go with it, or the other way round.
	Stranded float64 `json:"stranded"`
	// Free is the rest of their room, with that of pods that are starting or ending.
	Free float64 `json:"free"`
}

// Parts returns the fields in their order.
func (e *Excess) Parts() []*float64 {
	return []*float64{&e.Booting, &e.Empty, &e.NodeType, &e.Held, &e.Stranded, &e.Free}
}

// excess takes the requests of all ready pods, and the floor's price of a unit of each resource.
func (c *Cluster) excess(demand resources, prices map[corev1.ResourceName]float64) (e Excess) {
	names := slices.Sorted(maps.Keys(demand.others))
	cpuPrice, memoryPrice := prices[corev1.ResourceCPU], prices[corev1.ResourceMemory]
	value := func(r resources) float64 {
		sum := cpuPrice*float64(r.milliCPU) + memoryPrice*float64(r.memory)
		for _, name := range names {
			sum += prices[name] * float64(r.others[name])
		}
		return sum
	}
	for _, n := range c.nodes {
		room, ready, tenants, protected := value(n.allocatable), 0.0, 0, false
		for _, p := range n.pods {
			if p.group.isDaemon() {
				room -= value(p.group.requests)
				continue
			}
			ready += value(p.group.requests) * float64(number(p.ready))
			tenants, protected = tenants+1, protected || eligibility.DoNotDisrupt(&p.Pod, c.now) != nil
		}
		switch {
		case n.object == nil:
			e.Booting += n.price
			continue
		case tenants == 0:
			e.Empty += n.price
			continue
		case protected && ready < room/2:
			e.Held += room - ready
		default:
			cpu, memory := float64(n.allocatable.milliCPU-n.requested.milliCPU), float64(n.allocatable.memory-n.requested.memory)
			// The share of all the demand that would still fit.
			share := min(cpu/float64(max(1, demand.milliCPU)), memory/float64(max(1, demand.memory)))
			stranded := cpuPrice*(cpu-share*float64(demand.milliCPU)) + memoryPrice*(memory-share*float64(demand.memory))
			e.Stranded, e.Free = e.Stranded+stranded, e.Free+room-ready-stranded
		}
		e.NodeType += n.price - room
	}
	return e
}
