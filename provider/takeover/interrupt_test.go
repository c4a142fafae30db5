package takeover_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/takeover"
)

// cutter ends a run as a crash would, at the first write that no run has made before. That write takes effect, its
// reply is lost, and nothing more gets through.
type cutter struct {
	mutex sync.Mutex
	made  map[string]bool
	crash context.CancelFunc
	cut   bool
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func (c *cutter) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		var body []byte
		if request.Body != nil {
			body = must(io.ReadAll(request.Body))
			request.Body = io.NopCloser(bytes.NewReader(body))
		}
		c.mutex.Lock()
		defer c.mutex.Unlock()
		if c.cut {
			return nil, context.Canceled
		}
		reply, err := next.RoundTrip(request)
		// AWS takes every call as a POST to the root.
		writes := request.Method != http.MethodGet && (len(request.URL.Path) > 1 || bytes.Contains(body, []byte("Action=CreateTags")))
		key := request.Method + request.URL.Path + string(body)
		if err != nil || !writes || reply.StatusCode >= http.StatusMultipleChoices || c.made[key] {
			return reply, err
		}
		c.made[key], c.cut = true, true
		c.crash()
		reply.Body.Close()
		return nil, context.Canceled
	})
}

// runInterrupted repeats a takeover, cutting it off after each of its writes, until a run has nothing new to write.
// So every state that a crash can leave is one from which a run starts. between is called in each.
func (w *world) runInterrupted(between func()) (interruptions int) {
	w.t.Helper()
	c := &cutter{made: map[string]bool{}}
	config := w.aws.Config.Copy()
	config.HTTPClient = &http.Client{Transport: c.wrap(&http.Transport{})}
	cluster := must(install.ConnectWhenReady(w.t.Context(), infra.NewClients(config), clusterName, install.Override{Token: w.token}))
	kube := rest.CopyConfig(cluster.Config)
	kube.Wrap(c.wrap)
	cluster.Typed, cluster.Dynamic = kubernetes.NewForConfigOrDie(kube), dynamic.NewForConfigOrDie(kube)
	for ; interruptions < 200; interruptions++ {
		ctx, cancel := context.WithTimeout(w.t.Context(), patience)
		c.crash, c.cut = cancel, false
		_, err := takeover.New(cluster).Run(ctx)
		if cancel(); !c.cut {
			w.check(err)
			w.t.Logf("finished after %d interruptions", interruptions)
			return interruptions
		}
		between()
	}
	w.t.Fatal("the takeover keeps writing")
	return interruptions
}
