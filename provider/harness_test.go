package provider_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/terraform"
	"k8s.io/client-go/rest"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// realClusterVariable names an EKS cluster in a real account. With it set, the tests run there with the
// credentials and region of the environment, and those that need a simulated fault are skipped.
// They launch instances and remove every node pool, so the cluster must exist for nothing else.
const realClusterVariable = "JOINER_ACC_REAL_CLUSTER"

// maxSandboxes is how many run at once. A test in one mostly waits, so that is also how many tests run by default.
const maxSandboxes = 3

var sandboxes = make(chan struct{}, maxSandboxes)

func TestMain(m *testing.M) {
	// The command line is parsed later, so -parallel still holds.
	if err := flag.Set("test.parallel", strconv.Itoa(max(maxSandboxes, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	m.Run()
}

// parallel is testing.T.Parallel, except in a real account, where the tests share one cluster.
func parallel(t *testing.T) {
	if os.Getenv(realClusterVariable) == "" {
		t.Parallel()
	}
}

// environment is where an acceptance test runs. Terraform starts the built provider, as it does for a user.
type environment struct {
	Cluster string
	// ImageRepository is, in a real account, the repository "joiner" in its ECR registry.
	ImageRepository string
	// AWS calls as the administrator, to make outside edits and to look at results.
	AWS     *infra.Clients
	Account infra.Account
	// Kubernetes is an administrator's connection, or nil without an API server.
	Kubernetes *rest.Config

	// variables are what Terraform gets in place of the user's own AWS and Kubernetes settings.
	variables map[string]string
	simulator *awssim.Sim
	box       *sandboxtest.Sandbox
	// foreign is what AWS may still hold after a destroy.
	foreign []awssim.Resource
}

// cluster gives a test a sandbox of its own, or the real account's cluster, which it must leave as it found it.
func cluster(t *testing.T) *environment {
	t.Helper()
	if name := os.Getenv(realClusterVariable); name != "" {
		return realAccount(t, name)
	}
	return ownSandbox(t, sandbox.Options{})
}

// ownSandbox is cluster for a test that chooses the sandbox, or changes the cluster for good.
func ownSandbox(t *testing.T, options sandbox.Options) *environment {
	t.Helper()
	if os.Getenv(realClusterVariable) != "" {
		t.Skip("this test needs the sandbox")
	}
	sandboxtest.Binary(t, "terraform-provider-joiner")
	sandboxes <- struct{}{}
	t.Cleanup(func() { <-sandboxes })
	options.BootTime = time.Second
	box := sandboxtest.Start(t, options)
	env := newEnvironment(t, box.Name, box.AWSConfig(), box.AWS)
	env.box, env.Kubernetes, env.variables = box, box.Config, box.Variables()
	return env
}

// awsOnly gives a test an account of its own with one cluster, which has no API server.
func awsOnly(t *testing.T) *environment {
	t.Helper()
	if name := os.Getenv(realClusterVariable); name != "" {
		return realAccount(t, name)
	}
	return simulated(t, awssim.Config{}, awssim.Cluster{Name: "sandbox"})
}

// simulated is awsOnly for a test that chooses the account and the cluster.
func simulated(t *testing.T, config awssim.Config, cluster awssim.Cluster) *environment {
	t.Helper()
	if os.Getenv(realClusterVariable) != "" {
		t.Skip("this test needs the simulated AWS")
	}
	cloud := awssimtest.Start(t, config, cluster)
	env := newEnvironment(t, cluster.Name, cloud.Config, cloud.Sim)
	env.variables = toolbox(t)
	maps.Copy(env.variables, map[string]string{
		"AWS_ENDPOINT_URL":      cloud.URL,
		"AWS_ENDPOINT_URL_STS":  cloud.URL,
		"AWS_REGION":            cloud.Region(),
		"AWS_ACCESS_KEY_ID":     cloud.Admin().AccessKeyID,
		"AWS_SECRET_ACCESS_KEY": cloud.Admin().SecretAccessKey,
	})
	return env
}

func realAccount(t *testing.T, name string) *environment {
	t.Helper()
	clients, err := infra.Connect(t.Context(), infra.Settings{})
	check(t, err)
	connection, err := install.Connect(t.Context(), clients, name, install.Override{})
	check(t, err)
	env := newEnvironment(t, name, clients.Config, nil)
	env.Kubernetes, env.variables = connection.Config, toolbox(t)
	maps.DeleteFunc(env.variables, func(name, _ string) bool { return strings.HasPrefix(name, "AWS_") })
	for _, name := range sandbox.Ambient() {
		env.variables[name] = os.Getenv(name)
	}
	env.ImageRepository = fmt.Sprintf("%s.dkr.ecr.%s.amazonaws.com/joiner", env.Account.ID, env.Account.Region)
	return env
}

// toolbox returns the variables with which Terraform, or OpenTofu if JOINER_SANDBOX_TERRAFORM=tofu, finds the provider.
func toolbox(t *testing.T) map[string]string {
	t.Helper()
	binDir := filepath.Dir(sandboxtest.Binary(t, "terraform-provider-joiner"))
	tools, err := sandbox.NewToolbox(t.Context(), t.TempDir(), sandbox.Options{BinDir: binDir, Progress: os.Stderr})
	check(t, err)
	return tools.Variables()
}

func newEnvironment(t *testing.T, cluster string, config aws.Config, simulator *awssim.Sim) *environment {
	t.Helper()
	env := &environment{Cluster: cluster, ImageRepository: "registry.example.com/joiner", AWS: infra.NewClients(config), simulator: simulator}
	var err error
	env.Account, err = env.AWS.Account(t.Context())
	check(t, err)
	env.markForeign()
	return env
}

// sim returns the simulated AWS, and skips the test in a real account.
func (e *environment) sim(t *testing.T) *awssim.Sim {
	t.Helper()
	if e.simulator == nil {
		t.Skip("this test needs the simulated AWS")
	}
	return e.simulator
}

// sandbox returns the sandbox, and skips the test in a real account.
func (e *environment) sandbox(t *testing.T) *sandboxtest.Sandbox {
	t.Helper()
	if e.box == nil {
		t.Skip("this test needs the sandbox")
	}
	return e.box
}

// markForeign declares that whatever AWS holds now was made by the test, and must survive a destroy.
func (e *environment) markForeign() {
	if e.simulator != nil {
		e.foreign = e.inventory()
	}
}

func (e *environment) inventory() []awssim.Resource {
	return slices.DeleteFunc(e.simulator.Inventory(), func(r awssim.Resource) bool { return r.Type == "iam:service-linked-role" })
}

// checkClean fails unless AWS holds exactly what it did before, the spot service-linked role aside.
func (e *environment) checkClean(state *terraform.State) error {
	if e.simulator != nil {
		if now := e.inventory(); !slices.Equal(now, e.foreign) {
			return fmt.Errorf("after the destroy AWS holds %v, want %v", now, e.foreign)
		}
		return nil
	}
	// A real account cannot be listed, so look for what the state named and for what the defaults are.
	ctx := context.Background()
	names := []string{infra.NodeRoleName(e.Cluster), infra.ControllerRoleName(e.Cluster), infra.QueueName(e.Cluster)}
	if state != nil {
		for _, r := range state.RootModule().Resources {
			if r.Primary.Attributes["unique_id"] != "" {
				names = append(names, r.Primary.Attributes["name"])
			}
		}
	}
	left, err := e.AWS.Instances(ctx, infra.Scope{Cluster: e.Cluster})
	for _, name := range names {
		common := infra.Common{Cluster: e.Cluster, Name: name}
		role := infra.Role{Common: common, Path: "/"}
		for _, r := range []infra.Resource{&infra.NodeRole{Role: role}, &infra.ControllerRole{Role: role}, &infra.Queue{Common: common, RulePrefix: infra.RulePrefix(name)}} {
			if status, err := e.AWS.Refresh(ctx, r, false); err != nil || status.Exists {
				left = append(left, fmt.Sprint(name, " ", err))
			}
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("after the destroy AWS holds %v", left)
	}
	return err
}

// config adds to a configuration the provider's source, and the locals cluster and image_repository.
// MODULE in it stands for the path of modules/karpenter.
func (e *environment) config(t *testing.T, text string) string {
	if !strings.Contains(text, "required_providers") {
		text += `
terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}
`
	}
	return fmt.Sprintf(`
locals {
  cluster          = %q
  image_repository = %q
}
`, e.Cluster, e.ImageRepository) + strings.ReplaceAll(text, "MODULE", filepath.ToSlash(filepath.Join(sandboxtest.Root(t), "modules", "karpenter")))
}

// test runs the steps, destroys what they made, and checks that AWS holds nothing of it.
// terraform-plugin-testing itself fails a step whose second plan is not empty. It gives Terraform the process's
// environment, so such a test cannot be parallel.
func (e *environment) test(t *testing.T, steps ...resource.TestStep) {
	t.Helper()
	for _, name := range sandbox.Ambient() {
		t.Setenv(name, "") // This has it restored.
		check(t, os.Unsetenv(name))
	}
	for name, value := range e.variables {
		t.Setenv(name, value)
	}
	for i := range steps {
		if steps[i].Config != "" {
			steps[i].Config = e.config(t, steps[i].Config)
		}
	}
	resource.UnitTest(t, resource.TestCase{
		ExternalProviders: map[string]resource.ExternalProvider{"joiner": {Source: "terraform.local/joiner/joiner"}},
		Steps:             steps,
		CheckDestroy:      e.checkClean,
	})
}

// workspace runs Terraform directly, for what terraform-plugin-testing cannot see or do: modules, for_each, warnings and kills.
type workspace struct {
	t   *testing.T
	env *environment
	dir string
}

// workspace initialises a folder that holds the configuration. Whatever is left in its state is destroyed at the end.
func (e *environment) workspace(t *testing.T, text string) *workspace {
	t.Helper()
	w := &workspace{t, e, t.TempDir()}
	w.write(text)
	w.run("init")
	t.Cleanup(func() {
		if state, _ := os.ReadFile(filepath.Join(w.dir, "terraform.tfstate")); strings.Contains(string(state), `"managed"`) {
			if e.simulator != nil {
				e.simulator.ClearFaults()
			}
			w.run("destroy")
		}
	})
	return w
}

func (w *workspace) write(text string) {
	w.t.Helper()
	check(w.t, os.WriteFile(filepath.Join(w.dir, "main.tf"), []byte(w.env.config(w.t, text)), 0o600))
}

func (w *workspace) command(verb string, args ...string) *exec.Cmd {
	flags := append(strings.Fields(verb), "-no-color")
	if verb == "apply" || verb == "destroy" {
		flags = append(flags, "-auto-approve")
	}
	cmd := exec.Command(w.env.variables["TF_ACC_TERRAFORM_PATH"], append(flags, args...)...)
	ambient := sandbox.Ambient()
	cmd.Dir, cmd.Env = w.dir, slices.DeleteFunc(append(os.Environ(), "TF_INPUT=0"), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(ambient, name)
	})
	for name, value := range w.env.variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// run runs a command that must succeed, and returns what it printed.
func (w *workspace) run(verb string, args ...string) output {
	w.t.Helper()
	out, err := w.command(verb, args...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("terraform %s %v: %v\n%s", verb, args, err, out)
	}
	return output{w.t, string(out)}
}

// fail runs a command that must fail, and returns what it printed.
func (w *workspace) fail(verb string, args ...string) output {
	w.t.Helper()
	out, err := w.command(verb, args...).CombinedOutput()
	if err == nil {
		w.t.Fatalf("terraform %s %v should have failed:\n%s", verb, args, out)
	}
	return output{w.t, string(out)}
}

// destroy destroys everything, and checks that AWS holds nothing of it.
func (w *workspace) destroy(args ...string) output {
	w.t.Helper()
	out := w.run("destroy", args...)
	check(w.t, w.env.checkClean(nil))
	return out
}

// output is what Terraform printed.
type output struct {
	t    *testing.T
	text string
}

// says checks for each phrase, wherever Terraform broke its lines.
func (o output) says(phrases ...string) output {
	o.t.Helper()
	for _, phrase := range phrases {
		if !wrapped(phrase).MatchString(o.text) {
			o.t.Errorf("the output lacks %q:\n%s", phrase, o.text)
		}
	}
	return o
}

func (o output) lacks(phrase string) output {
	o.t.Helper()
	if wrapped(phrase).MatchString(o.text) {
		o.t.Errorf("the output should not have %q:\n%s", phrase, o.text)
	}
	return o
}

// wrapped matches plain text, wherever Terraform broke its lines. It suits ExpectError.
func wrapped(phrase string) *regexp.Regexp {
	return regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(phrase), " ", `\s+`))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// called drops the output of an SDK call.
func called[Output any](_ Output, err error) error { return err }
