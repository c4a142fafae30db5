package nodeclaim

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// podEventInterval bounds how often a busy node's claim is written.
const podEventInterval = 10 * time.Second

// podEvents keeps each claim's lastPodEventTime, and the Consolidatable condition that follows from it.
type podEvents struct {
	svc *services.Services
	// latest maps a claim's name to the time.Time of its newest pod event, which may not be written yet.
	latest sync.Map
}

func setupPodEvents(mgr manager.Manager, svc *services.Services) error {
	s := &podEvents{svc: svc}
	return svc.Controller(mgr, "nodeclaim.podevents", 10).WatchesRawSource(svc.Changes(s.affected)).Complete(s)
}

func (s *podEvents) affected(before, after client.Object) []string {
	cluster := s.svc.Cluster
	switch object := cmp.Or(after, before).(type) {
	case *v1.NodeClaim:
		return []string{object.Name}
	case *v1.NodePool:
		if before != nil && after != nil && before.GetGeneration() == after.GetGeneration() {
			return nil
		}
		var names []string
		for _, claim := range cluster.Claims() {
			if claim.Labels[v1.LabelNodePool] == object.Name {
				names = append(names, claim.Name)
			}
		}
		return names
	case *corev1.Pod:
		if occupies(before) == occupies(after) {
			return nil
		}
		node := cluster.Node(object.Spec.NodeName)
		if node == nil {
			return nil
		}
		now := s.svc.Clock.Now()
		claim := cluster.ClaimOf(node)
		if claim == nil {
			return nil
		}
		if eligibility.RestartsTimer(object, cluster.Pool(claim.Labels[v1.LabelNodePool]), now) {
			s.latest.Store(claim.Name, now)
		}
		return []string{claim.Name}
	}
	return nil
}

// occupies is true from a pod's binding until it finishes or starts to terminate.
func occupies(object client.Object) bool {
	pod, _ := object.(*corev1.Pod)
	return pod != nil && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && !model.Finished(pod)
}

func (s *podEvents) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	claim := s.svc.Cluster.Claim(request.Name)
	if claim == nil || claim.DeletionTimestamp != nil {
		s.latest.Delete(request.Name)
		return reconcile.Result{}, nil
	}
	if !condition.IsTrue(claim, v1.ConditionInitialized) || !claim.Spec.NodeClassRef.IsEC2NodeClass() {
		return reconcile.Result{}, nil
	}
	stored, _ := s.latest.Load(request.Name)
	latest, _ := stored.(time.Time)
	pool := s.svc.Cluster.Pool(claim.Labels[v1.LabelNodePool])
	now := s.svc.Clock.Now()
	var pods []*corev1.Pod
	if node := s.svc.Cluster.NodeOf(claim); node != nil {
		pods = s.svc.Cluster.PodsOn(node.Name)
	}
	var next time.Time
	_, err := kube.EditStatus(ctx, s.svc, claim, func(claim *v1.NodeClaim) { next = notePodEvent(claim, pool, pods, latest, now) })
	if err != nil || next.IsZero() {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: next.Sub(now)}, nil
}

// notePodEvent updates an initialized claim for a pod event at latest, and says when it is next due.
func notePodEvent(claim *v1.NodeClaim, pool *v1.NodePool, pods []*corev1.Pod, latest, now time.Time) (next time.Time) {
	written := claim.Status.LastPodEventTime.Time
	if latest = latest.Truncate(time.Second); !latest.After(written) {
		latest = written
	} else if due := written.Add(podEventInterval); now.Before(due) {
		next = due
	} else {
		claim.Status.LastPodEventTime = metav1.NewTime(latest)
	}

	var at time.Time
	consolidates := pool != nil
	if consolidates {
		current := *claim
		current.Status.LastPodEventTime = metav1.NewTime(latest)
		at, consolidates = eligibility.PolicyOf(pool).ConsolidatableAt(&model.Node{Claim: &current, Pods: pods})
	}
	if consolidates && !now.Before(at) {
		condition.SetTrue(claim, v1.ConditionConsolidatable, now)
		return next
	}
	condition.Remove(claim, v1.ConditionConsolidatable)
	if consolidates {
		next = model.Earliest(next, at)
	}
	return next
}
