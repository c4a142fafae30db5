package disruption

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// landingWait lets the pods evicted last be recreated and tried by the scheduler.
	landingWait = 2 * time.Second
	// landingPatience ends the wait for a move whose drain or pods are stuck.
	landingPatience = 15 * time.Minute
	firstUndoneHold = 30 * time.Minute
	// mergePatience is how long the new node of a merge in stages waits for the rest of its pods.
	mergePatience = time.Hour
)

// result is how a move turned out. Savings are in dollars an hour.
type result struct {
	predicted, realized float64
	// forced are the nodes that had to be launched because pods did not land as planned.
	forced []string
	// undone is set when they left too little of the saving to repay the evictions.
	undone bool
}

// commit notes that the move's nodes are being deleted. Replicas is the view's count of them.
func (m *memory) commit(v *view, mv *move, replicas map[eligibility.Workload]int) {
	mv.committed, mv.saving, mv.replicas, mv.Evictions = v.now, launchedSaving(v, mv), map[eligibility.Workload]int{}, 0
	cured := ""
	for _, node := range v.staying(mv) {
		if pool := eligibility.PoolName(node); !slices.Contains(mv.pools, pool) {
			mv.pools = append(mv.pools, pool)
		}
		if marked := condition.Get(node.Claim, v1.ConditionDrifted); marked != nil {
			cured = marked.Message
		}
		for _, pod := range movablePods(node) {
			workload := eligibility.WorkloadOf(pod)
			mv.replicas[workload] = replicas[workload]
			mv.Evictions++
			if mv.method == eligibility.Underutilized {
				m.evictions[workload] = append(m.evictions[workload], v.now)
			}
		}
	}
	for _, name := range mv.replacements {
		m.accounted[name] = cured
		if len(mv.Later) > 0 {
			m.merges[name] = merge{later: mv.Later, until: v.now.Add(mergePatience)}
		}
	}
	m.awaited.Insert(mv.Later...)
	if len(mv.replacements) > 0 {
		for _, pool := range mv.pools {
			delete(m.failedPools, pool)
		}
	}
}

// judge returns nil while the committed move's pods are still on their way. Once they have landed it
// forgets the move, and backs off from it if the scheduler undid it.
func (m *memory) judge(v *view, mv *move) *result {
	if !landed(v, mv) && v.now.Sub(mv.committed) < landingPatience {
		return nil
	}
	r := &result{predicted: mv.HourlySaving, realized: mv.saving}
	if !mv.method.Consolidates() || mv.Evictions == 0 {
		m.drop(mv)
		return r
	}
	replicas := v.replicas()
	// A workload that has grown since would have needed more room anyway.
	displaced := func(pod *corev1.Pod) bool {
		workload := eligibility.WorkloadOf(pod)
		return mv.successor(pod) && replicas[workload] <= mv.replicas[workload]
	}
	overflowed := map[eligibility.Workload]bool{}
	for i := range v.snapshot.Nodes {
		node := &v.snapshot.Nodes[i]
		if node.Claim == nil || node.Claim.CreationTimestamp.Time.Before(mv.started.Truncate(time.Second)) || m.planned(node.Name) {
			continue
		}
		pods := movablePods(node)
		ours := 0
		for _, pod := range pods {
			if displaced(pod) {
				overflowed[eligibility.WorkloadOf(pod)] = true
				ours++
			}
		}
		if ours > 0 {
			price, _ := model.NodePrice(v.snapshot, node)
			r.realized -= price * float64(ours) / float64(len(pods))
			r.forced = append(r.forced, node.Name)
			m.accounted[node.Name] = ""
		}
	}
	m.drop(mv)
	if mv.method == eligibility.Empty {
		for workload := range overflowed {
			m.returning[workload] = replicas[workload]
		}
		return r
	}
	r.undone = len(r.forced) > 0 && r.realized+mv.LaterSaving <= v.settings.MinSavingPerEviction*float64(mv.Evictions)
	if !r.undone {
		return r
	}
	for _, name := range r.forced {
		m.forcedNodes.strike(name, int64(len(movablePods(v.node(name)))), v.now, firstUndoneHold, longestHold,
			"the node was launched because the scheduler did not place an earlier move's pods as planned")
	}
	for workload := range overflowed {
		m.misplaced.strike(workload, int64(replicas[workload]), v.now, firstUndoneHold, longestHold,
			fmt.Sprintf("the scheduler has repeatedly not placed the pods of %s as planned; they stay until it is scaled, or for a growing pause", workload))
	}
	return r
}

// planned reports whether the node's price is already part of some move's account.
func (m *memory) planned(name string) bool {
	_, accounted := m.accounted[name]
	return accounted || slices.ContainsFunc(m.moves, func(mv *move) bool { return slices.Contains(mv.replacements, name) })
}

// successor reports whether the pod may stand in for one that the move evicted.
func (m *move) successor(pod *corev1.Pod) bool {
	_, moved := m.replicas[eligibility.WorkloadOf(pod)]
	return moved && !pod.CreationTimestamp.Time.Before(m.committed.Truncate(time.Second))
}

func landed(v *view, m *move) bool {
	if m.drained.IsZero() {
		if slices.ContainsFunc(m.Remove, func(name string) bool {
			node := v.node(name)
			return node != nil && node.Claim != nil && !is(node, v1.ConditionInstanceTerminating)
		}) {
			return false
		}
		m.drained = v.now
	}
	return m.Evictions == 0 || v.now.Sub(m.drained) >= landingWait &&
		!slices.ContainsFunc(v.snapshot.Pending, func(pod *corev1.Pod) bool { return unbound(pod) && m.successor(pod) })
}
