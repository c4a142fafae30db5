package virtual

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Each plugin scores a node from 0 to maxScore. The weights are those of kube-scheduler's default profile, in which
// the two plugins for resources weigh 1.
const (
	maxScore           = 100
	taintWeight        = 3
	nodeAffinityWeight = 2
	spreadWeight       = 2
	podAffinityWeight  = 2
)

// score returns the total of each node. Terms that would be the same for all nodes are left out.
func (c *Cluster) score(g *podGroup, nodes []*node) []int64 {
	totals, raw := make([]int64, len(nodes)), make([]int64, len(nodes))
	if len(nodes) == 1 {
		return totals
	}
	for i, n := range nodes {
		totals[i] = c.fitScore(g, n) + balanceScore(g, n)
		raw[i] = int64(g.untolerated(n, corev1.TaintEffectPreferNoSchedule))
	}
	addShareOfMost(totals, raw, -taintWeight)
	if g.preferred != nil {
		for i, n := range nodes {
			raw[i] = g.preferred.Score(n.object)
		}
		addShareOfMost(totals, raw, nodeAffinityWeight)
	}
	c.addSpreadScores(totals, g, nodes)
	c.addPodAffinityScores(totals, g, nodes)
	return totals
}

func addShareOfMost(totals, raw []int64, weight int64) {
	if most := slices.Max(raw); most > 0 {
		for i := range totals {
			totals[i] += weight * (maxScore * raw[i] / most)
		}
	}
}

// fitScore is NodeResourcesFit: the mean share of CPU and memory that is left, or under MostAllocated that is used.
func (c *Cluster) fitScore(g *podGroup, n *node) int64 {
	share := func(used, allocatable int64) int64 {
		if used = min(used, allocatable); !c.MostAllocated {
			used = allocatable - used
		}
		return used * maxScore / max(1, allocatable)
	}
	return (share(n.scored.milliCPU+g.scored.milliCPU, n.allocatable.milliCPU) + share(n.scored.memory+g.scored.memory, n.allocatable.memory)) / 2
}

// balanceScore is NodeResourcesBalancedAllocation, as in Kubernetes 1.34: how alike the used shares of CPU and memory would be.
// Kubernetes 1.37 scores instead how much more alike the pod makes them.
func balanceScore(g *podGroup, n *node) int64 {
	if g.requests.milliCPU == 0 && g.requests.memory == 0 {
		return 0
	}
	cpu := float64(n.requested.milliCPU+g.requests.milliCPU) / float64(n.allocatable.milliCPU)
	memory := float64(n.requested.memory+g.requests.memory) / float64(n.allocatable.memory)
	return int64((1 - math.Abs(cpu-memory)/2) * maxScore)
}

// addSpreadScores is PodTopologySpread. A pod in a domain weighs more where there are many domains.
func (c *Cluster) addSpreadScores(totals []int64, g *podGroup, nodes []*node) {
	if len(g.softSpreads) == 0 {
		return
	}
	crowding, unlabelled := make([]float64, len(nodes)), make([]bool, len(nodes))
	for i := range g.softSpreads {
		s := &g.softSpreads[i]
		counts, domains := c.spreadCounts(g, s), sets.New[string]()
		for _, n := range nodes {
			domains.Insert(n.object.Labels[s.topologyKey])
		}
		weight := math.Log(float64(len(domains) + 2))
		for j, n := range nodes {
			value, labelled := n.object.Labels[s.topologyKey]
			crowding[j] += float64(counts[value])*weight + float64(s.maxSkew-1)
			unlabelled[j] = unlabelled[j] || !labelled
		}
	}
	least, most := int64(math.Round(slices.Min(crowding))), int64(math.Round(slices.Max(crowding)))
	for i := range totals {
		if score := int64(maxScore); !unlabelled[i] {
			if most > 0 {
				score = maxScore * (most + least - int64(math.Round(crowding[i]))) / most
			}
			totals[i] += spreadWeight * score
		}
	}
}

// addPodAffinityScores is InterPodAffinity: the pod's preferences, and those that bound pods have about it.
func (c *Cluster) addPodAffinityScores(totals []int64, g *podGroup, nodes []*node) {
	weights, keys := map[domain]int64{}, sets.New[string]()
	count := func(t *term, bound *podGroup) {
		keys.Insert(t.topologyKey)
		bound.eachDomain(t.topologyKey, func(_ *pod, at domain) { weights[at] += t.weight })
	}
	for i := range g.weighted {
		for other := range c.selected(&g.weighted[i]) {
			count(&g.weighted[i], other)
		}
	}
	for other := range c.withTerms {
		for _, terms := range [][]term{other.weighted, other.affinity} {
			for i := range terms {
				if c.matches(&terms[i], g) {
					count(&terms[i], other)
				}
			}
		}
	}
	if len(weights) == 0 {
		return
	}
	raw := make([]int64, len(nodes))
	for i, n := range nodes {
		for key := range keys {
			raw[i] += weights[domain{key, n.object.Labels[key]}]
		}
	}
	least := slices.Min(raw)
	for i := range raw {
		raw[i] -= least
	}
	addShareOfMost(totals, raw, podAffinityWeight)
}
