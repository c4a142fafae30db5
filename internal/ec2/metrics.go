package ec2

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/prometheus/client_golang/prometheus"
)

// metrics keep Karpenter's names, so that its dashboards work.
type metrics struct {
	all []prometheus.Collector

	requests, attempts                        *prometheus.CounterVec
	requestSeconds, attemptSeconds, retries   *prometheus.HistogramVec
	methodSeconds, batchSize, batchSeconds    *prometheus.HistogramVec
	errors, launchFailures, terminateFailures *prometheus.CounterVec
	userDataBytes                             *prometheus.GaugeVec
}

func newMetrics() *metrics {
	m := &metrics{}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
		m.all = append(m.all, vector)
		return vector
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
		m.all = append(m.all, vector)
		return vector
	}
	seconds := prometheus.ExponentialBuckets(0.01, 2, 13)
	m.requests = counter("aws_sdk_go_request_total", "Calls to AWS, however many attempts each took.", "service", "action", "code")
	m.attempts = counter("aws_sdk_go_request_attempt_total", "HTTP requests to AWS.", "service", "action", "code")
	m.requestSeconds = histogram("aws_sdk_go_request_duration_seconds", "Time for a call to AWS, with its retries.", seconds, "service", "action", "code")
	m.attemptSeconds = histogram("aws_sdk_go_request_attempt_duration_seconds", "Time for one HTTP request to AWS.", seconds, "service", "action", "code")
	m.retries = histogram("aws_sdk_go_request_retry_count", "Retries of a call to AWS.", prometheus.LinearBuckets(0, 1, 6), "service", "action", "code")
	m.methodSeconds = histogram("karpenter_cloudprovider_duration_seconds", "Time to launch, read or terminate instances.", seconds, "method", "provider")
	m.errors = counter("karpenter_cloudprovider_errors_total", "Failures to launch, read or terminate instances.", "method", "provider", "error")
	m.launchFailures = counter("karpenter_cloudprovider_instance_launch_failures_total", "Offerings that EC2 refused.", "zone", "capacity_type", "reason")
	m.terminateFailures = counter("karpenter_cloudprovider_instance_termination_failures_total", "Terminations that EC2 refused.", "zone", "reason")
	m.batchSize = histogram("karpenter_cloudprovider_batcher_batch_size", "Requests merged into one call.", prometheus.ExponentialBuckets(1, 2, 11), "batcher")
	m.batchSeconds = histogram("karpenter_cloudprovider_batcher_batch_time_seconds", "Time that a batch stayed open.", seconds, "batcher")
	m.userDataBytes = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "karpenter_ec2nodeclasses_userdata_bytes", Help: "Size of a class's user data, with the part that joins the node."}, []string{"nodeclass"})
	m.all = append(m.all, m.userDataBytes)
	return m
}

func (m *metrics) register(registry prometheus.Registerer, prices *Prices) error {
	errs := []error{registry.Register(priceAge{prices})}
	for _, collector := range m.all {
		errs = append(errs, registry.Register(collector))
	}
	return errors.Join(errs...)
}

func (m *metrics) batch(name string) func(int, time.Duration) {
	return func(size int, waited time.Duration) {
		m.batchSize.WithLabelValues(name).Observe(float64(size))
		m.batchSeconds.WithLabelValues(name).Observe(waited.Seconds())
	}
}

// measure is deferred by a method, with a pointer to its error.
func (m *metrics) measure(method string, start time.Time, err *error) {
	m.methodSeconds.WithLabelValues(method, "aws").Observe(time.Since(start).Seconds())
	if *err != nil && !IsNotFound(*err) {
		m.errors.WithLabelValues(method, "aws", ReasonOf(*err)).Inc()
	}
}

func (m *metrics) instrument(sdk awssdk.Config) awssdk.Config {
	request := middleware.InitializeMiddlewareFunc("JoinerRequestMetrics", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		start := time.Now()
		out, metadata, err := next.HandleInitialize(ctx, in)
		labels := callLabels(ctx, metadata, err)
		m.requests.WithLabelValues(labels...).Inc()
		m.requestSeconds.WithLabelValues(labels...).Observe(time.Since(start).Seconds())
		if attempts, ok := retry.GetAttemptResults(metadata); ok {
			m.retries.WithLabelValues(labels...).Observe(float64(max(0, len(attempts.Results)-1)))
		}
		return out, metadata, err
	})
	attempt := middleware.FinalizeMiddlewareFunc("JoinerAttemptMetrics", func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
		start := time.Now()
		out, metadata, err := next.HandleFinalize(ctx, in)
		labels := callLabels(ctx, metadata, err)
		m.attempts.WithLabelValues(labels...).Inc()
		m.attemptSeconds.WithLabelValues(labels...).Observe(time.Since(start).Seconds())
		return out, metadata, err
	})
	sdk.APIOptions = append(slices.Clone(sdk.APIOptions), func(stack *middleware.Stack) error {
		return errors.Join(stack.Initialize.Add(request, middleware.After), stack.Finalize.Add(attempt, middleware.After))
	})
	return sdk
}

// callLabels gives the code 0 to a call that got no answer.
func callLabels(ctx context.Context, metadata middleware.Metadata, err error) []string {
	code := 0
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.Response != nil && response.Response.Response != nil {
		code = response.HTTPStatusCode()
	} else if response, ok := awsmiddleware.GetRawResponse(metadata).(*smithyhttp.Response); ok && response.Response != nil {
		code = response.StatusCode
	}
	return []string{awsmiddleware.GetServiceID(ctx), awsmiddleware.GetOperationName(ctx), strconv.Itoa(code)}
}

type priceAge struct{ prices *Prices }

var priceAgeDescription = prometheus.NewDesc("joiner_price_age_seconds", "Age of each source of prices in use.", []string{"source"}, nil)

func (priceAge) Describe(out chan<- *prometheus.Desc) { out <- priceAgeDescription }

func (p priceAge) Collect(out chan<- prometheus.Metric) {
	for _, source := range p.prices.Sources() {
		out <- prometheus.MustNewConstMetric(priceAgeDescription, prometheus.GaugeValue, p.prices.clock.Since(source.Date).Seconds(), source.Name)
	}
}
