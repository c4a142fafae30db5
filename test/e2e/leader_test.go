package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
)

func TestChangesOfLeader(t *testing.T) {
	c := private(t, sandbox.Options{}, quickRollouts)
	leader := func(t *testing.T) string {
		var pod string
		eventually(t, "a leader", func() error {
			process, err := c.Controllers.Leader(t.Context())
			pod = process.Pod
			return err
		})
		return pod
	}
	instances := func(pool *v1.NodePool) int {
		return len(slices.DeleteFunc(c.AWS.Instances(), func(instance awssim.Instance) bool { return instance.Tags[v1.LabelNodePool] != pool.Name }))
	}

	t.Run("Crash", func(t *testing.T) {
		s := c.scenario(t)
		pool := s.pool("capped", requiring(corev1.LabelInstanceTypeStable, "m5.large"), limited(corev1.ResourceCPU, "6"))
		// The leader dies with instances that it has paid for and never heard of.
		must(t, c.AWS.Inject(awssim.Fault{Action: "ec2:CreateFleet", Kind: awssim.LoseReply}))
		s.deploy("web", 5, "1500m", "1Gi")
		eventually(t, "a launch", func() error {
			if instances(pool) == 0 {
				return fmt.Errorf("there are %d claims", len(s.claims()))
			}
			return nil
		})
		must(t, c.Controllers.Kill(leader(t)))
		c.AWS.ClearFaults()

		s.awaitRunning(3)
		s.awaitEvent("FailedScheduling", "limit")
		consistently(t, 5*time.Second, "one instance a claim, within the limit", func() error {
			if claims, instances := len(s.claims()), instances(pool); claims != 3 || instances != 3 {
				return fmt.Errorf("there are %d claims and %d instances", claims, instances)
			}
			return nil
		})
	})

	t.Run("DuringMoves", func(t *testing.T) {
		moveSingleReplicas(t, func(t *testing.T) *cluster {
			t.Parallel()
			return c
		}, killLeaderAtEachPhase)
	})

	t.Run("Shutdown", func(t *testing.T) {
		s := c.scenario(t)
		s.pool("any")
		changes := s.follow(&coordinationv1.LeaseList{}, client.MatchingFields{metav1.ObjectNameField: "karpenter-leader-election"})
		c.Kubectl(t, "", "delete", "pod", "-n", metav1.NamespaceSystem, leader(t), "--wait=false")
		// A lease that merely ran out would pass straight from one holder to the next.
		for released, deadline := false, time.After(patience); !released; {
			select {
			case change := <-changes:
				lease, ok := change.Object.(*coordinationv1.Lease)
				if !ok {
					t.Fatalf("the watch ended with %v", change.Object)
				}
				released = ptr.Deref(lease.Spec.HolderIdentity, "") == ""
			case <-deadline:
				t.Fatal("the leader did not release its lease")
			}
		}
		s.deploy("web", 2, "1", "1Gi")
		s.awaitRunning(2)
	})

	t.Run("LostClaim", func(t *testing.T) {
		s := c.scenario(t)
		pool := s.pool("any")
		s.deploy("web", 1, "500m", "1Gi")
		s.awaitRunning(1)
		lost, node, pod := s.awaitClaim(v1.ConditionReady, v1.ConditionReady), s.nodes()[0], s.pods()[0]

		c.Controllers.HoldDown(true)
		s.patch(&node, `{"metadata":{"ownerReferences":null}}`)
		s.patch(lost, `{"metadata":{"finalizers":null}}`)
		must(t, s.kube.Delete(t.Context(), lost))
		c.Controllers.HoldDown(false)

		eventually(t, "a new claim for the same instance", func() error {
			if claims := s.claims(); len(claims) != 1 || claims[0].Status.ProviderID != lost.Status.ProviderID || !condition.IsTrue(&claims[0], v1.ConditionReady) {
				return fmt.Errorf("the claims are %v", claims)
			}
			return nil
		})
		if pods := s.pods(); len(pods) != 1 || pods[0].UID != pod.UID || instances(pool) != 1 {
			t.Errorf("the workload was disturbed: there are %d instances and the pods %v", instances(pool), pods)
		}
	})

	t.Run("Metrics", func(t *testing.T) {
		for _, process := range c.Controllers.Processes() {
			eventually(t, "only the leader to describe the cluster", func() error {
				text, err := c.Controllers.Scrape(t.Context(), process.Pod)
				if describes := strings.Contains(text, "karpenter_cluster_state_node_count"); err == nil && describes != (process.Pod == leader(t)) {
					return fmt.Errorf("%s describes it: %t", process.Pod, describes)
				}
				return err
			})
		}
	})
}
