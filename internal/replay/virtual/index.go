package virtual

import (
	"iter"

	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
)

// groupIndex holds the groups that have pods, so that a selector need not be tried on each.
type groupIndex struct {
	groups sets.Set[*podGroup]
	// withTerms are those whose pods have an affinity or anti-affinity to others.
	withTerms sets.Set[*podGroup]
	byLabel   map[label]sets.Set[*podGroup]
}

type label struct{ key, value string }

func newGroupIndex() groupIndex {
	return groupIndex{sets.New[*podGroup](), sets.New[*podGroup](), map[label]sets.Set[*podGroup]{}}
}

func (x *groupIndex) addGroup(g *podGroup) {
	x.groups.Insert(g)
	if len(g.affinity)+len(g.antiAffinity)+len(g.weighted) > 0 {
		x.withTerms.Insert(g)
	}
	for key, value := range g.prototype.Labels {
		if x.byLabel[label{key, value}] == nil {
			x.byLabel[label{key, value}] = sets.New[*podGroup]()
		}
		x.byLabel[label{key, value}].Insert(g)
	}
}

func (x *groupIndex) removeGroup(g *podGroup) {
	x.groups.Delete(g)
	x.withTerms.Delete(g)
	for key, value := range g.prototype.Labels {
		if x.byLabel[label{key, value}].Delete(g).Len() == 0 {
			delete(x.byLabel, label{key, value})
		}
	}
}

// selected yields the groups that the term selects, in no order.
func (c *Cluster) selected(t *term) iter.Seq[*podGroup] {
	candidates := c.groups
	requirements, _ := t.selector.Requirements()
	for _, r := range requirements {
		if values := r.ValuesUnsorted(); len(values) == 1 && (r.Operator() == selection.Equals || r.Operator() == selection.In) {
			if labelled := c.byLabel[label{r.Key(), values[0]}]; len(labelled) < len(candidates) {
				candidates = labelled
			}
		}
	}
	return func(yield func(*podGroup) bool) {
		for g := range candidates {
			if c.matches(t, g) && !yield(g) {
				return
			}
		}
	}
}

// domainsOf returns the nodes that have the label, by its value.
func (c *Cluster) domainsOf(key string) map[string][]*node {
	s := &c.scheduler
	if s.domains == nil {
		s.domains = map[string]map[string][]*node{}
	}
	if s.domains[key] == nil {
		s.domains[key] = map[string][]*node{}
		for _, n := range c.nodes {
			if n.object == nil {
				continue
			}
			if value, labelled := n.object.Labels[key]; labelled {
				s.domains[key][value] = append(s.domains[key][value], n)
			}
		}
	}
	return s.domains[key]
}
