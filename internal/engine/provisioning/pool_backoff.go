package provisioning

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// deprioritizedFor is how long other pools are preferred once a failing pool may launch again.
	deprioritizedFor = 5 * time.Minute
	// newObjectDelay is how long EC2 may fail to see a new instance profile before that is a fault of the class.
	newObjectDelay = time.Minute
	// Registration is unhealthy when unhealthyAt of a pool's last four launches timed out.
	lastFour    = 0b1111
	unhealthyAt = 2
)

// launchHistory is how one pool's launches have ended since it or its class last changed.
type launchHistory struct {
	version int64
	// since is when that change was seen. Older claims say nothing about it.
	since time.Time
	// timeouts has a bit for each launch, the newest lowest, and timeout is the last of those that timed out.
	timeouts uint8
	timeout  model.Outcome
	// lastGood is when the newest claim that registered was created.
	lastGood time.Time
}

// Registration says whether the pool's nodes join, and gives the last timeout when they do not.
func (m *Memory) Registration(pool *model.Pool) (metav1.ConditionStatus, model.Outcome) {
	switch h := m.pools[pool.NodePool.Name]; {
	case h.version != pool.Version:
	case bits.OnesCount8(h.timeouts&lastFour) >= unhealthyAt:
		return metav1.ConditionFalse, h.timeout
	case !h.lastGood.IsZero():
		return metav1.ConditionTrue, model.Outcome{}
	}
	return metav1.ConditionUnknown, model.Outcome{}
}

// NoteLaunches takes in the outcomes of launches, so that a pool that cannot launch gives way to the next one and does
// not keep buying instances that never join.
func (m *Memory) NoteLaunches(c *cycle.Cycle) {
	for name, h := range m.pools {
		if pool := c.Pool(name); pool == nil {
			delete(m.pools, name)
		} else if pool.Version != h.version {
			m.pools[name] = launchHistory{version: pool.Version, since: c.Now.Truncate(time.Second)}
		}
	}
	for _, outcome := range c.Outcomes {
		if outcome.Claim != nil {
			noteForClass(c, outcome)
			m.noteForPool(c, outcome, false)
		}
	}
}

func noteForClass(c *cycle.Cycle, outcome model.Outcome) {
	claim := outcome.Claim
	class := c.Class(claim.Spec.NodeClassRef.Name)
	if class == nil {
		return
	}
	key, version := backoff.Key{Kind: backoff.Class, Name: class.Name}, model.Version(class)
	// The failures of one burst count once.
	switch entry, active := c.Backoff.Active(key, version, c.Now); {
	case active:
	case outcome.Kind == model.Registered && claim.CreationTimestamp.After(entry.Last):
		c.Backoff.Clear(key)
	case outcome.Scope == model.ClassScope, outcome.Scope == model.ClassScopeIfLasting && c.Now.Sub(claim.CreationTimestamp.Time) >= newObjectDelay:
		c.Backoff.Fail(key, backoff.ClassFault, backoff.Failure{Reason: outcome.Message, Version: version, Pool: claim.Labels[v1.LabelNodePool]}, c.Now)
	}
}

func (m *Memory) noteForPool(c *cycle.Cycle, outcome model.Outcome, timedOut bool) {
	name, created := outcome.Claim.Labels[v1.LabelNodePool], outcome.Claim.CreationTimestamp.Time
	pool, h := c.Pool(name), m.pools[name]
	if pool == nil || outcome.Kind == model.LaunchDelayed || created.Before(h.since) {
		return
	}
	h.version = pool.Version
	switch {
	case outcome.Kind == model.Registered:
		h.timeouts <<= 1
		if created.After(h.lastGood) {
			h.lastGood = created
		}
	case timedOut:
		h.timeouts, h.timeout = h.timeouts<<1|1, outcome
	}
	m.pools[name] = h

	switch {
	case outcome.Kind == model.Registered:
		c.Backoff.Clear(poolKey(backoff.PoolLaunch, pool), poolKey(backoff.PoolRegistration, pool))
	case outcome.Kind == model.NeverRegistered && !h.lastGood.Before(created):
		// The pool has made a good node since, so this was one bad instance.
	default:
		backOffPool(c, pool, outcome)
	}
}

