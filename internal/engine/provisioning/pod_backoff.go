package provisioning

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	reasonNotScheduled model.ReasonCode = "NotScheduled"
	reasonBackedOff    model.ReasonCode = "LaunchesPaused"
)

// launchKey counts the nodes launched for the pod, and misfitKey those that were no use to it.
func (r *record) launchKey() backoff.Key { return backoff.Key{Kind: backoff.PodLaunch, Name: r.id} }
func (r *record) misfitKey() backoff.Key { return backoff.Key{Kind: backoff.PodMisfit, Name: r.id} }

func (r *record) fail(c *cycle.Cycle, key backoff.Key, policy backoff.Policy) {
	c.Backoff.Fail(key, policy, backoff.Failure{Reason: r.cause, Version: r.version, Pool: r.pool}, c.Now)
}

func (r *record) backedOffUntil(c *cycle.Cycle) time.Time {
	launches, misfits := c.Backoff.Get(r.launchKey(), r.version), c.Backoff.Get(r.misfitKey(), r.version)
	if misfits.Until.After(launches.Until) {
		return misfits.Until
	}
	return launches.Until
}

func (r *record) backOffReason(c *cycle.Cycle) model.Reason {
	launches, misfits := c.Backoff.Get(r.launchKey(), r.version), c.Backoff.Get(r.misfitKey(), r.version)
	cause := misfits.Reason
	if misfits.Until.IsZero() {
		cause = "other pods took them, or they were removed"
	}
	return model.Reason{Code: reasonBackedOff, Message: fmt.Sprintf(
		"%d nodes were launched for it and it runs on none: %s. No further node is launched for it before %s, unless its workload, pool %s or that pool's class is edited",
		max(launches.Failures, misfits.Failures), cause, r.backedOffUntil(c).UTC().Format(time.RFC3339), r.pool)}
}

func (r *record) forgetFailures(c *cycle.Cycle) {
	r.failures = failures{}
	c.Backoff.Clear(r.launchKey(), r.misfitKey())
}

// amend changes the pod's back-offs without starting their counts afresh.
func (r *record) amend(c *cycle.Cycle, change func(*backoff.Entry)) {
	for _, key := range []backoff.Key{r.launchKey(), r.misfitKey()} {
		if entry, found := c.Backoff.Lookup(key); found {
			c.Backoff.Clear(key)
			change(&entry)
			c.Backoff.Put(entry)
		}
	}
}

// rename passes the back-offs on to the pod that inherits the record.
func (r *record) rename(c *cycle.Cycle, id string) {
	r.amend(c, func(entry *backoff.Entry) { entry.Name = id })
	r.id = id
}

// setPool makes the pool the one whose edit ends the pod's back-offs.
func (r *record) setPool(c *cycle.Cycle, pool *model.Pool) {
	if r.pool != pool.NodePool.Name || r.version != pool.Version {
		r.pool, r.version = pool.NodePool.Name, pool.Version
		r.amend(c, func(entry *backoff.Entry) { entry.Pool, entry.Version = r.pool, r.version })
	}
}

func (r *record) restore(c *cycle.Cycle) {
	for _, key := range []backoff.Key{r.launchKey(), r.misfitKey()} {
		if entry, found := c.Backoff.Lookup(key); found {
			r.pool, r.version = entry.Pool, entry.Version
		}
	}
}

// forgetUnknownPods ends the back-offs of pods that have no record any more.
func (m *Memory) forgetUnknownPods(c *cycle.Cycle) {
	known := sets.New[string]()
	for _, r := range m.pods {
		known.Insert(r.id)
	}
	for _, records := range m.heirs {
		for _, r := range records {
			known.Insert(r.id)
		}
	}
	c.Backoff.ClearFunc(func(entry backoff.Entry) bool {
		return (entry.Kind == backoff.PodLaunch || entry.Kind == backoff.PodMisfit) && !known.Has(entry.Name)
	})
}
