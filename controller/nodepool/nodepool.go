// Package nodepool keeps each pool's status: whether it can launch, whether its nodes join, and what
// they add up to. It also keeps a deleted pool until its nodes have gone.
package nodepool

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/snapshot"
)

// minInterval keeps a burst of nodes from becoming a burst of writes to their pool.
const minInterval = time.Second

// Setup adds the reconcilers to the manager.
func Setup(mgr manager.Manager, svc *services.Services) error {
	if svc.Settings.Observe {
		return nil
	}
	r := newReconciler(svc)
	return errors.Join(
		svc.Controller(mgr, "nodepool.status", 1).WatchesRawSource(svc.Changes(r.affected)).Complete(r),
		svc.Controller(mgr, "nodepool.deletion", 1).WatchesRawSource(svc.Changes(deletion{svc}.affected)).Complete(deletion{svc}),
	)
}

type reconciler struct {
	svc *services.Services

	mu sync.Mutex
	// last is when each pool was last reconciled.
	last map[string]time.Time
}

func newReconciler(svc *services.Services) *reconciler {
	return &reconciler{svc: svc, last: map[string]time.Time{}}
}

func (r *reconciler) affected(before, after client.Object) []string {
	switch object := cmp.Or(after, before).(type) {
	case *v1.NodePool:
		if before == nil || after == nil || before.GetAnnotations()[v1.AnnotationPaused] != after.GetAnnotations()[v1.AnnotationPaused] {
			return r.affected(nil, nil)
		}
		return []string{object.Name}
	case *v1.NodeClaim, *corev1.Node:
		return []string{object.GetLabels()[v1.LabelNodePool]}
	case *awsv1.EC2NodeClass, nil:
		var names []string
		for _, pool := range r.svc.Cluster.Pools() {
			names = append(names, pool.Name)
		}
		return names
	}
	return nil
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	stored := r.svc.Cluster.Pool(request.Name)
	if stored == nil || !stored.Spec.Template.Spec.NodeClassRef.IsEC2NodeClass() {
		r.forget(request.Name)
		return reconcile.Result{}, nil
	}
	class := r.svc.Cluster.Class(stored.Spec.Template.Spec.NodeClassRef.Name)
	if wait := r.visit(stored); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}

	pool, now := stored.DeepCopy(), r.svc.Clock.Now()
	r.validate(pool, now)
	followClass(pool, class, now)
	fleet := r.svc.Cluster.Fleet()
	if seen := fleet.Pool(pool.Name); seen != nil {
		r.followRegistration(pool, seen, class, now)
	}
	if v1.IsRetiring(pool) {
		condition.SetTrue(pool, v1.ConditionRetiring, now)
	} else {
		condition.Remove(pool, v1.ConditionRetiring)
	}
	r.followDisruption(pool, class, now)
	pool.Status.Resources = model.Usage(fleet, pool.Name)
	nodes := pool.Status.Resources[v1.ResourceNodes]
	pool.Status.Nodes = nodes.Value()
	if equality.Semantic.DeepEqual(stored.Status, pool.Status) {
		return reconcile.Result{}, nil
	}
	// After a conflict, the newer version brings the pool back here.
	if err := r.svc.Client.Status().Update(ctx, pool); !apierrors.IsConflict(err) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{}, nil
}

func (r *reconciler) forget(pool string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.last, pool)
}

// visit says how long the pool must wait for its turn.
func (r *reconciler) visit(pool *v1.NodePool) time.Duration {
	now := r.svc.Clock.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if wait := r.last[pool.Name].Add(minInterval).Sub(now); wait > 0 {
		return wait
	}
	r.last[pool.Name] = now
	return 0
}

func (r *reconciler) validate(pool *v1.NodePool, now time.Time) {
	const reason = "NodePoolValidationFailed"
	// Karpenter accepts these, so the pool stays usable.
	for _, name := range model.UnknownLimits(pool) {
		r.svc.Events.Warning(pool, "UnknownLimit", "spec.limits.%s has no effect, because that is not a resource; check its spelling", name)
	}
	switch faults := pool.Validate(); {
	case len(faults) > 0:
		condition.SetFalse(pool, v1.ConditionValidationSucceeded, reason, faults.ToAggregate().Error(), now)
	case pool.IsStatic() && !r.svc.Settings.Gates.StaticCapacity:
		condition.SetFalse(pool, v1.ConditionValidationSucceeded, reason, "spec.replicas needs the feature gate StaticCapacity, which is turned off", now)
	default:
		condition.SetTrue(pool, v1.ConditionValidationSucceeded, now)
	}
}

