package e2e

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox/awssim"
)

var onSpot = requiring(v1.LabelCapacityType, v1.CapacityTypeSpot)

// enqueue writes straight to the interruption queue.
func (s *scenario) enqueue(body string) {
	s.t.Helper()
	queues, err := sqs.NewFromConfig(s.AWSConfig()).ListQueues(s.t.Context(), &sqs.ListQueuesInput{})
	must(s.t, err)
	must(s.t, s.AWS.SendMessage(path.Base(queues.QueueUrls[0]), body))
}

func instanceEvent(detailType, id string) string {
	return fmt.Sprintf(`{"version":"0","source":"aws.ec2","detail-type":%q,"detail":{"instance-id":%q}}`, detailType, id)
}

func stateChange(id, state string) string {
	return fmt.Sprintf(`{"version":"0","source":"aws.ec2","detail-type":"EC2 Instance State-change Notification","detail":{"instance-id":%q,"state":%q}}`, id, state)
}

func TestASpotNoticeMovesPodsOnceTheyHaveRoom(t *testing.T) {
	s := quiet(t).scenario(t)
	s.pool("spot", onLargeNodes, onSpot, frozen)
	_, old := s.occupy(1)
	noticed := time.Now()

	must(t, s.AWS.InterruptSpot(awssim.Interruption{InstanceID: s.instanceID(old[0])}))
	var fresh v1.NodeClaim
	eventually(t, "a Ready replacement", func() error {
		// The pods are read first: if none was running then, the replacement must be Ready by now.
		stays := slices.ContainsFunc(s.pods(), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		for _, fresh = range s.claims() {
			if fresh.Name != old[0].Name && condition.IsTrue(&fresh, v1.ConditionReady) {
				return nil
			}
		}
		if waited := time.Since(noticed); !stays && waited < time.Minute {
			t.Fatalf("the pod was evicted %s after the notice, with nowhere to go", waited)
		}
		return errors.New("there is none")
	})
	s.awaitGone(old...)
	s.awaitRunning(1)
	s.awaitEvent("SpotInterrupted", "")
	offering := func(claim v1.NodeClaim) string {
		return claim.Labels[corev1.LabelInstanceTypeStable] + " in " + claim.Labels[corev1.LabelTopologyZone]
	}
	if offering(fresh) == offering(old[0]) {
		t.Errorf("the replacement is the interrupted offering again: %s", offering(fresh))
	}
}

func TestEachSignOfFailureReplacesTheNode(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		event, text string
		// forced failures do not wait for a PDB.
		forced bool
		cause  func(s *scenario, id, node string) error
	}{
		"Stopped": {"InstanceStopping", "", false, func(s *scenario, id, _ string) error { return s.AWS.StopInstance(id) }},
		// The Node's failure may give a dead instance away before EC2's notice does, and then there is no event.
		"Terminated": {"", "", true, func(s *scenario, id, _ string) error { return s.AWS.TerminateInstance(id) }},
		"Terminating": {"InstanceTerminating", "The instance is terminating", false, func(s *scenario, id, _ string) error {
			s.enqueue(stateChange(id, "shutting-down"))
			return nil
		}},
		"Maintenance": {"InstanceUnhealthy", "scheduled maintenance", false, func(s *scenario, id, _ string) error {
			return s.AWS.ScheduleMaintenance(awssim.Maintenance{InstanceID: id})
		}},
		"Reservation": {"CapacityReservationInstanceInterrupted", "", false, func(s *scenario, id, _ string) error {
			s.enqueue(instanceEvent("EC2 Capacity Reservation Instance Interruption Warning", id))
			return nil
		}},
		"StatusCheck": {"InstanceUnhealthy", "system status check", true, func(s *scenario, id, _ string) error {
			return s.AWS.FailStatusCheck(awssim.StatusFailure{InstanceID: id, Check: "system", SinceSeconds: 180})
		}},
		"Repair": {"NodeRepair", "KernelReady has been False", true, func(s *scenario, _, node string) error {
			return s.Nodes.SetCondition(node, "KernelReady", corev1.ConditionFalse, 31*time.Minute)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := shared(t).scenario(t)
			s.pool("main", onLargeNodes, frozen, func(pool *v1.NodePool) {
				if name == "Repair" { // Only this one keeps to budgets.
					pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "0", Reasons: []v1.DisruptionReason{v1.DisruptionReasonDrifted}}}
				}
			})
			_, old := s.occupy(1)
			if test.forced {
				s.pin()
			}
			must(t, test.cause(s, s.instanceID(old[0]), old[0].Status.NodeName))
			s.awaitGone(old...)
			if test.event != "" {
				s.awaitEvent(test.event, test.text)
			}
			eventually(t, "the pod to run on a new node", func() error {
				if pods := s.pods(); len(pods) != 1 || pods[0].Spec.NodeName == old[0].Status.NodeName {
					return errors.New("it is still bound to the old one")
				}
				return s.running(1)
			})
		})
	}
}

func TestRepairStopsWhenManyNodesFailTogether(t *testing.T) {
	s := shared(t).scenario(t)
	s.pool("main", onLargeNodes)
	_, old := s.occupy(2)
	for _, since := range []time.Duration{time.Minute, 31 * time.Minute} {
		// The Nodes are written one by one, so both must show the fault before either is due.
		for _, claim := range old {
			must(t, s.Nodes.SetCondition(claim.Status.NodeName, "StorageReady", corev1.ConditionFalse, since))
		}
		eventually(t, "both Nodes to report the fault", func() error {
			for _, node := range s.nodes() {
				if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == "StorageReady" }) {
					return fmt.Errorf("%s does not", node.Name)
				}
			}
			return nil
		})
	}
	s.awaitEvent("NodeRepairBlocked", "2 of the 2 nodes")
	must(t, s.kept(old...))

	must(t, s.Nodes.SetCondition(old[0].Status.NodeName, "StorageReady", corev1.ConditionTrue, 0))
	s.awaitGone(old[1])
	must(t, s.kept(old[0]))
}

func TestMessagesThatCallForNothingChangeNothing(t *testing.T) {
	s := shared(t).scenario(t)
	s.pool("spot", onLargeNodes, onSpot)
	_, old := s.occupy(1)
	id := s.instanceID(old[0])

	s.enqueue("not JSON, from " + s.name)
	s.enqueue(instanceEvent("EC2 Spot Instance Interruption Warning", "i-0123456789abcdef0"))
	s.enqueue(stateChange(id, "running"))
	s.enqueue(instanceEvent("EC2 Something New", id))
	must(t, s.AWS.RecommendRebalance(id))

	s.awaitEvent("SpotRebalanceRecommendation", "")
	eventually(t, "each to be reported", func() error {
		text, err := s.leaderMetrics(t)
		for _, series := range []string{`ignored_messages_total{cause="unparsable"}`, `ignored_messages_total{cause="foreign"}`, `received_messages_total{message_type="no_op"}`} {
			if err == nil && !strings.Contains(text, series) {
				return fmt.Errorf("there is no %s", series)
			}
		}
		if len(s.logLines("dropping an interruption message", s.name)) == 0 {
			return errors.New("the log does not show the unparsable message")
		}
		return err
	})
	consistently(t, 3*time.Second, "the node to stay", func() error { return s.kept(old...) })
}
