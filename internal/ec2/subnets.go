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

// ResolveSubnets returns the subnets that a class selects, those with the most free addresses first.
func (c *Cloud) ResolveSubnets(ctx context.Context, class *awsv1.EC2NodeClass) ([]awsv1.Subnet, error) {
	var subnets []awsv1.Subnet
	free := map[string]int{}
	for _, term := range class.Spec.SubnetSelectorTerms {
		input := &ec2.DescribeSubnetsInput{Filters: termFilters(term.Tags, "subnet-id", term.ID), MaxResults: new(int32(500))}
		if len(input.Filters) == 0 {
			continue
		}
		err := discover.Pages(ctx, ec2.NewDescribeSubnetsPaginator(c.ec2, input), func(page *ec2.DescribeSubnetsOutput) {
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
		return nil, failure(NotFound, "SubnetsNotFound", "no subnet in %s matches subnetSelectorTerms %s; tag the subnets or change the terms", c.Region(), encode(class.Spec.SubnetSelectorTerms))
	}
	slices.SortFunc(subnets, func(a, b awsv1.Subnet) int {
		return cmp.Or(cmp.Compare(free[b.ID], free[a.ID]), cmp.Compare(a.ID, b.ID))
	})
	c.subnets.update(free)
	c.shifts.learn(instancetype.SubnetZones(subnets)...)
	return subnets, nil
}

// subnetBook estimates the free addresses of each subnet between readings.
type subnetBook struct {
	mu         sync.Mutex
	free, held map[string]int
}

func (b *subnetBook) update(free map[string]int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.free == nil {
		b.free = map[string]int{}
	}
	maps.Copy(b.free, free)
}

// hold picks the roomiest subnet of each zone, and counts addresses against all of them until release
// says which one was used.
func (b *subnetBook) hold(subnets []awsv1.Subnet, addresses int) (byZone map[string]string, release func(used string)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	byZone = map[string]string{}
	for _, subnet := range subnets {
		if best, found := byZone[subnet.Zone]; !found || b.free[subnet.ID]-b.held[subnet.ID] > b.free[best]-b.held[best] {
			byZone[subnet.Zone] = subnet.ID
		}
	}
	if b.held == nil {
		b.held = map[string]int{}
	}
	for _, id := range byZone {
		b.held[id] += addresses
	}
	return byZone, func(used string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, id := range byZone {
			b.held[id] -= addresses
		}
		if _, known := b.free[used]; known {
			b.free[used] -= addresses
		}
	}
}
