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

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// podEventInterval bounds how often a busy node's claim is written.
const podEventInterval = 10 * time.Second

// settling keeps each claim's lastPodEventTime, and the Consolidatable condition that follows from it.
type settling struct {
	svc *services.Services
	// latest maps a claim's name to the time.Time of its newest pod event, which may not be written yet.
	latest sync.Map
}

func setupSettling(mgr manager.Manager, svc *services.Services) error {
	s := &settling{svc: svc}
	return svc.Controller(mgr, "nodeclaim.podevents", 10).WatchesRawSource(svc.Changes(s.affected)).Complete(s)
}

func (s *settling) affected(before, after client.Object) []string {
	state := s.svc.Cluster
	switch object := cmp.Or(after, before).(type) {
	case *v1.NodeClaim:
		return []string{object.Name}
	case *v1.NodePool:
		if before != nil && after != nil && before.GetGeneration() == after.GetGeneration() {
			return nil
		}
		var names []string
		for _, claim := range state.Claims() {
			if claim.Labels[v1.LabelNodePool] == object.Name {
				names = append(names, claim.Name)
			}
		}
		return names
	case *corev1.Pod:
		if occupies(before) == occupies(after) {
			return nil
		}
		node := state.Node(object.Spec.NodeName)
		if node == nil {
			return nil
		}
		now := s.svc.Clock.Now()
		if claim := state.ClaimOf(node); claim != nil && eligibility.RestartsTimer(object, state.Pool(claim.Labels[v1.LabelNodePool]), now) {
			s.latest.Store(claim.Name, now)
			return []string{claim.Name}
		}
	}
	return nil
}

// occupies is true from a pod's binding until it finishes or starts to terminate.
func occupies(object client.Object) bool {
	pod, _ := object.(*corev1.Pod)
	return pod != nil && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && !model.Finished(pod)
}

func (s *settling) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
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
	var next time.Time
	_, err := machine.EditStatus(ctx, s.svc, claim, func(claim *v1.NodeClaim) { next = settle(claim, pool, latest, now) })
	if err != nil || next.IsZero() {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: next.Sub(now)}, nil
}

// settle updates an initialized claim for a pod event at latest, and says when it is next due.
func settle(claim *v1.NodeClaim, pool *v1.NodePool, latest, now time.Time) (next time.Time) {
	written := claim.Status.LastPodEventTime.Time
	if latest = latest.Truncate(time.Second); !latest.After(written) {
		latest = written
	} else if due := written.Add(podEventInterval); now.Before(due) {
		next = due
	} else {
		claim.Status.LastPodEventTime = metav1.NewTime(latest)
	}

	after, finite := time.Duration(0), false
	if pool != nil && !pool.IsStatic() {
		after, finite = cmp.Or(pool.Spec.Disruption.ConsolidateAfter, "0s").Value()
	}
	if initialized := condition.Get(claim, v1.ConditionInitialized).LastTransitionTime.Time; latest.Before(initialized) {
		latest = initialized
	}
	if finite && !now.Before(latest.Add(after)) {
		condition.SetTrue(claim, v1.ConditionConsolidatable, now)
		return next
	}
	condition.Remove(claim, v1.ConditionConsolidatable)
	if finite {
		next = eligibility.Earliest(next, latest.Add(after))
	}
	return next
}
