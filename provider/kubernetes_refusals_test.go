package provider_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/internal/version"
	"joiner.dev/joiner/sandbox/awssim"
)

const crdsAlone = `resource "joiner_crds" "this" { cluster_name = local.cluster }`

// moveCluster changes the version that EKS reports, until the returned function or the end of the test.
func moveCluster(t *testing.T, env *environment, to string) (back func()) {
	t.Helper()
	before, _ := env.sim(t).Cluster(env.Cluster)
	check(t, env.sim(t).SetClusterVersion(env.Cluster, to))
	back = func() { check(t, env.sim(t).SetClusterVersion(env.Cluster, before.Version)) }
	t.Cleanup(back)
	return back
}

func TestAClusterOutOfReachIsNotTakenForDeleted(t *testing.T) {
	parallel(t)
	env := cluster(t)
	sandbox := env.sandbox(t)
	w := env.workspace(t, `resource "joiner_crds" "this" { cluster_name = "misspelt" }`)
	w.fail("apply").says("will run at apply", `"misspelt" is not in us-east-1, which has `+env.Cluster, "check cluster_name")

	w.write(crdsAlone)
	w.run("apply")

	sandbox.SetReachable(false)
	w.fail("plan").says("API server is unreachable", "proxy_url")
	w.fail("destroy", "-refresh=false").says("API server is unreachable")
	sandbox.SetReachable(true)

	check(t, env.sim(t).Inject(awssim.Fault{Action: "eks:DescribeCluster", Kind: awssim.Deny}))
	w.fail("plan").says("Allow eks:DescribeCluster")
	env.sim(t).ClearFaults()

	// The administrator's kubeconfig is in the environment, and would work.
	w.write(crdsAlone + "\n" + `provider "joiner" {
  kubernetes { token = "not-a-token" }
}`)
	w.fail("plan").says("refused the provider's identity", "access entry")

	// A tunnel has another address, while the certificate is the cluster's.
	w.write(crdsAlone + fmt.Sprintf("\nprovider \"joiner\" {\n  kubernetes { host = %q }\n}", strings.Replace(sandbox.Endpoint, "127.0.0.1", "localhost", 1)))
	w.run("plan").says("No changes")
	w.destroy()
	env.checkUninstalled(t)
}

func TestAPoolThatIsNotReadyIsKeptAndNotTainted(t *testing.T) {
	parallel(t)
	env := cluster(t)
	pool := func(name string) string {
		return crdsAlone + fmt.Sprintf(`
resource "joiner_node_pool" "%s" {
  cluster_name = joiner_crds.this.cluster_name
  name         = "%[1]s"
  template     = { node_class = "later" }
}`, name)
	}
	w := env.workspace(t, pool("early"))
	w.run("apply").says("NodePool early is not ready", "no controller is running")
	w.run("plan").says("No changes")

	// Nor is someone else's pool overwritten.
	theirs := env.object(t, poolResource, "", "theirs")
	theirs.create(`{apiVersion: karpenter.sh/v1, kind: NodePool,
		spec: {template: {spec: {requirements: [], nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: own}}}}}`)
	w.write(pool("theirs"))
	w.fail("apply").says("exists already", "set adopt = true", `import it with the id "`+env.Cluster+`/theirs"`)
	theirs.has(map[string]string{"spec.template.spec.nodeClassRef.name": "own"})
	w.write(pool("early"))

	// And a pool of EKS Auto Mode outlives a destroy, with its CRD.
	auto := env.object(t, poolResource, "", "general-purpose")
	auto.create(`{apiVersion: karpenter.sh/v1, kind: NodePool,
		spec: {template: {spec: {requirements: [], nodeClassRef: {group: eks.amazonaws.com, kind: NodeClass, name: default}}}}}`)
	w.destroy().says("were left in place", "NodePool general-purpose").lacks("cannot bring back: NodePool general-purpose")
	auto.has(map[string]string{"metadata.deletionTimestamp": "<nil>"})
	auto.delete()
	w.write(crdsAlone)
	w.run("apply")
	w.destroy()
	env.checkUninstalled(t)
}

func TestKarpenterIsLeftAlone(t *testing.T) {
	parallel(t)
	env := cluster(t)
	env.object(t, deploymentResource, "default", "scaler").create(`{apiVersion: apps/v1, kind: Deployment,
		metadata: {annotations: {meta.helm.sh/release-name: scaler}},
		spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
			spec: {containers: [{name: controller, image: "registry.example.com/karpenter/controller:1.1.1"}]}}}}`)
	crd := env.object(t, crdResource, "", "nodepools.karpenter.sh")
	crd.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {group: karpenter.sh, scope: Cluster,
		names: {kind: NodePool, plural: nodepools}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)

	w := env.workspace(t, crdsAlone)
	w.fail("plan").says("Karpenter is already installed", "Deployment default/scaler", "controller:1.1.1", `Helm release "scaler"`, "CRD nodepools.karpenter.sh")

	// With the cluster's name unknown at plan, the refusal comes at apply.
	w.write(`
resource "terraform_data" "name" { input = local.cluster }
resource "joiner_crds" "this" { cluster_name = terraform_data.name.output }
resource "joiner_controller" "this" {
  cluster_name     = terraform_data.name.output
  image_repository = local.image_repository
}`)
	w.fail("apply").says("will run at apply", "Karpenter is already installed", "with joiner_crds.this", "with joiner_controller.this")
	w.destroy("-refresh=false") // Both are still unapplied edits.
	crd.has(map[string]string{"metadata.generation": "1", "metadata.deletionTimestamp": "<nil>"})
	env.checkUninstalled(t)
}

