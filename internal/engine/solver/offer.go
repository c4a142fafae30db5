package solver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"joiner.dev/joiner/internal/engine/model"
)

// offer is an instance type, bought one way, in one pool. Problems share offers through the pool's
// model.Cache, so an offer never changes and refers to nothing that belongs to one problem.
type offer struct {
	*model.Offering
	id           int
	instanceType *model.InstanceType
	// typeID is the type's index in the pool's InstanceTypes.
	typeID int
	// poolLabels are the labels that Joiner itself puts on the pool's nodes.
	poolLabels map[string]string

	// The fields below are set only in an offerTable.

	overhead *daemonOverhead
	// room is the allocatable that DaemonSets leave.
	room vector
	// charge is the capacity in the dimensions of the pool's limits.
	charge vector
}

// label looks up any label but the launch labels.
func (o *offer) label(key string) (string, bool) {
	if value, present := (model.Option{InstanceType: o.instanceType, Offering: o.Offering}).Label(key); present {
		return value, true
	}
	value, present := o.poolLabels[key]
	return value, present
}

func (o *offer) reserved() bool { return o.ReservationID != "" }

// offerList is the part of a compiled pool that depends only on the NodePool and its instance types.
type offerList struct {
	types []*model.InstanceType
	key   string
	// listed satisfy the pool's requirements, and are sorted by price. Bitsets index this list.
	listed []*offer
	// reservations are the reserved offerings, in the order of the types.
	reservations []*model.Offering
	// ordinary leaves out the exotic types, unless they are reserved.
	ordinary bitset

	satisfied memo[bitset]
	tables    memo[*offerTable]
}

// offerTable is an offerList measured in one problem's dimensions, beside one set of DaemonSets.
type offerTable struct {
	offers    []*offer
	available bitset
	// undominatedOffers is the frontier of all the offers, available or not.
	undominatedOffers []*offer
	overheads         []*daemonOverhead

	frontiers memo[[]*offer]
	splits    memo[[]domainOffers]
}

// These bound a cache's memory. A table takes about 150 bytes for each offer, and a set far less.
const (
	maxTables = 16
	maxSets   = 4096
)

// listOffers takes the list from the pool's cache if it was made from the same inputs.
func listOffers(p *pool) *offerList {
	key := appendText(appendText(nil, p.NodePool.Spec.Template.Spec.NodeClassRef.Name), p.requirements.String())
	for _, label := range p.launchLabels {
		key = appendText(key, label.key)
	}
	if list, _ := p.Cache.Compiled(p.name()).(*offerList); list != nil && list.key == string(key) && slices.Equal(list.types, p.InstanceTypes) {
		return list
	}

	list := &offerList{types: slices.Clone(p.InstanceTypes), key: string(key)}
	poolLabels := p.ownLabels()
	var offers []*offer
	var rest []condition
next:
	for typeID, instanceType := range p.InstanceTypes {
		rest = rest[:0]
		for _, c := range p.requirements.conditions {
			value, fromType := instanceType.Labels[c.key]
			if fromType && !c.set.has(value) {
				continue next
			}
			if !fromType && !p.picksAtLaunch(c.key) {
				rest = append(rest, c)
			}
		}
		for i := range instanceType.Offerings {
			o := offer{Offering: &instanceType.Offerings[i], instanceType: instanceType, typeID: typeID, poolLabels: poolLabels}
			if slices.ContainsFunc(rest, func(c condition) bool { return !c.set.admits(o.label(c.key)) }) {
				continue
			}
			offers = append(offers, new(o))
			if o.reserved() {
				list.reservations = append(list.reservations, o.Offering)
			}
		}
	}
	slices.SortFunc(offers, func(a, b *offer) int {
		return compareOptions(model.Option{InstanceType: a.instanceType, Offering: a.Offering}, model.Option{InstanceType: b.instanceType, Offering: b.Offering})
	})
	for id, o := range offers {
		o.id = id
	}
	list.listed = offers
	list.ordinary = offersWhere(offers, func(o *offer) bool { return o.reserved() || !o.instanceType.Exotic() })
	p.Cache.SetCompiled(p.name(), list)
	return list
}

