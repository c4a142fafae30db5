package programs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// onlyOnPath makes PATH hold just the named programs, which do nothing.
func onlyOnPath(t *testing.T, names ...string) (*Installer, string) {
	dir := t.TempDir()
	for _, name := range names {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
	t.Setenv(TerraformVariable, "")
	return &Installer{Cache: t.TempDir(), Progress: io.Discard}, dir
}

func TestChoiceOfKubernetes(t *testing.T) {
	for _, c := range []struct{ client, version, want, wantError string }{
		{client: "mamba", want: "1.34.3"},
		{client: "conda", version: "v1.30", want: "1.30.3"},
		{client: "micromamba", version: "1.36", want: "1.36.3"},
		{client: "none", version: "1.35", want: "1.35.4"},
		{client: "none", want: "1.37.2"},
		{client: "none", version: "1.33", wantError: "put micromamba, mamba or conda on PATH"},
		{client: "conda", version: "1.3", wantError: "choose one of 1.30.3"},
	} {
		installer, _ := onlyOnPath(t, c.client)
		got, err := installer.chooseRelease(c.version)
		if got != c.want || err != nil && !strings.Contains(err.Error(), c.wantError) {
			t.Errorf("%+v: got %q and error %v", c, got, err)
		}
	}
}

func TestTerraformComesFromPathWithoutConda(t *testing.T) {
	for _, name := range []string{"terraform", "tofu"} {
		installer, dir := onlyOnPath(t, name)
		if got, err := installer.Terraform(t.Context(), ""); err != nil || got != filepath.Join(dir, name) {
			t.Errorf("with %s on PATH: got %q and error %v", name, got, err)
		}
	}
}

func TestInstallsOnceAndStartsOverAfterAFailure(t *testing.T) {
	installer, _ := onlyOnPath(t)
	failure := errors.New("interrupted")
	_, err := installer.ensure(t.Context(), "thing", func(prefix string) error { return errors.Join(os.Mkdir(prefix, 0o755), failure) })
	if !errors.Is(err, failure) {
		t.Fatalf("got %v, want the installation's error", err)
	}
	var installs atomic.Int32
	var callers sync.WaitGroup
	for range 5 {
		callers.Go(func() {
			_, err := installer.ensure(t.Context(), "thing", func(prefix string) error {
				installs.Add(1)
				return os.Mkdir(prefix, 0o755)
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); installs.Load() != 1 {
		t.Errorf("installed %d times", installs.Load())
	}
}

func TestSourceReleasesAreThePinnedOnes(t *testing.T) {
	root, err := Checkout()
	if err != nil {
		t.Fatal(err)
	}
	for _, release := range sourceReleases {
		module, err := os.ReadFile(filepath.Join(pins(root, release), "go.mod"))
		if err != nil || !strings.Contains(string(module), "k8s.io/kubernetes v"+release) {
			t.Errorf("tools/kubernetes does not pin %s (error %v)", release, err)
		}
	}
}
