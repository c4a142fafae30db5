package sandboxtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api"
)

// InitModule writes a root module that calls modules/karpenter, with these arguments besides the
// cluster and the image, and initialises it. It returns the folder, which is the same each time.
func (s *Sandbox) InitModule(tb testing.TB, arguments string) string {
	tb.Helper()
	root := fmt.Sprintf(`
module "karpenter" {
  source           = %q
  cluster_name     = %q
  image_repository = "registry.example.com/joiner"
  %s
}
`, filepath.Join(Root(tb), "modules", "karpenter"), s.Name, arguments)
	dir := filepath.Join(s.Dir, "workspace")
	must(tb, os.MkdirAll(dir, 0o755))
	must(tb, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(root), 0o644))
	s.Run(tb, dir, "terraform", "init", "-no-color", "-input=false")
	return dir
}

// Kube returns an administrator's client that knows Joiner's kinds.
func (s *Sandbox) Kube(tb testing.TB) client.WithWatch {
	tb.Helper()
	scheme := runtime.NewScheme()
	must(tb, errors.Join(clientgoscheme.AddToScheme(scheme), api.AddToScheme(scheme)))
	kube, err := client.NewWithWatch(s.Config, client.Options{Scheme: scheme})
	must(tb, err)
	return kube
}
