package provisioning

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "joiner.dev/joiner/internal/api/v1"
)

func (w *world) scale(pool *v1.NodePool, replicas int64) {
	w.t.Helper()
	pool.Spec.Replicas = &replicas
	w.Must(w.Client.Update(w.t.Context(), pool))
	// The second pass must find nothing left to do.
	for range 2 {
		_, err := (&staticPools{svc: w.Services}).Reconcile(w.t.Context(), reconcile.Request{NamespacedName: types.NamespacedName{Name: pool.Name}})
		w.Must(err)
	}
}

func TestStaticPoolShedsItsLeastNeededNodesFirst(t *testing.T) {
	w := newWorld(t)
	pool := w.Pool("static")
	w.scale(pool, 5)
	claims := w.requireClaims(5, "at five replicas")
	protected, busy, quiet, empty, unlaunched := claims[0], claims[1], claims[2], claims[3], claims[4]
	for _, claim := range claims[:4] {
		w.boot(claim)
	}
	precious := w.pending("precious", 1, "1", "1Gi")[0]
	precious.Annotations = map[string]string{v1.AnnotationDoNotDisrupt: "true"}
	w.bind(protected.Name, precious)
	w.bind(busy.Name, w.pending("web", 3, "1", "1Gi")...)
	w.bind(quiet.Name, w.pending("web", 2, "1", "1Gi")...)

	for i, next := range []*v1.NodeClaim{unlaunched, empty, quiet, busy, protected} {
		w.scale(pool, int64(4-i))
		if slices.ContainsFunc(w.requireClaims(4-i, "after scaling down"), func(claim *v1.NodeClaim) bool { return claim.Name == next.Name }) {
			t.Fatalf("step %d removed another node than the least needed", i)
		}
	}
}

func TestStaticPoolCountsLeavingNodesAgainstItsLimit(t *testing.T) {
	w := newWorld(t)
	pool := w.Pool("static", limited(v1.ResourceNodes, "3"))
	w.scale(pool, 5)
	w.Must(w.Client.Delete(t.Context(), w.requireClaims(3, "at the limit")[0]))
	w.scale(pool, 5)
	w.requireClaims(2, "while one is terminating")
	w.RequireEvent("FailedScaling", "limit of 3 nodes")
}

func TestAPoolThatWasGivenReplicasShedsItsOlderNodesWithinItsBudget(t *testing.T) {
	w := newWorld(t)
	pool := w.Pool("static", func(pool *v1.NodePool) { pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "1"}} })
	w.scale(pool, 4)
	for _, claim := range w.requireClaims(4, "at four replicas") {
		w.boot(claim)
	}
	pool.CreationTimestamp.Time = w.Time.Now().Add(time.Minute)
	w.scale(pool, 1)
	w.requireClaims(3, "while one is terminating")
}
