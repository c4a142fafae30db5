package provider_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

func listControllerPods(ctx context.Context, box *sandboxtest.Sandbox) ([]corev1.Pod, error) {
	pods, err := box.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=joiner"})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), nil
}

func loneControllerPod(t *testing.T, box *sandboxtest.Sandbox) corev1.Pod {
	t.Helper()
	pods, err := listControllerPods(t.Context(), box)
	if err != nil || len(pods) != 1 {
		t.Fatalf("the controller has %d pods: %v", len(pods), err)
	}
	return pods[0]
}

func TestTheControllerGetsItsRoleAndFollowsIt(t *testing.T) {
	parallel(t)
	env := ownSandbox(t, sandbox.Options{})
	box, ctx, name := env.sandbox(t), t.Context(), infra.ControllerRoleName(env.Cluster)
	withRole := func(attributes string) string {
		return strings.Replace(installation("replicas = 1"), "node_role_arns =", attributes+"\nnode_role_arns =", 1)
	}

	// The association comes only once a pod has been admitted without it.
	w := env.workspace(t, withRole("create_pod_identity_association = false"))
	box.Controllers.FailPulls("joiner")
	var association *eks.CreatePodIdentityAssociationOutput
	associated := make(chan error, 1)
	go func() {
		defer box.Controllers.FailPulls("")
		associated <- wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (done bool, err error) {
			if pods, _ := listControllerPods(ctx, box); len(pods) == 0 {
				return false, nil
			}
			association, err = env.AWS.EKS.CreatePodIdentityAssociation(ctx, &eks.CreatePodIdentityAssociationInput{
				ClusterName: &env.Cluster, Namespace: new("kube-system"), ServiceAccount: new("karpenter"), RoleArn: new(fmt.Sprintf("arn:aws:iam::%s:role/%s", env.Account.ID, name)),
			})
			return true, err
		})
	}()
	w.run("apply")
	check(t, <-associated)
	check(t, called(env.AWS.EKS.DeletePodIdentityAssociation(ctx, &eks.DeletePodIdentityAssociationInput{ClusterName: &env.Cluster, AssociationId: association.Association.AssociationId})))

	rolls := func(role string, args ...string) {
		t.Helper()
		before, calls := loneControllerPod(t, box), len(box.AWS.Calls())
		w.run("apply", args...)
		id, err := env.AWS.RoleID(ctx, "role/"+role)
		check(t, err)
		after := loneControllerPod(t, box)
		if after.UID == before.UID || after.Annotations["joiner.dev/role-id"] != id {
			t.Errorf("pod %s, once %s, has the annotations %v; the role is %s", after.Name, before.Name, after.Annotations, id)
		}
		for _, call := range box.AWS.Calls()[calls:] {
			if call.Action == "eks:DescribeCluster" && call.Error == "" && strings.Contains(call.Principal, "assumed-role/"+role+"/") {
				return
			}
		}
		t.Errorf("no controller started under %s", role)
	}
	w.write(withRole(""))
	rolls(name, "-replace=joiner_controller_role.this")

	attached, err := env.AWS.IAM.ListAttachedRolePolicies(ctx, &iam.ListAttachedRolePoliciesInput{RoleName: &name})
	check(t, err)
	for _, policy := range attached.AttachedPolicies {
		check(t, called(env.AWS.IAM.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: &name, PolicyArn: policy.PolicyArn})))
	}
	check(t, called(env.AWS.IAM.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: &name})))
	rolls(name)

	w.write(withRole(`name = "renamed"`))
	rolls("renamed")
	w.run("plan", "-detailed-exitcode")

	// A cluster that has outgrown the release blocks no change that keeps the release.
	moveCluster(t, env, "1.38")
	w.write(strings.Replace(withRole(`name = "renamed"`), "replicas = 1", "replicas = 2", 1))
	w.run("apply").says("does not support Kubernetes 1.38", "1 changed")
	w.destroy()
	w.fail("plan").says("does not support Kubernetes 1.38")
}

