package state

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/snapshot"
)

func noTypes(*awsv1.EC2NodeClass) model.Pool { return model.Pool{} }

func newClaim(name, providerID string) *v1.NodeClaim {
	return &v1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.NodeClaimSpec{NodeClassRef: v1.EC2NodeClassRef("default")},
		Status:     v1.NodeClaimStatus{ProviderID: providerID},
	}
}

func newNode(name, providerID string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID}}
}

func TestAssumedClaimLeavesNoGhost(t *testing.T) {
	state := NewState(clock.RealClock{}, noTypes)
	state.Assume(newClaim("a", ""))
	state.AssumeDeleted("a")
	if nodes := state.Snapshot().Nodes; len(nodes) != 1 || !nodes[0].Removing || len(state.Unconfirmed(0)) != 1 {
		t.Fatalf("the nodes are %v", nodes)
	}
	state.Observe(newClaim("a", "id-1"))
	if state.Retract("a"); state.ClaimByProviderID("id-1") == nil {
		t.Fatal("a claim that the informer has shown was retracted")
	}
	state.Forget(newClaim("a", ""))
	if len(state.Claims())+len(state.Unconfirmed(0))+len(state.claims.index)+len(state.deleted) > 0 {
		t.Errorf("something is left: %v %v", state.claims, state.deleted)
	}
}

func TestHeartbeatsAreNotAnnounced(t *testing.T) {
	state := NewState(clock.RealClock{}, noTypes)
	announced := 0
	state.Listen(func(_, _ client.Object) { announced++ })
	report := func(version string, status corev1.ConditionStatus) int {
		node := newNode("n", "")
		node.ResourceVersion = version
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastHeartbeatTime: metav1.Now()}}
		if _, err := snapshot.Trim(node); err != nil {
			t.Fatal(err)
		}
		state.Observe(node)
		return announced
	}
	first := report("1", corev1.ConditionTrue)
	if report("2", corev1.ConditionTrue) != first || state.Node("n").ResourceVersion != "2" {
		t.Error("a heartbeat was announced, or was not stored")
	}
	if report("3", corev1.ConditionFalse) == first {
		t.Error("a change of status was not announced")
	}
}

func BenchmarkSnapshotOf10000Pods(b *testing.B) {
	state := NewState(clock.RealClock{}, noTypes)
	for n := range 500 {
		name := fmt.Sprint("node-", n)
		state.Observe(newClaim(name, name), newNode(name, name))
		for p := range 20 {
			state.Observe(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, "-", p)}, Spec: corev1.PodSpec{NodeName: name}})
		}
	}
	for b.Loop() {
		state.Snapshot()
	}
}
