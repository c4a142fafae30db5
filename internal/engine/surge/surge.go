// Package surge starts a pod's successor before the pod is evicted, so that a workload never loses its last ready pod.
//
// A Deployment that rolls out with a surge has said that it can run one more pod. Its spec belongs to its owner, an
// autoscaler or a GitOps tool, so the old pod is instead detached from its ReplicaSet; see model.Detach. It keeps serving
// until a successor is available, and then leaves through the Eviction API. If none is in time, it is put back.
//
// The pods hold all the state. A detached pod on a node that is not leaving is put back, whoever detached it.
package surge

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// placementTimeout is how long a successor may be without even a planned node. It spans a few batches.
	placementTimeout = 30 * time.Second
	// fewReady is the number of ready pods up to which an eviction checks one of them with the API server.
	fewReady = 2

	optOut = "annotate its pods " + eligibility.AnnotationSuccessorFirst + "=false to let them be evicted before a successor is ready"
)

// Verdict is what must happen before a pod of a leaving node is evicted.
type Verdict int

// The verdicts.
const (
	// Evict means nothing.
	Evict Verdict = iota
	// Detach asks for the pod's successor.
	Detach
	// AwaitSuccessor waits for a successor that has been asked for.
	AwaitSuccessor
	// AwaitTurn waits for other pods of the workload to be evicted, since it has as many successors as it allows.
	AwaitTurn
	// AwaitSibling is for the last ready pod of a workload that cannot surge, while its other pods move.
	AwaitSibling
	// Failed is for a detached pod whose successor was not ready in time.
	Failed
)

// Decision is a Verdict with what goes with it.
type Decision struct {
	Verdict Verdict
	// Other is, for Evict, a pod that must still be ready then. For Failed it is the successor. Either may be nil.
	Other *corev1.Pod
	// Reason says why it Failed.
	Reason string
}

// Planner decides for the nodes that were leaving when it was first asked.
type Planner struct {
	c         *cycle.Cycle
	rules     *eligibility.Rules
	workloads map[eligibility.Workload]*workload
}

// NewPlanner does no work until it is asked.
func NewPlanner(c *cycle.Cycle) *Planner { return &Planner{c: c} }

// Decide judges a pod of a leaving node. A verdict of Detach counts from then on, so carry it out with Action.
func (p *Planner) Decide(node *model.Node, pod *corev1.Pod) Decision {
	if ready, _ := model.PodReady(pod); !ready || pod.DeletionTimestamp != nil || !eligibility.Serves(pod) || !eligibility.Ready(node.Node) {
		return Decision{}
	}
	w := p.workloadOf(pod)
	switch {
	case w == nil:
		return Decision{}
	case slices.Contains(w.detached, pod):
		return p.decideDetached(w, pod)
	case !p.rules.CanSurge(pod):
		if len(w.staying) == 0 && w.pods > 1 && len(w.leaving) > 0 && pod == w.leaving[0] {
			return Decision{Verdict: AwaitSibling}
		}
		return Decision{}
	case len(w.staying) == 0 && len(w.detached) > 0 && w.succeeds(pod, p.c.Now):
		// The successor has itself landed on a leaving node.
		return Decision{Other: w.detached[0]}
	}

	policy := p.rules.Policy(eligibility.PoolName(node))
	reclaimed := !model.AnnotatedTime(node.Claim, model.AnnotationReclaimTime).IsZero()
	own := policy != nil && policy.SuccessorsForAll || p.rules.SurgeMeetsPDB(pod) && (len(w.detached) > 0 || p.c.IndexedPDBs().Blocks(pod) != nil)
	switch room := len(w.detached) < eligibility.MaxSurge(w.deployment); {
	case (own || reclaimed) && room, len(w.staying)+len(w.detached) == 0:
		w.detached, w.available = append(w.detached, pod), w.available-1
		return Decision{Verdict: Detach}
	case len(w.staying) == 0:
		// It depends on the successor of another, and shares that one's failure.
		if first := p.decideDetached(w, w.detached[0]); first.Verdict == Failed {
			return first
		}
		return Decision{Verdict: AwaitSuccessor}
	case own:
		return Decision{Verdict: AwaitTurn}
	}
	return w.evict()
}

