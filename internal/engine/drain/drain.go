// Package drain takes a deleted claim or Node to its end: it cordons the node, evicts its pods in tiers, waits for its
// volumes to detach, has the pods read once more, and only then terminates the instance.
//
// How far a node has got is read from its objects, so a new leader carries on wherever the last one stopped. Memory
// only paces the work: losing it repeats a call or a wait, and nothing worse.
package drain

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/surge"
)

const (
	// minDrain lets a pod that was bound just before the taint show up.
	minDrain = 5 * time.Second
	// instancePoll is how often EC2 is asked about an instance that is terminating, or whose Node is not Ready.
	instancePoll = 5 * time.Second
	// deadlinePoll is the pace of a drain that runs against a clock, and idlePoll that of one that waits for changes.
	deadlinePoll = time.Second
	idlePoll     = 10 * time.Second
)

// Memory holds the progress of each drain, by the node's name.
type Memory map[string]progress

type progress struct {
	evictions  map[types.UID]eviction
	cordonedAt time.Time
	// deregisteredAt is when load balancers will have let go of the node, once that is known.
	deregisteredAt time.Time
	// nextCheck is when EC2 may next be asked whether the instance has ended, and instanceEnded is its answer.
	nextCheck     time.Time
	instanceEnded bool
	// terminatedAt is when the instance's termination was last asked for, unless that failed.
	terminatedAt time.Time
}

// eviction paces the evictions of one pod.
type eviction struct {
	next     time.Time
	refusals int
}

// Step takes every drain as far as it can go now, and returns the new memory.
func Step(c *cycle.Cycle, before Memory) Memory {
	after, planner := Memory{}, surge.NewPlanner(c)
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if !isDraining(c, node) {
			continue
		}
		d := drain{Cycle: c, node: node, planner: planner, progress: before[node.Name]}
		d.evictions = map[types.UID]eviction{}
		maps.Copy(d.evictions, before[node.Name].evictions)
		d.noteOutcomes()
		if !node.Busy && c.Ready(d.key()) {
			d.step()
		}
		after[node.Name] = d.progress
	}
	return after
}

// isDraining reports whether the node is deleted and waits for Joiner. A deleted Node has its claim deleted first.
func isDraining(c *cycle.Cycle, node *model.Node) bool {
	if node.Claim != nil && awaitsJoiner(node.Claim) {
		return true
	}
	if node.Node == nil || !awaitsJoiner(node.Node) {
		return false
	}
	if node.Claim == nil && node.ClaimedBy == "" {
		return isOurs(c, node.Node)
	}
	if node.Claim == nil {
		node = c.Node(node.ClaimedBy)
	}
	if node != nil && node.Claim != nil && node.Claim.DeletionTimestamp == nil {
		cause := model.Because(model.CauseNodeDeleted, "something other than Joiner deleted the Node; the API server's audit log says what")
		c.Do(action.Task{Key: "delete " + node.Name, Actions: []action.Action{action.DeleteClaim(node.Claim, "", cause)}})
	}
	return false
}

func awaitsJoiner(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), v1.FinalizerTermination)
}

// isOurs tells a Node that has lost its claim from another provider's, which has the same finalizer and pool label.
func isOurs(c *cycle.Cycle, node *corev1.Node) bool {
	pool := node.Labels[v1.LabelNodePool]
	return node.Labels[v1.LabelNodeClass] != "" || pool != "" && strings.HasPrefix(node.Spec.ProviderID, "aws://") || c.Pool(pool) != nil
}

// drain is one step of one node.
type drain struct {
	*cycle.Cycle
	node    *model.Node
	planner *surge.Planner
	progress
	// deadline, if set, is when every pod must be gone, whatever protects it.
	deadline time.Time
	task     action.Task
}

func (d *drain) key() string { return "drain " + d.node.Name }

func (d *drain) add(next action.Action) { d.task.Actions = append(d.task.Actions, next) }

func (d *drain) noteOutcomes() {
	for _, outcome := range d.Outcomes {
		switch {
		case outcome.Task == d.key():
			d.terminatedAt = time.Time{}
		case outcome.Node != d.node.Name:
		case outcome.Kind == model.InstanceEnded:
			d.instanceEnded = true
		case outcome.Kind == model.EvictionRefused:
			d.noteRefusal(outcome)
		}
	}
}

func (d *drain) step() {
	d.recordDeadline()
	switch {
	case !d.terminatedAt.IsZero() || d.node.Is(v1.ConditionInstanceTerminating):
		d.terminate()
	case !d.node.Removing:
		d.suspend()
	case d.mayHaveRunPods():
		d.cordon()
		d.empty()
	// After a broken watch the cache may lack a Node that runs pods, or show it as it was before it was registered.
	case d.node.Claim != nil && d.node.Claim.Status.ProviderID == "", d.Shifted(d.node), d.Confirm(d.node):
		d.terminate()
	default:
		return
	}
	if len(d.task.Actions) > 0 {
		d.task.Key, d.task.Background = d.key(), d.node.Name
		d.Do(d.task)
	}
}

