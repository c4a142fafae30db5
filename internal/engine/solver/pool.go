package solver

import (
	"maps"
	"slices"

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
	// launchLabels are the labels whose values a launch picks.
	launchLabels []launchLabel

	*offerList
	*offerTable
	domainOffers []*domainOffers
	// daemonFootprints has those of each of the table's overheads.
	daemonFootprints [][]*footprint
	// reservationsLeft is what is left of each capacity reservation. All pools share the map.
	reservationsLeft map[string]int

	limits *dimensions
	// limitsLeft is what is left of each limit.
	limitsLeft vector

	variants map[string]*variant
	feasible map[feasibleKey]*feasibleOffers
}

type minValue struct {
	key   string
	least int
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

func (pr *problem) newPool(source *model.Pool) *pool {
	nodeTemplate := &source.NodePool.Spec.Template
	p := &pool{
		Pool:             source,
		unusable:         source.Unusable,
		requirements:     NewRequirements(nodeTemplate.Spec.Requirements...).and(labelRequirements(nodeTemplate.Metadata.Labels)),
		limits:           newDimensions(slices.Sorted(maps.Keys(source.NodePool.Spec.Limits))...),
		reservationsLeft: pr.reservationsLeft, variants: map[string]*variant{}, feasible: map[feasibleKey]*feasibleOffers{},
	}
	p.limitsLeft = p.limits.vector(source.NodePool.Spec.Limits)
	switch {
	case source.NodePool.DeletionTimestamp != nil:
		p.unusable = "it is being deleted"
	case v1.IsRetiring(source.NodePool):
		p.unusable = "it is retiring"
	case p.unusable == "" && source.NodePool.IsStatic():
		p.unusable = staticPool
	}
	for _, requirement := range nodeTemplate.Spec.Requirements {
		if requirement.MinValues != nil {
			p.minValues = append(p.minValues, minValue{v1.NormalizeLabel(requirement.Key), *requirement.MinValues})
		}
	}
	p.launchLabels = launchLabelsOf(p, &pr.topology)
	p.offerList = listOffers(p)
	p.offerTable = pr.measureOffers(p)
	for _, offering := range p.reservations {
		if _, known := p.reservationsLeft[offering.ReservationID]; !known {
			p.reservationsLeft[offering.ReservationID] = offering.ReservationFree
		}
	}
	for _, overhead := range p.overheads {
		p.daemonFootprints = append(p.daemonFootprints, pr.footprintsOf(overhead))
	}
	pr.splitByDomain(p)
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

// satisfying returns the offers, available or not, that meet the conditions on all but the launch labels.
func (p *pool) satisfying(term Requirements) bitset {
	return p.satisfied.get(term.String(), maxSets, func() bitset {
		switch {
		case len(term.conditions) > 1:
			return p.satisfying(Requirements{term.conditions[:1]}).and(p.satisfying(Requirements{term.conditions[1:]}))
		case len(term.conditions) == 0 || p.picksAtLaunch(term.conditions[0].key):
			return offersWhere(p.listed, func(*offer) bool { return true })
		}
		only := term.conditions[0]
		return offersWhere(p.listed, func(o *offer) bool { return only.set.admits(o.label(only.key)) })
	})
}
