package provider_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"joiner.dev/joiner/sandbox/sandboxtest"
)

func exampleReleases(t *testing.T) string {
	return filepath.ToSlash(filepath.Join(sandboxtest.Root(t), "examples", "provider", "releases.yaml"))
}

func TestCompatibilityFromVersions(t *testing.T) {
	parallel(t)
	w := awsOnly(t).workspace(t, fmt.Sprintf(`
locals { releases = %q }
provider "joiner" {
  alias         = "informed"
  releases_file = local.releases
}
data "joiner_compatibility" "incident" {
  controller_version        = "registry.example.com/karpenter/controller:1.1.1@sha256:00"
  kubernetes_version        = "v1.31.2-eks-b3126f4"
  target_kubernetes_version = "1.32"
}
data "joiner_compatibility" "new" {
  controller_version = "1.17.1"
  kubernetes_version = "1.36"
}
data "joiner_compatibility" "informed" {
  provider           = joiner.informed
  controller_version = "1.17.1"
  kubernetes_version = "1.36"
}
locals { incident = data.joiner_compatibility.incident }
output "incident" {
  value = "${local.incident.status} ${local.incident.findings[0].id} ${local.incident.newest_kubernetes_version} ${local.incident.lowest_controller_version}"
}
output "path" { value = join(" ", [for s in local.incident.upgrade_path : "${s.component}:${s.controller_version}/${s.kubernetes_version}"]) }
output "same" { value = local.incident.upgrade_path == provider::joiner::karpenter_upgrade_path("v1.1.1", "1.31", "1.32") }
output "new" { value = "${data.joiner_compatibility.new.status} ${data.joiner_compatibility.new.compatible} ${data.joiner_compatibility.informed.status}" }
output "supports" {
  value = jsonencode([
    provider::joiner::karpenter_supports("1.1.1", "1.34"),
    provider::joiner::karpenter_supports("1.6", "1.34"),
    provider::joiner::karpenter_supports("1.17.0", "1.34"),
    provider::joiner::karpenter_supports("1.17.0", "1.34", file(local.releases)),
  ])
}`, exampleReleases(t)))
	w.run("plan").says(`"incompatible kubernetes-unsupported 1.31 1.2.0"`, `"controller:1.2.6/1.31 kubernetes:1.2.6/1.32"`,
		"same = true", `"unknown false compatible"`, "+ false, + true, + false, + true,")

	w.write(`
output "a" { value = provider::joiner::karpenter_supports("latest", "1.34") }
output "b" { value = provider::joiner::karpenter_supports("1.1.1", 1.30) }
output "c" { value = provider::joiner::karpenter_upgrade_path("1.1.1", "1.31", "1.40") }
data "joiner_compatibility" "test" { controller_version = "1.1.1" }`)
	w.fail("validate").says(`"latest" is not a release version; write one like "1.1.1"`, `write "1.30"`, "supports Kubernetes 1.40", "cluster_name")

	w.write(`
provider "joiner" { releases_file = "releases.yaml" }
data "joiner_compatibility" "test" {
  controller_version = "1.1.1"
  kubernetes_version = "1.31"
}`)
	check(t, os.WriteFile(filepath.Join(w.dir, "releases.yaml"), []byte("karpenter:\n  - version: 1.15.0\n"), 0o600))
	w.fail("plan").says("Cannot read the releases file releases.yaml", "Line 2: the release has no oldest_kubernetes")
}

func TestCompatibilityOfALiveCluster(t *testing.T) {
	parallel(t)
	env := cluster(t)
	box := env.sandbox(t)
	const name = "HelmKarpenter"
	role, err := env.AWS.IAM.CreateRole(t.Context(), &iam.CreateRoleInput{RoleName: aws.String(name), AssumeRolePolicyDocument: aws.String(
		`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"pods.eks.amazonaws.com"},"Action":"sts:AssumeRole"}]}`)})
	check(t, err)
	check(t, called(env.AWS.IAM.PutRolePolicy(t.Context(), &iam.PutRolePolicyInput{RoleName: aws.String(name), PolicyName: aws.String("read"), PolicyDocument: aws.String(
		`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"ec2:Describe*","Resource":"*"}]}`)})))
	installation := fmt.Sprintf(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: helm-karpenter, namespace: default, annotations: {eks.amazonaws.com/role-arn: %q}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: helm-karpenter, namespace: default}
spec:
  replicas: 0
  selector: {matchLabels: {app: helm-karpenter}}
  template:
    metadata: {labels: {app: helm-karpenter}}
    spec:
      serviceAccountName: helm-karpenter
      containers:
        - {name: controller, image: "registry.example.com/karpenter/controller:1.5.6", env: [{name: ENABLE_ZONAL_SHIFT, value: "true"}]}
`, aws.ToString(role.Role.Arn))
	w := env.workspace(t, `data "joiner_compatibility" "test" { cluster_name = local.cluster }`)
	w.fail("plan").says("no such controller", "set controller_version")

	box.Kubectl(t, installation, "apply", "-f", "-")
	defer func() {
		box.Kubectl(t, installation, "delete", "-f", "-")
		check(t, called(env.AWS.IAM.DeleteRolePolicy(t.Context(), &iam.DeleteRolePolicyInput{RoleName: aws.String(name), PolicyName: aws.String("read")})))
		check(t, called(env.AWS.IAM.DeleteRole(t.Context(), &iam.DeleteRoleInput{RoleName: aws.String(name)})))
	}()
	w.write(`
data "joiner_compatibility" "test" {
  cluster_name              = local.cluster
  target_controller_version = "1.14.1"
}
locals { result = data.joiner_compatibility.test }
output "found" { value = "${local.result.controller} ${local.result.controller_version} ${local.result.status}" }
output "findings" { value = [for f in local.result.findings : "${f.id} ${f.severity} ${f.confirmed} ${f.detail}"] }`)
	w.run("plan").says(`"karpenter 1.5.6 incompatible"`, "iam-list-profiles error true", "It concerns Deployment default/helm-karpenter",
		"crds-1.9 error true", "iam-policy-split warning false").
		lacks("iam-instance-status").lacks("resource-claims-ignored").lacks("open-reservations-unused").lacks("could not be confirmed")
}

func TestAConstraintMovesToAReleaseFromTheFile(t *testing.T) {
	parallel(t)
	const controller = `
resource "joiner_controller" "test" {
  cluster_name     = local.cluster
  image_repository = local.image_repository
  version          = "~> 0.2.0"
}
output "release" { value = joiner_controller.test.resolved_version }`
	w := cluster(t).workspace(t, controller)
	w.run("plan").lacks(`release = "0.2.9"`).says(`release = "0.2.`)
	w.write(controller + fmt.Sprintf("\nprovider \"joiner\" { releases_file = %q }", exampleReleases(t)))
	w.run("plan").says(`release = "0.2.9"`)
}
