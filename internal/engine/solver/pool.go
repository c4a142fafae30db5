package solver

import (
	"maps"
	"slices"
	"strconv"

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
	// free are the labels whose values a launch picks.
	free []freeLabel

	*offerList
	*offerTable
	places []*place
	// daemonFootprints has those of each of the table's crews.
	daemonFootprints [][]*footprint
	// slots is what is left of each capacity reservation. All pools share the map.
	slots map[string]int

	limits *dimensions
	// headroom is what is left of each limit.
	headroom vector

	variants map[string]*variant
	supplies map[supplyKey]*supply
}

type minValue struct {
	key   string
	least int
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
		limits:       newDimensions(slices.Sorted(maps.Keys(source.NodePool.Spec.Limits))...),
		slots:        m.reservations, variants: map[string]*variant{}, supplies: map[supplyKey]*supply{},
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
	p.offerList = listOffers(p)
	p.offerTable = m.measureOffers(p)
	for _, offering := range p.reservations {
		if _, known := p.slots[offering.ReservationID]; !known {
			p.slots[offering.ReservationID] = offering.ReservationFree
		}
	}
	for _, c := range p.crews {
		p.daemonFootprints = append(p.daemonFootprints, m.footprintsOf(c))
	}
	m.findPlaces(p)
	return p
}

// ownLabels are the labels that Joiner itself puts on the pool's nodes.
func (p *pool) ownLabels() map[string]string {
	return map[string]string{
		v1.LabelNodePool: p.name(), v1.LabelNodeClass: p.NodePool.Spec.Template.Spec.NodeClassRef.Name,
		v1.LabelRegistered: "true", v1.LabelInitialized: "true",
		corev1.LabelHostname: "a name that is not known yet",
	}
}

const staticPool = "it keeps a fixed number of nodes; raise its replicas"

func (m *problem) findPlaces(p *pool) {
	var names []byte
	for _, k := range m.topology.keys {
		names = appendText(names, k.name)
	}
	partition := p.partitions.get(string(names), maxSets, func() []place {
		var places []place
		index := map[string]int{}
		var key []byte
		for id := range p.available.members() {
			o := p.offers[id]
			key = append(key[:0], o.crew.visible...)
			for _, k := range m.topology.keys {
				value, present := o.label(k.name)
				key = strconv.AppendBool(appendText(key, value), present)
			}
			i, known := index[string(key)]
			if !known {
				i, index[string(key)] = len(places), len(places)
				places = append(places, place{offers: newBitset(len(p.offers)), sample: o})
			}
			places[i].offers.insert(id)
		}
		return places
	})
	for _, at := range partition {
		p.places = append(p.places, &at)
		// Domains are numbered in the order of their cheapest offers.
		for _, k := range m.topology.keys {
			k.domain(at.sample.label(k.name))
		}
	}
}

// satisfying returns the offers, available or not, that meet the conditions on labels that are not free.
func (p *pool) satisfying(term Requirements) bitset {
	return p.satisfied.get(term.String(), maxSets, func() bitset {
		switch {
		case len(term.conditions) > 1:
			return p.satisfying(Requirements{term.conditions[:1]}).and(p.satisfying(Requirements{term.conditions[1:]}))
		case len(term.conditions) == 0 || p.isFree(term.conditions[0].key):
			return offersWhere(p.listed, func(*offer) bool { return true })
		}
		only := term.conditions[0]
		return offersWhere(p.listed, func(o *offer) bool { return only.set.admits(o.label(only.key)) })
	})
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
func (p *pool) launchable(o *offer) bool { return affords(p.headroom, o.charge) && p.hasSlot(o) }

func (p *pool) hasSlot(o *offer) bool { return !o.reserved() || p.slots[o.ReservationID] > 0 }
