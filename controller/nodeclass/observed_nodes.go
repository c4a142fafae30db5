package nodeclass

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/instancetype"
)

// nodeObserver records on each class how large its nodes really are, so that plans stop relying on estimates.
type nodeObserver struct{ svc *services.Services }

func classOfJoinedClaim(before, after client.Object) []string {
	claim, ok := after.(*v1.NodeClaim)
	if !ok || claim.Status.NodeName == "" {
		return nil
	}
	// A kubelet reports its storage only some time after it registers.
	if old, _ := before.(*v1.NodeClaim); old != nil && old.Status.NodeName != "" &&
		condition.IsTrue(old, v1.ConditionInitialized) == condition.IsTrue(claim, v1.ConditionInitialized) {
		return nil
	}
	return []string{claim.Spec.NodeClassRef.Name}
}

func (o nodeObserver) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	class := o.svc.Cluster.Class(request.Name)
	if class == nil || class.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	var nodes []instancetype.JoinedNode
	for _, claim := range claimsOf(o.svc, class.Name) {
		if node := o.svc.Cluster.NodeOf(claim); node != nil {
			nodes = append(nodes, instancetype.JoinedNode{Claim: claim, Node: node})
		}
	}
	value, changed := instancetype.Observe(class, nodes, o.svc.Clock.Now())
	if !changed {
		return reconcile.Result{}, nil
	}
	learned := class.DeepCopy()
	metav1.SetMetaDataAnnotation(&learned.ObjectMeta, instancetype.AnnotationObservedNodes, value)
	err := o.svc.Client.Patch(ctx, learned, lockedFrom(class))
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: cacheLag}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}
