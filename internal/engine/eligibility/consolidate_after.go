package eligibility

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// RestartsTimer reports whether the pod's binding or end, happening now, counts as activity for the
// pool's consolidateAfter. A short job does not, or a frequent one would keep its node for ever. The
// pool may be nil.
func RestartsTimer(pod *corev1.Pod, pool *v1.NodePool, now time.Time) bool {
	if IsDaemon(pod) {
		return false
	}
	if !RunsToCompletion(pod) {
		return true
	}
	shortLived := defaultShortLived
	if pool != nil {
		shortLived = PolicyOf(pool).shortLived
	}
	return now.Sub(boundAt(pod)) >= shortLived || shortLived == 0
}

// RunsToCompletion reports whether the pod ends by itself, as a Job's does.
func RunsToCompletion(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

func boundAt(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.Time
		}
	}
	if pod.Status.StartTime != nil {
		return pod.Status.StartTime.Time
	}
	return pod.CreationTimestamp.Time
}

// lastActivity is when the node's pods last changed. A job that is still running counts from its
// binding, so it is safe for consolidateAfter, and stops counting if it ends early.
func lastActivity(node *model.Node) time.Time {
	last := node.Claim.Status.LastPodEventTime.Time
	if c := condition.Get(node.Claim, v1.ConditionInitialized); c != nil && c.LastTransitionTime.After(last) {
		last = c.LastTransitionTime.Time
	}
	for _, pod := range node.Pods {
		if at := boundAt(pod); at.After(last) && model.Movable(pod) {
			last = at
		}
	}
	return last
}

// ConsolidateAfter returns false for Never.
func (p *Policy) ConsolidateAfter() (time.Duration, bool) {
	return cmp.Or(p.pool.Spec.Disruption.ConsolidateAfter, "0s").Value()
}

// Shrinks reports whether the pool removes nodes that are empty.
func Shrinks(pool *v1.NodePool) bool {
	_, finite := (&Policy{pool: pool}).ConsolidateAfter()
	return finite && !pool.IsStatic()
}

func (p *Policy) consolidates(node *model.Node, cause Cause) *Blocker {
	name := p.pool.Name
	if p.pool.IsStatic() {
		return block(ReasonConsolidationOff, time.Time{}, "pool %s keeps a fixed number of nodes; lower its replicas to remove one", name)
	}
	if _, finite := p.ConsolidateAfter(); !finite {
		return block(ReasonConsolidationOff, time.Time{}, "pool %s has consolidateAfter: Never", name)
	}
	tenant := firstTenant(node)
	if tenant != nil && cause == Empty {
		return block(ReasonNotEmpty, time.Time{}, "the node runs pod %s", podName(tenant))
	}
	if cause == Underutilized && p.pool.Spec.Disruption.ConsolidationPolicy == v1.ConsolidationPolicyWhenEmpty {
		return block(ReasonConsolidationOff, time.Time{}, "pool %s has consolidationPolicy: WhenEmpty, so a node stays while it runs pods", name)
	}
	return nil
}

// ConsolidatableAt is when the node's pods will have been still for its pool's consolidateAfter. It returns false
// where consolidation is off.
func (p *Policy) ConsolidatableAt(node *model.Node) (time.Time, bool) {
	after, finite := p.ConsolidateAfter()
	if after == 0 {
		return time.Time{}, finite && !p.pool.IsStatic()
	}
	return lastActivity(node).Add(after), !p.pool.IsStatic()
}

func (p *Policy) settled(node *model.Node, now time.Time) *Blocker {
	if until, _ := p.ConsolidatableAt(node); now.Before(until) {
		after, _ := p.ConsolidateAfter()
		return block(ReasonRecentPods, until, "the node's pods changed less than consolidateAfter (%s) ago; it may be consolidated from %s", after, timestamp(until))
	}
	return nil
}

// Destination returns a blocker while consolidation may not plan to move pods to the node.
func (r *Rules) Destination(node *model.Node) *Blocker {
	if node.Claim != nil && !initialized(node) || !Ready(node.Node) {
		return block(ReasonNotInitialized, time.Time{}, "the node is not ready for pods")
	}
	policy := r.policies[PoolName(node)]
	if policy == nil || policy.destinationAfter == 0 {
		return nil
	}
	if until := lastActivity(node).Add(policy.destinationAfter); r.now.Before(until) {
		return block(ReasonRecentPods, until, "the node's pods changed less than %s (%s) ago", AnnotationDestinationAfter, policy.destinationAfter)
	}
	return nil
}
