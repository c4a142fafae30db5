// Package outcomes remembers how each pool's launches have ended, so that a pool that cannot launch
// gives way to the next one and does not keep buying machines that never join.
package outcomes

import (
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// Kind says how far a failed launch got.
type Kind int

const (
	// Shortage is a launch given up at once, whose pods the next plan sends to other offerings.
	Shortage Kind = iota
	// Refused is a launch that EC2 keeps turning down.
	Refused
	// Stillborn is an instance that was paid for and never joined.
	Stillborn
)

// Failure is a claim that ended without a node.
type Failure struct {
	Kind Kind
	// TimedOut is set when the claim used up the time it had to launch or register.
	TimedOut bool
	Reason   string
	Message  string
}

const (
	// demotion is how long other pools are preferred once a failing pool may launch again.
	demotion = 5 * time.Minute
	// A pool is paused briefly after this many rounds of free failures, which keeps them off a hot loop.
	freeRounds = 5
	freePause  = 15 * time.Second
	firstPause = time.Minute
	lastPause  = 32 * time.Minute
	// Registration is unhealthy when unhealthyAt of the last window outcomes were timeouts.
	window      = 4
	unhealthyAt = 2
)

// Log holds the recent outcomes of each pool. It is safe for concurrent use.
type Log struct {
	clock clock.PassiveClock

	mu    sync.Mutex
	pools map[string]*history
}

type history struct {
	// since is when the pool or its class last changed. Older claims say nothing about them.
	since    time.Time
	timeouts []bool
	timeout  Failure

	registered bool
	// lastGood is when the newest claim that registered was created.
	lastGood time.Time
	// Claims that fail together are one round: only a claim made after roundAt starts another.
	roundAt            time.Time
	rounds, paidRounds int
	cause              string
	pausedUntil        time.Time
	demotedUntil       time.Time
}

// NewLog returns an empty Log.
func NewLog(clock clock.PassiveClock) *Log {
	return &Log{clock: clock, pools: map[string]*history{}}
}

func (l *Log) record(claim *v1.NodeClaim, update func(*history)) {
	pool := claim.Labels[v1.LabelNodePool]
	if pool == "" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pools[pool] == nil {
		l.pools[pool] = &history{}
	}
	if h := l.pools[pool]; !claim.CreationTimestamp.Time.Before(h.since) {
		update(h)
	}
}

func (h *history) note(timedOut bool) {
	h.timeouts = append(h.timeouts, timedOut)
	h.timeouts = h.timeouts[max(0, len(h.timeouts)-window):]
}

// Registered records a claim whose node joined, which ends any pause.
func (l *Log) Registered(claim *v1.NodeClaim) {
	l.record(claim, func(h *history) {
		h.note(false)
		h.registered = true
		if claim.CreationTimestamp.After(h.lastGood) {
			h.lastGood = claim.CreationTimestamp.Time
		}
		h.rounds, h.paidRounds, h.roundAt, h.pausedUntil = 0, 0, time.Time{}, time.Time{}
	})
}

// Failed records a claim that ended without a node.
func (l *Log) Failed(claim *v1.NodeClaim, failure Failure) {
	now, created := l.clock.Now(), claim.CreationTimestamp.Time
	l.record(claim, func(h *history) {
		if failure.TimedOut {
			h.note(true)
			h.timeout = failure
		}
		if failure.Kind == Stillborn && !h.lastGood.Before(created) {
			return // The pool has made a good node since, so this was one bad machine.
		}
		h.cause = failure.Message
		// Creation times are whole seconds.
		newRound := !created.Before(h.roundAt.Truncate(time.Second))
		if newRound {
			h.roundAt = now
			h.rounds++
		}
		switch {
		case failure.Kind == Stillborn && (newRound || h.paidRounds == 0):
			h.pausedUntil = now.Add(min(firstPause<<min(h.paidRounds, 10), lastPause))
			h.paidRounds++
		case h.rounds > freeRounds && h.pausedUntil.Before(now):
			h.pausedUntil = now.Add(freePause)
		}
		if failure.Kind != Shortage || h.rounds > 1 {
			h.demotedUntil = slices.MaxFunc([]time.Time{now, h.pausedUntil}, time.Time.Compare).Add(demotion)
		}
	})
}

// Reset forgets a pool's past, because the pool or its class has changed.
func (l *Log) Reset(pool string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pools[pool] != nil {
		l.pools[pool] = &history{since: l.clock.Now().Truncate(time.Second)}
	}
}

// Forget drops a pool that is gone.
func (l *Log) Forget(pool string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.pools, pool)
}

// Troubled reports whether the pool has failed lately.
func (l *Log) Troubled(pool string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.pools[pool]
	return h != nil && l.clock.Now().Before(h.demotedUntil)
}

// Amend ranks a snapshot's troubled pools below all others, and makes the paused ones unusable.
func (l *Log) Amend(snapshot *model.Snapshot) {
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range snapshot.Pools {
		pool := &snapshot.Pools[i]
		h := l.pools[pool.NodePool.Name]
		if h == nil {
			continue
		}
		if now.Before(h.pausedUntil) && pool.Unusable == "" {
			pool.Unusable = fmt.Sprintf("its launches are failing and resume at %s: %s", h.pausedUntil.UTC().Format(time.RFC3339), h.cause)
		}
		if now.Before(h.demotedUntil) && !pool.NodePool.IsStatic() {
			demoted := *pool.NodePool
			demoted.Spec.Weight = ptr.To[int32](-1)
			pool.NodePool = &demoted
		}
	}
}

// Registration judges whether the pool's nodes join, and gives the last timeout when they do not.
func (l *Log) Registration(pool string) (metav1.ConditionStatus, Failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.pools[pool]
	if h == nil {
		return metav1.ConditionUnknown, Failure{}
	}
	timeouts := 0
	for _, timedOut := range h.timeouts {
		if timedOut {
			timeouts++
		}
	}
	switch {
	case timeouts >= unhealthyAt:
		return metav1.ConditionFalse, h.timeout
	case h.registered:
		return metav1.ConditionTrue, Failure{}
	}
	return metav1.ConditionUnknown, Failure{}
}
