package nodepool

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/test/servicestest"
)

// retiringWorld has the pool "web", which has one claim, and its class. Each has the annotations given.
func retiringWorld(t *testing.T, onPool, onClass map[string]string) (w *servicestest.World, wait func(time.Duration)) {
	w = servicestest.New(t)
	w.Pool("web", func(pool *v1.NodePool) { pool.Annotations = onPool })
	class := w.Cluster.Class("default").DeepCopy()
	class.Annotations = onClass
	w.Must(w.Client.Update(t.Context(), class))
	claim := &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{v1.LabelNodePool: "web"}, Finalizers: []string{v1.FinalizerTermination}}}
	claim.Spec.NodeClassRef = v1.EC2NodeClassRef("default")
	w.Create(claim)
	r := &retirement{svc: w.Services}
	return w, func(d time.Duration) {
		w.Must(r.round(t.Context()))
		w.Time.Step(d)
		w.Must(r.round(t.Context()))
	}
}

func TestARetirementEndsWhenNothingUsesTheObject(t *testing.T) {
	retiring := map[string]string{v1.AnnotationRetiring: "now"}
	w, wait := retiringWorld(t, retiring, retiring)
	wait(1000 * time.Hour)
	if w.Cluster.Pool("web") == nil || w.Cluster.Class("default") == nil || w.Cluster.Claim("a").DeletionTimestamp != nil {
		t.Fatal("something was forced without a drain timeout")
	}

	claim := w.Cluster.Claim("a").DeepCopy()
	claim.Finalizers = nil
	w.Must(w.Client.Update(t.Context(), claim))
	w.Must(w.Client.Delete(t.Context(), claim))
	w.Lagging = true
	w.Pool("unseen")
	w.Lagging = false
	wait(time.Second)
	if w.Cluster.Pool("web") != nil || w.Cluster.Class("default") == nil {
		t.Fatal("the empty pool should go, and the class stay for a pool that the cache does not show yet")
	}
	w.Must(w.Client.Delete(t.Context(), &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "unseen"}}))
	if wait(time.Second); w.Cluster.Class("default") != nil {
		t.Fatal("the unused class is still there")
	}
}

func TestADrainTimeoutDropsSchedulesFirstAndThenForces(t *testing.T) {
	w, wait := retiringWorld(t, map[string]string{v1.AnnotationRetiring: "now", v1.AnnotationDrainTimeout: "1m", eligibility.AnnotationWindows: "0 12 * * * for 1h"}, nil)
	if wait(time.Minute); w.Cluster.Pool("web").Annotations[eligibility.AnnotationRetireAnyTime] != "" {
		t.Fatal("the schedule was dropped early")
	}
	if wait(time.Second); w.Cluster.Pool("web").Annotations[eligibility.AnnotationRetireAnyTime] != "true" || w.Cluster.Claim("a").DeletionTimestamp != nil {
		t.Fatal("only the schedule should have been dropped")
	}
	wait(61 * time.Second)
	if claim := w.Cluster.Claim("a"); claim.DeletionTimestamp == nil || !model.AnnotatedTime(claim, v1.AnnotationTerminationTimestamp).Equal(w.Time.Now().Add(time.Minute)) {
		t.Fatalf("the claim should be deleted with a minute to go, and is %+v", claim.ObjectMeta)
	}
}

func TestAClassIsNotForcedFromUnderAPool(t *testing.T) {
	w, wait := retiringWorld(t, map[string]string{v1.AnnotationDeletionProtection: "true"}, map[string]string{v1.AnnotationRetiring: "now", v1.AnnotationDrainTimeout: "1s"})
	forced := func(edit func(*v1.NodePool)) bool {
		pool := w.Cluster.Pool("web").DeepCopy()
		edit(pool)
		w.Must(w.Client.Update(t.Context(), pool))
		wait(time.Hour)
		return w.Cluster.Claim("a").DeletionTimestamp != nil
	}
	if forced(func(pool *v1.NodePool) { pool.Spec.Template.Spec.NodeClassRef.Name = "other" }) {
		t.Fatal("a protected pool's node was forced")
	}
	if forced(func(pool *v1.NodePool) { pool.Annotations, pool.Spec.Template.Spec.NodeClassRef.Name = nil, "default" }) {
		t.Fatal("a node was forced although its pool still names the class")
	}
	if !forced(func(pool *v1.NodePool) { pool.Spec.Template.Spec.NodeClassRef.Name = "other" }) {
		t.Fatal("the drain timeout had no effect")
	}
}
