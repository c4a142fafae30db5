// Package rig installs Joiner in a sandbox for a benchmark, and measures the processes of its controller.
package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/sandbox/programs"
)

// Settings are the controller's. As a flag, they take one NAME=VALUE each time.
type Settings map[string]string

func (s Settings) String() string { return "" }

// Set implements flag.Value.
func (s Settings) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("want NAME=VALUE")
	}
	s[name] = value
	return nil
}

// Run runs a command in the sandbox. Its output is shown only in the error.
func Run(ctx context.Context, s *sandbox.Sandbox, stdin []byte, name string, args ...string) error {
	cmd := s.Cmd(ctx, name, args...)
	cmd.Stdin = bytes.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, out)
	}
	return nil
}

// Install applies the checkout's module, with no pool and no class.
func Install(ctx context.Context, s *sandbox.Sandbox, settings Settings) error {
	checkout, err := programs.Checkout()
	if err != nil {
		return err
	}
	return Apply(ctx, s, map[string]any{"module": map[string]any{"karpenter": map[string]any{
		"source":           filepath.Join(checkout, "modules", "karpenter"),
		"cluster_name":     s.Name,
		"image_repository": "registry.example.com/joiner",
		"controller":       map[string]any{"settings": settings},
		"node_classes":     struct{}{},
		"node_pools":       struct{}{},
	}}})
}

// Apply applies a root module, given in Terraform's JSON syntax. A sandbox takes only one.
func Apply(ctx context.Context, s *sandbox.Sandbox, module map[string]any) error {
	root, err := json.Marshal(module)
	if err != nil {
		return err
	}
	dir := filepath.Join(s.Dir, "workspace")
	if err := errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(filepath.Join(dir, "main.tf.json"), root, 0o644)); err != nil {
		return err
	}
	if err := Run(ctx, s, nil, "terraform", "-chdir="+dir, "init", "-no-color", "-input=false"); err != nil {
		return err
	}
	return Run(ctx, s, nil, "terraform", "-chdir="+dir, "apply", "-no-color", "-input=false", "-auto-approve")
}
