package disruption

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/provisioning"
)

// Project replaces the named nodes of pools without replicas as the replacement method would, wave after wave within
// their pools' budgets, and returns the nodes that this launches. It takes every protection and freeze to end in time,
// and pods to land as planned. The cycle is left with the nodes that result, and with those that could not be replaced.
//
// Where that would take more than maxProjectionWork, larger groups of nodes are repacked together than the controller would.
func Project(c *cycle.Cycle, m *Memory, p *provisioning.Memory, names []string) (launched []*model.NewNode) {
	s := &step{Cycle: c, memory: m, provisioning: p, report: &Report{}}
	byPool := map[string][]string{}
	for _, name := range names {
		node := c.Node(name)
		if pool := c.Pool(eligibility.PoolName(node)); pool != nil && !node.Removing && (!pool.NodePool.IsStatic() || v1.IsLeaving(pool.NodePool)) {
			node.Claim = node.Claim.DeepCopy()
			condition.SetTrue(node.Claim, v1.ConditionDrifted, c.Now)
			byPool[pool.NodePool.Name] = append(byPool[pool.NodePool.Name], name)
		}
	}
	leastGroup := 1 + len(names)*replacementWork*c.Size()/maxProjectionWork
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		width := max(leastGroup, openLimit(c, pool))
		for left := byPool[pool]; len(left) > 0; s.land() {
			for allowance := width; allowance > 0 && len(left) > 0; {
				moves, rest := s.nextGroup(c.Pool(pool), left, allowance, leastGroup)
				for _, move := range moves {
					if s.begin(move) {
						launched = append(launched, move.Plan.NewNodes...)
					}
					allowance -= len(move.Remove)
				}
				left = rest
			}
		}
	}
	return launched
}

// openLimit is how many of the pool's nodes may go at once, when its budgets first let any.
func openLimit(c *cycle.Cycle, pool string) int {
	rules := c.Rules()
	for _, span := range rules.Policy(pool).Spans(v1.DisruptionReasonDrifted, rules.Usage(pool).Nodes, c.Now, c.Now.Add(7*24*time.Hour)) {
		if span.Limit > 0 {
			return span.Limit
		}
	}
	return 1
}

// nextGroup returns the next moves for the named nodes, and the nodes that are still to be tried.
func (s *step) nextGroup(pool *model.Pool, names []string, allowance, leastGroup int) ([]*Move, []string) {
	c := s.newChooser()
	var nodes []stale
	for _, name := range names {
		node := s.Node(name)
		nodes = append(nodes, stale{Node: node, cause: eligibility.Drifted, idle: len(node.MovablePods()) == 0})
	}
	c.repack(pool, nodes, allowance, max(leastGroup, groupSize(allowance)))
	rest := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return s.report.Blockers[name] != nil || slices.ContainsFunc(c.moves, func(move *Move) bool { return slices.Contains(move.Remove, name) })
	})
	// A pool that cannot launch, or whose nodes cannot be replaced one after another, gets no further.
	if len(c.moves) == 0 {
		rest = nil
	}
	return c.moves, rest
}

// land finishes the moves under way at once: their replacements are Ready, and their pods run where they were planned.
func (s *step) land() {
	removed, moved := sets.New[string](), sets.New[*corev1.Pod]()
	bind := func(node *model.Node, pod *corev1.Pod) {
		bound := *pod
		bound.Spec.NodeName = node.Node.Name
		node.Pods = append(slices.Clip(node.Pods), &bound)
		moved.Insert(pod)
	}
	for _, move := range s.memory.moves {
		removed.Insert(move.Remove...)
		for i, name := range move.Replacements {
			node := s.Node(name)
			join(node, move.Plan.NewNodes[i].Options[0], s.Now)
			for _, pod := range move.Plan.NewNodes[i].Pods {
				bind(node, pod)
			}
		}
		for _, placement := range move.Plan.Placements {
			bind(s.Node(placement.Node), placement.Pod)
		}
	}
	s.memory.moves = nil
	s.Nodes = slices.DeleteFunc(s.Nodes, func(node model.Node) bool { return removed.Has(node.Name) })
	s.Pending = slices.DeleteFunc(s.Pending, moved.Has)
	*s.Cycle = *s.Fork()
}

func join(node *model.Node, bought model.Option, now time.Time) {
	claim := node.Claim.DeepCopy()
	claim.Labels = labels.Merge(bought.NodeLabels(), claim.Labels)
	claim.Status = v1.NodeClaimStatus{ProviderID: claim.Name, Capacity: bought.InstanceType.Capacity, Allocatable: bought.InstanceType.Allocatable}
	condition.SetTrue(claim, v1.ConditionInitialized, now)
	node.Claim, node.Node = claim, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Name, Labels: labels.Merge(claim.Labels, labels.Set{corev1.LabelHostname: claim.Name, v1.LabelInitialized: "true"})},
		Spec:       corev1.NodeSpec{Taints: claim.Spec.Taints},
		Status: corev1.NodeStatus{
			Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}
