package solver

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// closeness ranks objections by how far a pod got with a pool.
var closeness = []model.ReasonCode{
	model.ReasonTaint, model.ReasonRequirements, model.ReasonNoPool, model.ReasonResources, model.ReasonHostPort, model.ReasonCapacity, model.ReasonMinValues, model.ReasonTopology, model.ReasonLimits,
}

// diagnose says why the cohort's pods have no place: the one objection of the pool that came closest.
func (m *problem) diagnose(c *cohort) model.Reason {
	if c.template.refusal != nil {
		return *c.template.refusal
	}
	if len(m.pools) == 0 {
		return model.Reason{model.ReasonNoPool, "there is no NodePool; create one"}
	}
	var closest model.Reason
	for _, p := range m.pools {
		reason := m.objection(c.loosest(), p)
		if slices.Index(closeness, reason.Code) > slices.Index(closeness, closest.Code) {
			closest = reason
		}
	}
	return closest
}

func (m *problem) objection(c *class, p *pool) model.Reason {
	because := func(code model.ReasonCode, format string, arguments ...any) model.Reason {
		return model.Reason{code, "NodePool " + p.name() + " " + fmt.Sprintf(format, arguments...)}
	}
	f := c.onNew
	if taint := f.untolerated(p.taints()); taint != nil {
		return because(model.ReasonTaint, "has the taint %s; add a toleration for it to the pod", taint.ToString())
	}
	matching := newBitset(len(p.offers))
	for _, v := range f.variantsIn(p) {
		for _, term := range f.terms {
			if v.satisfies(term) {
				matching = matching.or(p.satisfying(term))
			}
		}
	}
	switch {
	case p.unusable != "" && (matching.count() > 0 || len(p.offers) == 0):
		return because(model.ReasonNoPool, "cannot launch nodes: %s", p.unusable)
	case len(p.offers) == 0:
		return because(model.ReasonRequirements, "matches no instance type%s", p.excess())
	case matching.count() == 0:
		return because(model.ReasonRequirements, "%s", p.conflict(f.terms[0]))
	}

	fitting := matching.and(p.where(func(o *offer) bool { return o.room.holds(c.requests) }))
	if fitting.count() == 0 {
		return because(model.ReasonResources, "%s", m.shortfall(c, p, matching))
	}
	if fitting = fitting.and(p.where(func(o *offer) bool { return !portsClash(c.ports, o.crew.ports) })); fitting.count() == 0 {
		return because(model.ReasonHostPort, "runs a DaemonSet on a host port that the pod needs (%s); change one of the two", describePorts(c.ports))
	}
	if fitting = fitting.and(p.where(func(o *offer) bool { return !slices.Contains(f.avoidTypes, o.kind.Name) })); fitting.count() == 0 {
		return because(model.ReasonResources, "has only instance types that were launched for the pod and proved too small (%s); allow larger types", abridge(f.avoidTypes))
	}
	supply := m.supplyFor(p, c)
	if supply == nil {
		return because(model.ReasonCapacity, "has instance types for the pod, but none is available now; allow more types, zones or capacity types")
	}
	return because(m.obstacleAtSites(c, p, supply))
}

// obstacleAtSites covers a pod that some available offer would hold.
func (m *problem) obstacleAtSites(c *class, p *pool, supply *supply) (code model.ReasonCode, format string, detail any) {
	code, format, detail = model.ReasonTopology, "has no place that satisfies %s; loosen the rule, or let the pool launch in more domains", "the pod's topology rules"
	for _, at := range supply.stands {
		if !at.holds(c) {
			continue
		}
		start := m.mark()
		n := m.newNode(at.site, at.smallestFor(c))
		m.open(n)
		rule := c.brokenRule(n)
		if m.rollback(start); rule != "" {
			if code == model.ReasonTopology {
				detail = rule
			}
			continue
		}
		if len(p.undominated(at.offers, func(o *offer) bool { return o.room.holds(c.requests) && p.launchable(o) })) == 0 {
			if limit := p.exceededLimit(n.offer); limit != "" {
				return model.ReasonLimits, "would exceed its limit of %s; raise the limit, or add a pool", limit
			}
			return model.ReasonCapacity, "has only the capacity reservation %s for the pod, and it is full; allow on-demand or spot too", n.offer.ReservationID
		}
		if _, met := n.variety([]entry{{c, 1}}, c.requests); !met {
			code, format, detail = model.ReasonMinValues, "has too few instance types for the pod to meet minValues on %s; lower minValues or allow more types", p.minValuesKeys()
		}
	}
	return code, format, detail
}

