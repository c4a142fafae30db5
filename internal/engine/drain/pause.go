package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// Suspend puts back in service, for the length of a pause, the nodes that a move has deleted and not yet emptied. A
// deletion cannot be taken back, so their drains go on afterwards. One that has a deadline is not suspended.
func Suspend(c *cycle.Cycle) {
	if c.Paused == "" {
		return
	}
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if node.Claim == nil || node.Claim.DeletionTimestamp == nil || !voluntary(node) || !eligibility.Ready(node.Node) || node.Is(v1.ConditionDrained) ||
			node.Claim.Spec.TerminationGracePeriod != "" || node.Claim.Annotations[v1.AnnotationTerminationTimestamp] != "" || c.Pool(eligibility.PoolName(node)) == nil {
			continue
		}
		if slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp == nil && (model.Movable(pod) || model.Detached(pod)) && !eligibility.LeftByDrain(pod)
		}) {
			c.Keep(node)
		}
	}
}

// suspend lifts what the drain has put on a node that Suspend has kept.
func (d *drain) suspend() {
	d.cordonedAt = time.Time{}
	d.Announce(d.node, model.Event{Reason: "DisruptionBlocked", Message: "The drain is suspended: " + d.Paused})
	if model.HasTaint(d.node.Node, v1.DisruptedTaint()) {
		d.add(action.Uncordon{Node: d.node.Node})
	}
}
