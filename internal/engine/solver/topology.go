package solver

import (
	"math"
	"slices"
	"sort"
)

// spreadRule bounds the skew of a group.
type spreadRule struct {
	group      *group
	maxSkew    int
	minDomains int
}

// reach says which topology rules a check covers.
type reach bool

const (
	allRules reach = true
	// hostRules suits pods that stay in their wider domains.
	hostRules reach = false
)

// topologyRoom is how many pods of the class, up to want, the rules about other pods let onto the node.
func (c *class) topologyRoom(n *node, want int, covering reach) int {
	applies := func(g *group) bool { return covering == allRules || g.key == nil }
	for _, g := range c.memberOf {
		if domain := g.domainOf(n); domain != noDomain && applies(g) && g.repellers.get(domain) > 0 {
			return 0
		}
	}
	for _, g := range c.avoids {
		domain := g.domainOf(n)
		switch {
		case domain == noDomain || !applies(g):
		case g.members.get(domain) > 0:
			return 0
		case c.countsIn(g):
			want = 1
		}
	}
	for _, g := range c.attracts {
		domain := g.domainOf(n)
		// A pod that matches its own term may be the first anywhere.
		if applies(g) && (domain == noDomain || g.members.get(domain) == 0 && (g.total > 0 || !c.countsIn(g))) {
			return 0
		}
	}
	for _, rule := range c.spreads {
		if applies(rule.group) {
			if want = rule.room(n, want, c.countsIn(rule.group)); want == 0 {
				return 0
			}
		}
	}
	return want
}

func (c *class) countsIn(g *group) bool { return slices.Contains(c.memberOf, g) }

func (r spreadRule) room(n *node, want int, counted bool) int {
	g := r.group
	domain := g.domainOf(n)
	if domain == noDomain {
		return 0
	}
	// The least count elsewhere is zero for hostnames, since one more node can always join.
	least := 0
	balanced := g.key != nil && len(g.domains) >= r.minDomains
	if balanced {
		least = math.MaxInt32
		for _, other := range g.domains {
			if other != domain {
				least = min(least, g.members.get(other))
			}
		}
	}
	slack := least + r.maxSkew - g.members.get(domain)
	switch {
	case !counted && slack >= 0:
		return want
	case !counted:
		return 0
	case balanced && g.credit != nil:
		return sort.Search(want, func(pods int) bool { return !r.repayable(domain, pods+1) })
	}
	return max(0, min(want, slack))
}

// credit lets a spread run ahead in one domain while pending pods can still even it out. Without
// it, nodes could not be filled one at a time. What was placed on credit is replayed under the
// exact rule before it counts.
type credit struct {
	// before and reachable are parallel to the group's domains.
	before    []int
	reachable []bool
}

// repayable reports whether, after adding pods to the domain, the pending ones suffice to bring
// every domain within the skew of the fullest one that this round has added to.
func (r spreadRule) repayable(domain int32, pods int) bool {
	g := r.group
	fullest := g.members.get(domain) + pods
	for i, other := range g.domains {
		if count := g.members.get(other); count > g.credit.before[i] {
			fullest = max(fullest, count)
		}
	}
	owed := 0
	for i, other := range g.domains {
		lack := fullest - r.maxSkew - g.members.get(other)
		if other == domain {
			lack -= pods
		} else if lack > 0 && !g.credit.reachable[i] {
			return false
		}
		owed += max(0, lack)
	}
	return owed <= g.pending-pods
}

// perNode is the most pods of the class that its own rules allow on one node, or 0 for no limit.
func (c *class) perNode() int {
	if len(c.ports) > 0 || slices.ContainsFunc(c.avoids, func(g *group) bool { return g.key == nil && c.countsIn(g) }) {
		return 1
	}
	most := 0
	for _, rule := range c.spreads {
		if rule.group.key == nil && c.countsIn(rule.group) && (most == 0 || rule.maxSkew < most) {
			most = rule.maxSkew
		}
	}
	return most
}

// followsOnHost reports whether the class must share a node with certain pods.
func (c *class) followsOnHost() bool {
	return slices.ContainsFunc(c.attracts, func(g *group) bool { return g.key == nil })
}

// groups lists every group that the class obeys or shows in.
func (c *class) groups() []*group {
	groups := slices.Concat(c.memberOf, c.avoids, c.attracts)
	for _, rule := range c.spreads {
		groups = append(groups, rule.group)
	}
	return groups
}

func (c *class) hasTopology() bool {
	return len(c.memberOf)+len(c.avoids)+len(c.attracts)+len(c.spreads) > 0
}
