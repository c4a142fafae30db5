package upgrade

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/programs"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// released is the commit of release 0.1.0.
const released = "5fc391b"

// binaries are the packages in the release's own tree.
var binaries = map[string]string{"joiner": "./controller/cmd/joiner", "terraform-provider-joiner": "."}

// configuration follows the manual of that release. Its provider signs cluster tokens for the endpoint that it is
// given, which EKS refuses, so it gets a token.
const configuration = `
terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}
provider "joiner" {
  kubernetes { token = %q }
}
module "karpenter" {
  source              = %q
  cluster_name        = "sandbox"
  %s
  deletion_protection = true
  max_replaced_nodes  = 0
  allow_findings      = [%s]
  controller          = { env = { NOTE = "kept" }, tolerations = [{ operator = "Exists" }] }
  node_classes = {
    default = {}
    tuned = {
      role                  = "KarpenterNodeRole-sandbox"
      user_data             = "#!/bin/sh\necho tuned\n"
      kubelet               = { max_pods = 50 }
      block_device_mappings = [{ device_name = "/dev/xvda", ebs = { volume_size = "80Gi" } }]
    }
  }
  node_pools = { default = { limits = { cpu = 100 }, disruption = { consolidate_after = "Never" } } }
}
%s`

const ownImage = `image_repository = "registry.example.com/joiner"`

const ownPool = `
resource "joiner_node_pool" "tuned" {
  cluster_name = "sandbox"
  name         = "tuned"
  disruption   = { consolidate_after = "Never", budgets = [{ nodes = "100%" }] }
  template = {
    node_class   = "tuned"
    requirements = [{ key = "kubernetes.io/arch", operator = "In", values = ["amd64"] }]
  }
  depends_on = [module.karpenter]
}`

const enclaveClass = `
resource "joiner_node_class" "enclaves" {
  cluster_name                  = "sandbox"
  name                          = "enclaves"
  role                          = "KarpenterNodeRole-sandbox"
  ami_selector_terms            = [{ alias = "al2023@latest" }]
  subnet_selector_terms         = [{ tags = { "karpenter.sh/discovery" = "sandbox" } }]
  security_group_selector_terms = [{ tags = { "karpenter.sh/discovery" = "sandbox" } }]
  enclave_options               = { enabled = true }
  depends_on                    = [module.karpenter]
}`

