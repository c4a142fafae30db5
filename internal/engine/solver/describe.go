package solver

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// maxListedTypes keeps a claim small. A launch uses far fewer.
const maxListedTypes = 600

// leeway says how far a launch may stray from the offer that the plan chose.
type leeway struct {
	// sharers is how many nodes, this one included, still want a share of the pool's limits.
	sharers int
	// noSmaller keeps the room that the plan counted on, not only what the pods need.
	noSmaller bool
	// The fields below are set for a node that replaces others.

	// keep are further groups whose domains the node must stay in.
	keep []*group
	// guests are classes that the scheduler may send to the node, whose rules it must keep too.
	guests []entry
	// maxPrice, unless zero, also fixes the capacity type.
	maxPrice float64
	maxTypes int
}

// describe widens a planned node to every offer that would serve as well. It reports whether they
// meet the pool's minValues, which only a price cap can prevent.
func (m *problem) describe(n *node, within leeway) (described *model.NewNode, valuesMet bool) {
	cargo, used := append(n.cargo(), within.guests...), n.used()
	binding := n.binding(cargo, within.keep)
	if n.offer.reserved() {
		binding = n.pin(binding, v1.LabelCapacityType, v1.LabelCapacityReservationID)
	} else if within.maxPrice > 0 {
		binding = n.pin(binding, v1.LabelCapacityType)
	}
	offers, binding := n.alternatives(cargo, binding, within.test(n, used))
	offers, values := shorten(n.pool, offers, within.maxTypes)

	extra := largestCharge(offers)
	for dim := range extra {
		extra[dim] = max(0, extra[dim]-n.charge[dim])
	}
	m.charge(n.pool, extra)

	described = &model.NewNode{
		Pool: n.pool.NodePool, Labels: n.customLabels(), Requests: m.requests(used, offers),
		MinValuesRelaxed: n.shortOfValues && !values.met(),
	}
	for dim, name := range m.dims.names {
		if driver, isAttach := strings.CutPrefix(string(name), attachPrefix); isAttach && used[dim] > 0 && n.offer.kind.VolumeLimits[driver] > 0 {
			described.VolumeDrivers = append(described.VolumeDrivers, driver)
		}
	}
	var types, capacityTypes []string
	listed := make([]bool, len(n.pool.InstanceTypes))
	for _, o := range offers {
		if !listed[o.kindID] {
			listed[o.kindID], types = true, append(types, o.kind.Name)
			described.Options = append(described.Options, model.Option{o.kind, o.Offering})
		}
		if !slices.Contains(capacityTypes, o.CapacityType) {
			capacityTypes = append(capacityTypes, o.CapacityType)
		}
	}
	described.Requirements = claimRequirements(n, binding.with(v1.LabelCapacityType, oneOf(capacityTypes...)), types, values)
	return described, values.met() || !n.keepsVariety()
}

func (l leeway) test(n *node, used vector) func(*offer) bool {
	allowance := slices.Clone(n.charge)
	for dim, left := range n.pool.headroom {
		allowance[dim] += max(0, left) / int64(max(1, l.sharers))
	}
	needed := slices.Clone(used)
	if l.noSmaller {
		needed[dimCPU], needed[dimMemory] = n.allocatable[dimCPU], n.allocatable[dimMemory]
	}
	maxPrice := math.Inf(1)
	if l.maxPrice > 0 {
		maxPrice = l.maxPrice
	}
	return func(o *offer) bool {
		return o.Price <= maxPrice && o.room.holds(needed) && affords(allowance, o.charge)
	}
}

// alternatives returns, cheapest first, the available offers that could stand in for the node's
// own, and the binding narrowed to keep out those that could not. A claim cannot allow a type in
// only some of its zones, so a type is listed only if every offer of it within the binding serves.
func (n *node) alternatives(cargo []entry, binding Requirements, serves func(*offer) bool) ([]*offer, Requirements) {
	var strict []bitset
	var last *filter
	for _, e := range cargo {
		if f := e.class.onNew; f != last && len(f.ports)+len(f.avoidTypes) > 0 {
			strict, last = append(strict, f.offersIn(n.variant)), f
		}
	}
	for pinned := false; ; pinned = true {
		var offers []*offer
		failed := make([]bool, len(n.pool.InstanceTypes))
		for id := range n.pool.satisfying(binding).members() {
			switch o := n.pool.offers[id]; {
			case o.reserved() && !n.offer.reserved():
			case o != n.offer && (!serves(o) || o.crew.visible != n.offer.crew.visible || slices.ContainsFunc(strict, func(b bitset) bool { return !b.has(id) })):
				failed[o.kindID] = true
			case n.pool.available.has(id):
				offers = append(offers, o)
			}
		}
		if pinned || !failed[n.offer.kindID] {
			return slices.DeleteFunc(offers, func(o *offer) bool { return failed[o.kindID] && o != n.offer }), binding
		}
		binding = n.pin(binding, corev1.LabelTopologyZone, v1.LabelCapacityType)
	}
}

