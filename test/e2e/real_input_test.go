package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/sandbox"
	benchmark "joiner.dev/joiner/test/bench/scenario"
	"joiner.dev/joiner/test/reference"
)

// Like every sandbox, this one runs the Kubernetes version in JOINER_SANDBOX_KUBERNETES.
func TestKarpentersManifestsRunUnchanged(t *testing.T) {
	pool, err := os.ReadFile(reference.Path(t, "karpenter", "examples", "v1", "general-purpose.yaml"))
	must(t, err)
	inflate := reference.Path(t, "karpenter", "examples", "workloads", "inflate.yaml")
	generated, err := benchmark.Generate("services-100", benchmark.DefaultSeed)
	must(t, err)
	var services strings.Builder
	must(t, generated.Write(&services))
	c := private(t, sandbox.Options{}, "node_classes = {}\nnode_pools = {}\nforce_destroy = true")
	t.Log("Kubernetes", c.Version)

	available := func(want int32) func() error {
		return func() error {
			var deployments appsv1.DeploymentList
			must(t, c.kube.List(t.Context(), &deployments, client.InNamespace("default")))
			var wanted, ready int32
			for _, deployment := range deployments.Items {
				wanted, ready = wanted+*deployment.Spec.Replicas, ready+deployment.Status.ReadyReplicas
			}
			if wanted != want || ready != want {
				return fmt.Errorf("%d of %d replicas are ready", ready, wanted)
			}
			return nil
		}
	}
	c.Kubectl(t, strings.ReplaceAll(string(pool), "${CLUSTER_NAME}", c.Name), "apply", "-f", "-")
	c.Kubectl(t, "", "apply", "-f", inflate)
	c.Kubectl(t, "", "scale", "deployment", "inflate", "--replicas=5")
	eventually(t, "inflate to run", available(5))

	c.Kubectl(t, services.String(), "apply", "-f", "-")
	eventually(t, "services-100 to run", available(105))

	c.Run(t, c.workspace, "terraform", "destroy", "-no-color", "-auto-approve")
	if left := c.AWS.Instances(); len(left) > 0 {
		t.Errorf("%d instances outlived the destroy", len(left))
	}
}
