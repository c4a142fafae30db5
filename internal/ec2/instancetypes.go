package ec2

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// lookupTimeout bounds the few calls that a scheduling round can come to wait for.
const lookupTimeout = 10 * time.Second

type cachedMenu struct {
	market                   *market
	estimatesKey, learnedKey string
	estimates, learned       []*model.InstanceType
}

// InstanceTypes returns the types in the zones of a class's subnets. The result is shared, must not
// be changed, and stays the same slice until something changes it. It comes from memory, except that
// a placement group or reservation that this process has never seen is read once.
func (c *Cloud) InstanceTypes(ctx context.Context, class *awsv1.EC2NodeClass) ([]*model.InstanceType, error) {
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
	types, err := c.cachedTypes(&live, version)
	if err != nil {
		return nil, &Error{Kind: Configuration, Reason: reasonKubeletInvalid, Err: fmt.Errorf("EC2NodeClass %s: %w", class.Name, err)}
	}
	return types, nil
}

// cachedTypes lets classes that differ only in such things as tags, user data and observed nodes
// share their estimates, which take over a megabyte.
func (c *Cloud) cachedTypes(m *menu, shortages uint64) (types []*model.InstanceType, err error) {
	class, spec := m.class, &m.class.Spec
	next := cachedMenu{
		market: m.market,
		estimatesKey: digest(spec.Family(), spec.Kubelet, spec.BlockDeviceMappings, spec.InstanceStorePolicy, spec.NetworkInterfaces,
			spec.ConnectionTracking, spec.CPUOptions, class.Status.AMIs, class.Status.CapacityReservations, m.zones, m.live, shortages),
		// Observations expire by the day.
		learnedKey: digest(nodeSettings(class), class.Annotations[AnnotationObservedNodes], m.now.YearDay()),
	}
	c.building.Lock()
	defer c.building.Unlock()
	for _, cached := range c.menus.All() {
		if cached.market == next.market && cached.estimatesKey == next.estimatesKey {
			if next.estimates = cached.estimates; cached.learnedKey == next.learnedKey {
				next.learned = cached.learned
			}
		}
	}
	if next.estimates == nil {
		if next.estimates, err = m.estimates(); err != nil {
			return nil, err
		}
	}
	if next.learned == nil {
		if next.learned, err = m.learned(next.estimates); err != nil {
			return nil, err
		}
	}
	c.menus.Set(class.Name, next)
	return next.learned, nil
}

// Choices returns the labels that a launch of the class picks freely; see model.Pool.
func (c *Cloud) Choices(ctx context.Context, class *awsv1.EC2NodeClass) map[string][]string {
	choices := OfflineChoices()
	// A group that cannot be read also fails InstanceTypes, which reports it.
	group, _ := c.knownGroup(ctx, class)
	for partition := 1; partition <= group.Partitions; partition++ {
		choices[v1.LabelPlacementGroupPartition] = append(choices[v1.LabelPlacementGroupPartition], strconv.Itoa(partition))
	}
	return choices
}
