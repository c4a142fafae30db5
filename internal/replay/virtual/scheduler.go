package virtual

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// scheduler is kube-scheduler's queue.
type scheduler struct {
	// queue holds the pods with no node, oldest first, and some that have gone since.
	queue []*pod
	// due is set when a pod has arrived, or something has happened that may give one a place.
	due, changed bool
	// next is where the search of a large cluster goes on.
	next int
	// lowest is no higher than the priority of any pod that can be preempted.
	lowest int32
	// reopened lists the nodes that have gained room, or changed their labels or taints. unplaceable holds the groups that
	// fitted no node, each with the length of the list at that time, so that a retry looks only at the nodes after it.
	reopened    []*node
	unplaceable map[*podGroup]int
	// domains keeps the answers of domainsOf until a node changes.
	domains map[string]map[string][]*node
}

func (s *scheduler) retry() {
	if len(s.queue) > 0 {
		s.due, s.changed = true, true
	}
}

// reopen notes that the node may take pods that it refused. Once the list is as long as a search, it starts again.
func (c *Cluster) reopen(n *node) {
	s := &c.scheduler
	if s.reopened = append(s.reopened, n); len(s.reopened) > len(c.nodes) {
		s.reopened, s.unplaceable = nil, nil
	}
}

// retryOn follows a node's arrival or removal, and any change of its labels or taints.
func (c *Cluster) retryOn(n *node) {
	c.scheduler.domains = nil
	c.reopen(n)
	c.scheduler.retry()
}

// fits applies the filters that look at the node alone.
func (g *podGroup) fits(n *node) bool {
	return n.object != nil && n.holds(g) && g.tolerates(n) && g.selects(n)
}

func (s *scheduler) noteUnplaceable(g *podGroup) {
	if s.unplaceable == nil {
		s.unplaceable = map[*podGroup]int{}
	}
	s.unplaceable[g] = len(s.reopened)
}

// schedule tries each new pod, and the others if something has changed. Higher priorities go first.
func (c *Cluster) schedule() {
	s := &c.scheduler
	if !s.due {
		return
	}
	retry := s.changed
	s.due, s.changed = false, false
	slices.SortStableFunc(s.queue, func(a, b *pod) int { return cmp.Compare(b.group.priority, a.group.priority) })
	// What has no place for one pod of a group has none for the next, unless a pod is bound in between.
	refused, bound, reserved := sets.New[*podGroup](), false, c.reserveNominated()
	for _, p := range s.queue {
		if n := reserved[p]; n != nil && retry {
			n.nominated.add(p.group.requests, -1)
			c.reopen(n)
			clear(refused)
		} else if n != nil {
			defer c.reopen(n)
			defer n.nominated.add(p.group.requests, -1)
			continue
		}
		tried := len(p.Status.Conditions) > 0
		if !p.gone && (!tried || retry) && !refused.Has(p.group) {
			if n := c.selectNode(p); n != nil {
				c.bind(p, n)
				bound = true
				continue
			}
			if !c.preempt(p) {
				refused.Insert(p.group)
			}
		}
		if p.gone {
			continue
		}
		if !tried {
			c.setCondition(p, corev1.PodScheduled, false, corev1.PodReasonUnschedulable)
		}
		// The room that a pod has preempted for is kept from those behind it in the queue.
		if n := c.nominatedNode(p); n != nil {
			n.add(p)
			defer c.reopen(n)
			defer n.remove(p)
		}
	}
	s.queue = slices.DeleteFunc(s.queue, func(p *pod) bool { return p.gone || p.node != nil })
	if bound && slices.ContainsFunc(s.queue, func(p *pod) bool { return len(p.group.hardSpreads)+len(p.group.affinity) > 0 }) {
		s.retry()
	}
}

func (c *Cluster) nominatedNode(p *pod) *node {
	if p.Status.NominatedNodeName == "" {
		return nil
	}
	return c.node(p.Status.NominatedNodeName)
}

