package programs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	condaDefault = "1.34.3"
	condaEtcd    = "3.4.16"
	// sourceDefault stands in for condaDefault where there is no conda client.
	sourceDefault = "1.37.2"
)

var (
	// sourceReleases are built from the modules that tools/kubernetes pins, in a folder for each minor version.
	sourceReleases = []string{"1.35.4", "1.36.3", sourceDefault}
	// releases has one patch release for each minor version that can be installed.
	releases = append([]string{"1.30.3", "1.31.4", "1.32.3", "1.33.4", condaDefault}, sourceReleases...)
)

// Kubernetes is an installed control plane.
type Kubernetes struct {
	// Version is the full release, such as 1.34.3.
	Version string
	// Bin holds etcd, kube-apiserver, kube-scheduler, kube-controller-manager and kubectl.
	Bin string
}

// Program returns the path of one of the programs.
func (k Kubernetes) Program(name string) string { return filepath.Join(k.Bin, name) }

// Minor returns the version as EKS writes it, such as 1.34.
func (k Kubernetes) Minor() string { return minor(k.Version) }

func minor(release string) string { return release[:strings.LastIndex(release, ".")] }

// Kubernetes installs the given version, written as 1.34 or 1.34.3. Empty means KubernetesVariable,
// and then whichever version is quickest to get.
func (i *Installer) Kubernetes(ctx context.Context, version string) (Kubernetes, error) {
	release, err := i.chooseRelease(cmp.Or(version, os.Getenv(KubernetesVariable)))
	if err != nil {
		return Kubernetes{}, err
	}
	bin, err := i.ensure(ctx, "kubernetes-"+release, func(prefix string) error {
		if slices.Contains(sourceReleases, release) {
			return i.buildKubernetes(ctx, release, prefix)
		}
		return i.condaCreate(ctx, prefix, "kubernetes-server="+release, "kubernetes-client="+release, "etcd="+condaEtcd)
	})
	return Kubernetes{Version: release, Bin: bin}, err
}

func (i *Installer) chooseRelease(version string) (string, error) {
	obtainable := func(release string) bool {
		return slices.Contains(sourceReleases, release) || i.installed("kubernetes-"+release) || condaClient() != ""
	}
	if version == "" {
		if obtainable(condaDefault) {
			return condaDefault, nil
		}
		return sourceDefault, nil
	}
	wanted := strings.TrimPrefix(version, "v")
	at := slices.IndexFunc(releases, func(release string) bool { return wanted == release || wanted == minor(release) })
	if at < 0 {
		return "", fmt.Errorf("the sandbox has no Kubernetes %q; choose one of %s, or leave out the patch number", version, strings.Join(releases, ", "))
	}
	if !obtainable(releases[at]) {
		return "", fmt.Errorf("the sandbox gets Kubernetes %s from conda-forge; put micromamba, mamba or conda on PATH, or choose one that it builds from source: %s",
			version, strings.Join(sourceReleases, ", "))
	}
	return releases[at], nil
}
