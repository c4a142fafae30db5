package provider_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

func moduleWith(arguments string) string {
	return fmt.Sprintf(`
module "karpenter" {
  source           = "MODULE"
  cluster_name     = local.cluster
  image_repository = local.image_repository
  %s
}`, arguments)
}

// runOnNewNode starts a pod that only one of Joiner's nodes can take, and waits until it runs.
// A protected pod has a disruption budget that never allows its eviction.
func runOnNewNode(t *testing.T, env *environment, protected bool) {
	t.Helper()
	client, err := kubernetes.NewForConfig(env.Kubernetes)
	check(t, err)
	const name, namespace = "module-test", metav1.NamespaceDefault
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}
	selector := &metav1.LabelSelector{MatchLabels: meta.Labels}
	deployments, budgets := client.AppsV1().Deployments(namespace), client.PolicyV1().PodDisruptionBudgets(namespace)
	check(t, called(deployments.Create(t.Context(), &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Selector: selector,
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels}, Spec: corev1.PodSpec{
			NodeSelector: map[string]string{"karpenter.sh/nodepool": "default"},
			Containers:   []corev1.Container{{Name: "pause", Image: "registry.k8s.io/pause:3.10"}},
		}},
	}}, metav1.CreateOptions{})))
	t.Cleanup(func() {
		check(t, deployments.Delete(context.Background(), name, metav1.DeleteOptions{}))
		check(t, client.CoreV1().Pods(namespace).DeleteCollection(context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: "app=" + name}))
	})
	if protected {
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(0))}}
		check(t, called(budgets.Create(t.Context(), budget, metav1.CreateOptions{})))
		t.Cleanup(func() { check(t, budgets.Delete(context.Background(), name, metav1.DeleteOptions{})) })
	}
	awaitWorkload(t, env)
}

func awaitWorkload(t *testing.T, env *environment) {
	t.Helper()
	client, err := kubernetes.NewForConfig(env.Kubernetes)
	check(t, err)
	sandboxtest.Eventually(t, 10*time.Minute, "the pod to run on a new node", func() error {
		pods, err := client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{LabelSelector: "app=module-test", FieldSelector: "status.phase=Running"})
		if err != nil || len(pods.Items) == 0 {
			return errors.Join(err, errors.New("no pod is running"))
		}
		return called(client.CoreV1().Nodes().Get(t.Context(), pods.Items[0].Spec.NodeName, metav1.GetOptions{}))
	})
}

// No drain can move the pod, so the destroy has to go past its budget, and says so.
func TestModule(t *testing.T) {
	parallel(t)
	env := cluster(t)
	w := env.workspace(t, moduleWith("")+`
output "made" { value = join(" ", module.karpenter.node_classes, module.karpenter.node_pools) }`)
	w.run("apply").says(`made = "default default"`)
	w.run("plan", "-detailed-exitcode").lacks("Warning")
	runOnNewNode(t, env, true)

	w.write(moduleWith(`
  drain_timeout = "2s"
  tags          = { team = "platform" }
  node_classes = {
    default = {}
    tuned = {
      role                  = "KarpenterNodeRole-${local.cluster}"
      ami_selector_terms    = [{ alias = "bottlerocket@latest" }]
      kubelet               = { max_pods = 50 }
      block_device_mappings = [{ device_name = "/dev/xvdb", ebs = { volume_size = "50Gi" } }]
    }
  }
  node_pools = {
    default = { limits = { cpu = 100 } }
    spot = {
      weight     = 10
      disruption = { consolidate_after = "5m", budgets = [{ nodes = "20%" }] }
      template = {
        node_class   = "tuned"
        taints       = [{ key = "spot", effect = "NoSchedule" }]
        requirements = [{ key = "karpenter.sh/capacity-type", operator = "In", values = ["spot"] }]
      }
    }
  }`))
	w.run("apply").says("2 added", "0 destroyed").lacks("replaces 1 node").lacks("joiner_upgrade_guard.this[0] will be updated")
	w.run("plan", "-detailed-exitcode")
	w.destroy().says("module-test")
}

// Here kubectl makes the pool and class, so that nothing but the provider's sweep can remove their instance and profile.
func TestModuleDestroyWithTheControllerDead(t *testing.T) {
	parallel(t)
	env := cluster(t)
	shared := env.sandbox(t)
	w := env.workspace(t, moduleWith(`
  drain_timeout = "2s"
  force_destroy = true
  controller    = { identity = "irsa", replicas = 1 }
  node_classes  = {}
  node_pools    = {}`))
	w.run("apply")
	shared.Kubectl(t, `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: KarpenterNodeRole-sandbox
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: []
`, "apply", "-f", "-")
	runOnNewNode(t, env, false)
	check(t, called(shared.AWS.AddInterface(shared.AWS.Instances()[0].ID)))

	shared.Controllers.HoldDown(true)
	t.Cleanup(func() { shared.Controllers.HoldDown(false) })
	w.destroy()
}

// The cluster comes after the plan and goes before the destroy. What it held stays in its API server, so the test has its own.
func TestModuleWithAClusterThatComesAndGoes(t *testing.T) {
	parallel(t)
	env := ownSandbox(t, sandbox.Options{ClusterAbsent: true})
	w := env.workspace(t, `
resource "terraform_data" "cluster" { input = local.cluster }
module "karpenter" {
  source           = "MODULE"
  cluster_name     = terraform_data.cluster.output
  image_repository = local.image_repository
  cluster_config   = { auto_upgrade = false }
}`)
	w.run("plan", "-out=plan").says("Checks on the cluster will run at apply")
	check(t, env.sim(t).AddCluster(awssim.Cluster{Name: env.Cluster}))
	w.run("apply", "plan")
	w.run("plan", "-detailed-exitcode")
	runOnNewNode(t, env, false)

	check(t, env.sim(t).RemoveCluster(env.Cluster))
	w.destroy()
}
