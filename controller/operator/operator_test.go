package operator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go/middleware"
	"github.com/google/go-cmp/cmp"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/klog/v2"

	"joiner.dev/joiner/internal/settings"
	"joiner.dev/joiner/test/controllertest"
)

func TestLogLines(t *testing.T) {
	var out bytes.Buffer
	logger, err := newLogger(settings.Default(), &out, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	logger.V(1).Info("hidden")
	logger.Error(context.Canceled, "hidden too")
	logger.WithName("inner").WithValues("NodeClaim", klog.KRef("", "a")).Error(errors.New(`"@message":`), `about "@level":"info"`, "took", time.Second)

	var got map[string]any
	if err := json.Unmarshal(out.Bytes(), &got); err != nil {
		t.Fatalf("%v in %s", err, &out)
	}
	if _, err := time.Parse(time.RFC3339, got["time"].(string)); err != nil {
		t.Error(err)
	}
	want := map[string]any{
		"level": "ERROR", "logger": "controller.inner", "message": `about "@level":"info"`, "error": `"@message":`,
		"NodeClaim": map[string]any{"name": "a"}, "took": "1s", "time": got["time"], "commit": got["commit"],
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestObserveModeLetsNoWriteThrough(t *testing.T) {
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { seen = append(seen, request.Method) }))
	defer server.Close()
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		request, _ := http.NewRequestWithContext(t.Context(), method, server.URL+"/api/v1/nodes", nil)
		if response, err := (transport{next: server.Client().Transport, readOnly: true}).RoundTrip(request); err == nil {
			response.Body.Close()
		}
	}
	if diff := cmp.Diff([]string{http.MethodGet}, seen); diff != "" {
		t.Error(diff)
	}
}

func TestObserveModeLetsNoWriteThroughToAWS(t *testing.T) {
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		seen = append(seen, request.Header.Get("X-Amz-Target"))
	}))
	defer server.Close()
	queues := sqs.New(sqs.Options{Region: "us-east-1", BaseEndpoint: &server.URL, APIOptions: []func(*middleware.Stack) error{onlyReads}})
	_, readErr := queues.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: new("notices")})
	// Receiving hides a message from the controller that acts.
	_, takeErr := queues.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &server.URL})
	if readErr != nil || takeErr == nil || !cmp.Equal(seen, []string{"AmazonSQS.GetQueueUrl"}) {
		t.Errorf("the server saw %v; the errors are %v and %v", seen, readErr, takeErr)
	}
}

func TestRequestLabelsHoldNoNames(t *testing.T) {
	for request, want := range map[string]string{
		"GET /api/v1/pods":                                "LIST  v1 pods ",
		"GET /api/v1/namespaces/web":                      "GET  v1 namespaces ",
		"POST /api/v1/namespaces/web/pods/a/eviction":     "CREATE  v1 pods eviction",
		"PATCH /apis/karpenter.sh/v1/nodeclaims/a/status": "PATCH karpenter.sh v1 nodeclaims status",
		"GET /apis/karpenter.sh/v1/nodeclaims?watch=true": "",
		"GET /api":     "",
		"GET /version": "",
	} {
		method, target, _ := strings.Cut(request, " ")
		if got := strings.Join(describe(httptest.NewRequest(method, target, nil)), " "); got != want {
			t.Errorf("%s gave %q", request, got)
		}
	}
}

func TestUnsupportedVersionIsReportedAndStopsNothing(t *testing.T) {
	w := controllertest.New(t)
	w.Pool("web")
	for i, test := range []struct {
		served, minor string
		supported     float64
	}{{"v1.34.2-eks-0a1b2c3", "1.34", 1}, {"v1.99.0", "1.99", 0}} {
		version := &kubernetesVersion{read: func(context.Context) (string, error) { return test.served, nil }}
		w.Must(version.check(t.Context(), w.Services))
		var metric dto.Metric
		w.Must(versionSupported.WithLabelValues(test.minor).Write(&metric))
		if events := w.Published("UnsupportedKubernetesVersion"); version.String() != test.minor || metric.GetGauge().GetValue() != test.supported || len(events) != i {
			t.Errorf("%s gave the version %s, the metric %v and the events %q", test.served, version, metric.GetGauge(), events)
		}
	}
}
