package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
)

func TestDriftReplacesNodesFirstAndWithinBudget(t *testing.T) {
	t.Parallel()
	type setup struct {
		*scenario
		pool  *v1.NodePool
		class *awsv1.EC2NodeClass
		old   []v1.NodeClaim
	}
	for name, test := range map[string]struct {
		nodes  int
		reason string
		edit   func(setup)
	}{
		"Pool": {2, drift.ReasonNodePool, func(s setup) {
			s.patch(s.pool, relabel)
		}},
		"Requirements": {1, drift.ReasonRequirements, func(s setup) {
			s.patch(s.pool, `{"spec":{"template":{"spec":{"requirements":[{"key":%q,"operator":"In","values":["c5.large"]}]}}}}`, corev1.LabelInstanceTypeStable)
		}},
		"Class": {1, drift.ReasonNodeClass, func(s setup) {
			s.patch(s.class, `{"spec":{"kubelet":{"maxPods":20}}}`)
		}},
		"Subnet": {1, drift.ReasonSubnet, func(s setup) {
			instance, _ := s.AWS.Instance(s.instanceID(s.old[0]))
			var standard awsv1.EC2NodeClass
			must(s.t, s.kube.Get(s.t.Context(), client.ObjectKeyFromObject(s.class), &standard))
			other := slices.IndexFunc(standard.Status.Subnets, func(subnet awsv1.Subnet) bool { return subnet.ID != instance.SubnetID })
			s.patch(s.class, `{"spec":{"subnetSelectorTerms":[{"id":%q}]}}`, standard.Status.Subnets[other].ID)
		}},
		"SecurityGroup": {1, drift.ReasonSecurityGroup, func(s setup) {
			api := ec2.NewFromConfig(s.AWSConfig())
			instance, _ := s.AWS.Instance(s.instanceID(s.old[0]))
			subnets, err := api.DescribeSubnets(s.t.Context(), &ec2.DescribeSubnetsInput{SubnetIds: []string{instance.SubnetID}})
			must(s.t, err)
			group, err := api.CreateSecurityGroup(s.t.Context(), &ec2.CreateSecurityGroupInput{GroupName: &s.name, Description: &s.name, VpcId: subnets.Subnets[0].VpcId})
			must(s.t, err)
			s.patch(s.class, `{"spec":{"securityGroupSelectorTerms":[{"id":%q}]}}`, *group.GroupId)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := setup{scenario: shared(t).scenario(t)}
			s.class = s.scenario.class()
			s.pool = s.scenario.pool("main", onLargeNodes, ofClass(s.class))
			_, s.old = s.occupy(test.nodes)
			h := s.record()
			test.edit(s)
			s.requireRolled(h, s.old...)
			if reasons := h.reasons(v1.ConditionDrifted); !slices.Equal(reasons, []string{test.reason}) {
				t.Errorf("the claims drifted for %v, want %s", reasons, test.reason)
			}
			if launched := s.launched(s.pool); launched != 2*test.nodes {
				t.Errorf("%d instances were launched for %d nodes and their replacements", launched, test.nodes)
			}
		})
	}
}

