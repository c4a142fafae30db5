package metrics

import (
	"errors"
	"net/http"

	"github.com/klauspost/compress/gzhttp"
	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// Handler serves Registry and then state, which must share no name with it and repeat no series.
//
// A large cluster's state is megabytes of text, and most of an idle controller's work. So it is spared the
// registry's check and sort of every series, and is compressed for speed.
func Handler(state prometheus.Gatherer) (http.Handler, error) {
	compress, err := gzhttp.NewWrapper(gzhttp.CompressionLevel(gzip.BestSpeed))
	if err != nil {
		return nil, err
	}
	both := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		registered, registryErr := Registry.Gather()
		computed, stateErr := state.Gather()
		return append(registered, computed...), errors.Join(registryErr, stateErr)
	})
	return compress(promhttp.HandlerFor(both, promhttp.HandlerOpts{DisableCompression: true})), nil
}
