package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

func TestAScaleDownEmptiesTheNodeThatHoldsLeast(t *testing.T) {
	s := shared(t).scenario(t)
	s.pool("main", requiring(corev1.LabelInstanceTypeStable, "m5.large"), requiring(corev1.LabelTopologyZone, "us-east-1a"),
		disrupting(v1.Disruption{ConsolidationPolicy: v1.ConsolidationPolicyWhenEmpty, ConsolidateAfter: "0s"}))
	// Two nodes are full with three pods each, and the third gets one, which Kubernetes by itself would delete last.
	web := s.deploy("web", 6, "500m", "1Gi")
	s.awaitRunning(6)
	full := s.claims()
	s.scale(web, 7)
	s.awaitRunning(7)
	eventually(t, "the lone pod to come first", func() error {
		for _, pod := range s.pods() {
			if pod.Annotations[corev1.PodDeletionCost] == "-7" && pod.Spec.NodeName != full[0].Status.NodeName && pod.Spec.NodeName != full[1].Status.NodeName {
				return nil
			}
		}
		return fmt.Errorf("no pod on the third of %d nodes has the lowest cost", len(s.claims()))
	})

	s.scale(web, 6)
	s.awaitEvent("DisruptionTerminating", "Empty")
	if err := s.kept(full...); err != nil {
		t.Error(err)
	}
}

func TestThePodsOfAMixedBurstAreNominatedToTheirNodes(t *testing.T) {
	s := quiet(t).scenario(t)
	// The pods wait until there is a pool, so that they are one batch.
	s.deploy("cache", 14, "500m", "4Gi")
	s.deploy("web", 14, "500m", "512Mi")
	s.awaitEvent("FailedScheduling", "")
	s.pool("main", requiring(corev1.LabelInstanceTypeStable, "c5.xlarge", "r5.xlarge"), requiring(corev1.LabelTopologyZone, "us-east-1a"))
	s.awaitRunning(28)

	nominated, landed := 0, 0
	for _, pod := range s.pods() {
		if node := pod.Annotations[model.AnnotationNominated]; node != "" {
			if nominated++; node == pod.Spec.NodeName {
				landed++
			}
		}
	}
	// The scheduler drops the nomination of a pod that it tries a moment too early.
	if nominated < 20 || 2*landed <= nominated {
		t.Errorf("%d pods were nominated, and %d of them run where they were", nominated, landed)
	}
}
