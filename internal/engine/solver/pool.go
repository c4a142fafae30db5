package solver

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// pool is a NodePool, compiled.
type pool struct {
	*model.Pool
	// unusable is why the pool takes no pending pods.
	unusable     string
	requirements Requirements
	minValues    []minValue
	// fixed are the labels that Joiner itself puts on the pool's nodes.
	fixed map[string]string
	// free are the labels whose values a launch picks.
	free []freeLabel

	// offers satisfy the requirements, and are sorted by price. Bitsets index this list.
	offers    []*offer
	available bitset
	// ordinary leaves out the exotic types, unless they are reserved.
	ordinary bitset
	places   []*place

	limits *dimensions
	// headroom is what is left of each limit.
	headroom vector

	satisfied map[string]bitset
	variants  map[string]*variant
	frontiers map[string][]*offer
	supplies  map[supplyKey]*supply
}

type minValue struct {
	key   string
	least int
}

// offer is an instance type, bought one way, in one pool.
type offer struct {
	*model.Offering
	id   int
	kind *model.InstanceType
	// kindID is the type's index in the pool's InstanceTypes.
	kindID int
	pool   *pool
	crew   *crew
	// room is the allocatable that DaemonSets leave.
	room vector
	// charge is the capacity in the dimensions of the pool's limits.
	charge vector
	// slots is what is left of the reservation, and is nil for other offers.
	slots *int
}

// place is a set of offers that topology rules cannot tell apart.
type place struct {
	offers bitset
	sample *offer
	// load is the price of the nodes planned here.
	load float64
}

func (p *pool) name() string           { return p.NodePool.Name }
func (p *pool) taints() []corev1.Taint { return p.NodePool.Spec.Template.Spec.Taints }

func (p *pool) weight() int32 {
	if p.Deprioritized {
		return -1
	}
	if p.NodePool.Spec.Weight == nil {
		return 0
	}
	return *p.NodePool.Spec.Weight
}

func (m *problem) newPool(source *model.Pool) *pool {
	template := &source.NodePool.Spec.Template
	p := &pool{
		Pool:         source,
		unusable:     source.Unusable,
		requirements: NewRequirements(template.Spec.Requirements...).and(labelRequirements(template.Metadata.Labels)),
		fixed: map[string]string{
			v1.LabelNodePool: source.NodePool.Name, v1.LabelNodeClass: template.Spec.NodeClassRef.Name,
			v1.LabelRegistered: "true", v1.LabelInitialized: "true",
			corev1.LabelHostname: "a name that is not known yet",
		},
		limits:    newDimensions(slices.Sorted(maps.Keys(source.NodePool.Spec.Limits))...),
		satisfied: map[string]bitset{}, variants: map[string]*variant{}, frontiers: map[string][]*offer{}, supplies: map[supplyKey]*supply{},
	}
	p.headroom = p.limits.vector(source.NodePool.Spec.Limits)
	switch {
	case source.NodePool.DeletionTimestamp != nil:
		p.unusable = "it is being deleted"
	case v1.IsRetiring(source.NodePool):
		p.unusable = "it is retiring"
	case p.unusable == "" && source.NodePool.IsStatic():
		p.unusable = staticPool
	}
	for _, requirement := range template.Spec.Requirements {
		if requirement.MinValues != nil {
			p.minValues = append(p.minValues, minValue{v1.NormalizeLabel(requirement.Key), *requirement.MinValues})
		}
	}
	p.free = freeLabels(p, &m.topology)
	m.listOffers(p)
	m.assignCrews(p)
	m.findPlaces(p)
	return p
}

const staticPool = "it keeps a fixed number of nodes; raise its replicas"

