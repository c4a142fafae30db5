package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/bufferv1beta1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

func TestABufferKeepsANodeSpare(t *testing.T) {
	s := shared(t).scenario(t)
	// A node holds one pod, and would go as soon as it was empty.
	pool := s.pool("a", requiring(corev1.LabelInstanceTypeStable, "m5.large"), func(pool *v1.NodePool) {
		pool.Spec.Disruption = v1.Disruption{ConsolidateAfter: "0s", Budgets: []v1.Budget{{Nodes: "100%"}}}
	})
	nodes := func(want int) func() error {
		return func() error {
			if claims, joined := len(s.claims()), len(s.nodes()); claims != want || joined != want {
				return fmt.Errorf("there are %d claims and %d nodes", claims, joined)
			}
			return nil
		}
	}
	web := s.deploy("web", 0, "1", "1Gi")
	buffer := &bufferv1beta1.CapacityBuffer{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "spare"},
		Spec:       bufferv1beta1.CapacityBufferSpec{ScalableRef: &bufferv1beta1.ScalableRef{Kind: "Deployment", Name: web.Name}, Replicas: new(int32(1))},
	}
	s.create(buffer)
	s.awaitReason(buffer, bufferv1beta1.ConditionProvisioning, bufferv1beta1.ReasonFitsExistingCapacity)
	consistently(t, 40*time.Second, "the spare node to stay", nodes(1))
	spare := s.nodes()[0].Name

	s.scale(web, 1)
	s.awaitRunning(1)
	if pods := s.pods(); len(pods) != 1 || pods[0].Spec.NodeName != spare {
		t.Fatalf("want one pod on %s, got %v", spare, pods)
	}
	eventually(t, "another spare node", nodes(2))

	must(t, s.kube.Delete(t.Context(), buffer))
	eventually(t, "the spare node to go", nodes(1))
	if got := s.launched(pool); got != 2 {
		t.Errorf("%d nodes were launched, want 2", got)
	}
}
