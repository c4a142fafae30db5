package solver

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// problem is a snapshot compiled for search: pods are classes, labels are bitsets, resources are
// vectors. Everything that changes it goes through the journal.
type problem struct {
	snapshot *model.Snapshot
	settings model.Settings
	// softTaints is set when some pool or node has a PreferNoSchedule taint.
	softTaints  bool
	dims        *dimensions
	bulkWeights []float64
	volumes     *volumeReader
	topology    topology

	filters      map[string]*filter
	templates    map[string]*template
	sizes        map[string]*size
	cohortsByKey map[string]*cohort
	cohorts      []*cohort
	markets      map[string]*market
	daemons      []*daemon
	reservations map[string]int

	// pools are in the order in which they are tried.
	pools []*pool
	// existing has initialized nodes first, and leaves out those being removed.
	existing []*node
	planned  []*node
	nodeIDs  int32

	journal []step
	// work measures effort without a clock, so that search budgets give the same plan anywhere.
	work int

	scratch struct {
		key      []byte
		names    []corev1.ResourceName
		requests corev1.ResourceList
		groups   []*group
		node     node
		offers   bitset
		rated    []ratedOffer
	}
}

// newProblem compiles the snapshot. The movable pods of the nodes in mayGo can be taken off again.
func newProblem(s *model.Snapshot, settings model.Settings, mayGo map[string]bool) *problem {
	m := &problem{
		snapshot: s, settings: settings, softTaints: anySoftTaint(s), volumes: newVolumeReader(s),
		dims:     newDimensions(corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods),
		topology: topology{byKey: map[string]*group{}, byLabel: map[labelInNamespace][]*group{}, namespaceLabels: s.NamespaceLabels},
		filters:  map[string]*filter{}, templates: map[string]*template{}, sizes: map[string]*size{},
		cohortsByKey: map[string]*cohort{}, markets: map[string]*market{}, reservations: map[string]int{},
	}
	nodes := liveNodes(s)

	// First every rule, since dimensions and groups must be complete before anything is counted.
	pending := make([]*template, len(s.Pending))
	for i, pod := range s.Pending {
		pending[i] = m.templateOf(pod)
	}
	movers := map[*corev1.Pod]*template{}
	for _, n := range nodes {
		removable := mayGo[n.Name]
		for _, pod := range n.Pods {
			if removable && model.Movable(pod) {
				movers[pod] = m.templateOf(pod)
			} else if !model.Finished(pod) {
				m.topology.repelled(pod)
			}
		}
	}
	daemons := slices.DeleteFunc(slices.Clone(s.Daemons), usesDynamicResources)
	for _, pod := range daemons {
		m.topology.repelled(pod)
	}
	m.bulkWeights = m.dims.bulkWeights()

	for i, pod := range s.Pending {
		c := m.cohortOf(pod, pending[i])
		c.waiting = append(c.waiting, pod)
	}
	for _, pod := range daemons {
		m.daemons = append(m.daemons, m.newDaemon(pod))
	}
	for i := range s.Pools {
		m.pools = append(m.pools, m.newPool(&s.Pools[i]))
	}
	slices.SortFunc(m.pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(b.weight(), a.weight()), strings.Compare(b.name(), a.name()))
	})
	for _, n := range nodes {
		m.loadNode(n, movers)
	}
	m.findDomains()
	return m
}

func liveNodes(s *model.Snapshot) []*model.Node {
	var initialized, booting []*model.Node
	for i := range s.Nodes {
		switch n := &s.Nodes[i]; {
		case n.Removing:
		case n.Initialized():
			initialized = append(initialized, n)
		default:
			booting = append(booting, n)
		}
	}
	byName := func(a, b *model.Node) int { return strings.Compare(a.Name, b.Name) }
	slices.SortFunc(initialized, byName)
	slices.SortFunc(booting, byName)
	return append(initialized, booting...)
}

func anySoftTaint(s *model.Snapshot) bool {
	soft := func(taints []corev1.Taint) bool {
		return slices.ContainsFunc(taints, func(t corev1.Taint) bool {
			return t.Effect == corev1.TaintEffectPreferNoSchedule && t.Key != model.RetiringTaintKey
		})
	}
	return slices.ContainsFunc(s.Pools, func(p model.Pool) bool { return soft(p.NodePool.Spec.Template.Spec.Taints) }) ||
		slices.ContainsFunc(s.Nodes, func(n model.Node) bool { return n.Node != nil && soft(n.Node.Spec.Taints) })
}

// findDomains gives each spread the domains that nodes have or that a usable pool could supply.
func (m *problem) findDomains() {
	type scopedKey struct {
		scope *filter
		key   *topologyKey
	}
	found := map[scopedKey][]int32{}
	for _, g := range m.topology.groups {
		if g.scope == nil || g.key == nil {
			continue
		}
		domains, known := found[scopedKey{g.scope, g.key}]
		if !known {
			for _, n := range m.existing {
				if g.scope.matches(n) {
					domains = append(domains, g.domainOf(n))
				}
			}
			for _, p := range m.usablePools() {
				for _, s := range m.supplyOf(p, supplyKey{filter: g.scope, exotic: true}).stands {
					domains = append(domains, s.domains[g.key.index])
				}
			}
			slices.Sort(domains)
			domains = slices.DeleteFunc(slices.Compact(domains), func(domain int32) bool { return domain == noDomain })
			found[scopedKey{g.scope, g.key}] = domains
		}
		g.domains = domains
	}
}

func (m *problem) usablePools() []*pool {
	return slices.DeleteFunc(slices.Clone(m.pools), func(p *pool) bool { return p.unusable != "" })
}

func (m *problem) poolNamed(name string) *pool {
	if i := slices.IndexFunc(m.pools, func(p *pool) bool { return p.name() == name }); i >= 0 {
		return m.pools[i]
	}
	return nil
}

func (m *problem) nextNodeID() int32 {
	m.nodeIDs++
	return m.nodeIDs - 1
}

func (m *problem) zero() vector { return make(vector, len(m.dims.names)) }