func (m *problem) listOffers(p *pool) {
	for kindID, kind := range p.InstanceTypes {
		var rest []condition
		allowed := true
		for _, c := range p.requirements.conditions {
			if value, fromType := kind.Labels[c.key]; fromType {
				allowed = allowed && c.set.has(value)
			} else if !p.isFree(c.key) {
				rest = append(rest, c)
			}
		}
		if !allowed {
			continue
		}
		room := m.dims.supply(kind.Allocatable, kind.VolumeLimits)
		var charge vector
		if len(p.headroom) > 0 {
			charge = p.charge(atMost(kind.Capacity, kind.Labels))
		}
		for i := range kind.Offerings {
			o := &offer{Offering: &kind.Offerings[i], kind: kind, kindID: kindID, pool: p, room: room, charge: charge}
			if !slices.ContainsFunc(rest, func(c condition) bool { return !c.set.admits(o.label(c.key)) }) {
				o.slots = m.reservation(o.Offering)
				p.offers = append(p.offers, o)
			}
		}
	}
	slices.SortFunc(p.offers, func(a, b *offer) int {
		return compareOptions(model.Option{a.kind, a.Offering}, model.Option{b.kind, b.Offering})
	})
	for i, o := range p.offers {
		o.id = i
	}
	p.available = p.where(func(o *offer) bool { return o.Available && (o.slots == nil || o.ReservationFree > 0) })
	p.ordinary = p.where(func(o *offer) bool { return o.slots != nil || !o.kind.Exotic() })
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

func (m *problem) reservation(offering *model.Offering) *int {
	if offering.ReservationID == "" {
		return nil
	}
	if m.reservations[offering.ReservationID] == nil {
		m.reservations[offering.ReservationID] = new(offering.ReservationFree)
	}
	return m.reservations[offering.ReservationID]
}

func (m *problem) findPlaces(p *pool) {
	byKey := map[string]*place{}
	var key []byte
	for id := range p.available.members() {
		o := p.offers[id]
		key = append(key[:0], o.crew.visible...)
		for _, k := range m.topology.keys {
			key = binary.AppendVarint(key, int64(k.domain(o.label(k.name))))
		}
		at := byKey[string(key)]
		if at == nil {
			at = &place{offers: make(bitset, len(p.available)), sample: o}
			p.places, byKey[string(key)] = append(p.places, at), at
		}
		at.offers.insert(id)
	}
}

// label looks up any label but the free ones.
func (o *offer) label(key string) (string, bool) {
	if value, present := (model.Option{o.kind, o.Offering}).Label(key); present {
		return value, true
	}
	value, present := o.pool.fixed[key]
	return value, present
}

func (p *pool) where(member func(*offer) bool) bitset {
	return bitsetWhere(len(p.offers), func(id int) bool { return member(p.offers[id]) })
}

// satisfying returns the offers, available or not, that meet the conditions on labels that are not free.
func (p *pool) satisfying(term Requirements) bitset {
	key := term.String()
	offers, known := p.satisfied[key]
	if known {
		return offers
	}
	if len(term.conditions) > 1 {
		offers = p.satisfying(Requirements{term.conditions[:1]}).and(p.satisfying(Requirements{term.conditions[1:]}))
	} else if len(term.conditions) == 0 || p.isFree(term.conditions[0].key) {
		offers = p.where(func(*offer) bool { return true })
	} else {
		offers = p.where(func(o *offer) bool { return term.conditions[0].set.admits(o.label(term.conditions[0].key)) })
	}
	p.satisfied[key] = offers
	return offers
}

// charge is what a node of this capacity counts against the pool's limits.
func (p *pool) charge(capacity corev1.ResourceList) vector {
	charge := p.limits.vector(capacity)
	if dim, limited := p.limits.index[v1.ResourceNodes]; limited {
		charge[dim] = 1
	}
	return charge
}

// atMost is the most capacity that a node may report once it joins. Predicted memory errs on the
// low side, which would let a memory limit be overshot.
func atMost(predicted corev1.ResourceList, labels map[string]string) corev1.ResourceList {
	mib, err := strconv.ParseInt(labels[v1.LabelInstanceMemory], 10, 64)
	if err != nil || predicted == nil {
		return predicted
	}
	capacity := maps.Clone(predicted)
	capacity[corev1.ResourceMemory] = quantityOf(corev1.ResourceMemory, mib<<20)
	return capacity
}

// affords is stricter than vector.holds: a pool over any of its limits launches nothing.
func affords(headroom, charge vector) bool {
	for dim, amount := range charge {
		if amount > headroom[dim] {
			return false
		}
	}
	return true
}

// launchable reports whether limits and reservations allow one more node of the offer.
func (o *offer) launchable() bool {
	return affords(o.pool.headroom, o.charge) && (o.slots == nil || *o.slots > 0)
}
