package operator

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/settings"
	"joiner.dev/joiner/internal/version"
)

var (
	requestCount    = metrics.Counter("client_go_request_total", "Requests to the API server.", "code", "method")
	requestDuration = metrics.Histogram("client_go_request_duration_seconds", "Time that the API server took to answer.", "verb", "group", "version", "kind", "subresource")
)

// connection returns the way to the API server, and the namespace that the controller runs in. It never
// reads ~/.kube/config: a controller started by mistake must not take over a person's current cluster.
func connection(s *settings.Settings) (*rest.Config, string, error) {
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar))}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster to connect to: run in a pod with a service account, or set KUBECONFIG to a file that exists")
	} else if err != nil {
		return nil, "", fmt.Errorf("reading KUBECONFIG: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, "", fmt.Errorf("finding the controller's namespace: %w", err)
	}
	config.QPS, config.Burst = float32(s.KubeClientQPS), s.KubeClientBurst
	config.UserAgent = "joiner/" + version.Release
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{next: next, readOnly: s.Observe} })
	return config, namespace, nil
}

// transport measures requests to the API server. In observe mode it is also the guarantee that no
// reconciler writes.
type transport struct {
	next     http.RoundTripper
	readOnly bool
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.readOnly && request.Method != http.MethodGet {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, errors.New("observe mode makes no writes")
	}
	began := time.Now()
	response, err := t.next.RoundTrip(request)
	code := "<error>"
	if err == nil {
		code = strconv.Itoa(response.StatusCode)
	}
	requestCount.WithLabelValues(code, request.Method).Inc()
	if labels := describe(request); labels != nil {
		requestDuration.WithLabelValues(labels...).Observe(time.Since(began).Seconds())
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the connection underneath.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// describe gives the verb, group, version, resource and subresource of a request for objects.
func describe(request *http.Request) []string {
	parts := strings.Split(strings.Trim(request.URL.Path, "/"), "/")
	if parts[0] == "api" {
		parts = append([]string{"apis", ""}, parts[1:]...)
	}
	if parts[0] != "apis" || len(parts) < 4 || request.URL.Query().Has("watch") {
		return nil
	}
	group, version, rest := parts[1], parts[2], parts[3:]
	if rest[0] == "namespaces" && len(rest) > 2 {
		rest = rest[2:]
	}
	verb, subresource := request.Method, ""
	switch {
	case verb == http.MethodGet && len(rest) == 1:
		verb = "LIST"
	case verb == http.MethodPost:
		verb = "CREATE"
	case verb == http.MethodPut:
		verb = "UPDATE"
	}
	if len(rest) > 2 {
		subresource = rest[2]
	}
	return []string{verb, group, version, rest[0], subresource}
}

// newEventSink writes events to the API server in the background, or in observe mode to the log.
func newEventSink(s *settings.Settings, clientset kubernetes.Interface, scheme *runtime.Scheme, logger logr.Logger) (sink events.Sink, stop func()) {
	if s.Observe {
		return loggedEvents{logger}, func() {}
	}
	return newEventShards(&typedcorev1.EventSinkImpl{Interface: clientset.CoreV1().Events("")}, scheme)
}

type loggedEvents struct {
	logger logr.Logger
}

func (l loggedEvents) Event(object runtime.Object, eventType, reason, message string) {
	kind := reflect.TypeOf(object).Elem().Name()
	l.logger.Info("would publish event", kind, klog.KObj(object.(client.Object)), "type", eventType, "reason", reason, "note", message)
}