func (r *reconciler) followDisruption(pool *v1.NodePool, class *awsv1.EC2NodeClass, now time.Time) {
	switch why := v1.PausedByHand(r.svc.Cluster.Pools()); {
	case why != "":
		condition.Set(pool, v1.ConditionDisruptionPaused, metav1.ConditionTrue, "PausedByHand", why, now)
	case r.svc.Settings.PauseDisruption:
		condition.Set(pool, v1.ConditionDisruptionPaused, metav1.ConditionTrue, "PausedBySetting", "the setting pause_disruption is true", now)
	default:
		condition.Remove(pool, v1.ConditionDisruptionPaused)
	}
	rollout, known := r.svc.Cluster.Memory().Rollout(pool.Name, class)
	if stored := condition.Get(pool, v1.ConditionRolloutHealthy); !known && stored != nil && stored.Reason != v1.ReasonPaused {
		// Until its first step, a new leader goes by what its predecessor wrote.
		rollout = new(*stored)
		rollout.Message = strings.TrimPrefix(rollout.Message, pausedPrefix)
	}
	setRollout(pool, rollout, now)
}

// pausedPrefix starts the message of a rollout while disruption is paused.
const pausedPrefix = "Paused; "

// setRollout shows a pause too, because kubectl's Rollout column can print only this condition's message.
func setRollout(pool *v1.NodePool, rollout *metav1.Condition, now time.Time) {
	switch paused := condition.IsTrue(pool, v1.ConditionDisruptionPaused); {
	case rollout != nil && paused:
		condition.Set(pool, rollout.Type, rollout.Status, rollout.Reason, pausedPrefix+rollout.Message, now)
	case rollout != nil:
		condition.Set(pool, rollout.Type, rollout.Status, rollout.Reason, rollout.Message, now)
	case paused:
		condition.Set(pool, v1.ConditionRolloutHealthy, metav1.ConditionTrue, v1.ReasonPaused, "Paused", now)
	default:
		condition.Remove(pool, v1.ConditionRolloutHealthy)
	}
}

func followClass(pool *v1.NodePool, class *awsv1.EC2NodeClass, now time.Time) {
	problem := snapshot.ClassProblem(pool.Spec.Template.Spec.NodeClassRef.Name, class)
	var reason string
	switch {
	case problem == "":
		condition.SetTrue(pool, v1.ConditionNodeClassReady, now)
		return
	case class == nil:
		reason = "NodeClassNotFound"
	case class.DeletionTimestamp != nil:
		reason = "NodeClassTerminating"
	case condition.IsFalse(class, v1.ConditionReady) && condition.IsCurrent(class, v1.ConditionReady):
		reason = snapshot.Cause(class.Status.Conditions).Reason
	default:
		reason = "NodeClassReadinessUnknown"
	}
	condition.SetFalse(pool, v1.ConditionNodeClassReady, reason, problem, now)
}

func (r *reconciler) followRegistration(pool *v1.NodePool, seen *model.Pool, class *awsv1.EC2NodeClass, now time.Time) {
	const healthy = v1.ConditionNodeRegistrationHealthy
	current := condition.IsCurrent(pool, healthy)
	if class != nil {
		current = current && pool.Status.NodeClassObservedGeneration == class.Generation
		pool.Status.NodeClassObservedGeneration = class.Generation
	}
	// With no outcomes of its own, a new leader leaves its predecessor's verdict.
	switch status, failure := r.svc.Cluster.Memory().Registration(seen); {
	case status == metav1.ConditionTrue:
		condition.SetTrue(pool, healthy, now)
	case status == metav1.ConditionFalse:
		condition.SetFalse(pool, healthy, failure.Reason, failure.Message, now)
	case !current:
		condition.SetUnknown(pool, healthy, condition.ReasonAwaitingReconciliation, "no node has been launched since the pool or its class last changed", now)
	}
}
