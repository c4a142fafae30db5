// Package sandboxtest starts sandboxes, or just their API server, for Go tests.
package sandboxtest

import (
	"os"
	"testing"

	"joiner.dev/joiner/sandbox/controlplane"
	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/sandbox/programs"
)

// StartAPIServer runs etcd and kube-apiserver, and nothing else, until the test ends.
func StartAPIServer(tb testing.TB) *controlplane.ControlPlane {
	tb.Helper()
	SkipIfShort(tb)
	installer, err := programs.NewInstaller(os.Stderr)
	must(tb, err)
	kubernetes, err := installer.Kubernetes(tb.Context(), "")
	must(tb, err)
	dir, group, err := process.NewScratchGroup()
	must(tb, err)
	tb.Cleanup(group.Close)
	plane, err := controlplane.Start(tb.Context(), controlplane.Options{Programs: kubernetes, Group: group, Dir: dir, APIServerOnly: true})
	must(tb, err)
	tb.Cleanup(plane.Stop)
	return plane
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
