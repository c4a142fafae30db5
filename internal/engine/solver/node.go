package solver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// node is a machine in the problem: one of the snapshot, or a planned one, which has an offer.
type node struct {
	id          int32
	allocatable vector
	free        vector
	// domains has the node's domain under each topology key.
	domains []int32
	// entries are the pods that the model placed, in order.
	entries []entry
	// fixed, ports and volumes belong to the pods that never move.
	fixed   []*footprint
	ports   []hostPort
	volumes []sharedVolume
	pool    *pool
	charge  vector
	closed  bool
	// touchedAt is where the journal stood when a step last changed the node, undone or not.
	touchedAt mark

	source *model.Node
	labels map[string]string
	taints []corev1.Taint
	// riders name the pods behind the entries.
	riders []rider
	// shunned nodes take pods only when no other does.
	shunned bool
	// receiving is set once a move that was handed out sends pods here.
	receiving bool

	offer   *offer
	variant *variant
	place   *place
	// shortOfValues is set when a best-effort policy let the node miss its pool's minValues.
	shortOfValues bool
	// cushioned is set when the node is larger than its pods need on purpose.
	cushioned bool
}

type entry struct {
	class *class
	count int
}

type rider struct {
	pod    *corev1.Pod
	cohort *cohort
}

// site is where a new node could stand, as far as topology can tell.
type site struct {
	variant *variant
	place   *place
	domains []int32
}

func (m *problem) newSite(v *variant, at *place) site {
	s := site{variant: v, place: at}
	for _, key := range m.topology.keys {
		s.domains = append(s.domains, key.domain(v.label(at.sample, key.name)))
	}
	return s
}

func (n *node) site() site { return site{n.variant, n.place, n.domains} }

// newNode makes an empty planned node. It is not part of the model until it is opened.
func (m *problem) newNode(s site, o *offer) *node {
	return m.reuseNode(&node{}, s, o)
}

// trialNode is newNode for a node that is undone and forgotten before the next call.
func (m *problem) trialNode(s site, o *offer) *node { return m.reuseNode(&m.scratch.node, s, o) }

func (m *problem) reuseNode(n *node, s site, o *offer) *node {
	p := s.variant.pool
	n.id, n.pool, n.offer, n.charge = m.nextNodeID(), p, o, o.charge
	n.variant, n.place, n.domains = s.variant, s.place, s.domains
	n.allocatable, n.free = o.room, append(n.free[:0], o.room...)
	n.fixed, n.ports = p.daemonFootprints[o.crew.id], o.crew.ports
	return n
}

func (n *node) used() vector {
	used := slices.Clone(n.allocatable)
	used.add(n.free, -1)
	return used
}

// cargo returns the entries with one for each class.
func (n *node) cargo() []entry {
	cargo := make([]entry, 0, len(n.entries))
	for _, e := range n.entries {
		if i := slices.IndexFunc(cargo, func(other entry) bool { return other.class == e.class }); i >= 0 {
			cargo[i].count += e.count
		} else {
			cargo = append(cargo, e)
		}
	}
	return cargo
}

// room is how many pods of the class, up to want, the node can take.
func (m *problem) room(c *class, n *node, want int) int {
	return m.roomUnder(allRules, c, n, want)
}

func (m *problem) roomUnder(covering reach, c *class, n *node, want int) int {
	if want = n.free.times(c.requests, want); want == 0 || !c.filterFor(n).matches(n) {
		return 0
	}
	if len(c.template.shared) > 0 {
		m.attach(c, n, 1)
		want = n.free.times(c.requests, want)
		for _, volume := range c.template.shared {
			if n.free[m.attachDim(volume.driver)] < 0 && !n.hasAttached(volume) {
				want = 0
			}
		}
		if m.attach(c, n, -1); want == 0 {
			return 0
		}
	}
	return c.companyRoom(n, want, covering)
}

// companyRoom is how many pods of the class, up to want, the pods already placed let onto the node.
func (c *class) companyRoom(n *node, want int, covering reach) int {
	if len(c.ports) > 0 {
		if portsClash(c.ports, n.ports) || slices.ContainsFunc(n.entries, func(e entry) bool { return portsClash(c.ports, e.class.ports) }) {
			return 0
		}
		want = 1
	}
	return c.topologyRoom(n, want, covering)
}

// board puts pods on a node without a journal entry.
func (m *problem) board(c *class, n *node, count int) {
	m.attach(c, n, 1)
	n.entries = append(n.entries, entry{c, count})
	n.free.add(c.requests, -count)
	c.count(n, count)
}

// unboard undoes the last board.
func (m *problem) unboard(n *node) {
	last := n.entries[len(n.entries)-1]
	n.entries = n.entries[:len(n.entries)-1]
	n.free.add(last.class.requests, last.count)
	last.class.count(n, -last.count)
	m.attach(last.class, n, -1)
}

// attach takes, or with a negative sign returns, a slot for each of the class's shared volumes that
// no other pod has brought to the node.
func (m *problem) attach(c *class, n *node, sign int) {
	for _, volume := range c.template.shared {
		if !n.hasAttached(volume) {
			m.takeSlots(n, volume.driver, sign)
		}
	}
}

func (n *node) hasAttached(volume sharedVolume) bool {
	return slices.Contains(n.volumes, volume) ||
		slices.ContainsFunc(n.entries, func(e entry) bool { return slices.Contains(e.class.template.shared, volume) })
}

func (m *problem) takeSlots(n *node, driver string, count int) {
	if dim := m.attachDim(driver); dim >= 0 {
		n.free[dim] -= int64(count)
	}
}

// attachDim is negative for a driver that no pod to be placed uses.
func (m *problem) attachDim(driver string) int {
	if dim, tracked := m.dims.index[corev1.ResourceName(attachPrefix+driver)]; tracked {
		return dim
	}
	return -1
}

// account adds the node and its pods to every total, or with a negative sign takes them out.
func (m *problem) account(n *node, sign int) {
	for _, f := range n.fixed {
		f.count(n, sign)
	}
	for _, e := range n.entries {
		e.class.count(n, sign*e.count)
	}
	if n.pool != nil {
		n.pool.headroom.add(n.charge, -sign)
	}
	if n.offer != nil {
		n.place.load += float64(sign) * n.offer.Price
		if n.offer.reserved() {
			n.pool.slots[n.offer.ReservationID] -= sign
		}
	}
}
