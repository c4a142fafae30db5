package autoscaler

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/test/controllertest"
)

// Each change is made at the API server after the node was tainted, and the cache never hears of it.
func TestAMoveIsConfirmedAtTheAPIServer(t *testing.T) {
	type objects struct {
		*rig
		pool  *v1.NodePool
		other *v1.NodeClaim
		node  *corev1.Node
	}
	daemon := func(annotations map[string]string) *corev1.Pod {
		pod := running("agent", annotations)
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent"}}
		return pod
	}
	for name, test := range map[string]struct {
		change          func(objects)
		goes, tainted   bool
		reason, message string
	}{
		"nothing":        {func(objects) {}, true, true, "DisruptionTerminating", "Empty"},
		"protected pod":  {func(o objects) { o.Create(daemon(protection)) }, false, false, "ConsolidationRejected", "pod default/agent is annotated"},
		"protected node": {func(o objects) { o.update(o.node, func() { o.node.Annotations = protection }) }, false, false, "ConsolidationRejected", "the node is annotated"},
		"local volume":   {func(o objects) { o.Create(controllertest.LocalVolume("a")) }, false, false, "ConsolidationRejected", "local volume"},
		"PDB": {func(o objects) {
			o.Create(daemon(nil), &policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "all"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			})
		}, false, true, "DisruptionBlocked", "PodDisruptionBudget default/all"},
		"budget closed": {func(o objects) {
			o.update(o.pool, func() { o.pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "0"}} })
		}, false, false, "ConsolidationRejected", "allows no disruption"},
		"budget used by another": {func(o objects) { o.Delete(o.other) }, false, true, "DisruptionBlocked", "allows 1 at a time"},
	} {
		t.Run(name, func(t *testing.T) {
			o := objects{rig: newRig(t)}
			o.pool = o.Pool("web")
			var claim *v1.NodeClaim
			claim, o.node = o.Node("a", "web")
			o.other, _ = o.Node("b", "web", func(_ *v1.NodeClaim, node *corev1.Node) { node.Annotations = protection })
			o.run(1)
			if !o.Cluster.Fleet().Nodes[0].Removing {
				t.Error("the node of a move counts in its pool's resources")
			}
			o.Lagging = true
			test.change(o)
			o.run(8)
			o.Exists(o.node)
			goes, tainted := o.Deleted(claim), model.HasTaint(o.node, v1.DisruptedTaint())
			if goes != test.goes || tainted != test.tainted || tainted != condition.IsTrue(claim, v1.ConditionDisruptionReason) {
				t.Errorf("deleted: %t, tainted: %t, conditions: %v", goes, tainted, claim.Status.Conditions)
			}
			o.RequireEvent(test.reason, test.message)
		})
	}
}

func TestARemovalIsConfirmedAtTheAPIServer(t *testing.T) {
	longAgo := metav1.NewTime(time.Date(2029, 1, 1, 0, 0, 0, 0, time.UTC))
	expired := func(claim *v1.NodeClaim, _ *corev1.Node) {
		claim.Spec.ExpireAfter, claim.CreationTimestamp = "720h", longAgo
	}
	unhealthy := func(_ *v1.NodeClaim, node *corev1.Node) {
		node.Status.Conditions[0].Status, node.Status.Conditions[0].LastTransitionTime = corev1.ConditionUnknown, longAgo
	}
	volume := func(r drainRig) { r.Create(controllertest.LocalVolume("a")) }
	for name, test := range map[string]struct {
		cause  func(*v1.NodeClaim, *corev1.Node)
		change func(drainRig)
		goes   bool
	}{
		"expired":             {expired, func(drainRig) {}, true},
		"expired, a volume":   {expired, volume, false},
		"unhealthy":           {unhealthy, func(drainRig) {}, true},
		"unhealthy, a volume": {unhealthy, volume, false},
		"recovered": {unhealthy, func(r drainRig) {
			r.node.Status.Conditions[0].Status = corev1.ConditionTrue
			r.Must(r.Client.Status().Update(r.t.Context(), r.node))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newDrainRig(t, test.cause)
			r.Lagging = true
			test.change(r)
			r.run(3)
			if r.Deleted(r.claim) != test.goes {
				t.Errorf("the claim is deleted: %t", !test.goes)
			}
		})
	}
}

func TestNothingIsRemovedWhileItCannotBeReread(t *testing.T) {
	r := newDrainRig(t, func(claim *v1.NodeClaim, _ *corev1.Node) { claim.Spec.ExpireAfter = "1s" })
	r.Time.Step(time.Second)
	down := errors.New("the API server is down")
	r.Reader = interceptor.NewClient(r.Reader.(client.WithWatch), interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if _, pods := list.(*corev1.PodList); pods {
				return down
			}
			return c.List(ctx, list, options...)
		},
	})
	if result, err := r.autoscaler.iterate(t.Context(), t.Context()); !errors.Is(err, down) || r.Deleted(r.claim) || result.Wake.After(r.Time.Now().Add(time.Second)) {
		t.Errorf("got %v, the claim is deleted: %t, and the next step is at %s", err, r.Deleted(r.claim), result.Wake)
	}
}

func TestTheTaintOfADrainIsNeverLifted(t *testing.T) {
	r := newDrainRig(t, func(_ *v1.NodeClaim, node *corev1.Node) { model.SetTaint(node, v1.DisruptedTaint(), true) })
	cached := r.Cluster.Snapshot().Nodes
	r.Delete(r.claim)
	r.Must(r.autoscaler.executor.do(t.Context(), action.UnmarkDisrupted{Nodes: cached}))
	if !r.Exists(r.node) || !model.HasTaint(r.node, v1.DisruptedTaint()) {
		t.Error("the node of a deleted claim was opened to pods again")
	}
}

func TestARetiringObjectStaysForAUserThatTheCacheMisses(t *testing.T) {
	r := newRig(t)
	retiring := map[string]string{v1.AnnotationRetiring: "now"}
	web, class := r.Pool("web", func(pool *v1.NodePool) { pool.Annotations = retiring }), r.Cluster.Class("default").DeepCopy()
	r.update(class, func() { class.Annotations = retiring })
	var other *v1.NodePool
	r.unseen(func() { other = r.Pool("other") })
	r.run(3)
	if r.Exists(web) || !r.Exists(class) {
		t.Fatal("the empty pool should go, and the class stay for the other pool")
	}
	r.Delete(other)
	r.run(3)
	if r.Exists(class) {
		t.Error("the unused class is still there")
	}
	r.RequireEvent("Retired", "default")
}