func TestTheGateRefusesBeforeAnyWrite(t *testing.T) {
	parallel(t)
	env := cluster(t)
	const controller = `
resource "joiner_controller" "this" {
  image_repository = local.image_repository
  %s
}`
	const named = "cluster_name = local.cluster\n"
	back := moveCluster(t, env, "1.29")
	w := env.workspace(t, fmt.Sprintf(controller, named))
	w.fail("plan").says("does not support Kubernetes 1.29", "tested on 1.30 to 1.37")

	w.write(fmt.Sprintf(controller, named+`allow_findings = ["kubernetes-unsupported"]`))
	w.run("plan").says("does not support Kubernetes 1.29", "1 to add")

	w.write(`resource "terraform_data" "name" { input = local.cluster }` + fmt.Sprintf(controller, "cluster_name = terraform_data.name.output"))
	w.fail("apply").says("will run at apply", "does not support Kubernetes 1.29")
	env.checkUninstalled(t)
	w.destroy("-refresh=false") // The controller is still an unapplied edit.
	back()

	w.write(fmt.Sprintf(controller, named+`version = "99.0.0"`+"\ncrds_version = \""+version.Release+`"`))
	w.fail("plan").says("Joiner 99.0.0 is not a known release", "The CRDs are too old for Joiner 99.0.0")
	w.write(fmt.Sprintf(controller, named+`version = ">= 99.0.0"`))
	w.fail("plan").says("no known release meets")

	role, err := env.AWS.IAM.CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: aws.String("supplied"), AssumeRolePolicyDocument: aws.String(
		`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"pods.eks.amazonaws.com"},"Action":"sts:AssumeRole"}]}`)})
	check(t, err)
	defer func() {
		check(t, called(env.AWS.IAM.DeleteRole(t.Context(), &iam.DeleteRoleInput{RoleName: role.Role.RoleName})))
	}()
	w.write(fmt.Sprintf(controller, named+fmt.Sprintf("role_arn = %q\nnode_selector = { no-node = \"has-this\" }", *role.Role.Arn)))
	w.fail("plan").says("lacks actions", "ec2:CreateFleet", "too few nodes to run on")
}

func TestFailedAppliesLeaveAWayForward(t *testing.T) {
	parallel(t)
	env := cluster(t)
	env.sandbox(t)
	deployment := env.object(t, deploymentResource, "kube-system", "joiner")
	runs := func(image string) {
		t.Helper()
		containers, _, _ := unstructured.NestedSlice(deployment.get().Object, "spec", "template", "spec", "containers")
		if got := containers[0].(map[string]any)["image"]; got != env.ImageRepository+":"+image {
			t.Errorf("the Deployment has image %s, want tag %s", got, image)
		}
	}

	// The role is associated with another service account.
	w := env.workspace(t, installation(`service_account = "stranger"`))
	w.fail("apply").says("did not become ready", "exited with status 1", "kube-system/stranger has no Pod Identity association")

	const working = "replicas = 1\n"
	w.write(installation(working+`version = ">= 0.0.1"`) + nodeClass(`"elsewhere"`, withProfile))
	w.fail("apply").says("EC2NodeClass web is not ready", "SubnetsReady is False")
	if list, err := env.objects(t, classResource).List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) > 0 {
		t.Errorf("the rejected class was left behind: %v", err)
	}
	w.run("plan").says("1 to add, 0 to change, 0 to destroy").lacks("tainted")
	runs(version.Release)

	// A release that does not start leaves the old one in charge.
	const upgrade = working + "allow_findings = [\"release-unknown\", \"crds-outdated\"]\n"
	digest := "sha256:" + strings.Repeat("a", 64)
	leader, err := env.sandbox(t).Controllers.Leader(t.Context())
	check(t, err)
	w.write(installation(upgrade + "version = \"99.0.0\"\n" + `env = { AWS_CA_BUNDLE = "/no/such/bundle" }`))
	w.fail("apply").says("did not become ready", "open (sensitive value): no such file", "previous configuration was put back").lacks("/no/such/bundle")
	if now, err := env.sandbox(t).Controllers.Leader(t.Context()); err != nil || now.PID != leader.PID {
		t.Errorf("the leader is %+v (%v), want %+v", now, err, leader)
	}
	runs(version.Release)
	w.run("plan").says(fmt.Sprintf(`resolved_version = %q -> "99.0.0"`, version.Release))

	pinned := fmt.Sprintf("image_digest = %q\n", digest)
	w.write(installation(upgrade + pinned + `version = "99.0.0"`))
	w.run("apply")
	// Unset, the version stays where it is, though the provider's own release is another.
	w.write(installation(upgrade + pinned))
	w.run("apply")
	runs("99.0.0@" + digest)

	// A finding fails the plan, but no destroy.
	w.write(installation(working + pinned))
	w.fail("plan").says("Warning: Joiner 99.0.0 is not a known release", "Error: The CRDs are too old for Joiner 99.0.0")
	w.destroy("-refresh=false")
	env.checkUninstalled(t)
}
