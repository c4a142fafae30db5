package upgrade

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// The examples that ask about Karpenter, or take its place, are planned on a cluster that runs it.
var besideKarpenter = []string{"data-sources/joiner_compatibility", "guard", "observe", "resources/joiner_upgrade_guard", "takeover"}

// examplesVariable is set by `make test-examples`. One example needs HashiCorp's AWS provider, which is over 1 GB.
const examplesVariable = "JOINER_TEST_EXAMPLES"

func TestEveryExampleOfTheLastReleaseStillPlans(t *testing.T) {
	sandboxtest.SkipIfShort(t)
	t.Parallel()
	old, root, options := buildRelease(t), t.TempDir(), sandbox.Options{}
	if os.Getenv(examplesVariable) != "" {
		options.Providers = []string{"aws"}
	}
	s := sandboxtest.Start(t, options)
	must(t, s.AWS.SetClusterVersion(s.Name, "1.34"))
	examples := filepath.Join(root, "examples")
	must(t, os.CopyFS(examples, os.DirFS(filepath.Join(old, "examples"))))
	must(t, os.CopyFS(filepath.Join(root, "modules"), os.DirFS(filepath.Join(sandboxtest.Root(t), "modules"))))
	writeModuleBlocks(t, old, examples)
	variables, err := json.Marshal(map[string]any{
		"cluster_name": s.Name, "image_repository": "registry.example.com/joiner", "kubernetes_version": "1.34", "karpenter_version": "1.8.3",
		"node_role_arn": "arn:aws:iam::111122223333:role/nodes", "subnet_ids": []string{"subnet-1", "subnet-2"},
		"clusters":       map[string]any{s.Name: map[string]string{"kubernetes_version": "1.34"}},
		"cluster_config": map[string]any{"version": "1.34", "auto_upgrade": false},
		"workloads":      "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: web}]}}",
	})
	must(t, err)

	plan := func(name string) {
		t.Run(name, func(t *testing.T) {
			if name == "new-cluster" && options.Providers == nil {
				t.Skip("run `make test-examples`")
			}
			dir := filepath.Join(examples, name)
			adapt(t, dir, s.Name)
			must(t, os.WriteFile(filepath.Join(dir, "terraform.tfvars.json"), variables, 0o600))
			s.Run(t, dir, "terraform", "init", "-no-color")
			s.Run(t, dir, "terraform", "plan", "-no-color", "-input=false")
		})
	}
	names := rootModules(t, examples)
	if len(names) < 30 {
		t.Fatalf("the release has only the examples %v", names)
	}
	for _, name := range names {
		if !slices.Contains(besideKarpenter, name) {
			plan(name)
		}
	}
	karpenter, err := os.ReadFile(filepath.Join(examples, "incident", "karpenter.yaml"))
	must(t, err)
	s.Kubectl(t, strings.ReplaceAll(string(karpenter), "1.1.1", "1.8.3"), "create", "-f", "-")
	for _, name := range besideKarpenter {
		plan(name)
	}
}

func rootModules(t *testing.T, examples string) (names []string) {
	must(t, fs.WalkDir(os.DirFS(examples), ".", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".tf" {
			names = append(names, filepath.Dir(path))
		}
		return err
	}))
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// adapt points an example at the sandbox's cluster, and gives a fragment the provider's source.
func adapt(t *testing.T, dir, cluster string) {
	files, err := filepath.Glob(filepath.Join(dir, "*.tf"))
	must(t, err)
	declared := false
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		declared = declared || strings.Contains(string(text), "required_providers")
		must(t, os.WriteFile(file, []byte(strings.ReplaceAll(string(text), `"production"`, `"`+cluster+`"`)), 0o600))
	}
	if !declared {
		const source = "terraform {\n required_providers {\n joiner = { source = \"terraform.local/joiner/joiner\" }\n }\n}\n"
		must(t, os.WriteFile(filepath.Join(dir, "versions.tf"), []byte(source), 0o600))
	}
}

// writeModuleBlocks makes an example of each of the manual's blocks that calls the module or gives it arguments.
func writeModuleBlocks(t *testing.T, release, examples string) {
	const call = "module \"karpenter\" {\nsource = \"../../modules/karpenter\"\ncluster_name = \"production\"\nimage_repository = \"registry.example.com/joiner\"\n%s\n}\n"
	blocks := regexp.MustCompile("(?s)```(?:terraform|hcl)\n(.*?)```")
	pages, err := filepath.Glob(filepath.Join(release, "templates", "guides", "*"))
	must(t, err)
	for _, page := range append(pages, filepath.Join(release, "README.md")) {
		text, err := os.ReadFile(page)
		must(t, err)
		for i, match := range blocks.FindAllStringSubmatch(string(text), -1) {
			block := strings.ReplaceAll(match[1], "../joiner/", "../../")
			switch _, arguments, elided := strings.Cut(block, "# ...\n"); {
			case elided:
				block = fmt.Sprintf(call, strings.TrimSuffix(arguments, "}\n"))
			case strings.HasPrefix(block, "controller "):
				block = fmt.Sprintf(call, block)
			case strings.HasPrefix(block, "price_table "):
				block = fmt.Sprintf(call, "controller = {\n"+block+"}")
			case !strings.HasPrefix(block, "module "):
				continue
			}
			dir := filepath.Join(examples, fmt.Sprintf("%s-%d", filepath.Base(page), i))
			must(t, os.Mkdir(dir, 0o755))
			must(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(block), 0o600))
		}
	}
}