func (d *drain) recordDeadline() {
	claim := d.node.Claim
	if d.deadline = model.AnnotatedTime(claim, v1.AnnotationTerminationTimestamp); claim == nil || !d.deadline.IsZero() {
		return
	}
	if period, finite := claim.Spec.TerminationGracePeriod.Value(); finite {
		d.deadline = claim.DeletionTimestamp.Add(period)
		d.add(action.SetDeadline{Claim: claim, Annotation: v1.AnnotationTerminationTimestamp, At: d.deadline})
		d.Announce(d.node, model.Event{Warning: true, Reason: "TerminationGracePeriodExpiring",
			Message: "Pods that remain will be killed, even those that do-not-disrupt or a PodDisruptionBudget protects, because the node's terminationGracePeriod ends at " + d.deadline.UTC().Format(time.RFC3339)})
	}
}

// mayHaveRunPods is false for a Node that never lost its unregistered taint.
func (d *drain) mayHaveRunPods() bool {
	return d.node.Node != nil && (d.node.Is(v1.ConditionRegistered) || !model.HasTaint(d.node.Node, v1.UnregisteredTaint()))
}

func (d *drain) cordon() {
	node := d.node.Node
	tainted := model.Draining(node)
	if !tainted || node.DeletionTimestamp == nil && slices.Contains(node.Finalizers, v1.FinalizerTermination) {
		d.add(action.Cordon{Node: node})
	}
	if tainted && d.cordonedAt.IsZero() {
		d.cordonedAt = d.Now
	}
}

// empty terminates the instance once the node has neither pods nor volumes to wait for, or the instance has ended.
func (d *drain) empty() {
	// A Node that is Ready outweighs what EC2 answers, unless EC2 has also sent word of the instance's end.
	reclaim := model.AnnotatedTime(d.node.Claim, model.AnnotationReclaimTime)
	if !eligibility.Ready(d.node.Node) || !reclaim.IsZero() && d.Due(reclaim) {
		if d.instanceEnded {
			d.terminate()
			return
		}
		if first := d.nextCheck.IsZero(); d.Due(d.nextCheck) {
			d.nextCheck = d.Now.Add(instancePoll)
			d.WakeAt(d.nextCheck)
			// Later checks come last, because the drain needs nothing from EC2 and an outage there must not stop it.
			defer d.add(action.CheckInstance{Node: *d.node})
			if first {
				return
			}
		}
	}
	remaining := d.evict()
	early := d.cordonedAt.IsZero() || !d.Due(d.cordonedAt.Add(minDrain))
	if remaining > 0 || early && !d.node.Is(v1.ConditionDrained) {
		d.setConditions(metav1.Condition{Type: v1.ConditionDrained, Status: metav1.ConditionUnknown, Reason: "Draining", Message: "waiting for the node's pods to leave"})
		return
	}
	volumes := d.volumesDetached()
	ready := volumes.Status != metav1.ConditionUnknown
	// The cache may lag, and what follows cannot be undone.
	if ready = ready && (d.Due(model.Earliest(d.deregisteredAt, d.deadline)) || d.deregisteredAt.IsZero()); ready && !d.Shifted(d.node) {
		if !d.Confirm(d.node) {
			return
		}
		ready = d.deregistered()
	}
	d.setConditions(metav1.Condition{Type: v1.ConditionDrained, Status: metav1.ConditionTrue, Reason: v1.ConditionDrained}, volumes)
	if ready {
		d.terminate()
	}
}

func (d *drain) setConditions(wanted ...metav1.Condition) {
	if d.node.Claim != nil && slices.ContainsFunc(wanted, func(want metav1.Condition) bool {
		has := condition.Get(d.node.Claim, want.Type)
		return has == nil || has.Status != want.Status || has.Reason != want.Reason || has.Message != want.Message
	}) {
		d.add(action.SetConditions{Claim: d.node.Claim, Conditions: wanted})
	}
}

// terminate asks again until EC2 no longer has the instance, and the node has been released.
func (d *drain) terminate() {
	if d.Shifted(d.node) {
		d.Events = append(d.Events, model.Event{Object: d.node.Subject(), Reason: "ZonalShiftActive", Message: "The instance is not terminated until the zonal shift ends"})
		d.WakeAt(d.Now.Add(instancePoll))
		return
	}
	if d.Due(d.terminatedAt.Add(instancePoll)) {
		d.terminatedAt = d.Now
		d.deleteLostPods()
		d.add(action.Terminate{Node: *d.node})
		d.WakeAt(d.Now.Add(instancePoll))
	}
}

// deleteLostPods deletes the pods of an instance that has ended. They would otherwise count as running for another minute
// or more, and a StatefulSet would not make its own again.
func (d *drain) deleteLostPods() {
	lost := slices.DeleteFunc(slices.Clone(d.node.Pods), func(pod *corev1.Pod) bool { return model.Finished(pod) || eligibility.IsDaemon(pod) })
	if d.instanceEnded && len(lost) > 0 {
		d.Do(action.Task{Key: "lost " + d.node.Name, Actions: []action.Action{action.EvictPods{Node: *d.node, Delete: lost, Deadline: d.Now}}})
	}
}
