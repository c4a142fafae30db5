package nodepool

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/test/controllertest"
)

func TestADeletedPoolIsHeldUntilItsServingNodesHaveGone(t *testing.T) {
	w := controllertest.New(t)
	w.Pool("web")
	held := func() bool {
		t.Helper()
		_, err := deletion{w.Services}.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKey{Name: "web"}})
		w.Must(err)
		pool := &v1.NodePool{}
		w.Must(client.IgnoreNotFound(w.Reader.Get(t.Context(), client.ObjectKey{Name: "web"}, pool)))
		return slices.Contains(pool.Finalizers, v1.FinalizerRetirement)
	}
	if held() {
		t.Fatal("a pool without nodes is held")
	}
	serving, _ := w.Node("serving", "web", func(claim *v1.NodeClaim, _ *corev1.Node) {
		claim.OwnerReferences = []metav1.OwnerReference{{Kind: "NodePool", Name: "web", UID: w.Cluster.Pool("web").UID}}
	})
	w.Node("orphan", "web")
	if !held() {
		t.Fatal("a pool with nodes is not held")
	}
	w.Delete(w.Cluster.Pool("web").DeepCopy())
	if !held() {
		t.Fatal("the deleted pool is not held for its node")
	}
	w.Delete(serving)
	if held() {
		t.Fatal("the pool is still held, for a claim that it does not own")
	}
}
