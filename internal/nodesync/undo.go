package nodesync

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// Client is the API server, with no cache before it.
type Client struct {
	client.Reader
	client.Writer
}

// Undo takes back what moves under way have done to pods and Nodes, for when no controller will finish them. It puts
// detached pods back in their ReplicaSets, and lifts Joiner's taints and cordons. With drains it also opens the Nodes that
// have been deleted, whose drains a later controller takes up again.
func (c Client) Undo(ctx context.Context, drains bool) error {
	var pods corev1.PodList
	var nodes corev1.NodeList
	if err := errors.Join(c.List(ctx, &pods, client.HasLabels{model.LabelDetached}), c.List(ctx, &nodes, client.HasLabels{v1.LabelNodeClass})); err != nil {
		return fmt.Errorf("looking for moves under way: %w", err)
	}
	var errs []error
	reclaimed := map[string]bool{}
	for i := range nodes.Items {
		// Its pods end with it, and need the successors that they have.
		reclaimed[nodes.Items[i].Name] = c.isReclaimed(ctx, &nodes.Items[i])
	}
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.DeletionTimestamp == nil && !reclaimed[pod.Spec.NodeName] {
			errs = append(errs, edit(ctx, c, pod, model.Reattach))
		}
	}
	for i := range nodes.Items {
		errs = append(errs, edit(ctx, c, &nodes.Items[i], func(node *corev1.Node) {
			model.SetTaint(node, model.RetiringTaint(), false)
			model.SetFinishing(node, "")
			if node.DeletionTimestamp == nil || drains && !reclaimed[node.Name] {
				model.SetDraining(node, false)
			}
		}))
	}
	// These are many and do no harm for a while, so they come last.
	for i := range nodes.Items {
		errs = append(errs, edit(ctx, c, &nodes.Items[i], func(node *corev1.Node) { model.SetAvoidance(node, 0) }))
	}
	return errors.Join(errs...)
}

// podPage is how many pods are listed at a time, and concurrentEdits how many are edited.
const (
	podPage         = 500
	concurrentEdits = 20
)

// UnannotatePods takes from every pod the deletion cost that Joiner gave it and the record of its nomination, for when no
// controller keeps them right.
func (c Client) UnannotatePods(ctx context.Context) error {
	for next := ""; ; {
		var pods corev1.PodList
		if err := c.List(ctx, &pods, client.Limit(podPage), client.Continue(next)); err != nil {
			return fmt.Errorf("looking for pods' deletion costs: %w", err)
		}
		var edits errgroup.Group
		edits.SetLimit(concurrentEdits)
		for i := range pods.Items {
			if pod := &pods.Items[i]; pod.Annotations[model.AnnotationDeletionCost]+pod.Annotations[model.AnnotationNominated] != "" {
				edits.Go(func() error { return edit(ctx, c, pod, unannotate) })
			}
		}
		if err := edits.Wait(); err != nil || pods.Continue == "" {
			return err
		}
		next = pods.Continue
	}
}

func unannotate(pod *corev1.Pod) {
	model.SetDeletionCost(pod, 0)
	delete(pod.Annotations, model.AnnotationNominated)
}

func (c Client) isReclaimed(ctx context.Context, node *corev1.Node) bool {
	for _, owner := range node.OwnerReferences {
		var claim v1.NodeClaim
		if node.DeletionTimestamp != nil && owner.Kind == "NodeClaim" && c.Get(ctx, client.ObjectKey{Name: owner.Name}, &claim) == nil {
			return claim.Annotations[model.AnnotationReclaimTime] != ""
		}
	}
	return false
}

// edit writes what change does to the object, and after a conflict to its newer version.
func edit[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c Client, object P, change func(P)) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		after := object.DeepCopyObject().(P)
		if change(after); equality.Semantic.DeepEqual(object, after) {
			return nil
		}
		err := c.Patch(ctx, after, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
		if fresh := P(new(T)); apierrors.IsConflict(err) && c.Get(ctx, client.ObjectKeyFromObject(object), fresh) == nil {
			object = fresh
		}
		return err
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("editing %s: %w", object.GetName(), err)
	}
	return nil
}
