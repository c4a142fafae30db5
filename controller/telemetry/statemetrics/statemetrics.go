// Package statemetrics reports the cluster's state as metrics, and changes of conditions as events.
// Gauges are computed when they are scraped, so they cost nothing in between and are never stale. The
// counters of cost grow at rates that are sampled.
package statemetrics

import (
	"context"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/version"
)

var (
	buildInfo    = gauge("karpenter_build_info", "Always 1; the labels describe the running build. By version, goversion, goarch and commit.")
	synced       = gauge("karpenter_cluster_state_synced", "1 once the controller has loaded the cluster.")
	unsyncedTime = gauge("karpenter_cluster_state_unsynced_time_seconds", "How long the controller has been loading the cluster; 0 once it has.")
	observing    = gauge("joiner_observe_mode", "1 if the controller only observes.")
)

// Setup returns the source of the gauges. It describes the cluster once this replica leads.
func Setup(mgr manager.Manager, svc *services.Services) (prometheus.Gatherer, error) {
	c := &collector{svc: svc, started: svc.Clock.Now(), costs: newCosts(svc)}
	if err := svc.Every(mgr, "cost.allocation", costInterval, c.costs.sample); err != nil {
		return nil, err
	}
	return c, mgr.Add(manager.RunnableFunc(func(context.Context) error {
		c.lead()
		return nil
	}))
}

type collector struct {
	svc     *services.Services
	started time.Time
	costs   *costs
	// Only the leader describes the cluster, or a sum over replicas would count it twice.
	leading atomic.Bool
}

func (c *collector) lead() {
	c.leading.Store(true)
	if !c.svc.Settings.DisableClusterStateObservability {
		c.svc.Cluster.Listen(startups{}.note)
	}
	c.svc.Cluster.Listen(c.noteTransitions)
}

func (c *collector) Gather() ([]*dto.MetricFamily, error) {
	s := newScrape()
	c.collectController(s)
	if c.leading.Load() {
		c.collectCluster(s)
	}
	return s.families(), nil
}

func (c *collector) collectController(s *scrape) {
	s.add(buildInfo, 1, s.labels("version", version.Release, "goversion", runtime.Version(), "goarch", runtime.GOARCH, "commit", Commit()))
	s.add(observing, truth(c.svc.Settings.Observe), nil)
	loaded := c.svc.Cluster.Loaded()
	s.add(synced, truth(loaded), nil)
	s.add(unsyncedTime, truth(!loaded)*c.svc.Clock.Since(c.started).Seconds(), nil)
}

func (c *collector) collectCluster(s *scrape) {
	fleet := c.svc.Cluster.Fleet()
	collectFleet(s, fleet)
	c.costs.collect(s)
	collectCommitments(s, fleet)
	collectInstanceTypes(s, fleet)
	c.collectConditions(s)
	if !c.svc.Settings.DisableClusterStateObservability {
		collectPools(s, fleet)
		c.collectNodes(s, fleet)
		c.collectPods(s)
	}
}

// Commit names the revision that the binary was built from.
func Commit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value[:min(len(setting.Value), 7)]
			}
		}
	}
	return "unknown"
}

func truth(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
