package programs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Checkout returns the root of the Joiner checkout that holds the running program or the working folder.
func Checkout() (string, error) {
	var starts []string
	if self, err := os.Executable(); err == nil {
		if self, err = filepath.EvalSymlinks(self); err == nil {
			starts = append(starts, filepath.Dir(self))
		}
	}
	if working, err := os.Getwd(); err == nil {
		starts = append(starts, working)
	}
	for _, dir := range starts {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(pins(dir, sourceDefault)); err == nil {
				return dir, nil
			}
		}
	}
	return "", errors.New("found no Joiner checkout above this program or the working folder; run it from inside one")
}

// pins returns the folder of the Go module that pins a release.
func pins(checkout, release string) string {
	return filepath.Join(checkout, "tools", "kubernetes", minor(release))
}

func (i *Installer) buildKubernetes(ctx context.Context, release, prefix string) error {
	root, err := Checkout()
	if err != nil {
		return err
	}
	targets := []struct{ name, pkg string }{
		{"etcd", "go.etcd.io/etcd/server/v3"},
		{"kube-apiserver", "k8s.io/kubernetes/cmd/kube-apiserver"},
		{"kube-controller-manager", "k8s.io/kubernetes/cmd/kube-controller-manager"},
		{"kube-scheduler", "k8s.io/kubernetes/cmd/kube-scheduler"},
		{"kubectl", "k8s.io/kubernetes/cmd/kubectl"},
	}
	fmt.Fprintf(i.Progress, "Kubernetes %s is built from source, once. That takes several minutes.\n", release)
	for n, target := range targets {
		// The linker strips debugging information, so the compiler need not make it.
		build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-gcflags=all=-dwarf=false", "-ldflags="+versionStamp(release),
			"-o", filepath.Join(prefix, "bin", target.name), target.pkg)
		build.Dir = pins(root, release)
		build.Env = append(build.Environ(), "GOWORK=off", "CGO_ENABLED=0")
		if err := i.run(fmt.Sprintf("Building %s (%d of %d)", target.name, n+1, len(targets)), build); err != nil {
			return err
		}
	}
	return nil
}

// versionStamp returns the linker flags without which Kubernetes calls itself v0.0.0-master.
func versionStamp(release string) string {
	parts := strings.Split(release, ".")
	flags := []string{"-s"}
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags = append(flags, "-X", pkg+".gitVersion=v"+release, "-X", pkg+".gitMajor="+parts[0], "-X", pkg+".gitMinor="+parts[1])
	}
	return strings.Join(flags, " ")
}
