package disruption

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// landingWait lets the pods evicted last be recreated and tried by the scheduler.
	landingWait = 2 * time.Second
	// landingTimeout ends the wait for a move whose drain or pods are stuck.
	landingTimeout = 15 * time.Minute
	// mergeTimeout is how long the new node of a merge in stages waits for the rest of its pods.
	mergeTimeout = time.Hour
)

// Result is how a move turned out.
type Result struct {
	// Saving is in dollars an hour.
	Saving float64
	// ExtraNodes had to be launched because pods did not land as planned.
	ExtraNodes []string
	// Undone is set when they left too little of the saving to repay the evictions.
	Undone bool
}

// noteCommit records that the move's nodes are being deleted.
func (s *step) noteCommit(move *Move, pools []string, replicas map[eligibility.Workload]int) {
	move.commit = &commit{at: s.Now, firstSuccessor: s.Now, pools: pools, saving: launchedSaving(s.Cycle, move), replicas: map[eligibility.Workload]int{}}
	move.Evictions = 0
	cured := ""
	for _, node := range staying(s.Cycle, move) {
		if marked := condition.Get(node.Claim, v1.ConditionDrifted); marked != nil {
			cured = marked.Message
		}
		for _, pod := range node.Pods {
			if !model.Movable(pod) && !model.Detached(pod) {
				continue
			}
			workload := eligibility.WorkloadOf(pod)
			move.commit.replicas[workload] = replicas[workload]
			move.Evictions++
			move.commit.firstSuccessor = model.Earliest(move.commit.firstSuccessor, model.DetachedAt(pod))
			if move.Cause == eligibility.Underutilized {
				s.memory.Evictions.Add(workload.String(), eligibility.PoolName(node), s.Now)
			}
		}
	}
	for _, name := range move.Replacements {
		s.memory.accounted[name] = cured
		if len(move.Later) > 0 {
			s.memory.merges[name] = merge{later: move.Later, until: s.Now.Add(mergeTimeout)}
		}
	}
	s.memory.awaited.Insert(move.Later...)
	if len(move.Replacements) > 0 {
		for _, pool := range pools {
			s.Backoff.Clear(backoff.Key{Kind: backoff.PoolReplacement, Name: pool})
		}
	}
}

// finishIfLanded ends a move whose pods have landed, and backs off from it if the scheduler undid it.
func (s *step) finishIfLanded(move *Move) {
	if move.Phase == PhaseDraining && !slices.ContainsFunc(move.Remove, func(name string) bool {
		node := s.Node(name)
		return node != nil && node.Claim != nil && !node.Is(v1.ConditionInstanceTerminating)
	}) {
		move.Phase, move.drained = PhaseRescheduling, s.Now
	}
	landed := move.Phase == PhaseRescheduling && (move.Evictions == 0 || s.Due(move.drained.Add(landingWait)) &&
		!slices.ContainsFunc(s.Pending, func(pod *corev1.Pod) bool { return unbound(pod) && move.successor(pod) }))
	if !landed && !s.Due(move.commit.at.Add(landingTimeout)) {
		return
	}
	move.Result.Saving = move.commit.saving
	if move.Cause.Consolidates() && move.Evictions > 0 {
		s.measure(move)
	}
	s.end(move)
	s.announceResult(move)
}

// measure charges the move for the nodes that its pods turned out to need.
func (s *step) measure(move *Move) {
	result, replicas := &move.Result, countReplicas(s.Snapshot)
	overflowed := sets.New[eligibility.Workload]()
	for i := range s.Nodes {
		node := &s.Nodes[i]
		if node.Claim == nil || node.Claim.CreationTimestamp.Time.Before(move.Started.Truncate(time.Second)) || s.memory.planned(node.Name) {
			continue
		}
		pods, displaced := node.MovablePods(), 0
		for _, pod := range pods {
			// A workload that has grown since would have needed more room anyway.
			if workload := eligibility.WorkloadOf(pod); move.successor(pod) && replicas[workload] <= move.commit.replicas[workload] {
				overflowed.Insert(workload)
				displaced++
			}
		}
		if displaced > 0 {
			price, _ := model.MarginalPrice(s.Snapshot, node)
			result.Saving -= price * float64(displaced) / float64(len(pods))
			result.ExtraNodes = append(result.ExtraNodes, node.Name)
			move.charge(s.Cycle, node.Name, float64(displaced)/float64(len(pods)))
			s.memory.accounted[node.Name] = ""
		}
	}
	backOffWorkloads := func(kind backoff.Kind, policy backoff.Policy, format string) {
		for workload := range overflowed {
			failure := backoff.Failure{Reason: fmt.Sprintf(format, workload), Version: int64(replicas[workload]), Pool: move.commit.pools[0]}
			s.Backoff.Fail(backoff.Key{Kind: kind, Name: workload.String()}, policy, failure, s.Now)
		}
	}
	if move.Cause == eligibility.Empty {
		backOffWorkloads(backoff.WorkloadEmptiness, backoff.PodsReturned, "the pods of %s needed a new node when theirs was removed as empty")
		return
	}
	result.Undone = len(result.ExtraNodes) > 0 && result.Saving+move.LaterSaving <= s.Settings.MinSavingPerEviction*float64(move.Evictions)
	if !result.Undone {
		return
	}
	for _, name := range result.ExtraNodes {
		s.Backoff.Fail(backoff.Key{Kind: backoff.NodeConsolidation, Name: name}, backoff.MoveUndone, backoff.Failure{
			Reason:  "the node was launched because the scheduler did not place an earlier move's pods as planned",
			Version: int64(len(s.Node(name).MovablePods())), Pool: eligibility.PoolName(s.Node(name)),
		}, s.Now)
	}
	backOffWorkloads(backoff.WorkloadConsolidation, backoff.WorkloadUndone,
		"the scheduler has repeatedly not placed the pods of %s as planned; they are not moved again until it is scaled or a back-off has passed")
}

// successor reports whether the pod may stand in for one that the move evicted.
func (m *Move) successor(pod *corev1.Pod) bool {
	if m.commit == nil {
		return false
	}
	_, moved := m.commit.replicas[eligibility.WorkloadOf(pod)]
	return moved && !pod.CreationTimestamp.Time.Before(m.commit.firstSuccessor.Truncate(time.Second))
}
