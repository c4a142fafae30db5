package manual

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

const (
	requirement = `terraform {
  required_providers {
    joiner = { source = "terraform.local/joiner/joiner" }
  }
}
`
	moduleCall = `module "karpenter" {
  source       = "git::URL//modules/karpenter"
  cluster_name = "production"
%s}
`
	// importTarget is the resource that the manual imports.
	importTarget = `resource "joiner_node_pool" "web" {
  cluster_name = "production"
  name         = "web"
  template     = { node_class = "default", requirements = [] }
}
`
)

var (
	moduleSource  = regexp.MustCompile(`"git::URL//modules/karpenter[^"]*"`)
	bareArguments = regexp.MustCompile(`^\w+ += `)
	inlineObject  = regexp.MustCompile("`((\\w+) = \\{ [^`]+)`")
	// Terraform refuses this argument of an import block once its target is written.
	onlyToGenerate = regexp.MustCompile(`(?m)^ +provider = joiner .*$`)
	variable       = regexp.MustCompile(`(?m)^variable "(\w+)"`)
)

// toolbox points Terraform at a simulated account that has no cluster yet.
func toolbox(t *testing.T) *sandbox.Toolbox {
	bin := filepath.Dir(sandboxtest.Binary(t, "terraform-provider-joiner"))
	tools, err := sandbox.NewToolbox(t.Context(), t.TempDir(), sandbox.Options{BinDir: bin})
	if err != nil {
		t.Fatal(err)
	}
	account := awssimtest.Start(t, awssim.Config{})
	tools.SetVariable("AWS_ENDPOINT_URL", account.URL)
	tools.SetVariable("AWS_ENDPOINT_URL_STS", account.URL)
	tools.SetVariable("AWS_REGION", account.Region())
	tools.SetVariable("AWS_ACCESS_KEY_ID", account.Admin().AccessKeyID)
	tools.SetVariable("AWS_SECRET_ACCESS_KEY", account.Admin().SecretAccessKey)
	return tools
}

// argumentsInSentences returns the module's arguments that a guide gives an object in a sentence.
func argumentsInSentences(t *testing.T) []block {
	variables := found(variable, read(t, ".tf", "modules/karpenter"))
	var all []block
	for name, text := range read(t, ".md", "docs/guides") {
		for _, match := range inlineObject.FindAllStringSubmatch(text, -1) {
			if variables[match[2]] {
				all = append(all, block{name, "terraform", match[1] + "\n"})
			}
		}
	}
	return all
}

// The module's nested arguments are checked only by a plan. Each block becomes a module of one configuration, so that one plan checks them all.
func TestTerraformBlocksPlan(t *testing.T) {
	tools := toolbox(t)
	examples := map[string]bool{}
	for _, text := range read(t, ".tf", "examples") {
		examples[strings.TrimSpace(text)] = true
	}
	dir := t.TempDir()
	write := func(name, text string) {
		t.Helper()
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.CopyFS(filepath.Join(dir, "karpenter"), os.DirFS("../../modules/karpenter")); err != nil {
		t.Fatal(err)
	}
	addModule := func(root, name, text string) {
		t.Helper()
		if bareArguments.MatchString(text) {
			text = fmt.Sprintf(moduleCall, text)
		}
		write(path.Join(name, "main.tf"), requirement+moduleSource.ReplaceAllString(text, `"../karpenter"`))
		write(path.Join(root, name+".tf"), fmt.Sprintf("module %q { source = \"../%[1]s\" }\n", name))
	}
	terraform := func(root, command string) (string, error) {
		write(path.Join(root, "versions.tf"), requirement)
		cmd := tools.Cmd(t.Context(), "sh", "-c", "terraform init -no-color >/dev/null && terraform "+command+" -no-color")
		cmd.Dir = filepath.Join(dir, root)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}

	for i, b := range append(blocks(t, userPages(t), "terraform"), argumentsInSentences(t)...) {
		name := fmt.Sprintf("%s-%d", strings.TrimSuffix(path.Base(b.page), ".md"), i)
		switch {
		case examples[strings.TrimSpace(b.text)]:
		// These would reach for a proxy or for an object that is not there, so they are only validated.
		case strings.HasPrefix(b.text, "provider "):
			write(path.Join("validated", name+".tf"), b.text)
		case strings.HasPrefix(b.text, "import "):
			write(path.Join("validated", name+".tf"), onlyToGenerate.ReplaceAllString(b.text, ""))
			write("validated/target.tf", importTarget)
		default:
			addModule("planned", name, b.text)
		}
	}
	if out, err := terraform("validated", "validate"); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	if out, err := terraform("planned", "plan"); err != nil {
		t.Errorf("%v\n%s", err, out[max(0, strings.Index(out, "Error:")):])
	}

	addModule("wrong", "misspelt", "node_pools = { web = { disruption = { budget = [] } } }\n")
	if out, err := terraform("wrong", "plan"); err == nil || !strings.Contains(out, "budgets") {
		t.Errorf("a misspelt field passes: %v\n%s", err, out)
	}
}
