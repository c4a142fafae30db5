package interruption

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/solver"
)

// shifts tells the pools that a zonal shift touches when it starts and ends.
type shifts struct {
	responder
	// told holds the pools that were told of each shifted zone.
	told map[string][]string
}

func (s *shifts) round(context.Context) error {
	zones := s.cloud.ShiftedZones()
	if s.told == nil {
		s.told = map[string][]string{}
	}
	for zone, pools := range s.told {
		if slices.Contains(zones, zone) {
			continue
		}
		for _, name := range pools {
			if pool := s.svc.Cluster.Pool(name); pool != nil {
				s.svc.Events.Normal(pool, "ZonalShiftCleared", "The zonal shift away from %s has ended", zone)
			}
		}
		delete(s.told, zone)
		s.svc.Cluster.Touch()
	}
	for _, zone := range zones {
		for _, pool := range s.svc.Cluster.Pools() {
			if !slices.Contains(s.told[zone], pool.Name) && usesZone(pool, s.svc.Cluster.Class(pool.Spec.Template.Spec.NodeClassRef.Name), zone) {
				s.svc.Events.Warning(pool, "ZonalShiftActive", "The cluster is shifted away from %s; no node is launched or terminated there until the shift ends", zone)
				s.told[zone] = append(s.told[zone], pool.Name)
			}
		}
	}
	return nil
}

func usesZone(pool *v1.NodePool, class *awsv1.EC2NodeClass, zone string) bool {
	requirements := solver.NewRequirements(pool.Spec.Template.Spec.Requirements...)
	return class != nil && slices.ContainsFunc(class.Status.Subnets, func(subnet awsv1.Subnet) bool {
		return subnet.Zone == zone && requirements.Allows(corev1.LabelTopologyZone, zone) && requirements.Allows(v1.LabelZoneID, subnet.ZoneID)
	})
}
