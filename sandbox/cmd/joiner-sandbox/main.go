// Command joiner-sandbox runs a real Kubernetes control plane beside a simulated AWS, on loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"joiner.dev/joiner/internal/version"
	"joiner.dev/joiner/sandbox"
)

// exitError ends the program with a status, and with a message only if it has one.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", e.status) }

func main() {
	// client-go would write about every injected fault to standard error, which belongs to the user's command.
	klog.SetLogger(logr.Discard())
	cobra.EnableCommandSorting = false
	root := newRoot()
	root.AddCommand(runCommand(), upCommand(), serveCommand(), installCommand(), toolCommand(), demoCommand())
	root.AddCommand((&session{args: os.Args[1:]}).commands()...)
	os.Exit(execute(context.Background(), root, os.Args[1:], os.Stdout, os.Stderr))
}

func newRoot() *cobra.Command {
	return &cobra.Command{
		Use:   "joiner-sandbox",
		Short: "A local EKS cluster to try Joiner on: real Kubernetes and Terraform, simulated AWS and kubelets",
		Example: `  joiner-sandbox run -- kubectl get nodes
  joiner-sandbox up && eval "$(joiner-sandbox env)"`,
		Version:           version.Release,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
}

func execute(ctx context.Context, root *cobra.Command, args []string, stdout, stderr io.Writer) int {
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit := exitError{status: 1, cause: err}
	if errors.As(err, &exit); exit.cause != nil {
		fmt.Fprintln(stderr, "Error:", exit.cause)
	}
	return exit.status
}

// binDir returns the folder of this program, where `make build` also puts the other two.
func binDir(needed ...string) (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(self)
	for _, name := range needed {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return "", fmt.Errorf("%s has no %s; run `make build`", dir, name)
		}
	}
	return dir, nil
}

// complete fills in what no flag gives.
func complete(options *sandbox.Options, cmd *cobra.Command) (err error) {
	options.Progress = cmd.ErrOrStderr()
	options.BinDir, err = binDir("joiner", "terraform-provider-joiner")
	return err
}
