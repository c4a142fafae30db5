package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/image"
	"joiner.dev/joiner/sandbox/awssim"
)

func (s *scenario) awaitRollout(pool *v1.NodePool, reason string) {
	s.t.Helper()
	eventually(s.t, "the rollout to be "+reason, func() error {
		must(s.t, s.kube.Get(s.t.Context(), client.ObjectKeyFromObject(pool), pool))
		if c := condition.Get(pool, v1.ConditionRolloutHealthy); c == nil || c.Reason != reason {
			return fmt.Errorf("its condition is %v", c)
		}
		return nil
	})
}

// publishImage adds an image that the scenario's tag selects. Its date is later than that of any before.
func (s *scenario) publishImage(name, source string) string {
	s.t.Helper()
	time.Sleep(10 * time.Millisecond)
	copied, err := ec2.NewFromConfig(s.AWSConfig()).CopyImage(s.t.Context(), &ec2.CopyImageInput{
		Name: new(s.name + "-" + name), SourceImageId: &source, SourceRegion: new(s.AWS.Region()),
		TagSpecifications: []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeImage, Tags: []ec2types.Tag{{Key: new("pipeline"), Value: &s.name}}}},
	})
	must(s.t, err)
	return *copied.ImageId
}

func TestABadImageCostsAtMostTheCanary(t *testing.T) {
	t.Parallel()
	for _, fault := range []awssim.ImageFault{awssim.NeverJoins, awssim.TurnsNotReady, awssim.BreaksPods} {
		t.Run(string(fault), func(t *testing.T) {
			s := shared(t).scenario(t)
			var standard awsv1.EC2NodeClass
			must(t, s.kube.Get(t.Context(), client.ObjectKey{Name: "default"}, &standard))
			source := standard.Status.AMIs[slices.IndexFunc(standard.Status.AMIs, func(ami awsv1.AMI) bool { return strings.Contains(ami.Name, "x86_64-standard") })].ID
			good := s.publishImage("good", source)
			class := s.class(func(class *awsv1.EC2NodeClass) {
				class.Spec.AMIFamily, class.Spec.AMISelectorTerms = awsv1.AMIFamilyAL2023, []awsv1.AMISelectorTerm{{Tags: map[string]string{"pipeline": s.name}}}
			})
			pool := s.pool("main", onLargeNodes, ofClass(class), disrupting(v1.Disruption{ConsolidateAfter: v1.Never, Budgets: []v1.Budget{{Nodes: "100%"}}}))
			// Its pods take longer to start than the node that turns NotReady lasts.
			web := s.serve("web", 3, oneNodeCPU, 20*time.Second)
			pods := s.watchAvailability(3)

			bad := s.publishImage("bad", source)
			must(t, s.AWS.BreakImage(bad, fault))
			s.patch(class, `{"metadata":{"annotations":{%q:"0s"}}}`, image.AnnotationSoak)
			s.awaitRollout(pool, v1.ReasonImageRejected)
			s.awaitEvent("RolloutHalted", "new node")
			s.awaitEvent("ImageRejected", bad)
			if listed := s.Kubectl(t, "", "get", "nodepool", pool.Name); !strings.Contains(listed, "Halted") {
				t.Errorf("kubectl does not show the halt:\n%s", listed)
			}
			if explained := s.Run(t, "", "joiner", "explain", "pool", pool.Name); !strings.Contains(explained, bad) {
				t.Errorf("joiner explain does not name the image:\n%s", explained)
			}

			s.scale(web, 4)
			s.awaitReady(4)
			eventually(t, "a good node for each pod, and no other", func() error {
				claims := s.claims()
				if len(claims) != 4 || slices.ContainsFunc(claims, func(claim v1.NodeClaim) bool { return claim.Status.ImageID != good }) {
					return fmt.Errorf("there are %d claims", len(claims))
				}
				return nil
			})
			pods.require(t, map[string]int{"web": 2})
			if fault != awssim.NeverJoins {
				return
			}
			must(t, s.AWS.BreakImage(bad, ""))
			s.Run(t, "", "joiner", "retry", pool.Name)
			eventually(t, "a node with the image that was retried", func() error {
				if !slices.ContainsFunc(s.claims(), func(claim v1.NodeClaim) bool {
					return claim.Status.ImageID == bad && condition.IsTrue(&claim, v1.ConditionReady)
				}) {
					return errors.New("there is none")
				}
				return nil
			})
		})
	}
}
