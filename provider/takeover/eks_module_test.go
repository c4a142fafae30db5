package takeover_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/sandboxtest"
	"joiner.dev/joiner/test/karpenter"
)

// TestMigrationFromTheEKSModule follows the guide's steps, with HashiCorp's providers for AWS and Helm. Karpenter's real
// controller launches the first node if there is a binary of it.
func TestMigrationFromTheEKSModule(t *testing.T) {
	if os.Getenv("JOINER_TEST_EXAMPLES") == "" {
		t.Skip("run `make test-examples`, since this needs HashiCorp's AWS provider, which is over 1 GB")
	}
	t.Parallel()
	programs := karpenter.ProgramsForTest(t)
	box := sandboxtest.Start(t, sandbox.Options{BootTime: time.Second, Providers: []string{"aws", "helm"}, Programs: programs})
	c := sharing(worldWithoutNodeRole(t, box.ControlPlane, box.AWS, box.AWSConfig()), box)
	empty := c.sim.Inventory()

	role := c.applyEKSModule()
	theirs := slices.DeleteFunc(c.sim.Inventory(), func(r awssim.Resource) bool {
		return slices.Contains(empty, r) || strings.Contains(fmt.Sprint(r), role)
	})
	c.createWorkloads(role, "web")
	if programs == nil {
		c.instanceProfile(role)
		c.machine(c.release, c.get(install.NodePool, "", "web"), "web-abcde")
	}
	c.settle()
	c.keep("web")
	identity := c.nodeIdentity(role)

	converted := must(box.Command(t, c.dir, "joiner", "convert", "-f", "values.yaml").Output())
	_, block, _ := strings.Cut(string(converted), `module "karpenter"`)
	writeModule := func(roleARN string) {
		c.writeNamed("joiner.tf", `module "joiner"`+strings.NewReplacer("git::URL/", sandboxtest.Root(t), "?ref=COMMIT", "", "var.node_role_arn", roleARN).Replace(block))
		c.terraform("init")
	}
	writeModule("module.karpenter.node_iam_role_arn")
	c.says(c.terraform("apply", "-auto-approve"), "Took over Karpenter", "0 changed, 0 destroyed")
	c.checkOnlyController("joiner")
	c.scale("web", 2)

	c.check(os.Remove(filepath.Join(c.dir, "karpenter.tf")))
	c.writeNamed("node_role.tf", string(must(os.ReadFile(filepath.Join(sandboxtest.Root(t), "examples", "takeover", "terraform-aws-eks", "main.tf")))))
	c.writeNamed("terraform.tfvars", fmt.Sprintf(`
cluster_name             = "sandbox"
node_role_name           = %q
node_additional_policies = { ssm = "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore" }
`, role))
	writeModule("aws_eks_access_entry.node.principal_arn")
	c.says(c.terraform("apply", "-auto-approve"), "0 added, 0 changed")
	c.terraform("plan", "-detailed-exitcode")

	if now := c.nodeIdentity(role); now != identity {
		t.Errorf("the nodes had %s, and now have %s", identity, now)
	}
	if left := slices.DeleteFunc(c.sim.Inventory(), func(r awssim.Resource) bool { return !slices.Contains(theirs, r) }); len(left) > 0 || len(theirs) == 0 {
		t.Errorf("of the submodule's %v, AWS still has %v", theirs, left)
	}
	if left := c.list(deploymentKind, "app.kubernetes.io/name=karpenter"); len(left) > 0 {
		t.Errorf("%s is left", install.Title(&left[0]))
	}
	c.scale("web", 3)
	c.checkUndisturbed()
	c.checkLaunches(3)
}

// applyEKSModule installs Karpenter as the module's users do, and returns the name of the node role.
func (c *shared) applyEKSModule() string {
	c.dir = c.t.TempDir()
	c.check(os.CopyFS(c.dir, os.DirFS(filepath.Join("testdata", "eks-module"))))
	c.check(os.MkdirAll(filepath.Join(c.dir, "chart", "crds"), 0o700))
	for _, crd := range c.release.strictestCRDs(c.t) {
		c.writeNamed(filepath.Join("chart", "crds", crd.GetName()+".yaml"), string(must(crd.MarshalJSON())))
	}
	c.writeNamed("providers.tf", fmt.Sprintf("provider \"helm\" {\n  kubernetes = { config_path = %q }\n}\n", c.box.Kubeconfig))
	c.terraform("init")
	c.terraform("apply", "-auto-approve")
	return c.box.Run(c.t, c.dir, "terraform", "output", "-raw", "node_role_name")
}

func (c *shared) writeNamed(name, text string) {
	c.check(os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600))
}

// nodeIdentity describes the role, its policies and its access entry, by ids that change if one is made again.
func (c *shared) nodeIdentity(name string) string {
	ctx := c.t.Context()
	role := must(c.aws.IAM.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})).Role
	entry := must(c.aws.EKS.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: new(clusterName), PrincipalArn: role.Arn})).AccessEntry
	parts := []string{*role.RoleId, *entry.AccessEntryArn}
	for _, policy := range must(c.aws.IAM.ListAttachedRolePolicies(ctx, &iam.ListAttachedRolePoliciesInput{RoleName: &name})).AttachedPolicies {
		parts = append(parts, *policy.PolicyArn)
	}
	return strings.Join(slices.Sorted(slices.Values(parts)), ", ")
}
