package aws

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"joiner.dev/joiner/controller/api/awsv1"
	v1 "joiner.dev/joiner/controller/api/v1"
	"joiner.dev/joiner/controller/engine"
)

// lookupTimeout bounds the few calls that a scheduling round can come to wait for.
const lookupTimeout = 10 * time.Second

type cachedMenu struct {
	market *market
	key    string
	types  []*engine.InstanceType
}

// InstanceTypes returns the types in the zones of a class's subnets. The result is shared, must not
// be changed, and stays the same slice until something changes it. It comes from memory, except that
// a placement group or reservation that this process has never seen is read once.
func (c *Cloud) InstanceTypes(ctx context.Context, class *awsv1.EC2NodeClass) ([]*engine.InstanceType, error) {
	group, err := c.knownGroup(ctx, class)
	if err != nil {
		return nil, err
	}
	short, version := c.shortages.read()
	live := menu{
		market: c.market.Load(), class: class, settings: c.shapeSettings(), now: c.clock.Now(), zones: subnetZones(class.Status.Subnets),
		live: &conditions{Group: group, FreeSlots: c.freeSlots(ctx, class), shortages: short},
	}
	c.shifts.learn(live.zones...)
	shifted := c.ShiftedZones()
	for _, zone := range live.zones {
		open := func(subnet awsv1.Subnet) bool {
			return subnet.Zone == zone.Name && !short.has(scope{subnet: subnet.ID})
		}
		if slices.Contains(shifted, zone.Name) || !slices.ContainsFunc(class.Status.Subnets, open) {
			live.live.ClosedZones = append(live.live.ClosedZones, zone.Name)
		}
	}
	spec, observed := &class.Spec, class.Annotations[AnnotationObservedNodes]
	key := digest(nodeSettings(class), spec.ConnectionTracking, spec.CPUOptions, class.Status.AMIs, class.Status.CapacityReservations,
		observed, live.zones, live.live, version, live.now.YearDay())

	c.building.Lock()
	defer c.building.Unlock()
	// Classes that differ only in such things as tags share one copy.
	for _, cached := range c.menus.All() {
		if cached.key == key && cached.market == live.market {
			c.menus.Set(class.Name, cached)
			return cached.types, nil
		}
	}
	types, err := live.instanceTypes()
	if err != nil {
		return nil, &Error{Kind: Configuration, Reason: reasonKubeletInvalid, Err: fmt.Errorf("EC2NodeClass %s: %w", class.Name, err)}
	}
	c.menus.Set(class.Name, cachedMenu{live.market, key, types})
	return types, nil
}

// Choices returns the labels that a launch of the class picks freely; see engine.Pool.
func (c *Cloud) Choices(ctx context.Context, class *awsv1.EC2NodeClass) map[string][]string {
	choices := OfflineChoices()
	// A group that cannot be read also fails InstanceTypes, which reports it.
	group, _ := c.knownGroup(ctx, class)
	for partition := 1; partition <= group.Partitions; partition++ {
		choices[v1.LabelPlacementGroupPartition] = append(choices[v1.LabelPlacementGroupPartition], strconv.Itoa(partition))
	}
	return choices
}
