package sandboxtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"joiner.dev/joiner/sandbox/programs"
)

// BinDirVariable names a folder of binaries that are already built.
const BinDirVariable = "JOINER_BIN_DIR"

var builds = map[string]func() error{
	"joiner":                    buildOnce("joiner", "./controller/cmd/joiner"),
	"terraform-provider-joiner": buildOnce("terraform-provider-joiner", "."),
	"joiner-sandbox":            buildOnce("joiner-sandbox", "./sandbox/cmd/joiner-sandbox"),
}

// Root returns the root of the checkout.
func Root(tb testing.TB) string {
	tb.Helper()
	root, err := programs.Checkout()
	must(tb, err)
	return root
}

// Binary returns the path of joiner, terraform-provider-joiner or joiner-sandbox. Unless BinDirVariable
// is set, the first call builds it into the checkout's bin folder.
func Binary(tb testing.TB, name string) string {
	tb.Helper()
	SkipIfShort(tb)
	build, known := builds[name]
	if !known {
		tb.Fatalf("Joiner has no binary called %q", name)
	}
	if os.Getenv(BinDirVariable) == "" {
		must(tb, build())
	}
	return filepath.Join(binDir(tb), name)
}

func binDir(tb testing.TB) string {
	tb.Helper()
	if dir := os.Getenv(BinDirVariable); dir != "" {
		return dir
	}
	return filepath.Join(Root(tb), "bin")
}

func buildOnce(name, pkg string) func() error {
	return sync.OnceValue(func() error {
		root, err := programs.Checkout()
		if err != nil {
			return err
		}
		output := filepath.Join(root, "bin", name)
		if err := os.MkdirAll(filepath.Dir(output), 0o755); err != nil {
			return err
		}
		// go test runs several packages at once, and each may want the binary.
		lock := flock.New(filepath.Join(root, "bin", "."+name+".lock"))
		if err := lock.Lock(); err != nil {
			return err
		}
		defer lock.Close()
		build := exec.Command("go", "build", "-trimpath", "-ldflags=-s", "-o", output, pkg)
		build.Dir = root
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", name, err, out)
		}
		return nil
	})
}
