package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecr"

	"joiner.dev/joiner/internal/version"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// workspace is an empty folder with one module block.
type workspace struct {
	*sandboxtest.Sandbox
	t           *testing.T
	dir, source string
	env         []string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, name string, args ...string) {
	t.Helper()
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
}

// write gives the module these arguments besides the cluster's name, and puts the blocks beside it.
func (w workspace) write(arguments string, blocks ...string) {
	text := fmt.Sprintf("module \"karpenter\" {\nsource = %q\ncluster_name = %q\n%s\n}\n%s\n", w.source, w.Name, arguments, strings.Join(blocks, "\n"))
	must(w.t, os.WriteFile(filepath.Join(w.dir, "main.tf"), []byte(text), 0o644))
}

// try returns Terraform's output on one line.
func (w workspace) try(args ...string) (string, error) {
	cmd := w.Command(w.t, w.dir, "terraform", slices.Insert(slices.Clone(args), 1, "-no-color", "-input=false")...)
	cmd.Env = append(cmd.Env, w.env...)
	out, err := cmd.CombinedOutput()
	return strings.Join(strings.Fields(string(out)), " "), err
}

func (w workspace) terraform(args ...string) {
	w.t.Helper()
	if out, err := w.try(args...); err != nil {
		w.t.Fatalf("terraform %v: %v\n%s", args, err, out)
	}
}

func (w workspace) refuses(arguments, want string) {
	w.t.Helper()
	w.write(arguments)
	if out, err := w.try("plan"); err == nil || !strings.Contains(out, want) {
		w.t.Errorf("the plan with %s gave %v, and should fail with %q:\n%s", arguments, err, want, out)
	}
}

func (w workspace) converge(args ...string) {
	w.t.Helper()
	w.terraform(append([]string{"apply", "-auto-approve"}, args...)...)
	w.terraform("plan", "-detailed-exitcode")
}

func (w workspace) wantRepositories(want ...string) {
	w.t.Helper()
	var names []string
	for _, resource := range w.AWS.Inventory() {
		if resource.Type == "ecr:repository" {
			names = append(names, resource.ID)
		}
	}
	if !slices.Equal(names, want) {
		w.t.Fatalf("ECR holds %v, want %v", names, want)
	}
}

func (w workspace) controllerPod(field string) string {
	return w.Kubectl(w.t, "", "get", "deployments", "-n", "kube-system", "-l", "app.kubernetes.io/name=joiner", "-o", "jsonpath={..template.spec"+field+"}")
}

// autoscales applies a module block that has only source and cluster_name, gives a pod a node, and destroys it all.
func (w workspace) autoscales() {
	t, before := w.t, w.AWS.Inventory()
	w.AWS.ResetCalls()
	w.write("")
	w.terraform("init")
	w.terraform("apply", "-auto-approve")
	w.wantRepositories("joiner/sandbox")
	if image := w.controllerPod("..image"); !strings.Contains(image, "/joiner/sandbox:"+version.Release+"@sha256:") || w.AWS.CallCounts()["ecr:GetDownloadUrlForLayer"] == 0 {
		t.Errorf("the controller runs %s, after the calls %v", image, w.AWS.CallCounts())
	}
	w.Kubectl(t, "", "create", "deployment", "web", "--image=web")
	sandboxtest.Eventually(t, 5*time.Minute, "the pod to run on a new instance", func() error {
		if ready := w.Kubectl(t, "", "get", "deployment", "web", "-o", "jsonpath={.status.readyReplicas}"); ready != "1" || len(w.AWS.Instances()) != 1 {
			return fmt.Errorf("%q pods are ready on %d instances", ready, len(w.AWS.Instances()))
		}
		return nil
	})
	w.terraform("plan", "-detailed-exitcode")
	w.Kubectl(t, "", "delete", "deployment", "web")
	w.terraform("destroy", "-auto-approve")
	w.wantRepositories()
	for _, resource := range w.AWS.Inventory() {
		// The spot service-linked role is the account's, and stays.
		if !slices.Contains(before, resource) && !strings.Contains(resource.ID, "AWSServiceRole") {
			t.Errorf("the destroy left %v", resource)
		}
	}
}

