package programs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	hashicorp "github.com/hashicorp/hc-install/releases"
)

const (
	terraformRelease = "1.15.5"
	openTofuRelease  = "1.11.5"
)

// Terraform installs "terraform" or "tofu" and returns the program's path. Empty means
// TerraformVariable, and then Terraform, for which an OpenTofu on PATH may stand in.
func (i *Installer) Terraform(ctx context.Context, flavor string) (string, error) {
	switch flavor = cmp.Or(flavor, os.Getenv(TerraformVariable)); flavor {
	case "":
		return i.terraform(ctx, "terraform", "tofu")
	case "terraform":
		return i.terraform(ctx, "terraform")
	case "tofu", "opentofu":
		return i.openTofu(ctx)
	default:
		return "", fmt.Errorf("the sandbox has no Terraform called %q; choose terraform or tofu", flavor)
	}
}

func (i *Installer) terraform(ctx context.Context, acceptedOnPath ...string) (string, error) {
	name := "terraform-" + terraformRelease
	if !i.installed(name) && condaClient() == "" {
		for _, program := range acceptedOnPath {
			if path, err := exec.LookPath(program); err == nil {
				return path, nil
			}
		}
	}
	bin, err := i.ensure(ctx, name, func(prefix string) error {
		if condaClient() != "" {
			return i.condaCreate(ctx, prefix, "terraform="+terraformRelease)
		}
		return i.downloadTerraform(ctx, filepath.Join(prefix, "bin"))
	})
	return filepath.Join(bin, "terraform"), err
}

func (i *Installer) downloadTerraform(ctx context.Context, bin string) error {
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	release := hashicorp.ExactVersion{
		Product:    product.Terraform,
		Version:    version.Must(version.NewVersion(terraformRelease)),
		InstallDir: bin,
		Timeout:    10 * time.Minute,
	}
	return i.step("Downloading Terraform "+terraformRelease+" from HashiCorp", func() error {
		if _, err := release.Install(ctx); err != nil {
			return fmt.Errorf("%w; put terraform, tofu or a conda client on PATH instead", err)
		}
		return nil
	})
}

func (i *Installer) openTofu(ctx context.Context) (string, error) {
	name := "opentofu-" + openTofuRelease
	if !i.installed(name) && condaClient() == "" {
		path, err := exec.LookPath("tofu")
		if err != nil {
			return "", errors.New("found no OpenTofu; put tofu, or micromamba, mamba or conda, on PATH")
		}
		return path, nil
	}
	bin, err := i.ensure(ctx, name, func(prefix string) error {
		return i.condaCreate(ctx, prefix, "opentofu="+openTofuRelease)
	})
	return filepath.Join(bin, "tofu"), err
}
