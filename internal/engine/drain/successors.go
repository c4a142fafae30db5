package drain

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/surge"
)

const (
	// siblingTimeout is how long the last ready pod of a workload that cannot surge waits for another.
	siblingTimeout = 10 * time.Minute
	// protectedLead is how long before a deadline ends it a do-not-disrupt pod gets its successor.
	protectedLead = 3 * time.Minute
	// siblingGap spans the moment between the end of a StatefulSet's pod and the creation of the next.
	siblingGap = 2 * time.Second
)

// voluntary reports whether a move of Joiner's choice deleted the node, and nothing has happened since that makes it go anyway.
func voluntary(node *model.Node) bool {
	return node.Is(v1.ConditionDisruptionReason) && condition.Get(node.Claim, v1.ConditionDisruptionReason).Reason != string(v1.DisruptionReasonUnhealthy) &&
		model.AnnotatedTime(node.Claim, model.AnnotationReclaimTime).IsZero()
}

// cameBack reports whether the pod tolerates the drain and was made after it began. Its successor would land there too, and
// so on without end.
func cameBack(pod *corev1.Pod, node *model.Node) bool {
	return node.Claim != nil && node.Claim.DeletionTimestamp.Before(&pod.CreationTimestamp) && eligibility.LeftByDrain(pod)
}

// startSuccessors returns the pods that must keep running for now, and for the others a pod that must be ready when they
// are evicted. A node that goes anyway waits for successors too, but gives up on one that fails.
func (d *drain) startSuccessors(pods podsOfNode) (held sets.Set[types.UID], beside map[types.UID]*corev1.Pod) {
	held, beside = sets.New[types.UID](), map[types.UID]*corev1.Pod{}
	// Pools are deleted before their nodes when Joiner is removed, and then no successor has anywhere to go.
	if pool := d.Pool(eligibility.PoolName(d.node)); pool == nil || pool.NodePool.DeletionTimestamp != nil && !d.node.Is(v1.ConditionDisruptionReason) {
		return held, beside
	}
	keeps := voluntary(d.node) && !surge.MustGo(d.Cycle, d.node)
	for _, pod := range d.node.Pods {
		end := model.Earliest(pods.deadline, pods.reclaim)
		if !pods.awaits(pod) && !eligibility.LeftByDrain(pod) || pods.overdue(pod) || eligibility.DoNotDisrupt(pod, d.Now) != nil && (end.IsZero() || !d.Due(end.Add(-grace(pod)-protectedLead))) {
			continue
		}
		if !keeps && cameBack(pod, d.node) {
			continue
		}
		switch decision := d.planner.Decide(d.node, pod); decision.Verdict {
		case surge.Evict:
			if decision.Other != nil {
				beside[pod.UID] = decision.Other
			}
			continue
		case surge.Detach:
			// The scheduler must have seen the taint, or the successor could land here.
			if entry, failed := surge.BackingOff(d.Cycle, pod); failed && keeps {
				d.WakeAt(entry.Until)
			} else if !d.cordonedAt.IsZero() {
				// A task of its own, so that an admission webhook that refuses the edit stops no eviction.
				d.Do(action.Task{Key: "detach " + string(pod.UID), Actions: []action.Action{d.planner.Action(pod)}})
				if !keeps && d.Due(d.cordonedAt.Add(siblingTimeout)) {
					continue
				}
			}
		case surge.AwaitSibling:
			if keeps && (d.cordonedAt.IsZero() || !d.Due(d.cordonedAt.Add(siblingTimeout))) {
				d.evictions[pod.UID] = eviction{next: d.Now.Add(siblingGap)}
			}
			continue
		case surge.Failed:
			if !keeps {
				continue
			}
			surge.BackOff(d.Cycle, d.node, pod, decision, false)
			d.add(action.ReattachPod{Pod: pod})
			d.Warn(d.node.Node, "FailedDraining", "Waiting to drain: %s", decision.Reason)
		case surge.AwaitSuccessor, surge.AwaitTurn:
		}
		held.Insert(pod.UID)
	}
	return held, beside
}