// The packages are development builds unless `make test-release` runs the test, since a release compiles everything again for two architectures.
func TestOneApplyAfterInstallingFromGitAndFromAnArchive(t *testing.T) {
	sandboxtest.SkipIfShort(t)
	t.Parallel()
	url, clone, downloads := "file://"+sandboxtest.Root(t), t.TempDir(), t.TempDir()
	if _, err := os.Stat(filepath.Join(sandboxtest.Root(t), ".git")); err != nil {
		t.Skip("the source is not a git checkout")
	}
	gitHome, archiveHome := t.TempDir(), t.TempDir()
	run(t, "git", "clone", "--depth=1", url, clone)
	build := "DEV=1"
	if os.Getenv("JOINER_TEST_RELEASE") != "" {
		build = "DIST_PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH
	}
	run(t, "make", "-C", clone, "install", "dist", build, "PLUGIN_DIR="+filepath.Join(gitHome, ".terraform.d", "plugins"))
	mirror := filepath.Join(archiveHome, ".terraform.d", "plugins", "terraform.local", "joiner", "joiner")
	provider := fmt.Sprintf("terraform-provider-joiner_%s_%s_%s.zip", version.Release, runtime.GOOS, runtime.GOARCH)
	module := "terraform-joiner-karpenter_" + version.Release + ".zip"
	must(t, os.MkdirAll(mirror, 0o755))
	must(t, os.Rename(filepath.Join(clone, "dist", provider), filepath.Join(mirror, provider)))
	must(t, os.Rename(filepath.Join(clone, "dist", module), filepath.Join(downloads, module)))
	must(t, os.RemoveAll(clone))
	noSettings := filepath.Join(downloads, "terraformrc")
	must(t, os.WriteFile(noSettings, nil, 0o644))

	s := sandboxtest.Start(t, sandbox.Options{})
	for _, c := range []struct{ name, home, source string }{
		{"git", gitHome, "git::" + url + "//modules/karpenter"},
		{"archive", archiveHome, filepath.Join(downloads, module)},
	} {
		t.Run(c.name, func(t *testing.T) {
			workspace{s, t, t.TempDir(), c.source, []string{"HOME=" + c.home, "TF_CLI_CONFIG_FILE=" + noSettings}}.autoscales()
		})
	}
}

func TestThePublishedImageStaysWhileItRuns(t *testing.T) {
	sandboxtest.SkipIfShort(t)
	t.Parallel()
	s := sandboxtest.Start(t, sandbox.Options{})
	if os.Getenv(sandboxtest.BinDirVariable) == "" {
		run(t, "make", "-C", sandboxtest.Root(t), "build-provider")
	}
	w := workspace{Sandbox: s, t: t, dir: t.TempDir(), source: filepath.Join(sandboxtest.Root(t), "modules", "karpenter")}
	w.write("")
	w.terraform("init")
	w.converge()
	if selected := w.controllerPod(`.nodeSelector.kubernetes\.io/arch`); selected != runtime.GOARCH {
		t.Errorf("the pods of an image for %s alone select the architecture %q", runtime.GOARCH, selected)
	}
	other := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	w.refuses(fmt.Sprintf(`controller = { node_selector = { "kubernetes.io/arch" = %q } }`, other), "is only for "+runtime.GOARCH)
	w.refuses(`controller_version = "0.0.9"`, "0.0.9 has no image in the repository, which holds "+version.Release)
	w.refuses("image_repository = \"example.com/joiner\"\nimage = { name = \"ours\" }", "image and image_repository cannot both be set")

	const address = "module.karpenter.joiner_controller_image.this[0]"
	w.write("")
	w.Run(t, w.dir, "terraform", "state", "rm", address)
	w.refuses("", "adopt = true")
	w.terraform("import", address, "sandbox/joiner/sandbox")
	w.converge()

	w.write(`controller_version = ">= 0.1.0"`)
	w.AWS.ResetCalls()
	w.converge("-replace=" + address)
	if w.AWS.CallCounts()["ecr:DeleteRepository"] > 0 {
		t.Error("a replacement deleted the running image")
	}

	registry := ecr.NewFromConfig(s.AWSConfig())
	shared, err := registry.CreateRepository(t.Context(), &ecr.CreateRepositoryInput{RepositoryName: new("fleet")})
	must(t, err)
	w.write("tags = { team = \"web\" }\nimage = { existing_repository_arn = terraform_data.arn.output }",
		fmt.Sprintf(`resource "terraform_data" "arn" { input = %q }`, *shared.Repository.RepositoryArn))
	w.converge()
	w.wantRepositories("fleet")

	w.write(`image = { name = "platform/joiner" }`)
	w.converge()
	w.wantRepositories("fleet", "platform/joiner")

	// The repository is not known until apply, and its image cannot be pulled.
	const later = `resource "terraform_data" "later" { input = "example.com/joiner" }`
	s.Controllers.FailPulls("example.com")
	w.write("image_repository = terraform_data.later.output\ncontroller = { timeouts = { update = \"30s\" } }", later)
	if out, err := w.try("apply", "-auto-approve"); err == nil || !strings.Contains(out, "Cannot start the controller") {
		t.Fatalf("the move to an image that is not there gave %v:\n%s", err, out)
	}
	w.wantRepositories("fleet", "platform/joiner")
	s.Controllers.FailPulls("")
	w.write("image_repository = terraform_data.later.output", later)
	w.converge()
	w.wantRepositories("fleet")
}
