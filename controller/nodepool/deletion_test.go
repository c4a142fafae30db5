package nodepool

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/test/servicestest"
)

func TestADeletedPoolIsHeldUntilItsServingNodesHaveGone(t *testing.T) {
	w := servicestest.New(t)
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
	claims := map[string]*v1.NodeClaim{}
	for _, name := range []string{"serving", "booting", "orphan"} {
		claim := &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelNodePool: "web"}}}
		if name != "orphan" {
			claim.OwnerReferences = []metav1.OwnerReference{{Kind: "NodePool", Name: "web", UID: w.Cluster.Pool("web").UID}}
		}
		claim.Spec.NodeClassRef = v1.EC2NodeClassRef("default")
		w.Create(claim)
		claims[name] = claim
	}
	serving := claims["serving"]
	serving.Status.ProviderID, serving.Status.NodeName = "aws:///a/i-1", "serving"
	condition.SetTrue(serving, v1.ConditionInitialized, w.Time.Now())
	w.Must(w.Client.Status().Update(t.Context(), serving))
	w.Cluster.Observe(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "serving"}, Spec: corev1.NodeSpec{ProviderID: serving.Status.ProviderID},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
	if !held() || len(w.Cluster.Claims()) != 3 {
		t.Fatal("a pool with nodes is not held, or has lost one")
	}

	w.Must(w.Client.Delete(t.Context(), w.Cluster.Pool("web").DeepCopy()))
	if !held() || w.Cluster.Claim("booting") != nil || len(w.Cluster.Claims()) != 2 {
		t.Fatalf("the deleted pool should be held and lose only its booting claim, and has %d", len(w.Cluster.Claims()))
	}
	w.Must(w.Client.Delete(t.Context(), serving))
	if held() || w.Cluster.Claim("orphan") == nil {
		t.Fatal("the pool is still held, or took a claim that it does not own")
	}
}
