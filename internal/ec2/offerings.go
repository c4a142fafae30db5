package ec2

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/ec2/internal/shape"
	"joiner.dev/joiner/internal/engine/model"
)

// reservedDiscount makes a reservation, which is paid for already, cheaper than anything else while
// keeping reservations in the order of their worth.
const reservedDiscount = 1e7

// menu is everything that decides the instance types of one class.
type menu struct {
	market   *market
	class    *awsv1.EC2NodeClass
	settings shape.Settings
	now      time.Time
	zones    []catalog.Zone
	// live is nil offline, where every offering with a price is available.
	live *conditions
}

// conditions is what a running controller knows beyond the class and the market.
type conditions struct {
	Group placementGroup
	// FreeSlots is by reservation id. It is nil when reservations are turned off.
	FreeSlots map[string]int
	// ClosedZones are shifted away from, or have no subnet with addresses left.
	ClosedZones []string
	shortages   shortages
}

// estimates returns the types before anything is learned from real nodes. Equal maps are shared.
func (m *menu) estimates() ([]*model.InstanceType, error) {
	shaper, err := shape.New(&m.class.Spec, m.settings)
	if err != nil {
		return nil, err
	}
	lists := map[shape.Resources]corev1.ResourceList{}
	list := func(resources shape.Resources) corev1.ResourceList {
		if lists[resources] == nil {
			lists[resources] = resources.List()
		}
		return lists[resources]
	}
	limits := map[int]map[string]int{}
	zoneLabels := m.zoneLabels()
	labels := m.market.typeLabels(m.class.Spec.Family())

	var types []*model.InstanceType
	for i := range m.market.types.Types {
		t := &m.market.types.Types[i]
		_, hasImage := ImageFor(m.class, labels[i])
		usable := shaper.Suits(t)
		if m.live != nil {
			// A type that cannot be launched stays listed, to price and recognise running nodes.
			usable = usable && hasImage && (m.live.Group.ID == "" || slices.Contains(t.PlacementStrategies, m.live.Group.Strategy))
		} else if !usable || !hasImage && len(m.class.Status.AMIs) > 0 {
			continue
		}
		offerings := m.offerings(t, usable, zoneLabels)
		if len(offerings) == 0 {
			continue
		}
		capacity := shaper.Capacity(t)
		instanceType := &model.InstanceType{Name: t.Name, Labels: labels[i], Capacity: list(capacity), Allocatable: list(shaper.Allocatable(t, capacity)), Offerings: offerings}
		if t.EBSAttachments > 0 {
			slots := shaper.VolumeSlots(t)
			if limits[slots] == nil {
				limits[slots] = map[string]int{model.EBSDriver: slots}
			}
			instanceType.VolumeLimits = limits[slots]
		}
		types = append(types, instanceType)
	}
	return types, nil
}

// learned replaces the types that the class has seen nodes of, and shares the rest with estimates.
func (m *menu) learned(estimates []*model.InstanceType) ([]*model.InstanceType, error) {
	observed, settings := readObservations(m.class, m.now), nodeSettings(m.class)
	if len(observed) == 0 {
		return estimates, nil
	}
	shaper, err := shape.New(&m.class.Spec, m.settings)
	if err != nil {
		return nil, err
	}
	types := slices.Clone(estimates)
	for i, estimate := range estimates {
		seen, found := observed[estimate.Name]
		if !found {
			continue
		}
		if image, _ := ImageFor(m.class, estimate.Labels); image != "" && image == seen.Image {
			t, _ := m.market.types.Lookup(estimate.Name)
			capacity, allocatable := seen.predict(shaper, t, settings)
			types[i] = new(*estimate)
			types[i].Capacity, types[i].Allocatable = capacity.List(), allocatable.List()
		}
	}
	return types, nil
}

func (m *menu) zoneLabels() map[string]map[string]string {
	byZone := map[string]map[string]string{}
	for _, zone := range m.zones {
		labels := map[string]string{}
		if zone.ID != "" {
			labels[v1.LabelZoneID] = zone.ID
		}
		if m.live != nil && m.live.Group.ID != "" {
			labels[v1.LabelPlacementGroupID] = m.live.Group.ID
		}
		byZone[zone.Name] = labels
	}
	return byZone
}

func (m *menu) offerings(t *catalog.Type, usable bool, zoneLabels map[string]map[string]string) []model.Offering {
	offerings := make([]model.Offering, 0, 2*len(m.zones))
	onDemand := m.market.onDemandPrice(t.Name)
	for _, zone := range m.zones {
		add := func(capacityType string, price float64) {
			if slices.Contains(t.Zones, zone.Name) && (slices.Contains(t.UsageClasses, capacityType) || len(t.UsageClasses) == 0) {
				open := usable && m.live.allows(t, zone.Name, capacityType)
				offerings = append(offerings, model.Offering{
					Zone: zone.Name, CapacityType: capacityType, Labels: zoneLabels[zone.Name], Price: price,
					Available: open && price > 0, Unpriced: open && price == 0,
				})
			}
		}
		add(v1.CapacityTypeOnDemand, onDemand)
		add(v1.CapacityTypeSpot, m.market.spotPrice(t.Name, zone.Name))
	}
	if m.live == nil || m.live.FreeSlots == nil {
		return offerings
	}
	for _, reservation := range m.class.Status.CapacityReservations {
		zone := reservation.AvailabilityZone
		if reservation.InstanceType != t.Name || zoneLabels[zone] == nil {
			continue
		}
		labels := maps.Clone(zoneLabels[zone])
		labels[v1.LabelCapacityReservationID] = reservation.ID
		labels[v1.LabelCapacityReservationType] = cmp.Or(reservation.ReservationType, awsv1.ReservationTypeDefault)
		labels[v1.LabelCapacityReservationInterruptible] = strconv.FormatBool(reservation.Interruptible)
		free := m.live.FreeSlots[reservation.ID]
		offerings = append(offerings, model.Offering{
			Zone: zone, CapacityType: v1.CapacityTypeReserved, Labels: labels, Price: onDemand / reservedDiscount,
			ReservationID: reservation.ID, ReservationFree: free,
			Available: usable && free > 0 && reservation.State != awsv1.ReservationStateExpiring && m.live.allows(t, zone, v1.CapacityTypeReserved),
		})
	}
	return offerings
}

func (c *conditions) allows(t *catalog.Type, zone, capacityType string) bool {
	if c == nil {
		return true
	}
	return !slices.Contains(c.ClosedZones, zone) && !c.shortages.blocks(t, zone, capacityType, c.Group)
}

// subnetZones returns the zones of a class's subnets, sorted.
func subnetZones(subnets []awsv1.Subnet) []catalog.Zone {
	var zones []catalog.Zone
	for _, subnet := range subnets {
		if !slices.ContainsFunc(zones, func(zone catalog.Zone) bool { return zone.Name == subnet.Zone }) {
			zones = append(zones, catalog.Zone{Name: subnet.Zone, ID: subnet.ZoneID})
		}
	}
	slices.SortFunc(zones, func(a, b catalog.Zone) int { return cmp.Compare(a.Name, b.Name) })
	return zones
}
