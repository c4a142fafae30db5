package virtual

import (
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// domain is one value of a topology key.
type domain struct{ key, value string }

// eachDomain visits the domain of every bound pod of the group, for a topology key.
func (g *podGroup) eachDomain(key string, visit func(*pod, domain)) {
	for _, p := range g.pods {
		if p.node == nil {
			continue
		}
		if value, labelled := p.node.object.Labels[key]; labelled {
			visit(p, domain{key, value})
		}
	}
}

// includes reports whether the node counts in the spread of the group's pods.
func (s *spread) includes(g *podGroup, n *node) bool {
	return (!s.honorAffinity || g.selects(n)) && (!s.honorTaints || g.tolerates(n))
}

// spreadCounts counts by domain the pods that the spread selects, less those that are terminating.
func (c *Cluster) spreadCounts(g *podGroup, s *spread) map[string]int {
	counts := map[string]int{}
	for other := range c.selected(&s.term) {
		other.eachDomain(s.topologyKey, func(p *pod, at domain) {
			counts[at.value] += number(p.DeletionTimestamp == nil && s.includes(g, p.node))
		})
	}
	return counts
}

// topologyFilter holds what PodTopologySpread and InterPodAffinity work out before they filter nodes for a pod.
type topologyFilter struct {
	group *podGroup
	// counts and most are by hard spread: the pods in each domain, and how many a domain may have that takes this one.
	counts []map[string]int
	most   []int
	// wanted holds the domains with a pod that meets every affinity term. It is nil if the pod may go anywhere.
	wanted    sets.Set[domain]
	forbidden sets.Set[domain]
	// forbiddenKeys are those of forbidden.
	forbiddenKeys sets.Set[string]
}

func (c *Cluster) newTopologyFilter(g *podGroup) *topologyFilter {
	f := &topologyFilter{group: g, wanted: sets.New[domain](), forbidden: sets.New[domain](), forbiddenKeys: sets.New[string]()}
	for i := range g.hardSpreads {
		s := &g.hardSpreads[i]
		counts, domains, least := c.spreadCounts(g, s), 0, math.MaxInt32
		for value, nodes := range c.domainsOf(s.topologyKey) {
			if slices.ContainsFunc(nodes, func(n *node) bool { return f.hasSpreadKeys(n) && s.includes(g, n) }) {
				domains, least = domains+1, min(least, counts[value])
			}
			if least == 0 {
				break
			}
		}
		if domains < s.minDomains {
			least = 0
		}
		f.counts, f.most = append(f.counts, counts), append(f.most, least+s.maxSkew-number(c.matches(&s.term, g)))
	}

	forbid := func(_ *pod, at domain) {
		f.forbidden.Insert(at)
		f.forbiddenKeys.Insert(at.key)
	}
	attracts := func(other *podGroup) bool {
		return !slices.ContainsFunc(g.affinity, func(t term) bool { return !c.matches(&t, other) })
	}
	for i := range g.antiAffinity {
		for other := range c.selected(&g.antiAffinity[i]) {
			other.eachDomain(g.antiAffinity[i].topologyKey, forbid)
		}
	}
	for other := range c.withTerms {
		for i := range other.antiAffinity {
			if c.matches(&other.antiAffinity[i], g) {
				other.eachDomain(other.antiAffinity[i].topologyKey, forbid)
			}
		}
	}
	for i := range g.affinity {
		for other := range c.selected(&g.affinity[i]) {
			if attracts(other) {
				other.eachDomain(g.affinity[i].topologyKey, func(_ *pod, at domain) { f.wanted.Insert(at) })
			}
		}
	}
	// The first of the pods that want each other's company may go anywhere.
	if len(f.wanted) == 0 && attracts(g) {
		f.wanted = nil
	}
	return f
}

func (f *topologyFilter) hasSpreadKeys(n *node) bool {
	return !slices.ContainsFunc(f.group.hardSpreads, func(s spread) bool { return !metav1.HasLabel(n.object.ObjectMeta, s.topologyKey) })
}

func (f *topologyFilter) allows(n *node) bool {
	labels := n.object.Labels
	for i := range f.group.hardSpreads {
		if value, labelled := labels[f.group.hardSpreads[i].topologyKey]; !labelled || f.counts[i][value] > f.most[i] {
			return false
		}
	}
	for _, t := range f.group.affinity {
		if value, labelled := labels[t.topologyKey]; !labelled || f.wanted != nil && !f.wanted.Has(domain{t.topologyKey, value}) {
			return false
		}
	}
	for key := range f.forbiddenKeys {
		if value, labelled := labels[key]; labelled && f.forbidden.Has(domain{key, value}) {
			return false
		}
	}
	return true
}
