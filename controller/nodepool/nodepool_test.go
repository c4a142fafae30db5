package nodepool

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/provisioning"
	"joiner.dev/joiner/internal/snapshot"
	"joiner.dev/joiner/test/controllertest"
)

func reconciled(t *testing.T, w *controllertest.World, r *reconciler) *v1.NodePool {
	t.Helper()
	w.Time.Step(minInterval)
	_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: types.NamespacedName{Name: "web"}})
	w.Must(err)
	return w.Cluster.Pool("web")
}

func TestAMisspeltLimitIsPointedOut(t *testing.T) {
	w := controllertest.New(t)
	w.Pool("web", func(pool *v1.NodePool) {
		pool.Spec.Limits = controllertest.Resources(4, 16)
		pool.Spec.Limits["cpus"] = pool.Spec.Limits["cpu"]
	})
	if pool := reconciled(t, w, newReconciler(w.Services)); !condition.IsTrue(pool, v1.ConditionReady) || len(w.Published("UnknownLimit")) != 1 {
		t.Errorf("the conditions are %v, and the events %q", pool.Status.Conditions, w.Published("UnknownLimit"))
	}
	w.RequireEvent("UnknownLimit", "spec.limits.cpus")
}

func TestReadiness(t *testing.T) {
	for reason, spoil := range map[string]func(*controllertest.World, *v1.NodePool, *awsv1.EC2NodeClass){
		"NodeClassNotFound": func(_ *controllertest.World, pool *v1.NodePool, _ *awsv1.EC2NodeClass) {
			pool.Spec.Template.Spec.NodeClassRef.Name = "absent"
		},
		"NodeClassTerminating": func(_ *controllertest.World, _ *v1.NodePool, class *awsv1.EC2NodeClass) {
			class.DeletionTimestamp = new(metav1.Now())
		},
		"NodeClassReadinessUnknown": func(_ *controllertest.World, _ *v1.NodePool, class *awsv1.EC2NodeClass) { class.Generation++ },
		"SubnetsNotFound": func(w *controllertest.World, _ *v1.NodePool, class *awsv1.EC2NodeClass) {
			condition.SetFalse(class, v1.ConditionValidationSucceeded, "DependenciesNotReady", "", w.Time.Now())
			condition.SetFalse(class, "SubnetsReady", "SubnetsNotFound", "none", w.Time.Now())
		},
		"NodePoolValidationFailed": func(w *controllertest.World, pool *v1.NodePool, _ *awsv1.EC2NodeClass) {
			w.Settings.Gates.StaticCapacity, pool.Spec.Replicas = false, new(int64(1))
		},
	} {
		t.Run(reason, func(t *testing.T) {
			w := controllertest.New(t)
			w.Pool("web")
			r := newReconciler(w.Services)
			pool, class := reconciled(t, w, r).DeepCopy(), w.Cluster.Class("default").DeepCopy()
			if !condition.IsTrue(pool, v1.ConditionReady) {
				t.Fatalf("a good pool has %v", pool.Status.Conditions)
			}
			spoil(w, pool, class)
			w.Cluster.Observe(class)
			w.Must(w.Client.Update(t.Context(), pool))
			pool = reconciled(t, w, r)
			if !condition.IsFalse(pool, v1.ConditionReady) || snapshot.Cause(pool.Status.Conditions).Reason != reason {
				t.Errorf("the conditions are %v", pool.Status.Conditions)
			}
		})
	}
}

func TestResourcesLeaveOutNodesBeingRemoved(t *testing.T) {
	w := controllertest.New(t)
	w.Pool("web")
	for _, name := range []string{"a", "b", "leaving"} {
		w.Cluster.Observe(&v1.NodeClaim{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelNodePool: "web"}},
			Spec:       v1.NodeClaimSpec{NodeClassRef: v1.EC2NodeClassRef("default")},
			Status:     v1.NodeClaimStatus{Capacity: controllertest.Resources(4, 16)},
		})
	}
	w.Cluster.AssumeDeleted("leaving")
	status := reconciled(t, w, newReconciler(w.Services)).Status
	if _, listed := status.Resources[corev1.ResourceEphemeralStorage]; !listed || status.Nodes != 2 || status.Resources.Cpu().Value() != 8 {
		t.Errorf("the status is %v", status)
	}
}

func TestRegistrationVerdictOutlivesARestartButNotAnEdit(t *testing.T) {
	w := controllertest.New(t)
	w.Pool("web")
	requireStatus := func(pool *v1.NodePool, want metav1.ConditionStatus) {
		t.Helper()
		if got := condition.Get(pool, v1.ConditionNodeRegistrationHealthy); got.Status != want || !condition.IsTrue(pool, v1.ConditionReady) {
			t.Fatalf("the conditions are %v, want %s", pool.Status.Conditions, want)
		}
	}
	timeOut := func() {
		for _, name := range []string{"a", "b"} {
			claim, node := w.Node(name, "web", func(claim *v1.NodeClaim, node *corev1.Node) {
				claim.Finalizers, node.Finalizers = nil, nil
				condition.SetUnknown(claim, v1.ConditionRegistered, v1.ReasonNodeNotFound, "", w.Time.Now())
			})
			w.Delete(node)
			w.Time.Step(provisioning.RegistrationTimeout)
			w.Decide()
			w.Delete(claim)
		}
	}
	timeOut()
	requireStatus(reconciled(t, w, newReconciler(w.Services)), metav1.ConditionFalse)

	w.Restart()
	r := newReconciler(w.Services)
	pool := reconciled(t, w, r).DeepCopy()
	requireStatus(pool, metav1.ConditionFalse)

	timeOut()
	pool.Generation++
	w.Must(w.Client.Update(t.Context(), pool))
	requireStatus(reconciled(t, w, r), metav1.ConditionUnknown)
}

func TestTheRolloutColumnShowsAPause(t *testing.T) {
	for name, c := range map[string]struct {
		stored          *metav1.Condition
		paused, resumed string
	}{
		"no rollout": {paused: "True Paused: Paused", resumed: ""},
		"a rollout": {
			stored: &metav1.Condition{Status: metav1.ConditionTrue, Reason: v1.ReasonWave, Message: "1 of 3 nodes replaced"},
			paused: "True Wave: Paused; 1 of 3 nodes replaced", resumed: "True Wave: 1 of 3 nodes replaced",
		},
		"a halted rollout": {
			stored: &metav1.Condition{Status: metav1.ConditionFalse, Reason: v1.ReasonRolloutHalted, Message: "Halted"},
			paused: "False RolloutHalted: Paused; Halted", resumed: "False RolloutHalted: Halted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := controllertest.New(t)
			w.Pool("web", func(pool *v1.NodePool) {
				if c.stored != nil {
					condition.Set(pool, v1.ConditionRolloutHealthy, c.stored.Status, c.stored.Reason, c.stored.Message, w.Time.Now())
				}
			})
			r := newReconciler(w.Services)
			require := func(want string) {
				t.Helper()
				var got string
				if rollout := condition.Get(reconciled(t, w, r), v1.ConditionRolloutHealthy); rollout != nil {
					got = string(rollout.Status) + " " + rollout.Reason + ": " + rollout.Message
				}
				if got != want {
					t.Errorf("the condition is %q, want %q", got, want)
				}
			}
			w.Settings.PauseDisruption = true
			require(c.paused)
			require(c.paused)
			w.Settings.PauseDisruption = false
			require(c.resumed)
		})
	}
}