func backOffPool(c *cycle.Cycle, pool *model.Pool, outcome model.Outcome) {
	failure := backoff.Failure{Reason: outcome.Message, Version: pool.Version, Pool: pool.NodePool.Name}
	launchKey, registrationKey := poolKey(backoff.PoolLaunch, pool), poolKey(backoff.PoolRegistration, pool)
	// Claims that fail together are one failure: only a claim made since the last starts another. Creation times are whole seconds.
	launches, paused := c.Backoff.Active(launchKey, pool.Version, c.Now)
	another := !outcome.Claim.CreationTimestamp.Time.Before(launches.Last.Truncate(time.Second))
	if another || !paused && launches.Failures > backoff.LaunchFailure.Free {
		launches = c.Backoff.Fail(launchKey, backoff.LaunchFailure, failure, c.Now)
	}
	if outcome.Kind == model.NeverRegistered && (another || c.Backoff.Get(registrationKey, pool.Version).Failures == 0) {
		c.Backoff.Fail(registrationKey, backoff.RegistrationFailure, failure, c.Now)
	}
	if outcome.Kind != model.NoCapacity || launches.Failures > 1 {
		delay := max(0, launchPause(c, pool).Until.Sub(c.Now)) + deprioritizedFor
		c.Backoff.Fail(poolKey(backoff.PoolPriority, pool), backoff.Policy{First: delay, Max: delay, Remember: time.Second}, failure, c.Now)
	}
}

func poolKey(kind backoff.Kind, pool *model.Pool) backoff.Key {
	return backoff.Key{Kind: kind, Name: pool.NodePool.Name}
}

// launchPause returns the longest of the back-offs that keep a pool from launching.
func launchPause(c *cycle.Cycle, pool *model.Pool) (longest backoff.Entry) {
	for _, kind := range []backoff.Kind{backoff.PoolLaunch, backoff.PoolRegistration, backoff.PoolNodes} {
		if entry := c.Backoff.Get(poolKey(kind, pool), pool.Version); entry.Until.After(longest.Until) {
			longest = entry
		}
	}
	return longest
}

// NoteFailedNodes backs off from the pools whose nodes join and are of no use, so that their pods do not get one after another.
func NoteFailedNodes(c *cycle.Cycle) {
	for _, outcome := range c.Outcomes {
		if outcome.Kind != model.NodeFailed {
			continue
		}
		pool, created := c.Pool(outcome.Claim.Labels[v1.LabelNodePool]), outcome.Claim.CreationTimestamp.Time
		if pool == nil || condition.IsTrue(outcome.Claim, v1.ConditionDrifted) {
			continue
		}
		key := poolKey(backoff.PoolNodes, pool)
		goodSince := slices.ContainsFunc(c.Nodes, func(node model.Node) bool {
			return eligibility.PoolName(&node) == pool.NodePool.Name && eligibility.Serving(&node) && node.Claim.CreationTimestamp.After(created) &&
				c.Now.Sub(eligibility.ReadySince(node.Node)) >= c.Settings.RolloutWindow
		})
		// Nodes that were launched together are one failure.
		if !goodSince && !created.Before(c.Backoff.Get(key, pool.Version).Last.Truncate(time.Second)) {
			c.Backoff.Fail(key, backoff.NodeFailure, backoff.Failure{Reason: outcome.Message, Version: pool.Version, Pool: pool.NodePool.Name}, c.Now)
			ApplyBackoff(c)
		}
	}
}

func hasFailedLately(c *cycle.Cycle, pool *model.Pool) bool {
	if pool == nil {
		return false
	}
	_, active := c.Backoff.Active(poolKey(backoff.PoolPriority, pool), pool.Version, c.Now)
	return active
}

// ClassBackoff says why a class may not launch, and until when. The text is empty when it may.
func ClassBackoff(table *backoff.Table, class *awsv1.EC2NodeClass, now time.Time) (string, time.Time) {
	entry, active := table.Active(backoff.Key{Kind: backoff.Class, Name: class.Name}, model.Version(class), now)
	if !active {
		return "", time.Time{}
	}
	return fmt.Sprintf("EC2NodeClass %s launches no node until %s because its launches fail: %s", class.Name, entry.Until.UTC().Format("15:04:05 MST"), entry.Reason), entry.Until
}

// ApplyBackoff makes the pools that back off unusable, and ranks those that have failed lately below all others.
func ApplyBackoff(c *cycle.Cycle) {
	for i := range c.Pools {
		pool := &c.Pools[i]
		if class := c.Class(pool.NodePool.Spec.Template.Spec.NodeClassRef.Name); class != nil {
			reason, until := ClassBackoff(c.Backoff, class, c.Now)
			pool.Unusable = cmp.Or(pool.Unusable, reason)
			c.WakeAt(until)
		}
		if pause := launchPause(c, pool); !c.Due(pause.Until) && pool.Unusable == "" {
			pool.Unusable = fmt.Sprintf("its launches are failing and resume at %s: %s", pause.Until.UTC().Format(time.RFC3339), pause.Reason)
		}
		pool.Deprioritized = !pool.NodePool.IsStatic() && hasFailedLately(c, pool)
	}
}
