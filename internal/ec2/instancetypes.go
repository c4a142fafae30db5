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
	"joiner.dev/joiner/internal/instancetype"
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
	current := c.market.Load()
	live := c.resolver(current, class, group)
	live.Account.FreeSlots = c.freeSlots(ctx, class)
	var closed []string
	live.Account.Unavailable = func(t *instancetype.Type, zone, capacityType string) bool {
		return slices.Contains(closed, zone) || short.blocks(t, zone, capacityType, group)
	}
	c.shifts.learn(live.Zones...)
	shifted := c.ShiftedZones()
	for _, zone := range live.Zones {
		open := func(subnet awsv1.Subnet) bool {
			return subnet.Zone == zone.Name && !short.has(scope{subnet: subnet.ID})
		}
		if slices.Contains(shifted, zone.Name) || !slices.ContainsFunc(class.Status.Subnets, open) {
			closed = append(closed, zone.Name)
		}
	}
	types, err := c.cachedTypes(current, live, []any{group, closed, version})
	if err != nil {
		return nil, &Error{Kind: Configuration, Reason: reasonKubeletInvalid, Err: fmt.Errorf("EC2NodeClass %s: %w", class.Name, err)}
	}
	return types, nil
}

// cachedTypes lets classes that differ only in such things as tags, user data and observed nodes
// share their estimates, which take over a megabyte.
func (c *Cloud) cachedTypes(current *market, m *instancetype.Resolver, unavailable any) (types []*model.InstanceType, err error) {
	class, spec := m.Class, &m.Class.Spec
	next := cachedMenu{
		market: current,
		estimatesKey: digest(spec.Family(), spec.Kubelet, spec.BlockDeviceMappings, spec.InstanceStorePolicy, spec.NetworkInterfaces,
			spec.ConnectionTracking, spec.CPUOptions, class.Status.AMIs, class.Status.CapacityReservations, m.Zones, m.Account.FreeSlots, unavailable),
		// Observations expire by the day.
		learnedKey: digest(instancetype.NodeSettings(class), class.Annotations[instancetype.AnnotationObservedNodes], c.clock.Now().YearDay()),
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
		if next.estimates, err = m.Estimates(); err != nil {
			return nil, err
		}
	}
	if next.learned == nil {
		if next.learned, err = m.Learned(next.estimates, c.clock.Now()); err != nil {
			return nil, err
		}
	}
	c.menus.Set(class.Name, next)
	return next.learned, nil
}

// Choices returns the labels that a launch of the class picks freely; see model.Pool.
func (c *Cloud) Choices(ctx context.Context, class *awsv1.EC2NodeClass) map[string][]string {
	choices := instancetype.OfflineChoices()
	// A group that cannot be read also fails InstanceTypes, which reports it.
	group, _ := c.knownGroup(ctx, class)
	for partition := 1; partition <= group.Partitions; partition++ {
		choices[v1.LabelPlacementGroupPartition] = append(choices[v1.LabelPlacementGroupPartition], strconv.Itoa(partition))
	}
	return choices
}
