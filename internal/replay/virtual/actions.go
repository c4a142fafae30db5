package virtual

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/model"
)

func (c *Cluster) carryOut(task action.Task) {
	for _, next := range task.Actions {
		c.do(next)
	}
}

// do carries out an action. A Node has the name of its claim, and the objects in an action are the cluster's own.
func (c *Cluster) do(next action.Action) {
	switch a := next.(type) {
	case action.CreateClaims:
		for _, wanted := range a.Claims {
			c.createClaim(wanted.Claim)
		}
	case action.DeleteClaims:
		for _, claim := range a.Claims {
			if n := c.node(claim.Name); n != nil && n.claim.DeletionTimestamp == nil {
				c.totals.noteRemoval(a.Reason)
				c.deleteClaim(n)
			}
		}
	case action.SetDeadline:
		if current := model.AnnotatedTime(a.Claim, a.Annotation); current.IsZero() || a.At.Before(current) {
			metav1.SetMetaDataAnnotation(&a.Claim.ObjectMeta, a.Annotation, a.At.Format(time.RFC3339))
		}
	case action.SetConditions:
		for _, wanted := range a.Conditions {
			condition.Set(a.Claim, wanted.Type, wanted.Status, wanted.Reason, wanted.Message, c.stamp().Time)
		}
	case action.MarkDisrupted:
		for _, marked := range a.Nodes {
			c.setTaint(c.node(marked.Name), v1.DisruptedTaint(), true)
			condition.Set(marked.Claim, v1.ConditionDisruptionReason, metav1.ConditionTrue, a.Reason, a.Message, c.stamp().Time)
		}
	case action.UnmarkDisrupted:
		for _, marked := range a.Nodes {
			if !marked.Deleted() {
				c.setTaint(c.node(marked.Name), v1.DisruptedTaint(), false)
				condition.Remove(marked.Claim, v1.ConditionDisruptionReason)
			}
		}
	case action.SetRetiring:
		for _, object := range a.Nodes {
			c.setTaint(c.node(object.Name), model.RetiringTaint(), a.Retiring)
		}
	case action.AnnotatePool:
		if metav1.SetMetaDataAnnotation(&a.Pool.ObjectMeta, a.Key, a.Value); a.Value == "" {
			delete(a.Pool.Annotations, a.Key)
		}
	case action.DeleteUnused:
		_ = c.Delete(a.Object) // It was in the snapshot, so it exists.
	case action.Cordon:
		c.setTaint(c.node(a.Node.Name), v1.DisruptedTaint(), true)
		a.Node.Labels[corev1.LabelNodeExcludeBalancers], a.Node.DeletionTimestamp = "karpenter", new(c.stamp())
	case action.EvictPods:
		c.evictPods(a)
	case action.CheckInstance:
		if c.node(a.Node.Name).ended {
			c.report(model.Outcome{Kind: model.InstanceEnded, Node: a.Node.Name})
		}
	case action.Terminate:
		c.terminate(c.node(a.Node.Name))
	default:
		panic(fmt.Sprintf("the virtual cluster has no action %T", next))
	}
}

func (c *Cluster) evictPods(a action.EvictPods) {
	for _, object := range a.Delete {
		if p := c.pods[object.UID]; p != nil {
			c.disrupt(p)
			c.deletePod(p, time.Duration(a.GraceSeconds)*time.Second)
		}
	}
	for _, object := range a.Evict {
		p := c.pods[object.UID]
		if p == nil {
			continue
		}
		if err := c.evict(p); err != nil {
			c.report(model.Outcome{Kind: model.EvictionRefused, Node: a.Node.Name, Pod: p.UID, Message: err.Error()})
		}
		// Each call takes long enough for the pod's successor to be made and scheduled.
		c.settle()
	}
}
