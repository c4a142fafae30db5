package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

func TestNodesShrinkWithTheirLoadAndGoWhenEmpty(t *testing.T) {
	s := quiet(t).scenario(t)
	s.pool("main", requiring(corev1.LabelInstanceTypeStable, "m5.large", "m5.2xlarge"), disrupting(v1.Disruption{ConsolidateAfter: "0s"}))
	// The large pod calls for a large node, and the small one then settles beside it.
	large := s.deploy("large", 1, "6", "1Gi")
	s.awaitRunning(1)
	small := s.deploy("small", 1, "500m", "1Gi")
	s.awaitRunning(2)
	old := *s.awaitClaim(v1.ConditionReady, v1.ConditionReady)
	h := s.record()

	s.scale(large, 0)
	s.awaitGone(old)
	s.awaitRunning(1)
	s.awaitEnd(h, old)
	if serving, _ := h.extremes(); serving < 1 {
		t.Error("the node was deleted before its replacement was Ready")
	}
	s.awaitEvent("ConsolidationFinished", "saved $0.2880 an hour")
	remaining := s.claims()
	consistently(t, 5*time.Second, "one small node to stay", func() error {
		if len(remaining) != 1 || remaining[0].Labels[corev1.LabelInstanceTypeStable] != "m5.large" {
			return fmt.Errorf("the claims are %v", remaining)
		}
		return s.kept(remaining...)
	})

	s.scale(small, 0)
	s.awaitGone(remaining...)
	s.awaitEvent("DisruptionTerminating", "Empty")
}
