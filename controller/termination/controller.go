// Package termination takes a deleted claim or Node to its end: it drains the node, waits for its
// volumes, terminates the instance and only then releases the finalizers. Every step is derived from
// the objects, so a new leader carries on wherever the last one stopped.
package termination

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
)

// Both kinds are cluster-scoped, which leaves a request's namespace free to tell them apart.
const (
	kindClaim = "NodeClaim"
	kindNode  = "Node"
)

// cloud is the part of ec2.Cloud that termination uses.
type cloud interface {
	Get(ctx context.Context, id string) (*ec2.Instance, error)
	InstanceOf(ctx context.Context, claim *v1.NodeClaim) (*ec2.Instance, error)
	Terminate(ctx context.Context, id string) error
	ShiftedZones() []string
}

type reconciler struct {
	svc   *services.Services
	cloud cloud
	// progress holds a *progress by request. The queue never runs one request twice at once.
	progress sync.Map
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, svc *services.Services) error {
	if svc.Settings.Observe {
		return nil
	}
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), &storagev1.VolumeAttachment{}, attachmentsByNode, attachmentNode); err != nil {
		return fmt.Errorf("watching volume attachments: %w", err)
	}
	return svc.Controller(mgr, "termination", 100).
		Watches(&v1.NodeClaim{}, whenDeleted(kindClaim)).
		Watches(&corev1.Node{}, whenDeleted(kindNode)).
		Complete(&reconciler{svc: svc, cloud: svc.Cloud})
}

func whenDeleted(kind string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		if !awaitsUs(object) {
			return nil
		}
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: kind, Name: object.GetName()}}}
	})
}

func awaitsUs(object client.Object) bool {
	return object.GetDeletionTimestamp() != nil && controllerutil.ContainsFinalizer(object, v1.FinalizerTermination)
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	find := r.findClaim
	if request.Namespace == kindNode {
		find = r.findNode
	}
	t, err := find(ctx, request.Name)
	if t == nil {
		r.progress.Delete(request)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	remembered, _ := r.progress.LoadOrStore(request, &progress{attempts: map[types.UID]attempt{}})
	t.progress = remembered.(*progress)
	wait, err := t.advance(ctx)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		wait, err = drainPoll, nil // the cache is behind
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	if wait == 0 {
		r.progress.Delete(request)
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

func (r *reconciler) findClaim(ctx context.Context, name string) (*termination, error) {
	claim := &v1.NodeClaim{}
	if err := r.svc.Client.Get(ctx, client.ObjectKey{Name: name}, claim); err != nil || !awaitsUs(claim) || !claim.Spec.NodeClassRef.IsEC2NodeClass() {
		return nil, err
	}
	return &termination{svc: r.svc, cloud: r.cloud, claim: claim, node: r.svc.Cluster.NodeOf(claim)}, nil
}

// findNode hands a deleted Node over to its claim, and keeps only one that has none.
func (r *reconciler) findNode(ctx context.Context, name string) (*termination, error) {
	node := &corev1.Node{}
	if err := r.svc.Client.Get(ctx, client.ObjectKey{Name: name}, node); err != nil || !awaitsUs(node) {
		return nil, err
	}
	claim := r.svc.Cluster.ClaimOf(node)
	switch {
	case claim == nil && !r.ours(node):
		return nil, nil
	case claim == nil:
		return &termination{svc: r.svc, cloud: r.cloud, node: node}, nil
	case claim.DeletionTimestamp == nil && claim.Spec.NodeClassRef.IsEC2NodeClass():
		return nil, r.svc.Client.Delete(ctx, claim.DeepCopy(), client.Preconditions{UID: &claim.UID})
	}
	return nil, nil
}

// ours tells a Node that has lost its claim from another provider's, which has the same finalizer and pool label.
func (r *reconciler) ours(node *corev1.Node) bool {
	name := node.Labels[v1.LabelNodePool]
	pool := r.svc.Cluster.Pool(name)
	_, err := ec2.InstanceID(node.Spec.ProviderID)
	return node.Labels[v1.LabelNodeClass] != "" || name != "" && err == nil || pool != nil && pool.Spec.Template.Spec.NodeClassRef.IsEC2NodeClass()
}
