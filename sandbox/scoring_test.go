package sandbox_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

func TestSchedulerAndEKSAgreeOnScoring(t *testing.T) {
	t.Parallel()
	for scoring, wantNodes := range map[string]int{"LeastAllocated": 2, "MostAllocated": 1} {
		t.Run(scoring, func(t *testing.T) {
			box := sandboxtest.Start(t, sandbox.Options{BinDir: binDir, Cluster: awssim.Cluster{Scoring: scoring}})
			cluster := must(eks.NewFromConfig(box.AWSConfig()).DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: &box.Name})).Cluster
			if got := cluster.KubeSchedulerConfig.NodeResourcesFit.ScoringStrategy.Type; string(got) != scoring {
				t.Errorf("EKS reports %s", got)
			}

			// Both pods fit on either system node, and each takes a third of its CPU and of its memory.
			nodes := sets.New[string]()
			for _, name := range []string{"scored-first", "scored-second"} {
				box.Kubectl(t, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %s}
spec:
  nodeSelector: {eks.amazonaws.com/nodegroup: system}
  tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
  containers: [{name: main, image: pause, resources: {requests: {cpu: 1300m, memory: 4700Mi}}}]
`, name), "create", "-f", "-")
				eventually(t, name+" to be bound", func() error {
					pod := must(box.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(t.Context(), name, metav1.GetOptions{}))
					nodes.Insert(pod.Spec.NodeName).Delete("")
					return expect(pod.Spec.NodeName != "", pod.Status.Conditions)
				})
			}
			if len(nodes) != wantNodes {
				t.Errorf("the pods are on %v, want %d nodes", sets.List(nodes), wantNodes)
			}
		})
	}
}

func TestUnknownScoringIsRefused(t *testing.T) {
	_, err := sandbox.Start(t.Context(), sandbox.Options{BinDir: binDir, Cluster: awssim.Cluster{Scoring: "most"}})
	if err == nil || !strings.Contains(err.Error(), "MostAllocated") {
		t.Errorf("the error is %v, want one that lists the strategies", err)
	}
}