func (p *Planner) decideDetached(w *workload, pod *corev1.Pod) Decision {
	returned := slices.IndexFunc(w.leaving, func(other *corev1.Pod) bool { return eligibility.LeftByDrain(other) && w.succeeds(other, p.c.Now) })
	switch {
	case !model.Detached(pod):
		return Decision{Verdict: AwaitSuccessor} // It is being detached in this step.
	case w.deployment == nil || eligibility.Replicas(w.deployment) == 0:
		return Decision{}
	case returned < 0 && len(w.staying) > 0 && slices.Index(w.detached, pod) < w.replaced(p.c.Now):
		return w.evict()
	}
	since, timeout, successor := model.DetachedAt(pod), p.rules.StartTimeout(w.key), w.youngestUnavailable()
	failed := Decision{Verdict: Failed, Other: successor}
	switch {
	case returned >= 0:
		failed.Other = w.leaving[returned]
		failed.Reason = fmt.Sprintf("pod %s, the successor of %s, tolerates the taint of a draining node and landed on one; narrow its tolerations, or %s",
			model.PodName(failed.Other), pod.Name, optOut)
	case successor != nil && model.Waiting(successor) && p.c.Hints[model.PodName(successor)].Node == "" && p.c.Due(since.Add(placementTimeout)):
		failed.Reason = fmt.Sprintf("no node can take pod %s, the successor of %s; its events say why", model.PodName(successor), pod.Name)
	case !p.c.Due(since.Add(timeout)):
		return Decision{Verdict: AwaitSuccessor}
	case successor == nil:
		failed.Reason = fmt.Sprintf("%s made no successor for pod %s within %s; look for a ResourceQuota or an admission error in its ReplicaSet's events", w.key, pod.Name, timeout)
	default:
		failed.Reason = fmt.Sprintf("pod %s, the successor of %s, was not ready within %s", model.PodName(successor), pod.Name, timeout)
	}
	return failed
}

// Action returns the action that detaches the pod.
func (p *Planner) Action(pod *corev1.Pod) action.Action {
	return action.DetachPod{Pod: pod, Deployment: p.workloadOf(pod).deployment}
}

// MustGo reports whether the node goes even if a successor fails.
func MustGo(c *cycle.Cycle, node *model.Node) bool {
	pool := c.Pool(eligibility.PoolName(node))
	if pool == nil || pool.NodePool.DeletionTimestamp != nil {
		return true
	}
	fixed := pool.NodePool.IsStatic() || node.Label(v1.LabelCapacityReservationID) != "" && node.Is(v1.ConditionDrifted)
	return fixed && c.TerminatesFirst(pool.NodePool, eligibility.Drifted)
}

func backoffKey(pod *corev1.Pod) backoff.Key {
	return backoff.Key{Kind: backoff.WorkloadSuccessor, Name: eligibility.WorkloadOf(pod).String()}
}

// revision lets a new version of the workload be tried at once.
func revision(pod *corev1.Pod) int64 {
	return int64(model.Checksum(cmp.Or(pod.Labels[model.LabelDetached], pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])))
}

// BackOff keeps the pod's workload from being tried again at once. launched says whether a node was launched for the attempt.
func BackOff(c *cycle.Cycle, node *model.Node, pod *corev1.Pod, failed Decision, launched bool) {
	policy := backoff.SuccessorFailure
	if failed.Other != nil && failed.Other.Spec.NodeName == "" && !launched {
		policy = backoff.NoReplacement // Nothing was bought or started for it.
	}
	if _, active := BackingOff(c, pod); !active {
		c.Backoff.Fail(backoffKey(pod), policy, backoff.Failure{Reason: failed.Reason, Version: revision(pod), Pool: eligibility.PoolName(node)}, c.Now)
	}
}

// BackingOff reports whether a successor in the pod's workload has failed lately.
func BackingOff(c *cycle.Cycle, pod *corev1.Pod) (backoff.Entry, bool) {
	return c.Backoff.Active(backoffKey(pod), revision(pod), c.Now)
}

// Reattach puts back the detached pods of nodes that are not leaving.
func Reattach(c *cycle.Cycle) {
	for _, pod := range c.Detached {
		if node := c.NodeOf(pod); node == nil || !node.Removing {
			c.Do(action.Task{Key: "reattach " + string(pod.UID), Actions: []action.Action{action.ReattachPod{Pod: pod}}})
		}
	}
}
