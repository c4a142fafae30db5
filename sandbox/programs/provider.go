package programs

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// providerReleases are the HashiCorp providers that examples use beside Joiner's.
var providerReleases = map[string]string{"aws": "6.46.0", "helm": "3.1.2", "kubernetes": "3.1.0"}

// Provider is an installed Terraform provider.
type Provider struct {
	Name, Version, Path string
}

// Provider installs one of HashiCorp's providers. Without a conda client it finds none,
// and leaves `terraform init` to download it.
func (i *Installer) Provider(ctx context.Context, name string) (provider Provider, found bool, err error) {
	release, known := providerReleases[name]
	if !known {
		return provider, false, fmt.Errorf("the sandbox has no provider called %q; choose among %s", name, strings.Join(slices.Sorted(maps.Keys(providerReleases)), ", "))
	}
	pkg := "terraform-provider-" + name
	if !i.installed(pkg+"-"+release) && condaClient() == "" {
		return provider, false, nil
	}
	bin, err := i.ensure(ctx, pkg+"-"+release, func(prefix string) error { return i.condaCreate(ctx, prefix, pkg+"="+release) })
	if err != nil {
		return provider, false, err
	}
	prefix := filepath.Dir(bin)
	paths, _ := filepath.Glob(filepath.Join(prefix, "plugins", "*", "*", name, release, "*", pkg+"*"))
	if len(paths) == 0 {
		return provider, false, fmt.Errorf("%s holds no provider; delete it to have it installed again", prefix)
	}
	return Provider{Name: name, Version: release, Path: paths[0]}, true, nil
}
