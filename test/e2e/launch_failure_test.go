package e2e

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox/awssim"
)

// Faults here are set on instance families that no other test uses, so the sandbox can be shared.

func (s *scenario) requireAllOn(pool *v1.NodePool) {
	s.t.Helper()
	for _, node := range s.nodes() {
		if node.Labels[v1.LabelNodePool] != pool.Name {
			s.t.Errorf("node %s is of pool %s, want %s", node.Name, node.Labels[v1.LabelNodePool], pool.Name)
		}
	}
}

func TestFailingPoolGivesWay(t *testing.T) {
	c := shared(t)
	for name, test := range map[string]struct {
		family string
		fault  func(types string) error
		// The failing pool must be told so, in an event of this reason that quotes EC2.
		reason, quote string
	}{
		"shortage": {"m5n", func(types string) error {
			return c.AWS.FailLaunches(awssim.LaunchFailure{InstanceType: types})
		}, "InsufficientCapacityError", "InsufficientInstanceCapacity"},
		"refusal": {"r5n", func(types string) error {
			return c.AWS.FailLaunches(awssim.LaunchFailure{InstanceType: types, Code: "InvalidParameterCombination", Message: "not with this image"})
		}, "LaunchFailed", "not with this image"},
		"death at boot": {"c5n", func(types string) error {
			return c.AWS.FailBoots(awssim.BootFailure{InstanceType: types})
		}, "InstanceLost", "InvalidKMSKey"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := c.scenario(t)
			must(t, test.fault(test.family+".*"))
			preferred := s.pool("preferred", weighing(100), ofClass(s.class()), requiring(v1.LabelInstanceFamily, test.family))
			fallback := s.pool("fallback", weighing(10))
			s.deploy("web", 4, "1", "1Gi")

			s.awaitRunning(4)
			s.requireAllOn(fallback)
			s.awaitEvent(test.reason, test.quote)
			if launched := s.launched(preferred); launched > 8 {
				t.Errorf("%d instances were bought from the failing pool", launched)
			}
		})
	}
}

func TestStuckClaimHoldsUpNothing(t *testing.T) {
	s := shared(t).scenario(t)
	must(t, s.AWS.FailBoots(awssim.BootFailure{InstanceType: "m5zn.*", Hang: true}))
	pool := s.pool("mixed", requiring(v1.LabelInstanceFamily, "m5zn", "m5"))
	on := func(family string) func(*corev1.PodSpec) {
		return func(pod *corev1.PodSpec) { pod.NodeSelector[v1.LabelInstanceFamily] = family }
	}
	s.deploy("stuck", 1, "1", "1Gi", on("m5zn"))
	s.awaitEvent("Nominated", "nodeclaim/"+pool.Name)

	// A claim that comes and goes at once must leave no trace either.
	fleeting := &v1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: s.name + "-fleeting", Labels: s.own()},
		Spec:       v1.NodeClaimSpec{NodeClassRef: v1.EC2NodeClassRef("default"), Requirements: pool.Spec.Template.Spec.Requirements, Taints: pool.Spec.Template.Spec.Taints},
	}
	s.create(fleeting)
	must(t, s.kube.Delete(t.Context(), fleeting))

	s.deploy("free", 2, "1", "1Gi", on("m5"))
	s.awaitRunning(2)
}

func TestOverestimatedTypeGivesWay(t *testing.T) {
	s := shared(t).scenario(t)
	s.Nodes.ShrinkMemory(25, "c6i.large", "c7i.large", "c6id.large", "c6in.large")
	pool := s.pool("short", ofClass(s.class()), requiring(v1.LabelInstanceFamily, "c6i", "c7i", "c6id", "c6in"))
	s.deploy("tight", 1, "100m", "2800Mi")

	s.awaitRunning(1)
	if launched := s.launched(pool); launched != 2 {
		t.Errorf("%d instances were launched, want one that is too small and one larger", launched)
	}
	s.awaitEvent("NominationFailed", "of memory to allocate")
}

func TestOverestimateStopsLaunches(t *testing.T) {
	s := shared(t).scenario(t)
	s.Nodes.ShrinkMemory(25, "c5a.large", "c5ad.large", "c5d.large")
	pool := s.pool("short", ofClass(s.class()), requiring(v1.LabelInstanceFamily, "c5a", "c5ad", "c5d"), requiring(v1.LabelInstanceSize, "large"))
	s.deploy("tight", 1, "100m", "2800Mi")

	s.awaitEvent("FailedScheduling", pool.Name)
	consistently(t, 15*time.Second, "no more launches", func() error {
		if launched := s.launched(pool); launched != 1 {
			return fmt.Errorf("%d instances were launched", launched)
		}
		return nil
	})
}

// The test plays a scheduler with a rule that Joiner does not know.
func TestSchedulerThatDisagrees(t *testing.T) {
	s := shared(t).scenario(t)
	pool := s.pool("any")
	pod := s.barePod("picky", "1", "1Gi", func(pod *corev1.PodSpec) { pod.SchedulerName = "another" })
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "no node has a licence"}}
	must(t, s.kube.Status().Update(t.Context(), pod))

	s.awaitClaim(v1.ConditionLaunched, v1.ConditionLaunched)
	consistently(t, 30*time.Second, "the first node to be given its chance", func() error {
		if claims := s.claims(); len(claims) != 1 {
			return fmt.Errorf("there are %d claims", len(claims))
		}
		return nil
	})
	s.awaitEvent("NominationFailed", "no node has a licence")
	eventually(t, "another node to be tried", func() error {
		if launched := s.launched(pool); launched != 2 {
			return fmt.Errorf("%d instances were launched", launched)
		}
		return nil
	})
}
