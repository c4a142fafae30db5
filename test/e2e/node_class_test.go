package e2e

import (
	"fmt"
	"strings"
	"testing"

	ec2sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/instancetype"
)

const strictly = client.FieldValidation(metav1.FieldValidationStrict)

// awaitClass rereads a class until a condition has a status and, if one is given, a reason.
func (s *scenario) awaitClass(class *awsv1.EC2NodeClass, conditionType string, status metav1.ConditionStatus, reason string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("class %s to have %s=%s %s", class.Name, conditionType, status, reason), func() error {
		must(s.t, s.kube.Get(s.t.Context(), client.ObjectKeyFromObject(class), class))
		if found := condition.Get(class, conditionType); found == nil || found.Status != status || reason != "" && found.Reason != reason {
			return fmt.Errorf("its conditions are %v", class.Status.Conditions)
		}
		return nil
	})
}

func (s *scenario) awaitTags(instanceID string, want map[string]string) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint("the tags ", want), func() error {
		instance, _ := s.AWS.Instance(instanceID)
		for key, value := range want {
			if instance.Tags[key] != value {
				return fmt.Errorf("the instance has %v", instance.Tags)
			}
		}
		return nil
	})
}

func (s *scenario) accountHas(id string) bool {
	for _, resource := range s.AWS.Inventory() {
		if strings.HasSuffix(resource.ID, id) {
			return true
		}
	}
	return false
}

func TestNodeClassFromCreationToDeletion(t *testing.T) {
	s := shared(t).scenario(t)
	class := s.class(func(class *awsv1.EC2NodeClass) {
		class.Spec.Role, class.Spec.InstanceProfile = "KarpenterNodeRole-"+s.Name, ""
		class.Spec.Tags = map[string]string{"team": "a", "old": "x"}
		class.Spec.SubnetSelectorTerms = []awsv1.SubnetSelectorTerm{{Tags: map[string]string{"no": "match"}}}
	})
	s.awaitClass(class, awsv1.ConditionSubnetsReady, "False", "SubnetsNotFound")
	s.patch(class, `{"spec":{"subnetSelectorTerms":[{"tags":{"karpenter.sh/discovery":%q}}]}}`, s.Name)
	pool := s.pool("web", ofClass(class))
	s.deploy("web", 1, "1", "1Gi")
	s.awaitRunning(1)
	claim := s.claims()[0]
	id := s.instanceID(claim)
	s.awaitTags(id, map[string]string{"team": "a", "Name": s.nodes()[0].Name, "karpenter.sh/nodeclaim": claim.Name})

	s.patch(class, `{"spec":{"tags":{"team":"b","old":null,"Name":"web"}}}`)
	s.awaitTags(id, map[string]string{"team": "b", "old": "", "Name": "web"})
	eventually(t, "the class to record the real node", func() error {
		must(t, s.kube.Get(t.Context(), client.ObjectKeyFromObject(class), class))
		want := fmt.Sprintf(`"memory":%d`, s.nodes()[0].Status.Allocatable.Memory().Value())
		if observed := class.Annotations[instancetype.AnnotationObservedNodes]; !strings.Contains(observed, want) {
			return fmt.Errorf("%q lacks %s", observed, want)
		}
		return nil
	})
	if claims := s.claims(); len(claims) != 1 || claims[0].Name != claim.Name || condition.IsTrue(&claims[0], v1.ConditionDrifted) {
		t.Fatalf("the edit of tags disturbed the claims: %v", claims)
	}

	leftover, err := s.AWS.AddInterface(id)
	must(t, err)
	must(t, s.kube.Delete(t.Context(), class))
	s.awaitClass(class, "CleanedUp", "False", "WaitingOnNodeClaimTermination")
	profile := class.Status.InstanceProfile
	if !s.accountHas(profile) || !s.accountHas(leftover) {
		t.Fatalf("profile %s or interface %s is gone while the node runs", profile, leftover)
	}
	must(t, s.kube.Delete(t.Context(), pool))
	eventually(t, "the class, its profile and the leftover interface to go", func() error {
		err := s.kube.Get(t.Context(), client.ObjectKeyFromObject(class), class)
		if !apierrors.IsNotFound(err) || s.accountHas(profile) || s.accountHas(leftover) {
			return fmt.Errorf("class: %v, profile remains: %t, interface remains: %t", class.Status.Conditions, s.accountHas(profile), s.accountHas(leftover))
		}
		return nil
	})
}

func TestReservedNodeOutlivesItsReservation(t *testing.T) {
	s := shared(t).scenario(t)
	admin := ec2sdk.NewFromConfig(s.AWSConfig())
	made, err := admin.CreateCapacityReservation(t.Context(), &ec2sdk.CreateCapacityReservationInput{
		InstanceType: new("r5.2xlarge"), AvailabilityZone: new(s.AWS.Region() + "b"), InstanceCount: new(int32(1)),
		InstancePlatform: ec2types.CapacityReservationInstancePlatformLinuxUnix, InstanceMatchCriteria: ec2types.InstanceMatchCriteriaTargeted,
	})
	must(t, err)
	id := *made.CapacityReservation.CapacityReservationId
	class := s.class(func(class *awsv1.EC2NodeClass) {
		class.Spec.CapacityReservationSelectorTerms = []awsv1.CapacityReservationSelectorTerm{{ID: id}}
	})
	s.pool("web", ofClass(class), requiring(v1.LabelCapacityType, v1.CapacityTypeReserved, v1.CapacityTypeOnDemand), func(pool *v1.NodePool) {
		pool.Spec.Disruption.Budgets = []v1.Budget{{Nodes: "0"}}
	})
	s.deploy("web", 1, "1", "1Gi")
	s.awaitRunning(1)
	labelled := func(capacityType, reservation string) func() error {
		return func() error {
			for _, labels := range []map[string]string{s.claims()[0].Labels, s.nodes()[0].Labels} {
				if labels[corev1.LabelInstanceTypeStable] != "r5.2xlarge" || labels[v1.LabelCapacityType] != capacityType || labels[v1.LabelCapacityReservationID] != reservation {
					return fmt.Errorf("the labels are %v", labels)
				}
			}
			return nil
		}
	}
	must(t, labelled(v1.CapacityTypeReserved, id)())
	_, err = admin.CancelCapacityReservation(t.Context(), &ec2sdk.CancelCapacityReservationInput{CapacityReservationId: &id})
	must(t, err)
	eventually(t, "the node to be on-demand", labelled(v1.CapacityTypeOnDemand, ""))
}