func TestTheControllerKeepsSecretsAndHasOneOwner(t *testing.T) {
	parallel(t)
	const password, record = "correct-horse-$$-battery", "joiner.dev/configuration"
	env := ownSandbox(t, sandbox.Options{})
	box := env.sandbox(t)
	box.Kubectl(t, "", "create", "secret", "generic", "go", "-n", "kube-system", "--from-literal=gc=80")
	arguments := func(key, more string) string {
		return fmt.Sprintf("replicas = 1\nenv = { PASSWORD = %q }\nsecret_env = { GOGC = { name = \"go\", key = %q } }\n%s", password, key, more)
	}
	deployment := env.object(t, deploymentResource, "kube-system", "joiner")
	keepsSecret := func() {
		t.Helper()
		if annotations := box.Kubectl(t, "", "get", "deployments,replicasets", "-n", "kube-system", "-o", "jsonpath={..annotations}"); strings.Contains(annotations, "correct-horse") {
			t.Errorf("an annotation has the password: %s", annotations)
		}
		if variables := box.Kubectl(t, "", "set", "env", "deployment/joiner", "-n", "kube-system", "--list"); !strings.Contains(variables, "PASSWORD=correct-horse-$$$$-battery") ||
			!strings.Contains(variables, "GOGC from secret go, key gc") {
			t.Errorf("the variables are:\n%s", variables)
		}
	}
	w := env.workspace(t, installation(arguments("gc", "")))
	w.run("apply").lacks("correct-horse")
	keepsSecret()
	if requests := loneControllerPod(t, box).Spec.Containers[0].Resources.Requests; requests.Cpu().IsZero() || requests.Memory().IsZero() {
		t.Errorf("the pod requests %v", requests)
	}

	// What release 0.1.0 wrote, and an outside edit.
	deployment.patch(fmt.Sprintf(`metadata: {annotations: {%s: '{"namespace":"kube-system","service_account":"karpenter","replicas":1,"env":{"PASSWORD":%q}}'}}`, record, password))
	box.Kubectl(t, "", "set", "env", "deployment/joiner", "-n", "kube-system", "PASSWORD=correct-horse-edited")
	admin := env.object(t, "clusterroles.v1.rbac.authorization.k8s.io", "", "joiner-admin")
	aggregated := install.Named(admin.get().GroupVersionKind(), "", "joiner-admin")
	aggregated.SetLabels(map[string]string{"rbac.authorization.k8s.io/aggregate-to-admin": "true"})
	check(t, called(admin.client.Apply(t.Context(), "joiner-admin", aggregated, metav1.ApplyOptions{FieldManager: install.FieldManager})))
	w.run("apply").says("env[PASSWORD].value was changed", "aggregate-to-admin is to be removed").lacks("correct-horse")
	keepsSecret()
	if labels := fmt.Sprint(admin.get().GetLabels()); strings.Contains(labels, "aggregate") {
		t.Errorf("joiner-admin has the labels %s", labels)
	}

	w.write(installation(arguments("absent", `timeouts = { update = "20s" }`)))
	w.fail("apply").says("couldn't find key absent", "The previous configuration was put back").lacks("correct-horse")
	keepsSecret()

	original := deployment.get().GetUID()
	stays := func() {
		t.Helper()
		if deployment.get().GetUID() != original {
			t.Fatal("the Deployment was removed and made again")
		}
	}
	w.write(installation(arguments("gc", "max_replaced_nodes = 5")))
	w.run("taint", "joiner_controller.this")
	w.run("apply").lacks("stays in place")
	stays()
	w.write(installation(arguments("gc", "max_replaced_nodes = 5\nlifecycle { create_before_destroy = true }")))
	w.run("apply", "-replace=joiner_controller.this").lacks("stays in place")
	stays()

	alone := func(more string) string {
		return fmt.Sprintf(`resource "joiner_controller" "this" {
  cluster_name     = local.cluster
  image_repository = local.image_repository
  %s
}`, arguments("gc", more))
	}
	other := env.workspace(t, alone(""))
	other.fail("plan").says("not by this Terraform state", "adopt = true")
	other.run("import", "joiner_controller.this", env.Cluster)
	state, err := os.ReadFile(filepath.Join(other.dir, "terraform.tfstate"))
	if check(t, err); !strings.Contains(string(state), password) {
		t.Error("the import lost the value of env")
	}
	check(t, os.Remove(filepath.Join(other.dir, "terraform.tfstate")))
	other.write(alone("adopt = true"))
	other.run("apply")
	w.run("destroy", "-target=joiner_controller.this").says("stays in place")
	stays()
	other.run("destroy")
	w.destroy()
	env.checkUninstalled(t)
}