// selectNode filters and scores. Above 100 nodes it stops looking once it has found a share of them.
func (c *Cluster) selectNode(p *pod) *node {
	if since, known := c.scheduler.unplaceable[p.group]; known && !slices.ContainsFunc(c.scheduler.reopened[since:], p.group.fits) {
		c.scheduler.noteUnplaceable(p.group)
		return nil
	}
	wanted := max(100, len(c.nodes)*max(5, 50-len(c.nodes)/125)/100)
	var feasible []*node
	var topology *topologyFilter
	for examined := 0; examined < len(c.nodes) && len(feasible) < wanted; examined++ {
		c.scheduler.next = (c.scheduler.next + 1) % len(c.nodes)
		n := c.nodes[c.scheduler.next]
		if !p.group.fits(n) {
			continue
		}
		if topology == nil {
			topology = c.newTopologyFilter(p.group)
		}
		if topology.allows(n) && (c.hooks.admits == nil || c.hooks.admits(p, n)) {
			if n.object.Name == p.Status.NominatedNodeName {
				return n
			}
			feasible = append(feasible, n)
		}
	}
	if topology == nil {
		c.scheduler.noteUnplaceable(p.group)
	}
	if len(feasible) == 0 {
		return nil
	}
	var best *node
	var bestScore int64
	ties := 0
	for i, score := range c.score(p.group, feasible) {
		if best == nil || score > bestScore {
			best, bestScore, ties = feasible[i], score, 1
		} else if score == bestScore {
			if ties++; c.random.IntN(ties) == 0 {
				best = feasible[i]
			}
		}
	}
	return best
}

// preempt deletes pods of lower priority from the node where that does least harm, and reports whether the pod now
// waits for that. It makes room for requests and host ports, and not for the pod's anti-affinity or spread.
func (c *Cluster) preempt(p *pod) bool {
	lower := func(other *pod) bool { return other.group.priority < p.group.priority }
	if n := c.nominatedNode(p); n != nil && slices.ContainsFunc(n.pods, func(other *pod) bool { return lower(other) && other.DeletionTimestamp != nil }) {
		return true
	}
	if p.Status.NominatedNodeName = ""; !p.group.preempts || p.group.priority <= c.scheduler.lowest {
		return false
	}
	var best *node
	var victims []*pod
	topology := sync.OnceValue(func() *topologyFilter { return c.newTopologyFilter(p.group) })
	for _, n := range c.nodes {
		if !slices.ContainsFunc(n.pods, lower) || !p.group.tolerates(n) || !p.group.selects(n) || !topology().allows(n) {
			continue
		}
		needed := victimsOn(n, p.group)
		if len(needed) > 0 && (best == nil || slices.Compare(c.harm(needed), c.harm(victims)) < 0) {
			best, victims = n, needed
		}
	}
	if best == nil {
		return false
	}
	p.Status.NominatedNodeName = best.object.Name
	c.deleteVictims(victims)
	return true
}

// harm ranks sets of victims: by how many break a PodDisruptionBudget, then by the highest priority, then by their number.
func (c *Cluster) harm(victims []*pod) []int {
	breaking, taken := 0, map[*budget]int32{}
	for _, victim := range victims {
		for _, b := range victim.group.budgets {
			c.refresh(b)
			taken[b]++
			breaking += number(taken[b] > b.Status.DisruptionsAllowed)
		}
	}
	return []int{breaking, int(victims[0].group.priority), len(victims)}
}

func (c *Cluster) deleteVictims(victims []*pod) {
	for _, victim := range victims {
		c.disrupt(victim)
		c.deletePod(victim, victim.group.grace)
	}
}

// victimsOn returns the pods that must leave for one of the group, most important first, or nil if that would not help.
func victimsOn(n *node, g *podGroup) (victims []*pod) {
	trial := &node{allocatable: n.allocatable}
	var lower []*pod
	for _, p := range n.pods {
		if p.group.priority < g.priority && !p.group.isDaemon() {
			lower = append(lower, p)
		} else {
			trial.add(p)
		}
	}
	if !trial.holds(g) {
		return nil
	}
	slices.SortStableFunc(lower, func(a, b *pod) int { return cmp.Compare(b.group.priority, a.group.priority) })
	for _, p := range lower {
		if trial.add(p); !trial.holds(g) {
			trial.remove(p)
			victims = append(victims, p)
		}
	}
	return victims
}
