package virtual

import (
	"cmp"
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
	case action.SetAvoidance:
		for _, wanted := range a.Nodes {
			model.SetAvoidance(wanted.Node, wanted.Taints)
		}
	case action.SetDeletionCosts:
		for _, wanted := range a.Pods {
			if p := c.pods[wanted.Pod.UID]; p != nil {
				model.SetDeletionCost(p.ownAnnotations(), wanted.Cost)
			}
		}
	case action.NominatePods:
		for _, planned := range a.Pods {
			if p := c.pods[planned.Pod.UID]; p != nil {
				model.Nominate(p.ownAnnotations(), planned.Node)
			}
		}
	case action.ReleaseClaims:
		for _, claim := range a.Claims {
			delete(claim.Annotations, model.AnnotationNominate)
			c.register(c.node(claim.Name))
		}
	case action.AnnotatePool:
		annotate(&a.Pool.ObjectMeta, a.Key, a.Value)
	case action.AnnotateClass:
		annotate(&a.Class.ObjectMeta, a.Key, a.Value)
		c.selectImages(c.classes[a.Class.Name])
	case action.SetFinishing:
		model.SetFinishing(a.Node, a.Cause)
		c.setTaint(c.node(a.Node.Name), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}, a.Node.Spec.Unschedulable)
	case action.DetachPod:
		c.detach(c.pods[a.Pod.UID], a.Deployment)
	case action.ReattachPod:
		c.reattach(c.pods[a.Pod.UID])
	case action.Uncordon:
		model.SetDraining(a.Node, false)
		c.retryOn(c.node(a.Node.Name))
	case action.DeleteUnused:
		_ = c.Delete(a.Object) // It was in the snapshot, so it exists.
	case action.Cordon:
		model.SetDraining(a.Node, true)
		a.Node.DeletionTimestamp = cmp.Or(a.Node.DeletionTimestamp, new(c.stamp()))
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

func annotate(object *metav1.ObjectMeta, key, value string) {
	if metav1.SetMetaDataAnnotation(object, key, value); value == "" {
		delete(object.Annotations, key)
	}
}

func (c *Cluster) evictPods(a action.EvictPods) {
	for _, object := range a.Delete {
		if p := c.pods[object.UID]; p != nil {
			c.disrupt(p)
			if c.deletePod(p, time.Duration(a.GraceSeconds)*time.Second); a.GraceSeconds == 0 {
				c.removePod(p)
			}
		}
	}
	for _, object := range a.Evict {
		p := c.pods[object.UID]
		if p == nil {
			continue
		}
		if other := a.Beside[p.UID]; other != nil && (c.pods[other.UID] == nil || !c.pods[other.UID].ready) {
			c.report(model.Outcome{Kind: model.EvictionRefused, Node: a.Node.Name, Pod: p.UID})
		} else if err := c.evict(p); err != nil {
			c.report(model.Outcome{Kind: model.EvictionRefused, Node: a.Node.Name, Pod: p.UID, Message: err.Error()})
		}
		// Each call takes long enough for the pod's successor to be made and scheduled.
		c.settle()
	}
}
