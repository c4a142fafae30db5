package ec2

import (
	"maps"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/clock"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/instancetype"
)

// scope is what a refusal applies to. Empty fields do not narrow it.
type scope struct {
	instanceType, zone, capacityType string
	// quota names a group of families that share a vCPU quota.
	quota     string
	subnet    string
	group     string
	partition int
}

type shortage struct {
	until time.Time
	// fromVCPUs spares smaller types, which may still fit under a quota.
	fromVCPUs int
}

// shortages is a set of refusals at one time. It does not change.
type shortages map[scope]shortage

func (s shortages) has(at scope) bool {
	_, found := s[at]
	return found
}

func (s shortages) blocks(t *instancetype.Type, zone, capacityType string, group placementGroup) bool {
	if len(s) == 0 {
		return false
	}
	if quota, reached := s[scope{capacityType: capacityType, quota: quotaOf(t.Name)}]; reached && t.VCPUs >= quota.fromVCPUs {
		return true
	}
	offering := scope{instanceType: t.Name, zone: zone, capacityType: capacityType}
	if s.has(scope{capacityType: capacityType}) || s.has(offering) {
		return true
	}
	if offering.group = group.ID; group.ID == "" {
		return false
	}
	if s.has(offering) || s.has(scope{zone: zone, group: group.ID}) {
		return true
	}
	for offering.partition = 1; offering.partition <= group.Partitions; offering.partition++ {
		if !s.has(offering) {
			return false
		}
	}
	return group.Partitions > 0
}

// quotaOf follows the grouping of EC2's vCPU quotas.
func quotaOf(instanceType string) string {
	end := strings.IndexFunc(instanceType, func(r rune) bool { return r < 'a' || r > 'z' })
	switch category := instanceType[:max(end, 0)]; category {
	case "g", "gr", "vt":
		return "g"
	case "dl", "f", "hpc", "inf", "mac", "p", "trn", "u", "x":
		return category
	}
	return "standard"
}

// shortageLog remembers refusals for a while.
type shortageLog struct {
	clock clock.PassiveClock

	mu      sync.Mutex
	current shortages
	// version moves whenever current comes to mean something else.
	version uint64
}

func (l *shortageLog) add(marks map[scope]int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := shortages{}
	maps.Copy(next, l.current)
	now := l.clock.Now()
	for at, fromVCPUs := range marks {
		known, found := next[at]
		if found && now.Before(known.until) {
			fromVCPUs = min(fromVCPUs, known.fromVCPUs)
		}
		if !found || fromVCPUs != known.fromVCPUs {
			l.version++
		}
		next[at] = shortage{now.Add(backoff.UnavailableOffering), fromVCPUs}
	}
	l.current = next
}

func (l *shortageLog) read() (shortages, uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.clock.Now()
	over := func(_ scope, s shortage) bool { return !now.Before(s.until) }
	for at, s := range l.current {
		if over(at, s) {
			l.current = maps.Clone(l.current)
			maps.DeleteFunc(l.current, over)
			l.version++
			break
		}
	}
	return l.current, l.version
}

// AvoidSpot keeps launches away from a spot offering for three minutes.
func (c *Cloud) AvoidSpot(instanceType, zone string) {
	c.shortages.add(map[scope]int{{instanceType: instanceType, zone: zone, capacityType: v1.CapacityTypeSpot}: 0})
}
