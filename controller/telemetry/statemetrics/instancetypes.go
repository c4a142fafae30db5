package statemetrics

import (
	"strconv"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

var (
	typeCores         = gauge("karpenter_cloudprovider_instance_type_cpu_cores", "An instance type's virtual CPUs. By instance_type.")
	typeMemory        = gauge("karpenter_cloudprovider_instance_type_memory_bytes", "An instance type's nominal memory. By instance_type.")
	offeringAvailable = gauge("karpenter_cloudprovider_instance_type_offering_available", "1 if some pool's class can launch the offering now. By instance_type, capacity_type and zone.")
	offeringPrice     = gauge("karpenter_cloudprovider_instance_type_offering_price_estimate", "An offering's price in dollars an hour, the lowest that any pool plans with. By instance_type, capacity_type and zone.")
)

func collectInstanceTypes(s *scrape, fleet *model.Snapshot) {
	type place struct{ instanceType, zone, capacityType string }
	type terms struct {
		available bool
		price     float64
	}
	described, offerings := map[string]bool{}, map[place]terms{}
	visited := map[*model.InstanceType]bool{}
	for _, pool := range fleet.Pools {
		for _, kind := range pool.InstanceTypes {
			if visited[kind] {
				continue // Pools of one class share their types.
			}
			visited[kind] = true
			if !described[kind.Name] {
				described[kind.Name] = true
				labels := s.labels("instance_type", kind.Name)
				mebibytes, _ := strconv.ParseFloat(kind.Labels[v1.LabelInstanceMemory], 64)
				s.add(typeCores, kind.Capacity.Cpu().AsApproximateFloat64(), labels)
				s.add(typeMemory, mebibytes*(1<<20), labels)
			}
			for _, offering := range kind.Offerings {
				key, best := place{kind.Name, offering.Zone, offering.CapacityType}, terms{offering.Available, offering.Marginal}
				if other, seen := offerings[key]; seen {
					best = terms{best.available || other.available, min(best.price, other.price)}
				}
				offerings[key] = best
			}
		}
	}
	for key, terms := range offerings {
		labels := s.labels("instance_type", key.instanceType, "zone", key.zone, "capacity_type", key.capacityType)
		s.add(offeringAvailable, truth(terms.available), labels)
		s.add(offeringPrice, terms.price, labels)
	}
}
