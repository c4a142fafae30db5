package nodepool

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
)

// deletion keeps a finalizer on each pool that has nodes. Without it Kubernetes would delete all the claims of a
// deleted pool at once; with it package disruption removes them in turn.
type deletion struct{ svc *services.Services }

func (r deletion) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pool := r.svc.Cluster.Pool(request.Name)
	if pool == nil || !pool.Spec.Template.Spec.NodeClassRef.IsEC2NodeClass() {
		return reconcile.Result{}, nil
	}
	var errs []error
	needed := false
	for _, claim := range r.svc.Cluster.Claims() {
		if claim.Labels[v1.LabelNodePool] != pool.Name || claim.DeletionTimestamp != nil {
			continue
		}
		doomed := pool.DeletionTimestamp != nil && eligibility.GoesWith(claim, pool)
		needed = needed || doomed || pool.DeletionTimestamp == nil
		if doomed && !r.serving(claim) {
			errs = append(errs, r.discard(ctx, claim.Name, pool))
		}
	}
	if needed != controllerutil.ContainsFinalizer(pool, v1.FinalizerRetirement) {
		_, err := machine.Edit(ctx, r.svc, pool, func(pool *v1.NodePool) {
			if !needed {
				controllerutil.RemoveFinalizer(pool, v1.FinalizerRetirement)
			} else if pool.DeletionTimestamp == nil {
				controllerutil.AddFinalizer(pool, v1.FinalizerRetirement)
			}
		})
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// affected leaves out the many updates of claims and Nodes that matter only once their pool is deleted.
func (r deletion) affected(before, after client.Object) []string {
	switch object := cmp.Or(after, before).(type) {
	case *v1.NodePool:
		return []string{object.Name}
	case *v1.NodeClaim, *corev1.Node:
		name := object.GetLabels()[v1.LabelNodePool]
		if pool := r.svc.Cluster.Pool(name); pool != nil && (before == nil || after == nil || pool.DeletionTimestamp != nil) {
			return []string{name}
		}
	}
	return nil
}

func (r deletion) serving(claim *v1.NodeClaim) bool {
	return condition.IsTrue(claim, v1.ConditionInitialized) && eligibility.Ready(r.svc.Cluster.NodeOf(claim))
}

// discard removes a node that is not in service. No move would take it, or it would use up the budget of the others.
func (r deletion) discard(ctx context.Context, name string, pool *v1.NodePool) error {
	live := &v1.NodeClaim{}
	if err := r.svc.Reader.Get(ctx, client.ObjectKey{Name: name}, live); err != nil || !eligibility.GoesWith(live, pool) || r.serving(live) {
		return client.IgnoreNotFound(err)
	}
	if blocker, err := machine.LocalVolume(ctx, r.svc, r.svc.Cluster.NodeOf(live)); blocker != nil || err != nil {
		return err
	}
	return machine.Remove(ctx, r.svc, live, "nodepool_deleted")
}
