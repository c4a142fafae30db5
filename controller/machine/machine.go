// Package machine holds the writes, events and last looks that the reconcilers share. A machine is a
// claim together with its Node; either may be missing.
package machine

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/controller/telemetry/metrics"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// Edit applies change to a copy of object and writes the difference, if there is one. Taints,
// finalizers and conditions are lists that others write too, so the write is conditional, and after a
// conflict change is applied to the live object. Edit returns the object as it now is.
func Edit[T any, P objectPointer[T]](ctx context.Context, svc *services.Services, object P, change func(P)) (P, error) {
	return edit(ctx, svc, object, change, func(after P, patch client.Patch) error { return svc.Client.Patch(ctx, after, patch) })
}

// EditStatus is Edit for a claim's status.
func EditStatus(ctx context.Context, svc *services.Services, claim *v1.NodeClaim, change func(*v1.NodeClaim)) (*v1.NodeClaim, error) {
	return edit(ctx, svc, claim, change, func(after *v1.NodeClaim, patch client.Patch) error {
		return svc.Client.Status().Patch(ctx, after, patch)
	})
}

type objectPointer[T any] interface {
	*T
	client.Object
}

func edit[T any, P objectPointer[T]](ctx context.Context, svc *services.Services, object P, change func(P), write func(P, client.Patch) error) (P, error) {
	stale := false
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if stale {
			live := P(new(T))
			if err := svc.Reader.Get(ctx, client.ObjectKeyFromObject(object), live); err != nil {
				return err
			}
			if live.GetUID() != object.GetUID() {
				return fmt.Errorf("%s was replaced by another object of that name", object.GetName())
			}
			object = live
		}
		stale = true
		after := object.DeepCopyObject().(P)
		if change(after); equality.Semantic.DeepEqual(object, after) {
			return nil
		}
		if err := write(after, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{})); err != nil {
			return err
		}
		object = after
		return nil
	})
	return object, err
}

// SetTaint adds the taint to the node or removes it.
func SetTaint(node *corev1.Node, taint corev1.Taint, present bool) {
	switch has := HasTaint(node, taint); {
	case present && !has:
		node.Spec.Taints = append(node.Spec.Taints, taint)
	case !present && has:
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
	}
}

// HasTaint reports whether the node, which may be nil, has a taint with that key and effect.
func HasTaint(node *corev1.Node, taint corev1.Taint) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

// LivePods asks the API server for the pods bound to a Node.
func LivePods(ctx context.Context, svc *services.Services, node string) ([]*corev1.Pod, error) {
	var list corev1.PodList
	if err := svc.Reader.List(ctx, &list, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

// Time reads an annotation that holds a time. It is zero if there is none that parses.
func Time(claim *v1.NodeClaim, annotation string) time.Time {
	if claim == nil {
		return time.Time{}
	}
	at, _ := time.Parse(time.RFC3339, claim.Annotations[annotation])
	return at
}

// Advance sets an annotation that holds a time, unless it holds an earlier one. Notices may arrive
// twice and in any order, and none may put a deadline off.
func Advance(ctx context.Context, svc *services.Services, claim *v1.NodeClaim, annotation string, to time.Time) (*v1.NodeClaim, error) {
	return Edit(ctx, svc, claim, func(claim *v1.NodeClaim) {
		if current := Time(claim, annotation); current.IsZero() || to.Before(current) {
			if claim.Annotations == nil {
				claim.Annotations = map[string]string{}
			}
			claim.Annotations[annotation] = to.UTC().Format(time.RFC3339)
		}
	})
}

// Remove deletes the claim, which starts its termination, and counts it under the reason.
func Remove(ctx context.Context, svc *services.Services, claim *v1.NodeClaim, reason string) error {
	if claim.DeletionTimestamp != nil {
		return nil
	}
	switch err := svc.Client.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID}); {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return fmt.Errorf("deleting claim %s: %w", claim.Name, err)
	}
	log.FromContext(ctx).Info("deleting nodeclaim", "NodeClaim", map[string]string{"name": claim.Name}, "reason", reason)
	metrics.ClaimDisrupted(claim, reason)
	return nil
}

// Address returns the event for both the claim and its Node, since people look at either. The Node may be nil.
func Address(claim *v1.NodeClaim, node *corev1.Node, event events.Event) []events.Event {
	objects := []client.Object{claim}
	if node != nil {
		objects = append(objects, node)
	}
	addressed := make([]events.Event, len(objects))
	for i, object := range objects {
		addressed[i] = event
		addressed[i].Object = object
		if event.Key != "" {
			addressed[i].Key = fmt.Sprintf("%s %d %s", claim.Name, i, event.Key)
		}
	}
	return addressed
}

// Announce publishes an event on both the claim and its Node.
func Announce(svc *services.Services, claim *v1.NodeClaim, event events.Event) {
	for _, addressed := range Address(claim, svc.Cluster.NodeOf(claim), event) {
		svc.Events.Publish(addressed)
	}
}
