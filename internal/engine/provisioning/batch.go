package provisioning

import (
	"fmt"
	"hash/fnv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/model"
)

// batch decides when pods are next planned. Pods that arrive together are planned together, which gives fewer and
// cheaper nodes.
type batch struct {
	// opened is zero between batches.
	opened, lastArrival time.Time
	// retry is when pods that are still pending are planned again. It is zero once a plan has found none.
	retry time.Time
	// waiting are the pods that the scheduler had refused at the last step. The set is replaced, and never changed.
	waiting sets.Set[types.UID]
	// inputs fingerprints the other changes that can call for a new node.
	inputs uint64
}

// closed notes what has changed since the last step, and reports whether it is time to plan. following is set while
// any pod has a record.
func (b *batch) closed(c *cycle.Cycle, following bool) bool {
	waiting, arrived := sets.New[types.UID](), false
	for _, pod := range c.Pending {
		if model.Waiting(pod) {
			waiting.Insert(pod.UID)
			arrived = arrived || !b.waiting.Has(pod.UID)
		}
	}
	inputs := fingerprint(c)
	if b.opened.IsZero() && (arrived || inputs != b.inputs) {
		b.opened, b.lastArrival = c.Now, c.Now
	} else if arrived {
		b.lastArrival = c.Now
	}
	b.waiting, b.inputs = waiting, inputs
	switch {
	case c.Settings.Immediate:
		return true
	case !b.opened.IsZero():
		return c.Due(model.Earliest(b.lastArrival.Add(c.Settings.BatchIdle), b.opened.Add(c.Settings.BatchMax)))
	}
	return (following || len(c.Pending) > 0 || !b.retry.IsZero()) && c.Due(b.retry)
}

// planned ends the batch. What the plan itself has changed opens no other. The first step after next plans again,
// and wake is when to make one even if nothing has changed.
func (b *batch) planned(c *cycle.Cycle, next time.Duration, wake time.Time, following bool) {
	b.opened, b.retry, b.inputs = time.Time{}, c.Now.Add(next), fingerprint(c)
	if len(c.Pending) == 0 && !following {
		b.retry, wake = time.Time{}, time.Time{}
	}
	c.WakeAt(wake)
}

func fingerprint(c *cycle.Cycle) uint64 {
	hash := fnv.New64a()
	virtual := 0
	for _, pod := range c.Pending {
		if model.Virtual(pod) {
			virtual++
		}
	}
	fmt.Fprint(hash, virtual, len(c.Nodes), c.ShiftedZones)
	for _, pool := range c.Pools {
		fmt.Fprint(hash, pool.Version, pool.Unusable)
	}
	for i := range c.Nodes {
		if node := &c.Nodes[i]; node.Removing || node.Claim != nil && failing(node.Claim) != nil {
			fmt.Fprint(hash, node.Name, node.Removing, node.Deleted())
		}
	}
	return hash.Sum64()
}
