package ec2

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/instancetype"
)

// Subnets resolves a class's subnetSelectorTerms, and estimates each subnet's free addresses between readings.
type Subnets struct {
	environment
	api        ec2.DescribeSubnetsAPIClient
	zonalShift *ZonalShift

	mu sync.Mutex
	// free and held count addresses by subnet id. Those that are held belong to launches under way.
	free, held map[string]int
}

// Resolve returns the subnets that a class selects, those with the most free addresses first.
func (s *Subnets) Resolve(ctx context.Context, class *awsv1.EC2NodeClass) ([]awsv1.Subnet, error) {
	var subnets []awsv1.Subnet
	free := map[string]int{}
	for _, term := range class.Spec.SubnetSelectorTerms {
		input := &ec2.DescribeSubnetsInput{Filters: termFilters(term.Tags, "subnet-id", term.ID), MaxResults: new(int32(500))}
		if len(input.Filters) == 0 {
			continue
		}
		err := discover.Pages(ctx, ec2.NewDescribeSubnetsPaginator(s.api, input), func(page *ec2.DescribeSubnetsOutput) {
			for _, subnet := range page.Subnets {
				id := value(subnet.SubnetId)
				if _, seen := free[id]; !seen {
					subnets = append(subnets, awsv1.Subnet{ID: id, Zone: value(subnet.AvailabilityZone), ZoneID: value(subnet.AvailabilityZoneId)})
				}
				free[id] = int(value(subnet.AvailableIpAddressCount))
			}
		})
		if err != nil {
			return nil, called("ec2:DescribeSubnets", err)
		}
	}
	if len(subnets) == 0 {
		return nil, failure(NotFound, "SubnetsNotFound", "no subnet in %s matches subnetSelectorTerms %s; tag the subnets or change the terms", s.region, encode(class.Spec.SubnetSelectorTerms))
	}
	slices.SortFunc(subnets, func(a, b awsv1.Subnet) int {
		return cmp.Or(cmp.Compare(free[b.ID], free[a.ID]), cmp.Compare(a.ID, b.ID))
	})
	s.mu.Lock()
	maps.Copy(s.free, free)
	s.mu.Unlock()
	s.zonalShift.learn(instancetype.SubnetZones(subnets)...)
	return subnets, nil
}

// hold picks the subnet with the most free addresses in each zone, and counts addresses against all of them until release
// says which one was used.
func (s *Subnets) hold(subnets []awsv1.Subnet, addresses int) (byZone map[string]string, release func(used string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	byZone = map[string]string{}
	for _, subnet := range subnets {
		if best, found := byZone[subnet.Zone]; !found || s.free[subnet.ID]-s.held[subnet.ID] > s.free[best]-s.held[best] {
			byZone[subnet.Zone] = subnet.ID
		}
	}
	for _, id := range byZone {
		s.held[id] += addresses
	}
	return byZone, func(used string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, id := range byZone {
			s.held[id] -= addresses
		}
		if _, known := s.free[used]; known {
			s.free[used] -= addresses
		}
	}
}
