package nodepool

import (
	"cmp"
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/services"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
)

// deletion keeps a finalizer on each pool that has nodes. Without it Kubernetes would delete all the claims of a
// deleted pool at once; with it the engine removes them in turn.
type deletion struct{ svc *services.Services }

func (r deletion) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pool := r.svc.Cluster.Pool(request.Name)
	if pool == nil || !pool.Spec.Template.Spec.NodeClassRef.IsEC2NodeClass() {
		return reconcile.Result{}, nil
	}
	needed := slices.ContainsFunc(r.svc.Cluster.Claims(), func(claim *v1.NodeClaim) bool {
		return claim.Labels[v1.LabelNodePool] == pool.Name && claim.DeletionTimestamp == nil && (pool.DeletionTimestamp == nil || eligibility.GoesWith(claim, pool))
	})
	if needed != controllerutil.ContainsFinalizer(pool, v1.FinalizerRetirement) {
		_, err := kube.Edit(ctx, r.svc, pool, func(pool *v1.NodePool) {
			if !needed {
				controllerutil.RemoveFinalizer(pool, v1.FinalizerRetirement)
			} else if pool.DeletionTimestamp == nil {
				controllerutil.AddFinalizer(pool, v1.FinalizerRetirement)
			}
		})
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{}, nil
}

// affected leaves out the many updates of claims that matter only once their pool is deleted.
func (r deletion) affected(before, after client.Object) []string {
	switch object := cmp.Or(after, before).(type) {
	case *v1.NodePool:
		return []string{object.Name}
	case *v1.NodeClaim:
		name := object.GetLabels()[v1.LabelNodePool]
		if pool := r.svc.Cluster.Pool(name); pool != nil && (before == nil || after == nil || pool.DeletionTimestamp != nil) {
			return []string{name}
		}
	}
	return nil
}
