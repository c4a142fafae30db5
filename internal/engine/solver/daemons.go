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
	id int
	// members has a byte for each of the problem's daemons, which is 1 if it runs there.
	members string
	// visible is members without the daemons that no topology rule can see.
	visible  string
	overhead vector
	ports    []hostPort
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

// daemonOffers returns the offers on which each daemon runs. A daemon that runs under any variant
// of the pool counts under all of them.
func (m *problem) daemonOffers(p *pool) []bitset {
	runsOn := make([]bitset, len(m.daemons))
	for i, d := range m.daemons {
		runsOn[i] = newBitset(len(p.listed))
		for _, v := range d.filter.variantsIn(p) {
			runsOn[i] = runsOn[i].or(d.filter.offersIn(v))
		}
	}
	return runsOn
}

// crewOf returns the daemons that run on an offer, and adds them to the table if they are a new combination.
func (m *problem) crewOf(t *offerTable, runsOn []bitset, offerID int) *crew {
	members := make([]byte, len(m.daemons))
	for i := range members {
		if runsOn[i].has(offerID) {
			members[i] = 1
		}
	}
	if i := slices.IndexFunc(t.crews, func(c *crew) bool { return c.members == string(members) }); i >= 0 {
		return t.crews[i]
	}
	c := &crew{id: len(t.crews), members: string(members), overhead: m.zero()}
	visible := make([]byte, len(members))
	for i, d := range m.daemons {
		if members[i] == 0 {
			continue
		}
		c.overhead.add(d.requests, 1)
		c.ports = append(c.ports, d.ports...)
		if !d.empty() {
			visible[i] = 1
		}
	}
	c.visible = string(visible)
	t.crews = append(t.crews, c)
	return c
}

func (m *problem) footprintsOf(c *crew) []*footprint {
	var footprints []*footprint
	for i, d := range m.daemons {
		if c.visible[i] == 1 {
			footprints = append(footprints, &d.footprint)
		}
	}
	return footprints
}

// awaitDaemons keeps room on an existing node for the daemons that have not arrived yet.
func (m *problem) awaitDaemons(n *node) {
	arrived := make([]types.NamespacedName, 0, 16)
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
