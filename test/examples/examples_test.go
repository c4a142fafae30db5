package examples

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// optInVariable is set by `make test-examples`. One example needs HashiCorp's AWS provider, which is over 1 GB.
const optInVariable = "JOINER_TEST_EXAMPLES"

type example struct {
	*sandboxtest.Sandbox
	t   *testing.T
	dir string
}

// start initialises a copy of the example, beside a copy of the module, in a sandbox of its own.
func start(t *testing.T, name string, options sandbox.Options) example {
	if os.Getenv(optInVariable) == "" {
		t.Skip("run `make test-examples`")
	}
	t.Parallel()
	root := t.TempDir()
	e := example{sandboxtest.Start(t, options), t, filepath.Join(root, "examples", name)}
	for _, folder := range []string{"modules", filepath.Join("examples", name)} {
		must(t, os.CopyFS(filepath.Join(root, folder), os.DirFS(filepath.Join(sandboxtest.Root(t), folder))))
	}
	e.Run(t, e.dir, "terraform", "init", "-no-color")
	return e
}

// apply also requires an empty second plan, and at the end a destroy that leaves AWS as it was.
func (e example) apply(variables map[string]any) {
	text, err := json.Marshal(variables)
	must(e.t, errors.Join(err, os.WriteFile(filepath.Join(e.dir, "terraform.tfvars.json"), text, 0o600)))
	inventory := func() []awssim.Resource {
		return slices.DeleteFunc(e.AWS.Inventory(), func(r awssim.Resource) bool { return r.Type == "iam:service-linked-role" })
	}
	before := inventory()
	e.Run(e.t, e.dir, "terraform", "apply", "-no-color", "-auto-approve")
	e.Run(e.t, e.dir, "terraform", "plan", "-no-color", "-detailed-exitcode")
	e.t.Cleanup(func() {
		e.Run(e.t, e.dir, "terraform", "destroy", "-no-color", "-auto-approve")
		if after := inventory(); !slices.Equal(after, before) {
			e.t.Errorf("after the destroy AWS holds %v, want %v", after, before)
		}
	})
}

// run starts a pod with these parts of a spec, and returns the instance that was launched for it.
func (e example) run(cluster *sandbox.Cluster, spec string) awssim.Instance {
	kubeconfig := "--kubeconfig=" + cluster.Kubeconfig
	e.Kubectl(e.t, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": {`+spec+`}}`, kubeconfig, "create", "-f", "-")
	e.Kubectl(e.t, "", kubeconfig, "wait", "pod/app", "--for=condition=Ready", "--timeout=5m")
	instances := slices.DeleteFunc(e.AWS.Instances(), func(i awssim.Instance) bool { return i.Tags["eks:eks-cluster-name"] != cluster.Name })
	if len(instances) != 1 {
		e.t.Fatalf("%s has the instances %v", cluster.Name, instances)
	}
	return instances[0]
}

func (e example) requirePool(instance awssim.Instance, want string) {
	if got := instance.Tags["karpenter.sh/nodepool"]; got != want {
		e.t.Errorf("the instance is of the pool %q, want %q", got, want)
	}
}

const plainPod = `"containers": [{"name": "main", "image": "app"}]`

func TestNewCluster(t *testing.T) {
	e := start(t, "new-cluster", sandbox.Options{ClusterAbsent: true, Providers: []string{"aws"}})
	found, err := ec2.NewFromConfig(e.AWSConfig()).DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{})
	must(t, err)
	var subnets []string
	for _, subnet := range found.Subnets {
		subnets = append(subnets, *subnet.SubnetId)
	}
	e.apply(map[string]any{"cluster_name": e.Name, "subnet_ids": subnets, "kubernetes_version": minor(e.Version)})
	e.requirePool(e.run(e.Cluster, plainPod), "default")
}

func TestExistingCluster(t *testing.T) {
	e := start(t, "existing-cluster", sandbox.Options{})
	e.apply(map[string]any{"cluster_name": e.Name})
	e.requirePool(e.run(e.Cluster, plainPod+`, "tolerations": [{"key": "batch", "operator": "Exists"}], "nodeSelector": {"kubernetes.io/arch": "arm64"}`), "batch")
}

func TestSpotWithGPUs(t *testing.T) {
	e := start(t, "spot-gpu", sandbox.Options{})
	e.apply(map[string]any{"cluster_name": e.Name})
	e.requirePool(e.run(e.Cluster, `"containers": [{"name": "main", "image": "app", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]`), "gpu")
	if spot := e.Kubectl(t, "", "get", "nodes", "-l", "karpenter.sh/capacity-type=spot", "-o", "name"); spot == "" {
		t.Error("the node is not spot")
	}
}

func TestFleet(t *testing.T) {
	e := start(t, "fleet", sandbox.Options{ExtraClusters: []string{"staging"}})
	clusters := map[string]any{}
	for _, cluster := range e.Clusters {
		clusters[cluster.Name] = map[string]string{"kubernetes_version": minor(cluster.Version)}
	}
	e.apply(map[string]any{"clusters": clusters})
	for _, cluster := range e.Clusters {
		e.requirePool(e.run(cluster, plainPod), "default")
	}
}

func TestGuard(t *testing.T) {
	e := start(t, "guard", sandbox.Options{})
	must(t, e.AWS.SetClusterVersion(e.Name, "1.33"))
	karpenter, err := os.ReadFile(filepath.Join(sandboxtest.Root(t), "examples", "incident", "karpenter.yaml"))
	must(t, err)
	e.Kubectl(t, strings.ReplaceAll(string(karpenter), "1.1.1", "1.5.0"), "create", "-f", "-")
	e.apply(map[string]any{"cluster_name": e.Name, "kubernetes_version": "1.33", "karpenter_version": "1.5.0"})
	out, err := e.Command(t, e.dir, "terraform", "plan", "-no-color", "-var=kubernetes_version=1.34").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "1.6.0") {
		t.Errorf("an upgrade under Karpenter 1.5.0 gave %v:\n%s", err, out)
	}
}

func minor(version string) string { return version[:strings.LastIndex(version, ".")] }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
