package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

func TestALoadBalancersTargetOutlivesItsDeregistration(t *testing.T) {
	s := quiet(t).scenario(t)
	s.pool("main", onLargeNodes)
	_, old := s.occupy(1)
	const annotation = "service.beta.kubernetes.io/aws-load-balancer-"
	s.create(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.name, Name: "web", Annotations: map[string]string{
			annotation + "target-node-labels": scenarioKey + "=" + s.name, annotation + "target-group-attributes": "deregistration_delay.timeout_seconds=75",
		}},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Selector: app("web").MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}},
	})
	deleted := time.Now()
	must(t, s.kube.Delete(t.Context(), &old[0]))
	s.awaitEvent("AwaitingDeregistration", s.name+"/web")
	s.awaitGone(old...)
	if lived := time.Since(deleted); lived < 90*time.Second {
		t.Errorf("the instance was gone after %s, before its deregistration delay and the margin had passed", lived)
	}
}

func TestThePodsOfAnInstanceThatHasEndedAreDeleted(t *testing.T) {
	s := shared(t).scenario(t)
	s.pool("main", onLargeNodes)
	// Nothing else would end a pod that a drain leaves, short of Kubernetes' garbage collection of pods.
	s.deploy("web", 1, oneNodeCPU, "1Gi", func(spec *corev1.PodSpec) {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: v1.DisruptedTaint().Key, Operator: corev1.TolerationOpExists})
	})
	s.awaitReady(1)
	_, err := ec2.NewFromConfig(s.AWSConfig()).TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{s.instanceID(s.claims()[0])}})
	must(t, err)
	s.awaitEvent("Disrupted", "has ended")
	s.awaitReady(1)
}

// A test sets the condition as a person would, and the sandbox's kubelet leaves it alone.
func TestRepairReplacesANodeFirst(t *testing.T) {
	s := shared(t).scenario(t)
	s.pool("main", onLargeNodes)
	s.serve("solo", 1, oneNodeCPU, 5*time.Second)
	pods, old, node := s.watchAvailability(1), s.claims(), s.nodes()[0]
	s.patch(&node, `{"metadata":{"annotations":{%q:"true"}}}`, v1.AnnotationDoNotRepair)
	s.Kubectl(t, "", "patch", "node", node.Name, "--subresource=status", "--patch", fmt.Sprintf(
		`{"status":{"conditions":[{"type":"KernelReady","status":"False","reason":"Oops","lastTransitionTime":%q}]}}`, time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)))
	s.awaitEvent("NodeRepairBlocked", v1.AnnotationDoNotRepair)
	must(t, s.kept(old...))
	s.patch(&node, `{"metadata":{"annotations":{%q:null}}}`, v1.AnnotationDoNotRepair)
	s.awaitGone(old...)
	s.awaitReady(1)
	pods.require(t, map[string]int{"solo": 1})
}
