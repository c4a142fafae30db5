package sandbox_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// nodesForAPair counts the nodes that two pods get. Both fit on either system node, and each takes a third of its
// CPU and of its memory.
func nodesForAPair(t *testing.T, box *sandboxtest.Sandbox) int {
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
	box.Kubectl(t, "", "delete", "pod", "scored-first", "scored-second", "--force")
	return len(nodes)
}

func TestSchedulerAndEKSAgreeOnScoring(t *testing.T) {
	t.Parallel()
	box := sandboxtest.Start(t, sandbox.Options{BinDir: binDir, Cluster: awssim.Cluster{Scoring: "MostAllocated"}})
	client := eks.NewFromConfig(box.AWSConfig())
	cluster := must(client.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: &box.Name})).Cluster
	if got := cluster.KubeSchedulerConfig.NodeResourcesFit.ScoringStrategy.Type; got != "MostAllocated" {
		t.Errorf("EKS reports %s", got)
	}
	if got := nodesForAPair(t, box); got != 1 {
		t.Errorf("the pods are on %d nodes, want 1", got)
	}

	change := func(strategy types.ScoringStrategy, wantNodes int) {
		must(client.UpdateClusterConfig(t.Context(), &eks.UpdateClusterConfigInput{
			Name: &box.Name, KubeSchedulerConfig: &types.KubeSchedulerConfigRequest{NodeResourcesFit: &types.NodeResourcesFitConfig{ScoringStrategy: &strategy}},
		}))
		eventually(t, "the scheduler to score by "+string(strategy.Type), func() error {
			got := nodesForAPair(t, box)
			return expect(got == wantNodes, got)
		})
	}
	change(types.ScoringStrategy{Type: "LeastAllocated"}, 2)
	change(types.ScoringStrategy{Type: "MostAllocated", Resources: []types.ResourceWeight{{Name: new("cpu"), Weight: new(int32(5))}}}, 1)
}

func TestUnknownScoringIsRefused(t *testing.T) {
	_, err := sandbox.Start(t.Context(), sandbox.Options{BinDir: binDir, Cluster: awssim.Cluster{Scoring: "most"}})
	if err == nil || !strings.Contains(err.Error(), "MostAllocated") {
		t.Errorf("the error is %v, want one that lists the strategies", err)
	}
}
