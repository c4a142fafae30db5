package disruption

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/events"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
)

// volumeRecheck is how often an expired node that a local volume keeps is looked at again.
const volumeRecheck = 5 * time.Minute

// setupExpiry enforces expireAfter on the claims that rotation has not replaced in time.
func setupExpiry(mgr manager.Manager, svc *services.Services) error {
	return svc.Controller(mgr, "nodeclaim.expiration", 10).
		For(&v1.NodeClaim{}).
		WithEventFilter(predicate.GenerationChangedPredicate{}).
		Complete(reconcile.AsReconciler(svc.Client, reconciler[*v1.NodeClaim](func(ctx context.Context, claim *v1.NodeClaim) (reconcile.Result, error) {
			return expire(ctx, svc, claim)
		})))
}

func expire(ctx context.Context, svc *services.Services, claim *v1.NodeClaim) (reconcile.Result, error) {
	deadline := eligibility.Expiry(claim)
	if deadline.IsZero() || claim.DeletionTimestamp != nil || !claim.Spec.NodeClassRef.IsEC2NodeClass() {
		return reconcile.Result{}, nil
	}
	if left := deadline.Sub(svc.Clock.Now()); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	if eligibility.ExpirySparesVolumes(claim) {
		blocker, err := machine.LocalVolume(ctx, svc, svc.Cluster.NodeOf(claim))
		if err != nil {
			return reconcile.Result{}, err
		}
		if blocker != nil {
			machine.Announce(svc, claim, events.Event{Reason: "DisruptionBlocked", Message: "The node is past its expireAfter, but " + blocker.Message})
			return reconcile.Result{RequeueAfter: volumeRecheck}, nil
		}
	}
	machine.Announce(svc, claim, events.Event{Reason: "DisruptionTerminating", Message: "Draining and terminating the node: it has reached its expireAfter of " + string(claim.Spec.ExpireAfter)})
	return reconcile.Result{}, machine.Remove(ctx, svc, claim, removalReasons[eligibility.Expiring])
}