func TestAStateAndClusterOfTheLastReleaseUpgradeInPlace(t *testing.T) {
	sandboxtest.SkipIfShort(t)
	old, bin, dir := buildRelease(t), t.TempDir(), t.TempDir()
	use := func(path string) {
		link := filepath.Join(bin, filepath.Base(path))
		must(t, os.RemoveAll(link))
		must(t, os.Symlink(path, link))
	}
	for name := range binaries {
		use(filepath.Join(old, "bin", name))
	}
	s := sandboxtest.Start(t, sandbox.Options{BinDir: bin})
	s.Kubectl(t, "", "create", "serviceaccount", "terraform")
	s.Kubectl(t, "", "create", "clusterrolebinding", "terraform", "--clusterrole=cluster-admin", "--serviceaccount=default:terraform")
	token := strings.TrimSpace(s.Kubectl(t, "", "create", "token", "terraform", "--duration=2h"))
	terraform := func(verb string, flags ...string) string {
		t.Helper()
		return words(s.Run(t, dir, "terraform", append([]string{verb, "-no-color", "-input=false"}, flags...)...))
	}
	write := func(checkout, arguments, more string) {
		var allowed string
		if strings.HasPrefix(arguments, ownImage) && strings.HasPrefix(s.Version, "1.37.") {
			allowed = `"kubernetes-unsupported"` // That release knows Kubernetes up to 1.36.
		}
		must(t, os.WriteFile(filepath.Join(dir, "main.tf"), fmt.Appendf(nil, configuration, token, filepath.Join(checkout, "modules", "karpenter"), arguments, allowed, more), 0o600))
		must(t, os.RemoveAll(filepath.Join(dir, ".terraform.lock.hcl")))
		terraform("init", "-upgrade")
	}
	write(old, ownImage, ownPool)
	// That release starts its pods before their Pod Identity association works.
	terraform("apply", "-auto-approve", "-target=module.karpenter.joiner_controller_role.this")
	time.Sleep(awssim.AssociationLag)
	terraform("apply", "-auto-approve")
	deploy := func(pool string) {
		s.Kubectl(t, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {pool: %[1]s}}, template: {
			metadata: {labels: {pool: %[1]s}}, spec: {nodeSelector: {karpenter.sh/nodepool: %[1]s}, containers: [{name: c, image: pause}]}}}}`, pool), "apply", "-f", "-")
		s.Kubectl(t, "", "wait", "deployment", "--all", "--for=condition=Available", "--timeout=5m")
		s.Kubectl(t, "", "wait", "nodeclaim", "--all", "--for=condition=Ready", "--timeout=5m")
	}
	deploy("default")
	deploy("tuned")
	workloads := func() string {
		return s.Kubectl(t, "", "get", "nodeclaims,pods", "-o", `jsonpath={range .items[*]}{.metadata.name} {.metadata.deletionTimestamp}{.status.conditions[?(@.type=="Drifted")].message};{end}`)
	}
	before, inAWS := workloads(), s.AWS.Inventory()
	if strings.Count(before, " ;") != 4 {
		t.Fatalf("want two claims and two pods, got %s", before)
	}

	refuses := func(want string, flags ...string) {
		t.Helper()
		out, err := s.Command(t, dir, "terraform", append([]string{"plan", "-no-color"}, flags...)...).CombinedOutput()
		if err == nil || !strings.Contains(words(string(out)), want) {
			t.Errorf("the plan should fail with %q:\n%s", want, out)
		}
	}
	upgrade := func() string {
		t.Helper()
		out := terraform("apply", "-auto-approve")
		if !strings.Contains(out, " 0 destroyed") || strings.Contains(out, "replaces") {
			t.Errorf("the upgrade destroys or replaces something:\n%s", out)
		}
		terraform("plan", "-detailed-exitcode")
		return out
	}

	// With the old configuration the controller stays at its release, and must go on working under the new provider's role and CRDs.
	root := sandboxtest.Root(t)
	use(sandboxtest.Binary(t, "terraform-provider-joiner"))
	write(root, ownImage, ownPool)
	refuses("NodePool default has deletion_protection", "-destroy")
	if out := upgrade(); !strings.Contains(out, "The controller stays at Joiner 0.1.0") {
		t.Errorf("the apply does not say that the controller is older than the provider:\n%s", out)
	}
	if after := workloads(); after != before {
		t.Fatalf("claims and pods were %s and are %s", before, after)
	}
	s.Kubectl(t, `{apiVersion: v1, kind: Pod, metadata: {name: large}, spec: {nodeSelector: {karpenter.sh/nodepool: default},
		containers: [{name: c, image: pause, resources: {requests: {cpu: 12}}}]}}`, "create", "-f", "-")
	s.Kubectl(t, "", "wait", "pod/large", "--for=condition=Ready", "--timeout=5m")
	s.Kubectl(t, "", "wait", "nodeclaim", "--all", "--for=condition=Ready", "--timeout=5m")
	before = workloads()

	// What only the new controller heeds is refused.
	write(root, ownImage+"\npause_disruption = true", ownPool)
	refuses("Joiner 0.1.0, would ignore pause_disruption")
	write(root, ownImage, ownPool+enclaveClass)
	refuses("Joiner 0.1.0, would ignore enclave_options in EC2NodeClass enclaves")
	if out, err := s.Command(t, dir, sandboxtest.Binary(t, "joiner"), "pause").CombinedOutput(); err == nil || !strings.Contains(string(out), "nothing is paused") {
		t.Errorf("joiner pause gave %v:\n%s", err, out)
	}
	write(root, "pause_disruption = true", ownPool+enclaveClass)
	terraform("plan")

	// Without image_repository, the provider publishes its own release.
	use(sandboxtest.Binary(t, "joiner"))
	write(root, "", ownPool)
	if out := upgrade(); strings.Contains(out, "The controller stays") {
		t.Errorf("the controller was not upgraded:\n%s", out)
	}
	for _, resource := range inAWS {
		if !strings.HasPrefix(resource.Type, "ec2:launch-template") && !slices.Contains(s.AWS.Inventory(), resource) {
			t.Errorf("the upgrade removed %v", resource)
		}
	}

	// Only the new controller takes up a retirement, and by then it has looked at every claim for drift. The old default of
	// five minutes must not come with the pool.
	write(root, "", "")
	if out := terraform("apply", "-auto-approve"); !strings.Contains(out, "NodePool tuned is still retiring") || !strings.Contains(out, "Nothing is forced") {
		t.Errorf("the pool's removal should wait for its pod:\n%s", out)
	}
	s.Kubectl(t, "", "wait", "nodepool/tuned", "--for=condition=Retiring", "--timeout=2m")
	for start := time.Now(); time.Since(start) < 15*time.Second; time.Sleep(time.Second) {
		if after := workloads(); after != before {
			t.Fatalf("claims and pods were %s and are %s", before, after)
		}
	}
}

// buildRelease returns a folder with the release's source and binaries, which it keeps in the sandbox's cache.
func buildRelease(t *testing.T) string {
	installer, err := programs.NewInstaller(os.Stderr)
	must(t, err)
	root, dir := sandboxtest.Root(t), filepath.Join(installer.Cache, "joiner-"+released)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	if exec.Command("git", "-C", root, "cat-file", "-e", released+"^{commit}").Run() != nil {
		t.Skipf("this checkout's history does not reach commit %s", released)
	}
	must(t, os.MkdirAll(installer.Cache, 0o755))
	unfinished, err := os.MkdirTemp(installer.Cache, "joiner-")
	must(t, err)
	defer os.RemoveAll(unfinished)
	commands := [][]string{{"git", "-C", root, "archive", "-o", filepath.Join(unfinished, "source.tar"), released}, {"tar", "-xf", "source.tar"}}
	for name, pkg := range binaries {
		commands = append(commands, []string{"go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", filepath.Join("bin", name), pkg})
	}
	for _, command := range commands {
		cmd := exec.Command(command[0], command[1:]...)
		cmd.Dir = unfinished
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", command, err, out)
		}
	}
	must(t, os.Rename(unfinished, dir))
	return dir
}

// words undoes Terraform's wrapping of lines.
func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
