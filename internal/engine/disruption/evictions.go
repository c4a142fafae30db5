package disruption

import (
	"slices"
	"time"
)

// evictionWindow is the span over which MAX_EVICTIONS_PER_REPLICA_HOUR counts.
const evictionWindow = time.Hour

// Evictions are those that consolidation has made in the last hour. A copy may be changed without changing the original.
type Evictions struct {
	// all is oldest first.
	all     []Eviction
	changed bool
}

// Eviction is some pods of one workload, evicted together from the nodes of one pool.
type Eviction struct {
	Workload string    `json:"workload"`
	Pool     string    `json:"-"`
	At       time.Time `json:"at"`
	Pods     int       `json:"pods"`
}

// All returns the evictions, oldest first.
func (e *Evictions) All() []Eviction { return e.all }

// Changed reports whether any has been added since the memory was cloned.
func (e *Evictions) Changed() bool { return e.changed }

// Add counts one pod, which is evicted now.
func (e *Evictions) Add(workload, pool string, now time.Time) {
	if !e.changed {
		e.all, e.changed = slices.Clone(e.all), true
	}
	for i := len(e.all) - 1; i >= 0 && e.all[i].At.Equal(now); i-- {
		if e.all[i].Workload == workload && e.all[i].Pool == pool {
			e.all[i].Pods++
			return
		}
	}
	e.all = append(e.all, Eviction{Workload: workload, Pool: pool, At: now, Pods: 1})
}

// Restore adds the evictions that an earlier leader stored.
func (e *Evictions) Restore(stored []Eviction) {
	e.all = slices.SortedStableFunc(slices.Values(slices.Concat(e.all, stored)), func(a, b Eviction) int { return a.At.Compare(b.At) })
}

func (e *Evictions) forget(now time.Time) {
	for len(e.all) > 0 && now.Sub(e.all[0].At) >= evictionWindow {
		e.all = e.all[1:]
	}
}

// byWorkload returns the time of each evicted pod, oldest first.
func (e *Evictions) byWorkload() map[string][]time.Time {
	times := map[string][]time.Time{}
	for _, eviction := range e.all {
		for range eviction.Pods {
			times[eviction.Workload] = append(times[eviction.Workload], eviction.At)
		}
	}
	return times
}
