// Package overlay puts NodeOverlays into every snapshot, and reports on each whether it is in effect.
package overlay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/api/v1alpha1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/overlay"
)

const (
	// recheckInterval catches conflicts that arise when AWS adds instance types or zones.
	recheckInterval = 5 * time.Minute
	cacheTimeout    = 30 * time.Second
	reasonDisabled  = "FeatureDisabled"
	// everything names the only request, because overlays are judged together.
	everything = "all"
)

// Setup extends snapshots with overlays and adds the controller that keeps their status.
func Setup(mgr manager.Manager, svc *services.Services) error {
	if installed, err := services.Installed(mgr, v1alpha1.GroupVersion.WithKind("NodeOverlay")); !installed {
		return err
	}
	r := newReconciler(svc)
	all := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: everything}}}
	})
	return svc.Controller(mgr, "nodeoverlay", 1).
		Watches(&v1alpha1.NodeOverlay{}, all).
		WatchesRawSource(svc.Changes(affected)).
		Complete(r)
}

func affected(before, after client.Object) []string {
	switch after.(type) {
	case *awsv1.EC2NodeClass:
		// Its status decides which instance types and zones there are.
		return []string{everything}
	case *v1.NodePool:
		if before == nil || before.GetGeneration() != after.GetGeneration() {
			return []string{everything}
		}
	case nil:
		if _, isPool := before.(*v1.NodePool); isPool {
			return []string{everything}
		}
	}
	return nil
}

type reconciler struct {
	svc *services.Services
	// announced are the overlays that the cluster's listeners last heard of.
	announced []*v1alpha1.NodeOverlay

	mu   sync.Mutex
	last evaluation
}

// evaluation is one call of overlay.Apply, kept because most snapshots would repeat it.
type evaluation struct {
	overlays      []*v1alpha1.NodeOverlay
	before, after []model.Pool
	rejected      map[string]overlay.Rejection
}

func newReconciler(svc *services.Services) *reconciler {
	r := &reconciler{svc: svc}
	if svc.Settings.Gates.NodeOverlay {
		svc.Cluster.Extend(r.extend)
	}
	return r
}

func (r *reconciler) list(ctx context.Context) ([]*v1alpha1.NodeOverlay, error) {
	var list v1alpha1.NodeOverlayList
	if err := r.svc.Client.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("NodeOverlays cannot be read: %w", err)
	}
	overlays := make([]*v1alpha1.NodeOverlay, len(list.Items))
	for i := range list.Items {
		overlays[i] = &list.Items[i]
	}
	slices.SortFunc(overlays, func(a, b *v1alpha1.NodeOverlay) int { return strings.Compare(a.Name, b.Name) })
	return overlays, nil
}

// extend reads the cache itself, so that no decision is ever made on prices that an overlay corrects.
func (r *reconciler) extend(snapshot *model.Snapshot) {
	ctx, cancel := context.WithTimeout(context.Background(), cacheTimeout)
	defer cancel()
	overlays, err := r.list(ctx)
	if err != nil {
		for i := range snapshot.Pools {
			snapshot.Pools[i].Unusable = err.Error()
		}
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.EqualFunc(overlays, r.last.overlays, sameSpec) || !slices.EqualFunc(snapshot.Pools, r.last.before, sameMachines) {
		r.last = evaluation{overlays: overlays, before: slices.Clone(snapshot.Pools)}
		r.last.after, r.last.rejected = overlay.Apply(overlays, snapshot.Pools)
	}
	for i := range snapshot.Pools {
		snapshot.Pools[i].InstanceTypes = r.last.after[i].InstanceTypes
	}
}

func sameSpec[T client.Object](a, b T) bool {
	return a.GetName() == b.GetName() && a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration()
}

// Instance types are never changed in place, so comparing pointers is enough.
func sameMachines(a, b model.Pool) bool {
	return sameSpec(a.NodePool, b.NodePool) && slices.Equal(a.InstanceTypes, b.InstanceTypes)
}

// Reconcile judges all overlays.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	overlays, err := r.list(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	if !slices.EqualFunc(overlays, r.announced, sameSpec) {
		r.announced = overlays
		r.svc.Cluster.Touch()
	}
	if len(overlays) == 0 || r.svc.Settings.Observe {
		return reconcile.Result{}, nil
	}
	rejected := map[string]overlay.Rejection{}
	if r.svc.Settings.Gates.NodeOverlay {
		r.svc.Cluster.Fleet() // Runs extend.
		r.mu.Lock()
		overlays, rejected = r.last.overlays, r.last.rejected
		r.mu.Unlock()
	} else {
		for _, unused := range overlays {
			rejected[unused.Name] = overlay.Rejection{Reason: reasonDisabled, Message: "the controller's NodeOverlay feature gate is off; turn it on, or delete the overlay"}
		}
	}
	var errs []error
	for _, judged := range overlays {
		errs = append(errs, r.report(ctx, judged, rejected[judged.Name]))
	}
	if err := errors.Join(errs...); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: recheckInterval}, nil
}

func (r *reconciler) report(ctx context.Context, judged *v1alpha1.NodeOverlay, rejection overlay.Rejection) error {
	var current v1alpha1.NodeOverlay
	if err := r.svc.Client.Get(ctx, client.ObjectKeyFromObject(judged), &current); err != nil || !sameSpec(judged, &current) {
		return client.IgnoreNotFound(err) // A newer spec has its own request in the queue.
	}
	updated, now := current.DeepCopy(), r.svc.Clock.Now()
	var changed bool
	if rejection.Reason == "" {
		changed = condition.SetTrue(updated, v1.ConditionValidationSucceeded, now)
	} else {
		changed = condition.SetFalse(updated, v1.ConditionValidationSucceeded, rejection.Reason, rejection.Message, now)
	}
	if !changed {
		return nil
	}
	if err := r.svc.Client.Status().Patch(ctx, updated, client.MergeFrom(&current)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("updating the status of NodeOverlay %s: %w", judged.Name, err)
	}
	if rejection.Reason != "" {
		r.svc.Events.Warning(updated, rejection.Reason, "Not applied: %s", rejection.Message)
	}
	return nil
}