func (n *node) pin(binding Requirements, keys ...string) Requirements {
	for _, key := range keys {
		binding = binding.with(key, n.valueOf(key))
	}
	return binding
}

// shorten keeps the cheapest types, and dearer ones only where minValues needs them.
func shorten(p *pool, offers []*offer, maxTypes int) ([]*offer, valueCount) {
	if maxTypes == 0 {
		maxTypes = maxListedTypes
	}
	values := newValueCount(p)
	kept, types := make([]bool, len(p.InstanceTypes)), 0
	for _, o := range offers {
		if useful := values.add(o); !kept[o.kindID] && (useful || types < maxTypes) {
			kept[o.kindID], types = true, types+1
		}
	}
	return slices.DeleteFunc(offers, func(o *offer) bool { return !kept[o.kindID] }), values
}

// binding is what the node's pods ask of its labels, with the domains that topology counted it in.
func (n *node) binding(cargo []entry, keep []*group) Requirements {
	var binding Requirements
	var filters []*filter
	for _, e := range cargo {
		if f := e.class.onNew; !slices.Contains(filters, f) {
			filters, binding = append(filters, f), binding.and(f.termFor(n))
		}
	}
	return n.pin(binding, pinnedKeys(n, cargo, keep)...)
}

// pinnedKeys lists the labels, other than the hostname, by which topology rules see the node's pods.
func pinnedKeys(n *node, cargo []entry, keep []*group) []string {
	var keys []string
	add := func(groups []*group) {
		for _, g := range groups {
			if g.key != nil && !slices.Contains(keys, g.key.name) {
				keys = append(keys, g.key.name)
			}
		}
	}
	add(keep)
	for _, e := range cargo {
		add(e.class.groups())
		// A pod counts in another's spread only on nodes in that spread's scope.
		for _, g := range e.class.memberOf {
			if g.scope != nil && !slices.ContainsFunc(e.class.spreads, func(r spreadRule) bool { return r.group == g && g.scope.covers(e.class.onNew) }) {
				keys = appendKeys(keys, g.scope.terms)
			}
		}
	}
	for _, f := range n.fixed {
		add(f.memberOf)
		add(f.repels)
	}
	return keys
}

// covers reports whether every node that passes the other filter's terms plainly passes these too.
func (f *filter) covers(other *filter) bool {
	return len(f.terms) == 1 && !slices.ContainsFunc(other.terms, func(term Requirements) bool {
		return slices.ContainsFunc(f.terms[0].conditions, func(c condition) bool {
			own := term.get(c.key)
			return (condition{c.key, own.intersect(c.set)}).String() != (condition{c.key, own}).String()
		})
	})
}

func appendKeys(keys []string, terms []Requirements) []string {
	for _, term := range terms {
		for _, c := range term.conditions {
			if !slices.Contains(keys, c.key) && !v1.IsRestrictedLabel(c.key) {
				keys = append(keys, c.key)
			}
		}
	}
	return keys
}

// valueOf is the set that holds only the planned node's own value of the label.
func (n *node) valueOf(key string) valueSet {
	if value, present := n.variant.label(n.offer, key); present {
		return oneOf(value)
	}
	return valueSet{absent: true}
}

func (n *node) customLabels() map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, n.pool.NodePool.Spec.Template.Metadata.Labels)
	for i, free := range n.pool.free {
		if value := n.variant.values[i]; free.choices == nil && value.present {
			labels[free.key] = value.value
		}
	}
	return labels
}

// requests adds to the pods' total the least that daemons take on any of the offers.
func (m *problem) requests(used vector, offers []*offer) corev1.ResourceList {
	requests := corev1.ResourceList{}
	for dim, name := range m.dims.names {
		overhead := offers[0].crew.overhead[dim]
		for _, o := range offers {
			overhead = min(overhead, o.crew.overhead[dim])
		}
		if total := used[dim] + overhead; (used[dim] > 0 || dim < standardDims) && total > 0 && !strings.HasPrefix(string(name), attachPrefix) {
			requests[name] = quantityOf(name, total)
		}
	}
	return requests
}

func claimRequirements(n *node, binding Requirements, types []string, values valueCount) []v1.Requirement {
	p := n.pool
	all := p.requirements.with(v1.LabelNodePool, oneOf(p.name()))
	for _, c := range binding.conditions {
		// A condition on a label that the node will never have is met by leaving it out.
		if v1.IsWellKnownLabel(c.key) || p.isFree(c.key) {
			all = all.with(c.key, c.set)
		}
	}
	for _, free := range p.free {
		if free.choices == nil {
			all = all.with(free.key, n.valueOf(free.key))
		}
	}
	entries := all.without(corev1.LabelInstanceTypeStable).entries()
	entries = append(entries, v1.Requirement{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: types})
	for i, rule := range p.minValues {
		at := slices.IndexFunc(entries, func(entry v1.Requirement) bool { return entry.Key == rule.key })
		if least := len(values.values[i]); at >= 0 && least > 0 && !p.isFree(rule.key) {
			if previous := entries[at].MinValues; previous == nil || *previous < least {
				entries[at].MinValues = &least
			}
		}
	}
	return entries
}
