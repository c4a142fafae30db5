package operator

import (
	"net"
	"net/http"
	"net/http/pprof"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/settings"
)

func address(s *settings.Settings, port int) string {
	return net.JoinHostPort(s.BindAddress, strconv.Itoa(port))
}

// metricsServer serves /metrics on every replica, and the profiler if it is enabled.
func metricsServer(s *settings.Settings, state prometheus.Gatherer) (*manager.Server, error) {
	handler, err := metrics.Handler(state)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/metrics", handler)
	if s.EnableProfiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return &manager.Server{
		Name:            "metrics",
		Server:          &http.Server{Addr: address(s, s.MetricsPort), Handler: mux, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 90 * time.Second},
		ShutdownTimeout: new(5 * time.Second),
	}, nil
}
