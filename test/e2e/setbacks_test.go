package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/kubelet"
)

// These disturb a whole cluster, so they take turns on one of their own. Its single controller runs
// without a lease, which would cost a quarter of a minute after each kill.
func TestMovesSurviveSetbacks(t *testing.T) {
	c := private(t, sandbox.Options{Cluster: awssim.Cluster{ZonalShift: true}}, `
  node_pools = {}
  controller = { replicas = 1, settings = { disable_leader_election = "true", enable_zonal_shift = "true" } }`)
	restart := func() {
		c.Controllers.HoldDown(true)
		c.Controllers.HoldDown(false)
	}

	t.Run("KilledAtEachStep", func(t *testing.T) {
		s := c.scenario(t)
		pool := s.pool("main", onLargeNodes)
		_, old := s.occupy(2)
		// The pod's slow end keeps the drain open long enough to be interrupted.
		for _, pod := range s.pods() {
			s.patch(&pod, `{"metadata":{"annotations":{%q:"3"}}}`, kubelet.AnnotationShutdownSeconds)
		}
		s.guard("web", 1)
		h := s.record()
		s.patch(pool, relabel)

		has := func(conditionType string) func(*v1.NodeClaim) bool {
			return func(claim *v1.NodeClaim) bool { return condition.Get(claim, conditionType) != nil }
		}
		fresh := func(conditionType string) func(*v1.NodeClaim) bool {
			return func(claim *v1.NodeClaim) bool {
				return claim.Labels["team"] == "payments" && condition.IsTrue(claim, conditionType)
			}
		}
		for _, step := range []struct {
			name    string
			reached func(*v1.NodeClaim) bool
		}{
			{"a node to be tainted", has(v1.ConditionDisruptionReason)},
			{"its replacement to be launched", fresh(v1.ConditionLaunched)},
			{"the replacement to be Ready", fresh(v1.ConditionReady)},
			{"the claim to be deleted", func(claim *v1.NodeClaim) bool { return claim.DeletionTimestamp != nil }},
			{"the drain to begin", has(v1.ConditionDrained)},
			{"the instance to be terminated", has(v1.ConditionInstanceTerminating)},
		} {
			for deadline := time.Now().Add(patience); !h.saw(step.reached); time.Sleep(5 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatal("gave up waiting for", step.name)
				}
			}
			restart()
		}
		s.requireRolled(h, old...)
		s.awaitUntainted(2)
	})

	t.Run("ReplacementNeverArrives", func(t *testing.T) {
		s := c.scenario(t)
		pool := s.pool("main", onLargeNodes)
		_, old := s.occupy(1)
		pod := s.pods()[0]
		must(t, c.AWS.FailBoots(awssim.BootFailure{InstanceType: "*", Hang: true, Count: 1}))
		s.patch(pool, relabel)

		s.awaitEvent("DisruptionWaitingReadiness", old[0].Name)
		consistently(t, 10*time.Second, "the pod to stay while the replacement hangs", func() error {
			if pods := s.pods(); len(pods) != 1 || pods[0].UID != pod.UID {
				return errors.New("it was evicted")
			}
			return s.kept(old...)
		})
		var hung v1.NodeClaim
		eventually(t, "the replacement to have its instance", func() error {
			for _, hung = range s.claims() {
				if hung.Name != old[0].Name && condition.IsTrue(&hung, v1.ConditionLaunched) {
					return nil
				}
			}
			return errors.New("it has none")
		})
		// This stands in for the ten minutes after which the controller would give up by itself.
		must(t, s.kube.Delete(t.Context(), &hung))
		s.awaitEvent("DisruptionAbandoned", hung.Name)
		must(t, s.kept(old...))
		s.awaitGone(old[0], hung)
		s.awaitRunning(1)
		s.awaitUntainted(1)
	})

	t.Run("NewImageDuringAZonalShift", func(t *testing.T) {
		s := c.scenario(t)
		s.pool("main", onLargeNodes)
		_, old := s.occupy(1)
		h, zone := s.record(), old[0].Labels[corev1.LabelTopologyZone]
		must(t, c.AWS.ShiftZone(awssim.ZonalShift{Cluster: c.Name, Zone: zone, Seconds: 3600}))
		c.AWS.ReleaseImages()
		c.Kubectl(t, "", "annotate", "ec2nodeclass", "default", "joiner.dev/image-soak=0s")
		restart() // sooner than its next look at either

		s.awaitEvent("ZonalShiftActive", zone)
		s.awaitClaim(v1.ConditionDrifted, drift.ReasonImage)
		s.awaitEvent("DisruptionBlocked", "a zonal shift")
		must(t, s.kept(old...))

		must(t, c.AWS.ShiftZone(awssim.ZonalShift{Cluster: c.Name, Zone: zone}))
		s.awaitEvent("ZonalShiftCleared", zone)
		s.requireRolled(h, old...)
		if image := s.claims()[0].Status.ImageID; image == old[0].Status.ImageID {
			t.Errorf("the replacement runs %s too", image)
		}
	})
}

// awaitUntainted waits for exactly count nodes, none of which shows a trace of a move.
func (s *scenario) awaitUntainted(count int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%d nodes with only the pool's taint", count), func() error {
		nodes := s.nodes()
		if len(nodes) != count || len(s.claims()) != count || slices.ContainsFunc(nodes, func(node corev1.Node) bool { return len(node.Spec.Taints) != 1 }) {
			return fmt.Errorf("there are %d nodes and %d claims", len(nodes), len(s.claims()))
		}
		return nil
	})
}