func TestHarmlessEditsAndForeignHashesReplaceNoNode(t *testing.T) {
	s := shared(t).scenario(t)
	class := s.class(func(class *awsv1.EC2NodeClass) {
		class.Spec.Kubelet = &awsv1.KubeletConfiguration{SystemReserved: map[string]string{"memory": "1Gi"}}
	})
	pool := s.pool("main", onLargeNodes, ofClass(class), func(pool *v1.NodePool) {
		pool.Annotations = map[string]string{drift.AnnotationLabelsInPlace: "true"}
		pool.Spec.Template.Metadata.Annotations = map[string]string{"example.com/old": "yes"}
	})
	_, old := s.occupy(1)
	h := s.record()

	s.patch(class, `{"spec":{"tags":{"Name":"renamed"},"kubelet":{"systemReserved":{"memory":"1024Mi"}}}}`)
	s.patch(pool, `{"spec":{"template":{"metadata":{"labels":{"team":"payments"},"annotations":{"example.com/old":null,"example.com/new":"yes"}},"spec":{"expireAfter":"43200m"}}}}`)
	eventually(t, "the edits to reach the running node", func() error {
		node := s.nodes()[0]
		instance, _ := s.AWS.Instance(s.instanceID(old[0]))
		if node.Annotations["example.com/new"] != "yes" || node.Annotations["example.com/old"] != "" || node.Labels["team"] != "payments" || instance.Tags["Name"] != "renamed" {
			return fmt.Errorf("it has annotations %v, labels %v and tags %v", node.Annotations, node.Labels, instance.Tags)
		}
		return nil
	})

	const foreign = `{"metadata":{"annotations":{%q:"123",%q:%q}}}`
	s.patch(pool, foreign, v1.AnnotationNodePoolHash, v1.AnnotationNodePoolHashVersion, "v3")
	s.patch(&old[0], foreign, v1.AnnotationNodePoolHash, v1.AnnotationNodePoolHashVersion, "v3")
	s.patch(&old[0], foreign, v1.AnnotationNodeClassHash, v1.AnnotationNodeClassHashVersion, "v5")
	eventually(t, "the claim to carry its parents' hashes again", func() error {
		must(t, errors.Join(s.kube.Get(t.Context(), client.ObjectKeyFromObject(pool), pool), s.kube.Get(t.Context(), client.ObjectKeyFromObject(class), class)))
		claim := s.claims()[0]
		for key, parent := range map[string]client.Object{
			v1.AnnotationNodePoolHash: pool, v1.AnnotationNodePoolHashVersion: pool, v1.AnnotationNodeClassHash: class, v1.AnnotationNodeClassHashVersion: class,
		} {
			if got, want := claim.Annotations[key], parent.GetAnnotations()[key]; got != want || slices.Contains([]string{"", "123", "v3", "v5"}, got) {
				return fmt.Errorf("%s is %q on the claim and %q on its parent", key, got, want)
			}
		}
		return nil
	})
	consistently(t, 5*time.Second, "the node to stay", func() error { return s.kept(old...) })
	if reasons := h.reasons(v1.ConditionDrifted); len(reasons) > 0 {
		t.Errorf("the claim drifted for %v", reasons)
	}
}

func TestDriftWaitsForEveryProtection(t *testing.T) {
	s := shared(t).scenario(t)
	pool := s.pool("main", onLargeNodes, frozen)
	_, old := s.occupy(1)
	pod, node := s.pods()[0], s.nodes()[0]
	s.patch(&node, protect, `"true"`)
	s.patch(&pod, protect, `"true"`)
	pdb := s.pin()
	s.patch(pool, relabel)

	for _, step := range []struct {
		cause string
		lift  func()
	}{
		{"the node is annotated", func() { s.patch(&node, protect, "null") }},
		{"pod " + s.name + "/" + pod.Name + " is annotated", func() { s.patch(&pod, protect, "null") }},
		{"PodDisruptionBudget " + s.name + "/web", func() { must(t, s.kube.Delete(t.Context(), pdb)) }},
		{"allows no disruption for the reason Drifted", func() { s.patch(pool, `{"spec":{"disruption":{"budgets":[{"nodes":"1"}]}}}`) }},
	} {
		s.awaitEvent("DisruptionBlocked", step.cause)
		if claims := s.claims(); len(claims) != 1 || claims[0].DeletionTimestamp != nil || condition.Get(&claims[0], v1.ConditionDisruptionReason) != nil {
			t.Fatalf("a move began although %s: %v", step.cause, claims)
		}
		step.lift()
	}
	s.awaitGone(old...)
	s.awaitRunning(1)
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	expiring := func(after v1.Duration) func(*v1.NodePool) {
		return func(pool *v1.NodePool) { pool.Spec.Template.Spec.ExpireAfter = after }
	}
	t.Run("RotatesAhead", func(t *testing.T) {
		s := shared(t).scenario(t)
		// Half of this is the time to act in, which must outlast a slow round and a back-off on busy cores.
		s.pool("main", onLargeNodes, expiring("4m"))
		s.deploy("web", 1, oneNodeCPU, "1Gi")
		h := s.record()
		first := *s.awaitClaim(v1.ConditionReady, v1.ConditionReady)
		s.awaitGone(first)
		s.awaitEnd(h, first)
		if reasons := h.reasons(v1.ConditionDisruptionReason); len(reasons) == 0 {
			t.Error("the node reached its deadline with no attempt to replace it first")
		}
		s.awaitRunning(1)
	})
	t.Run("DeadlineIsHard", func(t *testing.T) {
		s := shared(t).scenario(t)
		s.pool("main", onLargeNodes, expiring("40s"), frozen)
		s.deploy("web", 1, oneNodeCPU, "1Gi")
		first := *s.awaitClaim(v1.ConditionLaunched, v1.ConditionLaunched)
		s.awaitGone(first)
		if lived := time.Since(first.CreationTimestamp.Time); lived < 40*time.Second {
			t.Errorf("the node lived only %s, against a budget of 0", lived)
		}
		s.awaitEvent("DisruptionTerminating", "expireAfter of 40s")
	})
}
