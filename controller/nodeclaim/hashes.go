package nodeclaim

import (
	"context"
	"errors"
	"maps"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
)

// setupHashes keeps our hash on pools and classes. Joiner itself compares claims with the live spec;
// the stamp is for Karpenter, which re-stamps claims only when their parent's version is not its own.
func setupHashes(mgr manager.Manager, svc *services.Services) error {
	pool := func(ctx context.Context, pool *v1.NodePool) (reconcile.Result, error) {
		if !pool.Spec.Template.Spec.NodeClassRef.IsEC2NodeClass() {
			return reconcile.Result{}, nil
		}
		return reconcile.Result{}, annotate(ctx, svc, pool, drift.PoolHash(pool))
	}
	class := func(ctx context.Context, class *awsv1.EC2NodeClass) (reconcile.Result, error) {
		return reconcile.Result{}, annotate(ctx, svc, class, drift.ClassHash(class))
	}
	return errors.Join(
		svc.Controller(mgr, "nodepool.hash", 1).For(&v1.NodePool{}).
			Complete(reconcile.AsReconciler(svc.Client, reconcileFunc[*v1.NodePool](pool))),
		svc.Controller(mgr, "nodeclass.hash", 1).For(&awsv1.EC2NodeClass{}).
			Complete(reconcile.AsReconciler(svc.Client, reconcileFunc[*awsv1.EC2NodeClass](class))),
	)
}

// annotate sets annotations on the object, which must be the caller's own copy.
func annotate(ctx context.Context, svc *services.Services, object client.Object, annotations map[string]string) error {
	merged := map[string]string{}
	maps.Copy(merged, object.GetAnnotations())
	maps.Copy(merged, annotations)
	if maps.Equal(merged, object.GetAnnotations()) {
		return nil
	}
	before := object.DeepCopyObject().(client.Object)
	object.SetAnnotations(merged)
	return client.IgnoreNotFound(svc.Client.Patch(ctx, object, client.MergeFrom(before)))
}

// reconcileFunc lets a function reconcile objects of one type.
type reconcileFunc[T client.Object] func(context.Context, T) (reconcile.Result, error)

func (r reconcileFunc[T]) Reconcile(ctx context.Context, object T) (reconcile.Result, error) {
	return r(ctx, object)
}
