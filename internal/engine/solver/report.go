package solver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// waitingPods returns each group's pending pods, oldest first, so that the youngest are left over.
func (pr *problem) waitingPods() map[*podGroup][]*corev1.Pod {
	unnamed := map[*podGroup][]*corev1.Pod{}
	for _, pg := range pr.podGroups {
		if len(pg.waiting) > 0 {
			unnamed[pg] = slices.Clone(pg.waiting)
			slices.SortStableFunc(unnamed[pg], func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		}
	}
	return unnamed
}

// arrival is the pods that a node receives.
type arrival struct {
	node *node
	pods []namedPod
}

// namePods names the pods behind the placements since the mark, and takes them out of unnamed. A pod
// stays on the node of its hint if that got any of its group.
func (pr *problem) namePods(from mark, unnamed map[*podGroup][]*corev1.Pod) []*arrival {
	type countKey struct {
		podGroup *podGroup
		node     *arrival
	}
	var arrivals []*arrival
	var order []countKey
	byNode, byName, counts := map[*node]*arrival{}, map[string]*arrival{}, map[countKey]int{}
	receive := func(n *node) *arrival {
		if byNode[n] == nil {
			byNode[n] = &arrival{node: n}
			arrivals = append(arrivals, byNode[n])
			if n.source != nil {
				byName[n.source.Name] = byNode[n]
			}
		}
		return byNode[n]
	}
	for _, n := range pr.openedSince(from) {
		receive(n)
	}
	for _, ch := range pr.placedSince(from) {
		key := countKey{ch.podSet.podGroup, receive(ch.node)}
		if counts[key] == 0 {
			order = append(order, key)
		}
		counts[key] += ch.count
	}
	hinted := map[*podGroup]bool{}
	for _, key := range order {
		if pg := key.podGroup; len(pr.snapshot.Hints) > 0 && !hinted[pg] {
			hinted[pg] = true
			unnamed[pg] = slices.DeleteFunc(unnamed[pg], func(pod *corev1.Pod) bool {
				at := countKey{pg, byName[pr.snapshot.Hints[model.PodName(pod)].Node]}
				if counts[at] == 0 {
					return false
				}
				counts[at]--
				at.node.pods = append(at.node.pods, namedPod{pod: pod, podGroup: pg})
				return true
			})
		}
		for _, pod := range unnamed[key.podGroup][:counts[key]] {
			key.node.pods = append(key.node.pods, namedPod{pod: pod, podGroup: key.podGroup})
		}
		unnamed[key.podGroup] = unnamed[key.podGroup][counts[key]:]
	}
	return arrivals
}

// report writes the arrivals into the plan. New nodes that are not in described are described now.
func (pr *problem) report(plan *model.Plan, arrivals []*arrival, described map[*node]*model.NewNode) {
	remaining := map[*pool]int{}
	for _, to := range arrivals {
		if to.node.offer != nil {
			remaining[to.node.pool]++
		}
	}
	for _, to := range arrivals {
		if to.node.offer == nil {
			for _, named := range to.pods {
				plan.Placements = append(plan.Placements, model.Placement{Pod: named.pod, Node: to.node.source.Name})
			}
			continue
		}
		planned := described[to.node]
		if planned == nil {
			planned, _ = pr.describe(to.node, flexibility{sharers: remaining[to.node.pool], noSmaller: to.node.hasHeadroom})
			remaining[to.node.pool]--
		}
		for _, named := range to.pods {
			planned.Pods = append(planned.Pods, named.pod)
		}
		plan.NewNodes = append(plan.NewNodes, planned)
	}
}
