package disruption

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/surge"
)

// startSuccessors comes last before a move's nodes are deleted, while it can still be abandoned. It reports whether every
// pod that needs a successor has one. Pods are detached only once their nodes have been reread.
func (s *step) startSuccessors(move *Move, planner *surge.Planner) (ready bool) {
	nodes, ready := staying(s.Cycle, move), true
	task := action.Task{Key: move.key + " successors"}
	for _, node := range nodes {
		for _, pod := range node.Pods {
			if eligibility.DoNotDisrupt(pod, s.Now) != nil {
				continue // The drain waits for it, and starts its successor when its time runs out.
			}
			switch decision := planner.Decide(node, pod); decision.Verdict {
			case surge.Detach:
				task.Actions = append(task.Actions, planner.Action(pod))
				task.Events = append(task.Events, model.Event{Object: pod, Reason: "StartingSuccessor",
					Message: fmt.Sprintf("Node %s is about to be removed. A successor of this pod is started on another node, and this pod is evicted once that is ready", node.Node.Name)})
			case surge.AwaitSuccessor:
				ready = false
			case surge.Failed:
				if move.Cause == eligibility.Unhealthy || surge.MustGo(s.Cycle, node) {
					continue
				}
				surge.BackOff(s.Cycle, node, pod, decision, len(move.Replacements) > 0)
				s.memory.Rollouts.NoteSuccessor(s.Cycle, node, decision.Other, decision.Reason)
				s.abandon(move, verdict{rejected, decision.Reason})
				return false
			case surge.Evict, surge.AwaitTurn, surge.AwaitSibling:
			}
		}
	}
	if len(task.Actions) == 0 {
		if !ready {
			move.Phase = PhaseSurging
		}
		return ready
	}
	if failure, failing := s.Backoff.Active(backoff.Key{Kind: backoff.Task, Name: task.Key}, 0, s.Now); failing && failure.Failures >= maxDetachFailures {
		s.abandon(move, verdict{rejected, failure.Reason})
	} else if s.Ready(task.Key) && s.Confirm(nodes...) {
		s.Do(task)
		move.Phase = PhaseSurging
	}
	return false
}

// maxDetachFailures ends a move whose pods cannot be edited, as when an admission webhook refuses.
const maxDetachFailures = 5

// successorBlocker keeps a node for a while after a successor of one of its pods has failed.
func (c *chooser) successorBlocker(node *model.Node) *eligibility.Blocker {
	if !c.successorsFailed {
		return nil
	}
	for _, pod := range node.Pods {
		if entry, active := surge.BackingOff(c.Cycle, pod); active {
			if ready, _ := model.PodReady(pod); ready {
				return block(reasonBackoff, entry.Until, "a pod of the node could not be moved: "+entry.Reason)
			}
		}
	}
	return nil
}

// awaitsSuccessor keeps a node with a detached pod from being taken for empty, by a new leader or by a forecast.
func awaitsSuccessor(node *model.Node) *eligibility.Blocker {
	i := slices.IndexFunc(node.Pods, model.Detached)
	if i < 0 {
		return nil
	}
	return block(eligibility.ReasonRemoving, time.Time{}, fmt.Sprintf(
		"pod %s still serves, and waits for its successor; the node is removed once that is ready, and is kept if it is not", model.PodName(node.Pods[i])))
}

// noteOutages counts on each node the workloads that would be down while their only pod moves. A successor that tolerates
// the taint may well land on the same node, so it is not counted on.
func (c *chooser) noteOutages(snapshot *model.Snapshot) {
	replicas := sync.OnceValue(func() map[eligibility.Workload]int { return countReplicas(snapshot) })
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		for _, pod := range node.Pods {
			if ready, _ := model.PodReady(pod); ready && model.Movable(pod) && eligibility.Serves(pod) && model.EvictionCost(pod) > 0 &&
				(!c.rules.CanSurge(pod) || eligibility.LeftByDrain(pod)) && replicas()[eligibility.WorkloadOf(pod)] == 1 {
				node.Outages++
			}
		}
	}
}
