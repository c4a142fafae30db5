package solver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/internal/engine/model"
)

// daemon is the pod that a DaemonSet puts on each node that it matches.
type daemon struct {
	footprint
	owner    types.NamespacedName
	filter   *filter
	requests vector
	ports    []hostPort
}

// crew is the daemons of one kind of new node.
type crew struct {
	overhead   vector
	ports      []hostPort
	footprints []*footprint
	// visible identifies the daemons that topology rules can see.
	visible string
}

func (m *problem) newDaemon(pod *corev1.Pod) *daemon {
	return &daemon{
		footprint: footprint{memberOf: m.topology.memberships(nil, pod), repels: m.topology.repelled(pod)},
		owner:     types.NamespacedName{Namespace: pod.Namespace, Name: model.OwnerName(pod, "DaemonSet")},
		filter:    m.filter(filterRules{terms: requiredTerms(pod), tolerations: pod.Spec.Tolerations}),
		requests:  m.dims.vector(model.PodRequests(pod)),
		ports:     hostPorts(pod),
	}
}

// assignCrews takes the daemons' share out of each offer's room. A daemon that runs under any
// variant of the pool counts under all of them.
func (m *problem) assignCrews(p *pool) {
	runsOn := make([]bitset, len(m.daemons))
	for i, d := range m.daemons {
		runsOn[i] = make(bitset, len(p.available))
		for _, v := range d.filter.variantsIn(p) {
			runsOn[i] = runsOn[i].or(d.filter.offersIn(v))
		}
	}
	crews := map[string]*crew{}
	aboard := make([]byte, len(m.daemons))
	for _, o := range p.offers {
		for i := range aboard {
			if aboard[i] = 0; runsOn[i].has(o.id) {
				aboard[i] = 1
			}
		}
		if o.crew = crews[string(aboard)]; o.crew == nil {
			o.crew = m.newCrew(aboard)
			crews[string(aboard)] = o.crew
		}
		o.room = slices.Clone(o.room)
		o.room.add(o.crew.overhead, -1)
	}
	p.available = p.available.and(p.where(func(o *offer) bool { return slices.Min(o.room[:standardDims]) >= 0 }))
}

func (m *problem) newCrew(aboard []byte) *crew {
	c := &crew{overhead: m.zero()}
	visible := make([]byte, len(aboard))
	for i, d := range m.daemons {
		if aboard[i] == 0 {
			continue
		}
		c.overhead.add(d.requests, 1)
		c.ports = append(c.ports, d.ports...)
		if !d.empty() {
			c.footprints, visible[i] = append(c.footprints, &d.footprint), 1
		}
	}
	c.visible = string(visible)
	return c
}

// awaitDaemons keeps room on an existing node for the daemons that have not arrived yet.
func (m *problem) awaitDaemons(n *node) {
	var arrived []types.NamespacedName
	for _, pod := range n.source.Pods {
		if name := model.OwnerName(pod, "DaemonSet"); name != "" && !model.Finished(pod) {
			arrived = append(arrived, types.NamespacedName{Namespace: pod.Namespace, Name: name})
		}
	}
	for _, d := range m.daemons {
		if !slices.Contains(arrived, d.owner) && d.filter.matches(n) {
			n.free.add(d.requests, -1)
			n.ports = append(n.ports, d.ports...)
			if !d.empty() {
				n.fixed = append(n.fixed, &d.footprint)
			}
		}
	}
}
