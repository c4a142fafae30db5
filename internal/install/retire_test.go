package install

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"joiner.dev/joiner/controller/engine/permit"
	"joiner.dev/joiner/internal/infra"
)

func TestARemovalDrainsEveryNodeOnlyAsALastResort(t *testing.T) {
	now := time.Now().UTC()
	later := fmt.Sprintf(`%q: "0 %d * * * for 1h"`, permit.AnnotationWindows, (now.Hour()+12)%24)
	lift := fmt.Sprintf(`%q:"true"`, permit.AnnotationRetireAnyTime)
	const stalled, drains = 2 * time.Hour, "DELETE nodeclaims/web-a"
	for _, test := range []struct {
		annotations, otherPool string
		idle, poolless         time.Duration
		want                   string
	}{
		{annotations: later, idle: stalled, want: `PATCH nodepools/web {"metadata":{"annotations":{` + lift + `}}}`},
		{annotations: later + "," + lift, idle: stalled, want: drains},
		{idle: stalled, want: drains},
		{poolless: -time.Hour},
		{poolless: time.Hour, want: drains},
		{poolless: time.Hour, otherPool: `, {"metadata": {"name": "other"}}`},
	} {
		lists := map[string]string{
			"nodepools": fmt.Sprintf(`{"apiVersion": "karpenter.sh/v1", "kind": "NodePoolList", "items": [{"metadata": {"name": "web",
				"deletionTimestamp": %q, "finalizers": ["joiner.dev/retirement"], "annotations": {%s}}}%s]}`, now.Format(time.RFC3339), test.annotations, test.otherPool),
			"nodeclaims":     `{"apiVersion": "karpenter.sh/v1", "kind": "NodeClaimList", "items": [{"metadata": {"name": "web-a", "labels": {"karpenter.sh/nodepool": "web"}}}]}`,
			"ec2nodeclasses": `{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClassList", "items": []}`,
			"nodes":          `{"apiVersion": "v1", "kind": "NodeList", "items": []}`,
			"deployments":    `{"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [{"status": {"readyReplicas": 1}}]}`,
		}
		var writes []string
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := lists[path.Base(r.URL.Path)]
			if r.Method != http.MethodGet {
				write := r.Method + " " + strings.TrimPrefix(r.URL.Path, "/apis/karpenter.sh/v1/")
				if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPatch {
					write += " " + string(body)
				}
				writes, answer = append(writes, write), `{"apiVersion": "karpenter.sh/v1", "kind": "NodePool"}`
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, answer)
		}))
		config := &rest.Config{Host: server.URL}
		d := drain{
			cluster:  &Cluster{Typed: kubernetes.NewForConfigOrDie(config), Dynamic: dynamic.NewForConfigOrDie(config)},
			scope:    infra.Scope{NodePool: "web"},
			progress: progress{patience: time.Hour, fewest: 1, last: now.Add(-test.idle)},
			poolSeen: now.Add(-test.poolless),
		}
		waitingFor, err := d.step(t.Context())
		server.Close()
		if err != nil || waitingFor == "" || strings.Join(writes, "; ") != test.want {
			t.Errorf("%+v: it wrote %q and waits for %q (%v)", test, writes, waitingFor, err)
		}
	}
}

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
