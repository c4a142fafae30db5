package steering

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// defaultZoneSkew is that of kube-scheduler's default spread. A small workload is allowed less.
const defaultZoneSkew = 5

// balance is a rule on how a workload's pods may be left over the domains of one topology key.
type balance struct {
	// domains has that of each of the workload's nodes, and counts the pods in each domain.
	domains, counts []int
	// allows reports whether a pod may go from a domain that has count of them, when the fullest has most and all have total.
	allows func(count, most, total int) bool
}

// deletionOrder returns the nodes from which the pods should be deleted, one entry for each pod. It takes
// them by rank, as far as that leaves the workload spread after every deletion.
func deletionOrder(replicas []replica) []*node {
	onNode := map[*node]int{}
	var nodes []*node
	for _, r := range replicas {
		if onNode[r.node]++; onNode[r.node] == 1 {
			nodes = append(nodes, r.node)
		}
	}
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.rank, b.rank) })
	left := make([]int, len(nodes))
	for i, n := range nodes {
		left[i] = onNode[n]
	}
	rules := balancesOf(replicas[0].pod, nodes, left)
	order, fullest := make([]*node, min(len(replicas)-fewestReplicas, maxOrdered)), make([]int, len(rules))
	for position := range order {
		for i, rule := range rules {
			fullest[i] = slices.Max(rule.counts)
		}
		// Where the rules disagree, the earlier one wins.
		best, mostKept := 0, -1
		for at := 0; at < len(nodes) && mostKept < len(rules); at++ {
			kept := 0
			for kept < len(rules) && rules[kept].keptBy(at, fullest[kept], len(replicas)-position) {
				kept++
			}
			if left[at] > 0 && kept > mostKept {
				best, mostKept = at, kept
			}
		}
		order[position] = nodes[best]
		left[best]--
		for _, rule := range rules {
			rule.counts[rule.domains[best]]--
		}
	}
	return order
}

func (b balance) keptBy(node, most, total int) bool {
	count := b.counts[b.domains[node]]
	return count == most || b.allows(count, most, total)
}

// balancesOf lists the pod's hard spreads, its soft ones and preferred anti-affinities, and then what holds for any workload.
func balancesOf(pod *corev1.Pod, nodes []*node, pods []int) (rules []balance) {
	add := func(key string, allows func(count, most, total int) bool) {
		rule, index := balance{allows: allows}, map[string]int{}
		for i, n := range nodes {
			value := n.Label(key)
			if _, known := index[value]; !known {
				index[value], rule.counts = len(rule.counts), append(rule.counts, 0)
			}
			rule.domains = append(rule.domains, index[value])
			rule.counts[index[value]] += pods[i]
		}
		rules = append(rules, rule)
	}
	for _, when := range []corev1.UnsatisfiableConstraintAction{corev1.DoNotSchedule, corev1.ScheduleAnyway} {
		for _, spread := range pod.Spec.TopologySpreadConstraints {
			if spread.WhenUnsatisfiable == when {
				add(spread.TopologyKey, func(count, most, _ int) bool { return most-count < int(spread.MaxSkew) })
			}
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		for _, term := range affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			add(term.PodAffinityTerm.TopologyKey, func(int, int, int) bool { return false })
		}
	}
	add(corev1.LabelTopologyZone, func(count, most, total int) bool {
		return most-count < min(defaultZoneSkew, total/3)
	})
	add(corev1.LabelHostname, func(_, most, total int) bool { return 2*most < total })
	return rules
}
