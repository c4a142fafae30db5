// Package programs installs the real programs that a sandbox runs into the user's cache folder.
//
// They come from conda-forge when a conda client is on PATH. Otherwise Kubernetes is built from the
// modules pinned under tools/kubernetes, and Terraform is taken from PATH or from HashiCorp's releases.
package programs

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Environment variables that choose for callers who pass no choice of their own.
const (
	CacheVariable      = "JOINER_SANDBOX_CACHE"
	KubernetesVariable = "JOINER_SANDBOX_KUBERNETES"
	TerraformVariable  = "JOINER_SANDBOX_TERRAFORM"
)

const (
	completeMarker    = ".complete"
	heartbeatInterval = 20 * time.Second
)

// Installer finds programs, and installs those that are missing. Several processes may share one Cache.
type Installer struct {
	Cache    string
	Progress io.Writer
}

// NewInstaller returns an Installer for the user's cache folder.
func NewInstaller(progress io.Writer) (*Installer, error) {
	cache := os.Getenv(CacheVariable)
	if cache == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("no folder to install programs into; set %s: %w", CacheVariable, err)
		}
		cache = filepath.Join(user, "joiner-sandbox")
	}
	cache, err := filepath.Abs(cache)
	if err != nil {
		return nil, err
	}
	if progress == nil {
		progress = io.Discard
	}
	return &Installer{Cache: cache, Progress: progress}, nil
}

func (i *Installer) installed(name string) bool {
	_, err := os.Stat(filepath.Join(i.Cache, name, completeMarker))
	return err == nil
}

// ensure returns the bin folder of the named prefix, calling install unless an earlier call finished.
// Conda prefixes cannot be moved, so a marker, not a rename, tells a whole prefix from an interrupted one.
func (i *Installer) ensure(ctx context.Context, name string, install func(prefix string) error) (string, error) {
	prefix := filepath.Join(i.Cache, name)
	bin := filepath.Join(prefix, "bin")
	if i.installed(name) {
		return bin, nil
	}
	unlock, err := i.lock(ctx, name)
	if err != nil {
		return "", err
	}
	defer unlock()
	if i.installed(name) {
		return bin, nil
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	if err := install(prefix); err != nil {
		return "", fmt.Errorf("installing %s into %s: %w", name, i.Cache, err)
	}
	return bin, os.WriteFile(filepath.Join(prefix, completeMarker), nil, 0o644)
}

func (i *Installer) lock(ctx context.Context, name string) (unlock func(), err error) {
	if err := os.MkdirAll(i.Cache, 0o755); err != nil {
		return nil, fmt.Errorf("%w; set %s to a folder that you can write to", err, CacheVariable)
	}
	lock := flock.New(filepath.Join(i.Cache, name+".lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = i.step("Waiting for another process that is installing "+name, func() error {
			_, err := lock.TryLockContext(ctx, 200*time.Millisecond)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// step announces work, and shows that it is still going on.
func (i *Installer) step(title string, work func() error) error {
	fmt.Fprintf(i.Progress, "%s...\n", title)
	start := time.Now()
	done := make(chan error, 1)
	go func() { done <- work() }()
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-heartbeat.C:
			fmt.Fprintf(i.Progress, "%s (%s so far)\n", title, time.Since(start).Round(time.Second))
		}
	}
}

// run is a step that runs a command, whose output is shown only if it fails.
func (i *Installer) run(title string, cmd *exec.Cmd) error {
	return i.step(title, func() error {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, strings.TrimSpace(string(out)))
		}
		return nil
	})
}
