package statemetrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

func gauge(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, nil, nil) }

// scrape builds the series of one scrape. They share their label pairs: a node has some thirty series
// of some thirty labels, and prometheus.NewConstMetric would allocate each pair for each of them.
type scrape struct {
	out   chan<- prometheus.Metric
	pairs map[[2]string]*dto.LabelPair
}

type labels []*dto.LabelPair

func newScrape(out chan<- prometheus.Metric) *scrape {
	return &scrape{out: out, pairs: map[[2]string]*dto.LabelPair{}}
}

// labels takes names and values in turn.
func (s *scrape) labels(pairs ...string) labels { return s.extend(nil, pairs...) }

func (s *scrape) extend(base labels, pairs ...string) labels {
	all := append(make(labels, 0, len(base)+len(pairs)/2), base...)
	for pair := range slices.Chunk(pairs, 2) {
		key := [2]string(pair)
		if key[1] == "" {
			continue
		}
		if s.pairs[key] == nil {
			s.pairs[key] = &dto.LabelPair{Name: new(pair[0]), Value: new(pair[1])}
		}
		all = append(all, s.pairs[key])
	}
	slices.SortFunc(all, func(a, b *dto.LabelPair) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return all
}

func (s *scrape) add(desc *prometheus.Desc, value float64, labels labels) {
	s.out <- &series{desc: desc, value: value, labels: labels}
}

type series struct {
	desc   *prometheus.Desc
	value  float64
	labels labels
}

func (s *series) Desc() *prometheus.Desc { return s.desc }

func (s *series) Write(metric *dto.Metric) error {
	metric.Label, metric.Gauge = s.labels, &dto.Gauge{Value: &s.value}
	return nil
}
