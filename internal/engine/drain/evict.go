package drain

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// evict asks for the evictions that are due, and returns how many pods the drain still waits for.
func (d *drain) evict() (remaining int) {
	pods := podsOfNode{
		pods: d.node.Pods, now: d.Now, deadline: d.deadline, hasRoom: d.hasRoom,
		reclaim: model.AnnotatedTime(d.node.Claim, model.AnnotationReclaimTime),
	}
	var beside map[types.UID]*corev1.Pod
	pods.held, beside = d.startSuccessors(pods)
	next := pods.next()
	evict := action.EvictPods{Node: *d.node, Beside: beside, Delete: next.force, Deadline: d.deadline, GraceSeconds: pods.secondsLeft()}
	for _, pod := range next.evict {
		if last := d.evictions[pod.UID]; d.Due(last.next) {
			// Unless it is refused the pod has gone, and only a stale cache would ask again.
			d.evictions[pod.UID] = eviction{next: d.Now.Add(backoff.EvictionRetry.Max), refusals: last.refusals}
			evict.Evict = append(evict.Evict, pod)
		}
	}
	if len(evict.Evict)+len(evict.Delete) > 0 {
		d.add(evict)
	}
	for _, pod := range next.protected {
		blocker := eligibility.DoNotDisrupt(pod, d.Now)
		d.WakeAt(blocker.Until)
		d.Warn(d.node.Node, "FailedDraining", "Waiting to drain: %s", blocker.Message)
		if !blocker.Until.IsZero() {
			d.Events = append(d.Events, model.Event{Object: pod, Reason: "DoNotDisruptUntil", Message: "Not evicted before " + blocker.Until.UTC().Format(time.RFC3339)})
		}
	}
	poll := deadlinePoll
	if pods.deadline.IsZero() && pods.reclaim.IsZero() {
		poll = idlePoll
	}
	d.WakeAt(d.Now.Add(poll))
	return next.remaining
}

// noteRefusal takes a refused eviction as an answer and not a failure: it is shown on the node and asked again later.
func (d *drain) noteRefusal(outcome model.Outcome) {
	refusals := d.evictions[outcome.Pod].refusals + 1
	d.evictions[outcome.Pod] = eviction{next: d.Now.Add(backoff.EvictionRetry.Delay(refusals)), refusals: refusals}
	i := slices.IndexFunc(d.node.Pods, func(pod *corev1.Pod) bool { return pod.UID == outcome.Pod })
	if i < 0 || outcome.Message == "" {
		return
	}
	message := fmt.Sprintf("Evicting pod %s failed and will be retried: %s", model.PodName(d.node.Pods[i]), outcome.Message)
	if blocker := d.IndexedPDBs().Blocks(d.node.Pods[i]); blocker != nil {
		message = "Waiting to drain: " + blocker.Message
	}
	d.Events = append(d.Events, model.Event{Object: d.node.Node, Warning: true, Reason: "FailedDraining", Key: string(d.node.Node.UID), Message: message})
}

// hasRoom reports whether the node on which the pod is expected can take it now.
func (d *drain) hasRoom(pod *corev1.Pod) bool {
	switch expected := d.Node(d.Hints[model.PodName(pod)].Node); {
	case expected == nil || expected == d.node:
		return false
	case expected.Claim != nil:
		return expected.Claim.DeletionTimestamp == nil && expected.Is(v1.ConditionInitialized)
	default:
		return eligibility.Ready(expected.Node)
	}
}
