package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"joiner.dev/joiner/internal/version"
	"joiner.dev/joiner/sandbox/programs"
)

const providerSource = "terraform.local/joiner/joiner"

// ambientPrefixes begin the names of variables that could lead a command to a real account or cluster.
var ambientPrefixes = []string{"AWS_", "KUBE_", "KUBECONFIG", "KUBERNETES_", "HELM_KUBE", "TF_PLUGIN_CACHE_"}

// Toolbox is the environment of a command: Terraform and Joiner on PATH, the provider where
// `terraform init` finds it, and none of the user's own AWS or Kubernetes settings.
type Toolbox struct {
	bin       string
	variables map[string]string
}

// NewToolbox lays out a toolbox in dir. It uses the options BinDir, Terraform, Providers and Progress.
func NewToolbox(ctx context.Context, dir string, options Options) (*Toolbox, error) {
	installer, err := programs.NewInstaller(options.Progress)
	if err != nil {
		return nil, err
	}
	terraform, err := installer.Terraform(ctx, options.Terraform)
	if err != nil {
		return nil, err
	}
	t := &Toolbox{bin: filepath.Join(dir, "bin")}
	t.variables = map[string]string{
		"PATH":                        t.bin + string(os.PathListSeparator) + os.Getenv("PATH"),
		"TF_CLI_CONFIG_FILE":          filepath.Join(dir, "terraformrc"),
		"TF_ACC_TERRAFORM_PATH":       terraform,
		"CHECKPOINT_DISABLE":          "1",
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	}
	if options.Terraform != "" {
		// A command that calls joiner-sandbox again gets the same program.
		t.variables[programs.TerraformVariable] = options.Terraform
	}
	config, err := providerInstallation(ctx, installer, options)
	if err != nil {
		return nil, err
	}
	return t, errors.Join(
		t.add("terraform", terraform),
		t.add(filepath.Base(terraform), terraform),
		t.add("joiner", filepath.Join(options.BinDir, "joiner")),
		t.add("joiner-sandbox", filepath.Join(options.BinDir, "joiner-sandbox")),
		os.WriteFile(t.variables["TF_CLI_CONFIG_FILE"], []byte(config), 0o600),
	)
}

func (t *Toolbox) add(name, path string) error { return link(path, filepath.Join(t.bin, name)) }

// providerInstallation fills a mirror and returns the CLI configuration that uses it. `terraform init` links
// to the mirror, so it lives in the cache: a working folder then stays initialised from one sandbox to the next.
func providerInstallation(ctx context.Context, installer *programs.Installer, options Options) (string, error) {
	mirror := filepath.Join(installer.Cache, "mirrors", fmt.Sprintf("%.8x", sha256.Sum256([]byte(options.BinDir))))
	var sources []string
	add := func(source, release, path string) error {
		sources = append(sources, strconv.Quote(source))
		file := "terraform-provider-" + filepath.Base(source) + "_v" + release
		return link(path, filepath.Join(mirror, source, release, runtime.GOOS+"_"+runtime.GOARCH, file))
	}
	if err := add(providerSource, version.Release, filepath.Join(options.BinDir, "terraform-provider-joiner")); err != nil {
		return "", err
	}
	for _, name := range options.Providers {
		provider, found, err := installer.Provider(ctx, name)
		for _, registry := range []string{"registry.terraform.io", "registry.opentofu.org"} {
			if found && err == nil {
				err = add(registry+"/hashicorp/"+name, provider.Version, provider.Path)
			}
		}
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf(`provider_installation {
  filesystem_mirror {
    path    = %q
    include = [%s]
  }
  direct {
    exclude = [%[2]s]
  }
}
`, mirror, strings.Join(sources, ", ")), nil
}

// link makes a symbolic link unless it is there.
func link(target, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.Symlink(target, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Variables returns what the toolbox sets.
func (t *Toolbox) Variables() map[string]string { return maps.Clone(t.variables) }

// SetVariable adds to what the toolbox sets. It must not be called while the toolbox is in use.
func (t *Toolbox) SetVariable(name, value string) { t.variables[name] = value }

// Bin returns the folder that the toolbox puts first on PATH.
func (t *Toolbox) Bin() string { return t.bin }

// Ambient returns the names in this process's environment that a command must not inherit.
func Ambient() []string {
	var names []string
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); isAmbient(name) {
			names = append(names, name)
		}
	}
	return names
}

func isAmbient(entry string) bool {
	return slices.ContainsFunc(ambientPrefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
}

// Cmd returns a command that is looked up in the toolbox first, and has its environment.
func (t *Toolbox) Cmd(ctx context.Context, name string, args ...string) *exec.Cmd {
	if own := filepath.Join(t.bin, name); !strings.Contains(name, "/") {
		if _, err := os.Lstat(own); err == nil {
			name = own
		}
	}
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), isAmbient)
	for name, value := range t.variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}
