package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
)

func TestTheControllerFollowsAWSWithoutARestart(t *testing.T) {
	c := private(t, sandbox.Options{}, "node_pools = {}")
	replicas := func() (restarts map[types.UID]int32, ready int) {
		var pods corev1.PodList
		must(t, c.kube.List(t.Context(), &pods, client.MatchingLabels{"app.kubernetes.io/name": "joiner"}))
		restarts = map[types.UID]int32{}
		for _, pod := range pods.Items {
			for _, container := range pod.Status.ContainerStatuses {
				if restarts[pod.UID] = container.RestartCount; container.Ready && pod.DeletionTimestamp == nil {
					ready++
				}
			}
		}
		return restarts, ready
	}
	awaitReplicas := func(t *testing.T, want int, metric string) {
		eventually(t, fmt.Sprint(want, " ready replicas, and ", metric), func() error {
			if _, ready := replicas(); ready != want {
				return fmt.Errorf("%d are ready", ready)
			}
			scraped, err := c.leaderMetrics(t)
			if err == nil && !strings.Contains(scraped, metric) {
				err = fmt.Errorf("the leader does not report %s", metric)
			}
			return err
		})
	}
	awaitReplicas(t, 2, "joiner_aws_refuses_every_call 0")
	before, _ := replicas()

	t.Run("rotation", func(t *testing.T) { rotateAuthority(c.scenario(t)) })
	t.Run("refusal", func(t *testing.T) {
		must(t, c.AWS.Inject(awssim.Fault{Action: "*", Principal: "*JoinerController*", Kind: awssim.Deny}))
		awaitReplicas(t, 0, "joiner_aws_refuses_every_call 1")
		c.AWS.ClearFaults()
		awaitReplicas(t, 2, "joiner_aws_refuses_every_call 0")
	})
	if after, _ := replicas(); !maps.Equal(after, before) {
		t.Errorf("the replicas and their restarts were %v and are %v", before, after)
	}
}

// rotateAuthority expects one replacement of each node, before the successor signs, with a pod ready throughout.
func rotateAuthority(s *scenario) {
	t, api := s.t, eks.NewFromConfig(s.AWSConfig())
	pool := s.pool("web", requiring(corev1.LabelInstanceTypeStable, "m5.large"))
	web := s.deploy("web", 2, "1500m", "1Gi")
	s.guard("web", 1)
	ready := func() int32 {
		var live appsv1.Deployment
		must(t, s.kube.Get(t.Context(), client.ObjectKeyFromObject(web), &live))
		return live.Status.ReadyReplicas
	}
	awaitReady := func(want int32) {
		eventually(t, fmt.Sprint(want, " ready pods"), func() error {
			if got := ready(); got != want {
				return fmt.Errorf("%d are ready", got)
			}
			return nil
		})
	}
	// look has the controller check for drift now, rather than within five minutes.
	var looked time.Time
	look := func() (names []string, drifted int) {
		if time.Since(looked) > 2*time.Second {
			looked = time.Now()
			s.patch(pool, `{"metadata":{"annotations":{"looked":"%d"}}}`, looked.UnixNano())
		}
		if ready() == 0 {
			t.Fatal("no pod is ready")
		}
		for _, claim := range s.claims() {
			if names = append(names, claim.Name); condition.IsTrue(&claim, v1.ConditionDrifted) {
				drifted++
			}
		}
		return names, drifted
	}
	awaitReady(2)
	original, _ := look()

	described, err := api.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: &s.Name})
	must(t, err)
	added, err := api.CreateCertificateAuthority(t.Context(), &eks.CreateCertificateAuthorityInput{ClusterName: &s.Name})
	must(t, err)
	var replaced []string
	eventually(t, "nodes that trust the successor", func() error {
		replaced, _ = look()
		if len(replaced) != 2 || slices.ContainsFunc(original, func(name string) bool { return slices.Contains(replaced, name) }) {
			return fmt.Errorf("the claims are %v", replaced)
		}
		return nil
	})

	seen := func() int { return len(s.logLines("certificate authorities have changed")) }
	earlier := seen()
	_, err = api.ActivateCertificateAuthority(t.Context(), &eks.ActivateCertificateAuthorityInput{ClusterName: &s.Name, CertificateAuthorityId: added.CertificateAuthority.Id})
	must(t, err)
	_, err = api.DeleteCertificateAuthority(t.Context(), &eks.DeleteCertificateAuthorityInput{
		ClusterName: &s.Name, CertificateAuthorityId: described.Cluster.CertificateAuthority.Active.Id,
	})
	must(t, err)
	eventually(t, "both replicas to read the last bundle", func() error {
		if look(); seen() < earlier+2 {
			return fmt.Errorf("%d have", seen()-earlier)
		}
		return nil
	})
	s.scale(web, 3)
	awaitReady(3)
	consistently(t, 5*time.Second, "the nodes to stay", func() error {
		if names, drifted := look(); drifted > 0 || len(names) != 3 || !slices.Contains(names, replaced[0]) || !slices.Contains(names, replaced[1]) {
			return fmt.Errorf("the claims were %v and are %v, of which %d have drifted", replaced, names, drifted)
		}
		return nil
	})
	s.Run(t, s.workspace, "terraform", "plan", "-no-color", "-input=false", "-detailed-exitcode")
}
