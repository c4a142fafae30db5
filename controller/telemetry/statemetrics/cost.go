package statemetrics

import (
	"cmp"
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/allocation"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/snapshot/survey"
)

const (
	// costInterval is how often the bill is divided anew, and usageInterval how often the Metrics API is asked.
	costInterval  = 15 * time.Second
	usageInterval = time.Minute
	// The dearest namespaces and workloads have series of their own.
	mostNamespaces = 200
	mostWorkloads  = 500
)

const (
	// daemonSets stands for the namespace of every DaemonSet, as in joiner cost.
	daemonSets = "(DaemonSets)"
	// commitments stands for the pool of what is unused of Reserved Instances and Savings Plans.
	commitments = "(commitments)"
)

var commitmentCost = gauge("joiner_commitment_hourly_cost", "Dollars an hour of a Reserved Instance or Savings Plan that nodes use, and that none does. By commitment and state.")

// collectCommitments gives zeros without a name if there are none, so that a sum with other costs is never empty.
func collectCommitments(s *scrape, fleet *model.Snapshot) {
	amounts := map[labelValues]float64{}
	uses := model.BillOf(fleet).Commitments
	if len(uses) == 0 {
		uses = []model.CommitmentUse{{}}
	}
	for _, use := range uses {
		amounts[labelValues{use.Name, "used"}] += use.Used
		amounts[labelValues{use.Name, "unused"}] += use.Unused
	}
	for values, hourly := range amounts {
		s.add(commitmentCost, hourly, s.labels("commitment", values[0], "state", values[1]))
	}
}

// costs counts the dollars that joiner cost reports by the hour. Only the leader samples, and a new one starts from zero,
// so a sum of increases over all replicas counts each moment once.
type costs struct {
	svc *services.Services
	// usage and usageRead belong to the goroutine that samples.
	usage     allocation.Usage
	usageRead time.Time

	mu                                     sync.Mutex
	pools, namespaces, workloads, unpriced *ledger
}

// The label is not "namespace", which Prometheus gives to the controller's own.
func newCosts(svc *services.Services) *costs {
	return &costs{
		svc:   svc,
		pools: newLedger("joiner_cost_dollars_total", "Dollars billed for a pool's nodes, by what they were spent on.", 0, "nodepool", "use"),
		namespaces: newLedger("joiner_namespace_cost_dollars_total", "Dollars that a namespace's pods have cost, with DaemonSets apart.",
			mostNamespaces, "workload_namespace"),
		workloads: newLedger("joiner_workload_cost_dollars_total", "Dollars that a workload's pods have cost.", mostWorkloads, "workload_namespace", "workload"),
		unpriced:  newLedger("joiner_unpriced_node_hours_total", "Hours for which nodes ran at an unknown price, and so are in no cost.", 0, "nodepool"),
	}
}

func (c *costs) sample(ctx context.Context) error {
	if now := c.svc.Clock.Now(); now.Sub(c.usageRead) >= usageInterval {
		usage, err := survey.ListUsage(ctx, c.svc.Reader)
		if err != nil && (c.usage != nil || c.usageRead.IsZero()) {
			log.FromContext(ctx).Info("costs go by requests alone until the Metrics API answers", "error", err.Error())
		}
		c.usage, c.usageRead = usage, now
	}
	c.record(c.svc.Cluster.Snapshot())
	return nil
}

func (c *costs) record(snapshot *model.Snapshot) {
	all := allocation.Allocate(snapshot, c.usage)
	type rates = map[labelValues]float64
	pools, namespaces, workloads, unpriced := rates{}, rates{}, rates{}, rates{}
	for _, part := range all.Pods {
		use, namespace, workload := "workloads", part.Pod.Namespace, allocation.WorkloadOf(part.Pod)
		if eligibility.IsDaemon(part.Pod) {
			use, namespace = "daemonsets", daemonSets
		}
		if hourly := part.Total(); hourly > 0 {
			pools[labelValues{part.Pool, use}] += hourly
			namespaces[labelValues{namespace}] += hourly
			workloads[labelValues{workload.Namespace, workload.Kind + "/" + workload.Name}] += hourly
		}
	}
	for idle, hourly := range all.Idle {
		pools[labelValues{cmp.Or(idle.Pool, commitments), "idle"}] += hourly
	}
	for _, pool := range snapshot.Pools {
		unpriced[labelValues{pool.NodePool.Name}] = 0
	}
	for pool, nodes := range all.Unpriced {
		unpriced[labelValues{pool}] = float64(nodes)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.svc.Clock.Now()
	c.pools.setRates(pools, now)
	c.namespaces.setRates(namespaces, now)
	c.workloads.setRates(workloads, now)
	c.unpriced.setRates(unpriced, now)
}

func (c *costs) collect(s *scrape) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range []*ledger{c.pools, c.namespaces, c.workloads, c.unpriced} {
		l.collect(s, c.svc.Clock.Now())
	}
}