// measureOffers gives each offer its room and its charge. The key holds all that they depend on.
func (pr *problem) measureOffers(p *pool) *offerTable {
	runsOn := pr.daemonOffers(p)
	var key []byte
	for _, names := range []*dimensions{pr.dims, p.limits} {
		for _, name := range names.names {
			key = appendText(key, string(name))
		}
		key = append(key, '|')
	}
	for i, d := range pr.daemons {
		key = fmt.Append(appendText(key, runsOn[i].key()), d.requests, d.ports, d.empty())
	}
	return p.tables.get(string(key), maxTables, func() *offerTable {
		t := &offerTable{offers: make([]*offer, len(p.listed))}
		measured := make([]offer, len(p.listed))
		// The offers of one type share their vectors, unless they run different DaemonSets.
		lastOfType := make([]*offer, len(p.types))
		for id, listed := range p.listed {
			o := &measured[id]
			*o = *listed
			o.overhead = pr.overheadOn(t, runsOn, id)
			if last := lastOfType[o.typeID]; last != nil && last.overhead == o.overhead {
				o.room, o.charge = last.room, last.charge
			} else {
				o.room = pr.dims.allocatable(o.instanceType.Allocatable, o.instanceType.VolumeLimits)
				o.room.add(o.overhead.requests, -1)
				if len(p.limitsLeft) > 0 {
					o.charge = p.charge(atMost(o.instanceType.Capacity, o.instanceType.Labels))
				}
			}
			t.offers[id], lastOfType[o.typeID] = o, o
		}
		t.available = t.where(func(o *offer) bool {
			return o.Available && (!o.reserved() || o.ReservationFree > 0) && slices.Min(o.room[:standardDims]) >= 0
		})
		t.undominatedOffers = t.frontier(t.where(func(*offer) bool { return true }))
		return t
	})
}

func (t *offerTable) where(member func(*offer) bool) bitset { return offersWhere(t.offers, member) }

func offersWhere(offers []*offer, member func(*offer) bool) bitset {
	set := newBitset(len(offers))
	for id, o := range offers {
		if member(o) {
			set.insert(id)
		}
	}
	return set
}

// firstHolding returns the id of the cheapest offer with that much room, available or not, or the
// number of offers if there is none.
func (t *offerTable) firstHolding(requests vector) int {
	for _, o := range t.undominatedOffers {
		if o.room.holds(requests) {
			return o.id
		}
	}
	return len(t.offers)
}

func (t *offerTable) frontier(offers bitset) []*offer {
	return t.frontiers.get(offers.key(), maxSets, func() []*offer { return t.undominated(offers, func(*offer) bool { return true }) })
}

// undominated leaves out each offer that a cheaper one covers in every dimension. A reservation
// covers nothing, since it runs out.
func (t *offerTable) undominated(offers bitset, eligible func(*offer) bool) []*offer {
	var kept []*offer
next:
	for id := range offers.members() {
		o := t.offers[id]
		if !eligible(o) {
			continue
		}
		for _, cheaper := range slices.Backward(kept) {
			if cheaper.room.holds(o.room) && !cheaper.reserved() {
				continue next
			}
		}
		kept = append(kept, o)
	}
	return kept
}

// compareOptions orders by price. Among equals, what a launch would take comes first.
func compareOptions(a, b model.Option) int {
	if order := cmp.Compare(a.Offering.Price, b.Offering.Price); order != 0 {
		return order
	}
	if a.InstanceType == b.InstanceType {
		return cmp.Or(
			strings.Compare(b.Offering.CapacityType, a.Offering.CapacityType),
			strings.Compare(a.Offering.Zone, b.Offering.Zone),
			strings.Compare(a.Offering.ReservationID, b.Offering.ReservationID),
		)
	}
	return cmp.Or(falseFirst(a.InstanceType.Exotic(), b.InstanceType.Exotic()), strings.Compare(a.InstanceType.Name, b.InstanceType.Name))
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
