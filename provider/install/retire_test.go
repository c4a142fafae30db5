package install

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func TestReleasingPoolsTakesOnlyTheControllersFinalizer(t *testing.T) {
	var writes []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Method != http.MethodGet {
			writes = append(writes, path.Base(r.URL.Path)+" "+string(body))
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "karpenter.sh/v1", "kind": "NodePoolList", "items": [
			{"metadata": {"name": "free", "finalizers": ["example.com/keep"]}},
			{"metadata": {"name": "held", "resourceVersion": "7", "finalizers": ["joiner.dev/retirement", "example.com/keep"]}}]}`)
	}))
	cluster := &Cluster{Dynamic: dynamic.NewForConfigOrDie(&rest.Config{Host: server.URL})}
	err := cluster.releasePools(t.Context())
	server.Close()
	if want := `held {"metadata":{"finalizers":["example.com/keep"],"resourceVersion":"7"}}`; err != nil || strings.Join(writes, "; ") != want {
		t.Errorf("it wrote %q (%v), want %s", writes, err, want)
	}
}
