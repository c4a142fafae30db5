package repair

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/image"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// A node that stops being Ready within probation of coming up never worked. It gets earlyToleration to come back,
	// which is less than the five minutes after which Kubernetes evicts its pods and they need another.
	probation       = 10 * time.Minute
	earlyToleration = 3 * time.Minute
	// initializationTimeout is generous, because a startup taint may wait for a large download.
	initializationTimeout = time.Hour
	// outdatedBootTimeout is how long a node may boot with a configuration that has since been changed.
	outdatedBootTimeout = 2 * time.Minute
)

// removeFailedLaunches removes the nodes that never came into service. They would otherwise pile up, use up their pool's
// budgets and stop its repairs, so neither limits this.
func removeFailedLaunches(c *cycle.Cycle) {
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if node.Claim == nil || node.Removing || eligibility.Serving(node) || !node.Is(v1.ConditionLaunched) {
			continue
		}
		if node.Is(v1.ConditionDrifted) && !node.Is(v1.ConditionInitialized) {
			class := c.Class(node.Claim.Spec.NodeClassRef.Name)
			if class != nil && image.RejectionOf(class).Image == node.Claim.Status.ImageID || c.Due(node.Claim.CreationTimestamp.Add(outdatedBootTimeout)) {
				Discard(c, node, "it has not come up, and what it was launched with has since been changed")
			}
			continue
		}
		if cause := launchFailure(c, node); cause != "" && c.Settings.NodeRepair && Discard(c, node, cause) {
			c.Report(model.Outcome{Kind: model.NodeFailed, Claim: node.Claim, Reason: "NodeFailed", Message: "node " + node.Name + " failed: " + cause})
		}
	}
}

func launchFailure(c *cycle.Cycle, node *model.Node) string {
	switch {
	case node.Node == nil:
	case !node.Is(v1.ConditionInitialized):
		if c.Due(node.Claim.CreationTimestamp.Add(initializationTimeout)) {
			return fmt.Sprintf("it was not ready for pods within %s: %s", initializationTimeout, eligibility.Awaited(node))
		}
	default:
		since := eligibility.ReadySince(node.Node)
		lasted := since.Sub(condition.Get(node.Claim, v1.ConditionInitialized).LastTransitionTime.Time)
		if lasted >= 0 && lasted < probation && c.Due(since.Add(earlyToleration)) {
			return fmt.Sprintf("it stopped being Ready %s after it came up", lasted)
		}
	}
	return ""
}

// Discard removes a node that is of no use, outside any budget, and reports whether that is now. It spares one that runs
// a ready pod, and one that is protected from repair.
func Discard(c *cycle.Cycle, node *model.Node, cause string) bool {
	if eligibility.Ready(node.Node) && slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool {
		ready, _ := model.PodReady(pod)
		return ready && model.Movable(pod)
	}) {
		return false
	}
	if blocker := protectionFrom(c, node, Unhealthy); blocker != "" {
		c.Announce(node, blocked("The node should be removed because "+cause, blocker))
		return false
	}
	task := action.Task{
		Actions: []action.Action{action.DeleteClaim(node.Claim, "failed_launch", model.Because(model.CauseNodeFailed, "%s", cause))},
		Events:  node.Events(model.Event{Warning: true, Reason: "NodeRepair", Message: "Removing the node: " + cause}),
	}
	if node.Node != nil && !eligibility.Ready(node.Node) {
		// No kubelet will confirm the end of its pods.
		task.Actions = append(task.Actions, action.SetDeadline{Claim: node.Claim, Annotation: v1.AnnotationTerminationTimestamp, At: c.Now})
	}
	return c.DeleteWith(node, task)
}
