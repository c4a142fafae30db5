package nodeclaim

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
)

func (w *world) collect(s *collector, after time.Duration) {
	w.t.Helper()
	w.Time.Step(after)
	w.Must(s.round(w.t.Context()))
}

// busyStray adds an instance with no claim, whose node runs a pod.
func (w *world) busyStray(pool string) *ec2.Instance {
	instance := w.addInstance()
	instance.Tags[v1.LabelNodePool] = pool
	w.join(instance.ID, func(node *corev1.Node) {
		node.Spec.Taints = nil
		node.Labels = map[string]string{v1.LabelRegistered: "true", v1.LabelNodePool: pool, corev1.LabelTopologyZone: "zone-a", corev1.LabelHostname: instance.ID}
		node.Annotations = map[string]string{v1.AnnotationNodePoolHash: "as launched"}
	})
	w.Create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: instance.ID}, Spec: corev1.PodSpec{NodeName: instance.ID}})
	return instance
}

func TestLeakedInstanceIsTerminated(t *testing.T) {
	w := newWorld(t)
	s, leaked := newCollector(w.Services, w), w.addInstance()
	if w.collect(s, minStrayAge-time.Second); leaked.Gone() {
		t.Fatal("it had no time to be recorded")
	}
	if w.collect(s, time.Second); !leaked.Gone() {
		t.Error("it still runs")
	}
}

func TestCollectionBelievesTheAPIServerOverTheCache(t *testing.T) {
	w := newWorld(t)
	w.newClaim()
	w.Lagging = true
	w.pass(0)
	hidden := w.busyStray("gone")
	w.collect(newCollector(w.Services, w), time.Hour)
	if w.instances["i-0"].Gone() || hidden.Gone() {
		t.Error("an instance was terminated on the word of a stale cache")
	}
}

func TestBusyStrayIsAdopted(t *testing.T) {
	w := newWorld(t)
	w.Pool("tainted", func(pool *v1.NodePool) { pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{startupTaint} })
	s, stray := newCollector(w.Services, w), w.busyStray("tainted")
	w.collect(s, time.Minute)
	w.collect(s, time.Minute)
	claim := w.pass(0)
	w.requireReason(claim, v1.ConditionReady, v1.ConditionReady)
	if len(w.Cluster.Claims()) != 1 || w.launches != 0 || stray.Gone() || claim.Status.ProviderID != stray.ProviderID() {
		t.Fatalf("after %d launches the claims are %v", w.launches, w.Cluster.Claims())
	}
	if claim.Annotations[v1.AnnotationNodePoolHash] != "as launched" || claim.Labels[corev1.LabelTopologyZone] != "zone-a" || claim.Labels[corev1.LabelHostname] != "" {
		t.Errorf("the claim's metadata is %v", claim.ObjectMeta)
	}
	if node := w.Cluster.Node(stray.ID); model.HasTaint(node, startupTaint) || len(node.OwnerReferences) != 1 || len(node.Finalizers) != 1 {
		t.Errorf("the node is %v", node)
	}
}

func TestBusyStraysWithoutAPoolAreDrainedInTurn(t *testing.T) {
	w := newWorld(t)
	s, strays := newCollector(w.Services, w), []*ec2.Instance{w.busyStray("gone"), w.busyStray("gone")}
	requireDraining := func(want int, when string) {
		t.Helper()
		draining := 0
		for _, stray := range strays {
			if stray.Gone() {
				t.Fatalf("%s: an instance was terminated with its pod", when)
			}
			if leaving(w.Cluster.Node(stray.ID)) {
				draining++
			}
		}
		if draining != want {
			t.Fatalf("%s: %d nodes are draining, want %d", when, draining, want)
		}
	}
	w.collect(s, time.Minute)
	requireDraining(0, "while the pool may come back")
	w.RequireEvent("NodeClaimMissing", "To keep it, create NodePool gone")
	w.collect(s, poolTimeout)
	w.collect(s, poolTimeout)
	requireDraining(1, "after that")
}
