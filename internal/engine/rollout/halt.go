package rollout

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/image"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/repair"
)

// passesPerFailure keeps one bad machine from halting a large rollout that is going well.
const passesPerFailure = 10

// maxReason keeps a stored halt short.
const maxReason = 1024

// fail counts a new node as broken.
func (r *Rollout) fail(c *cycle.Cycle, pool *v1.NodePool, node *model.Node, reason string) {
	if r.Halt != nil || slices.Contains(r.Failed, node.Name) {
		return
	}
	r.Failures, r.Failed = r.Failures+1, append(slices.Clip(r.Failed), node.Name)
	c.WakeSoon()
	if r.Failures*passesPerFailure <= r.Passed {
		c.Warn(pool, "RolloutNodeFailed", "A new node failed, but the rollout continues, since %d nodes were replaced without trouble: %s", r.Passed, reason)
		return
	}
	r.Halt, r.Trials = &Halt{At: c.Now.UTC(), Reason: reason[:min(len(reason), maxReason)], Image: node.Claim.Status.ImageID}, nil
	advice := "Fix the pool or its class, or run joiner retry " + pool.Name
	if class := c.Class(pool.Spec.Template.Spec.NodeClassRef.Name); r.Image && class != nil && image.CanReject(class, r.Halt.Image) {
		advice = "You need do nothing: class " + class.Name + " returns to its last good image"
	}
	c.Warn(pool, v1.ReasonRolloutHalted, "No more nodes are replaced: %s. %s", reason, advice)
}

// NoteSuccessor takes in a successor that was not ready in time, for a pod of the node.
func (m *Memory) NoteSuccessor(c *cycle.Cycle, from *model.Node, successor *corev1.Pod, reason string) {
	name := eligibility.PoolName(from)
	r := m.Of(name)
	if r == nil || successor == nil || !r.moved(successor) {
		return
	}
	pool := c.Pool(name).NodePool
	excused := unhealthyRevisions(c, func(node *model.Node) bool { return !isTarget(node, pool) })
	if node := c.NodeOf(successor); node != nil && isTarget(node, pool) && !excused.Has(revisionOf(successor)) {
		r.fail(c, pool, node, reason+" on new node "+node.Name)
		m.Put(name, r)
	}
}

// NoteNode takes in a new node that never became Ready, or soon stopped being so.
func (m *Memory) NoteNode(c *cycle.Cycle, node *model.Node, reason string) {
	for _, pool := range c.Pools {
		if r := m.Of(pool.NodePool.Name); r != nil && isTarget(node, pool.NodePool) && !node.Claim.CreationTimestamp.Time.Before(r.Started) {
			r.fail(c, pool.NodePool, node, reason)
			m.Put(pool.NodePool.Name, r)
			return
		}
	}
	// A pool that had no nodes when its image changed has no rollout.
	id := node.Claim.Status.ImageID
	if !slices.ContainsFunc(c.Nodes, func(other model.Node) bool {
		return eligibility.Serving(&other) && other.Claim.Status.ImageID == id && c.Now.Sub(eligibility.ReadySince(other.Node)) >= c.Settings.RolloutWindow
	}) {
		reject(c, c.Class(node.Claim.Spec.NodeClassRef.Name), Halt{At: c.Now.UTC(), Reason: reason, Image: id})
	}
}

// Step acts on failures and retries. It is cheap, and runs in every step.
func (m *Memory) Step(c *cycle.Cycle) {
	for _, outcome := range c.Outcomes {
		if outcome.Kind == model.NeverRegistered || outcome.Kind == model.NodeFailed {
			m.NoteNode(c, &model.Node{Name: outcome.Claim.Name, Claim: outcome.Claim}, outcome.Message)
		}
	}
	for _, pool := range c.Pools {
		class := c.Class(pool.NodePool.Spec.Template.Spec.NodeClassRef.Name)
		retry(c, pool.NodePool, class)
		r := m.Of(pool.NodePool.Name)
		if r == nil {
			continue
		}
		if r.Halt != nil && r.Image && !retried(c, pool.NodePool, r.Halt.At) {
			reject(c, class, *r.Halt)
		}
		for _, name := range r.Failed {
			// A node that is Ready and runs pods is left for the user to look at, or for the return to the last good image.
			if node := c.Node(name); !node.Deleted() && (!eligibility.Serving(node) || eligibility.IsEmpty(node)) {
				repair.Discard(c, node, "it failed in a rollout")
			}
		}
	}
}

// reject sends the class, which may be nil, back to its last good images, if it has any.
func reject(c *cycle.Cycle, class *awsv1.EC2NodeClass, halt Halt) {
	if class == nil || image.RejectionOf(class).Image == halt.Image || !image.CanReject(class, halt.Image) {
		return
	}
	c.Do(action.Task{
		Key:     "reject " + class.Name,
		Actions: []action.Action{action.AnnotateClass{Class: class, Key: image.AnnotationRejection, Value: image.Encode(image.Rejection{Image: halt.Image, At: halt.At, Reason: halt.Reason})}},
		Events: []model.Event{{Object: class, Warning: true, Reason: v1.ReasonImageRejected,
			Message: fmt.Sprintf("New nodes get the last good image, and %s is skipped until there is a newer one: %s", halt.Image, halt.Reason)}},
	})
}

// retry lifts what earlier failures hold back, once the user has asked for that.
func retry(c *cycle.Cycle, pool *v1.NodePool, class *awsv1.EC2NodeClass) {
	at, err := time.Parse(time.RFC3339, pool.Annotations[eligibility.AnnotationRetry])
	if err != nil || !c.Due(at) {
		return
	}
	c.Backoff.ClearFunc(func(entry backoff.Entry) bool {
		return entry.Pool == pool.Name && entry.Last.Before(at) && slices.Contains(retriedKinds, entry.Kind)
	})
	if class != nil && class.Annotations[image.AnnotationRejection] != "" && image.RejectionOf(class).At.Before(at) {
		c.Do(action.Task{Key: "retry " + class.Name, Actions: []action.Action{action.AnnotateClass{Class: class, Key: image.AnnotationRejection}}})
	}
}

var retriedKinds = []backoff.Kind{backoff.PoolRegistration, backoff.PoolNodes, backoff.PoolReplacement, backoff.NodeMove, backoff.WorkloadSuccessor}