// excess explains a pool without offers, by a requirement that nothing meets where there is one.
func (p *pool) excess() string {
	ownLabels := p.ownLabels()
	for _, c := range p.requirements.conditions {
		met := p.isFree(c.key)
		var offered []string
		for _, kind := range p.InstanceTypes {
			for i := 0; i < len(kind.Offerings) && !met; i++ {
				value, present := (&offer{Offering: &kind.Offerings[i], kind: kind, poolLabels: ownLabels}).label(c.key)
				if met = c.set.admits(value, present); present && !slices.Contains(offered, value) {
					offered = append(offered, value)
				}
			}
		}
		if slices.Sort(offered); !met && len(offered) > 0 {
			return fmt.Sprintf(": it requires %s, and its class offers only [%s]; change the requirement", c, abridge(offered))
		}
	}
	return fmt.Sprintf("; widen its requirements (%s)", p.requirements)
}

// conflict explains a term that no offer satisfies, by the one label at fault where there is one.
func (p *pool) conflict(term Requirements) string {
	for _, c := range term.conditions {
		var offered []string
		if i := p.freeIndex(c.key); i >= 0 {
			if len(p.free[i].candidates(c.set)) > 0 {
				continue
			}
			return fmt.Sprintf("allows only %s, but the pod needs %s; change one of the two", condition{c.key, p.free[i].allowed}, c)
		}
		if p.satisfying(Requirements{[]condition{c}}).count() > 0 {
			continue
		}
		if c.set.impossible() {
			return fmt.Sprintf("cannot help: the pod's selectors, affinity and volumes contradict each other on %s", c.key)
		}
		for _, o := range p.offers {
			if value, present := o.label(c.key); present && !slices.Contains(offered, value) {
				offered = append(offered, value)
			}
		}
		if slices.Sort(offered); len(offered) == 0 {
			return fmt.Sprintf("gives no node the label %s, but the pod needs %s; add it to the pool's labels or requirements", c.key, c)
		}
		return fmt.Sprintf("offers only %s [%s], but the pod needs %s; change one of the two", c.key, abridge(offered), c)
	}
	return fmt.Sprintf("has no instance type with all of %s; loosen the pod's selectors or widen the pool", term)
}

// shortfall explains requests that none of the offers holds.
func (m *problem) shortfall(c *class, p *pool, offers bitset) string {
	var all []string
	for dim, name := range m.dims.names {
		if c.requests[dim] == 0 {
			continue
		}
		var most int64
		for id := range offers.members() {
			most = max(most, p.offers[id].room[dim])
		}
		requested, available := quantityOf(name, c.requests[dim]), quantityOf(name, most)
		switch {
		case most == 0 && dim >= standardDims:
			return fmt.Sprintf("has no instance type with %s; allow one that has it", name)
		case most < c.requests[dim]:
			return fmt.Sprintf("has at most %s %s free on a new node, but the pod requests %s; lower the request or allow larger nodes", &available, name, &requested)
		case dim != dimPods:
			all = append(all, fmt.Sprintf("%s %s", &requested, name))
		}
	}
	return fmt.Sprintf("has no instance type with %s together; lower a request or allow larger nodes", strings.Join(all, " and "))
}

func (p *pool) exceededLimit(o *offer) string {
	for dim, name := range p.limits.names {
		if o.charge[dim] > p.headroom[dim] {
			limit := p.NodePool.Spec.Limits[name]
			return fmt.Sprintf("%s %s", &limit, name)
		}
	}
	return ""
}

func (p *pool) minValuesKeys() string {
	var keys []string
	for _, rule := range p.minValues {
		keys = append(keys, fmt.Sprintf("%s (%d)", rule.key, rule.least))
	}
	return strings.Join(keys, " and ")
}

// brokenRule names a topology rule that keeps the class off the node, or is empty.
func (c *class) brokenRule(n *node) string {
	alone := func(only stage, repelledBy []*group) bool {
		single := *c
		single.stage, single.cohort = &only, &cohort{footprint: footprint{memberOf: repelledBy}}
		return single.topologyRoom(n, 1, allRules) == 0
	}
	for _, g := range c.avoids {
		if alone(stage{avoids: []*group{g}}, nil) {
			return "the pod's anti-affinity on " + g.keyName()
		}
	}
	if alone(stage{}, c.memberOf) {
		return "the anti-affinity of other pods towards this one"
	}
	for _, g := range c.attracts {
		if alone(stage{attracts: []*group{g}}, c.memberOf) {
			return fmt.Sprintf("the pod's affinity on %s to pods with %s", g.keyName(), g.selectors[0].selector)
		}
	}
	for _, rule := range c.spreads {
		if alone(stage{spreads: []spreadRule{rule}}, c.memberOf) {
			return fmt.Sprintf("the pod's spread over %s with maxSkew %d", rule.group.keyName(), rule.maxSkew)
		}
	}
	return ""
}

func describePorts(ports []hostPort) string {
	var names []string
	for _, port := range ports {
		name := fmt.Sprint(port.port)
		if port.protocol != corev1.ProtocolTCP {
			name += "/" + string(port.protocol)
		}
		names = append(names, name)
	}
	return abridge(names)
}

func abridge(values []string) string {
	const most = 6
	if len(values) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(values[:most], ", "), len(values)-most)
	}
	return strings.Join(values, ", ")
}
