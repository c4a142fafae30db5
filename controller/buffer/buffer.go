// Package buffer puts the imaginary pods of CapacityBuffers into every snapshot, and keeps the
// buffers' status.
package buffer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/bufferv1beta1"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// refreshInterval is how often workloads are read again. They are not watched, because that would
	// cache the pod template of every workload for the sake of a few.
	refreshInterval = 30 * time.Second
	// waitingInterval applies while some buffer lacks room.
	waitingInterval = 10 * time.Second
	// staleAfter is the age at which a snapshot does not wait for the reconciler.
	staleAfter = 2 * refreshInterval
)

// Setup extends snapshots with the buffers' pods and adds the controller that keeps their status.
func Setup(mgr manager.Manager, svc *services.Services) error {
	if installed, err := services.Installed(mgr, bufferv1beta1.GroupVersion.WithKind("CapacityBuffer")); !installed {
		return err
	}
	// Buffers compete for the same room, so every change maps to the same request.
	all := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	return svc.Controller(mgr, "capacitybuffer", 1).
		Watches(&bufferv1beta1.CapacityBuffer{}, all, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.PodTemplate{}, all).
		Complete(newReconciler(svc))
}

type reconciler struct {
	svc *services.Services

	// refreshing is held across reads from the API server. Snapshots use latest, so they need not wait for those.
	refreshing sync.Mutex
	latest     atomic.Pointer[reading]
}

// reading is all buffers at one time, sorted by namespace and name.
type reading struct {
	resolved []resolution
	at       time.Time
}

func newReconciler(svc *services.Services) *reconciler {
	r := &reconciler{svc: svc}
	r.latest.Store(&reading{})
	if svc.Settings.Gates.CapacityBuffer {
		svc.Cluster.Extend(r.extend)
	}
	return r
}

func (r *reconciler) extend(snapshot *model.Snapshot) {
	// A new leader may decide before its reconciler has run, and would take the buffers' nodes for empty.
	if r.svc.Clock.Since(r.latest.Load().at) > staleAfter {
		if _, err := r.refresh(context.Background()); err != nil {
			log.Log.Error(err, "capacity buffers may be out of date")
		}
	}
	for _, resolution := range r.latest.Load().resolved {
		snapshot.Pending = append(snapshot.Pending, resolution.pods...)
	}
}

// refresh resolves all buffers again and announces any change to their pods.
func (r *reconciler) refresh(ctx context.Context) ([]resolution, error) {
	ctx, cancel := context.WithTimeout(ctx, refreshInterval)
	defer cancel()
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	earlier := r.latest.Load().resolved
	resolved, err := r.resolveAll(ctx, earlier)
	r.latest.Store(&reading{resolved, r.svc.Clock.Now()})
	if !slices.EqualFunc(resolved, earlier, samePods) {
		r.svc.Cluster.Touch()
	}
	return resolved, err
}

// resolveAll lets a buffer keep its earlier pods while it cannot be read.
func (r *reconciler) resolveAll(ctx context.Context, earlier []resolution) ([]resolution, error) {
	var list bufferv1beta1.CapacityBufferList
	if err := r.svc.Client.List(ctx, &list); err != nil {
		return earlier, fmt.Errorf("listing CapacityBuffers: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b bufferv1beta1.CapacityBuffer) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	var resolved []resolution
	var errs []error
	for i := range list.Items {
		buffer := &list.Items[i]
		if buffer.DeletionTimestamp != nil {
			continue
		}
		current, err := r.resolve(ctx, buffer)
		if err != nil {
			errs = append(errs, fmt.Errorf("CapacityBuffer %s: %w", client.ObjectKeyFromObject(buffer), err))
			if at := slices.IndexFunc(earlier, func(e resolution) bool { return e.buffer.UID == buffer.UID }); at >= 0 {
				current.pods = earlier[at].pods
			}
		}
		resolved = append(resolved, current)
	}
	return resolved, errors.Join(errs...)
}

// A buffer's pods differ only in their numbers, so the first stands for all.
func samePods(a, b resolution) bool {
	return len(a.pods) == len(b.pods) && (len(a.pods) == 0 || equality.Semantic.DeepEqual(a.pods[0], b.pods[0]))
}

// Reconcile resolves all buffers and reports whether each has its room.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	resolved, err := r.refresh(ctx)
	if len(resolved) == 0 {
		return reconcile.Result{}, err
	}
	result := reconcile.Result{RequeueAfter: refreshInterval}
	if !r.svc.Settings.Observe {
		rooms := r.measureRoom(resolved)
		for _, resolution := range resolved {
			room := rooms[client.ObjectKeyFromObject(resolution.buffer)]
			if room.pods < len(resolution.pods) {
				result.RequeueAfter = waitingInterval
			}
			err = errors.Join(err, r.report(ctx, resolution, room))
		}
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}
