package provisioning

import (
	"context"
	"time"

	"k8s.io/utils/clock"
)

// batcher decides when the next round runs. Pods that arrive together are planned together, which
// gives fewer and cheaper nodes.
type batcher struct {
	clock     clock.Clock
	idle, max time.Duration
	arrivals  chan struct{}
	changes   chan struct{}
}

func newBatcher(clock clock.Clock, idle, max time.Duration) *batcher {
	return &batcher{clock: clock, idle: idle, max: max, arrivals: make(chan struct{}, 1), changes: make(chan struct{}, 1)}
}

// arrived opens a batch, or extends the open one.
func (b *batcher) arrived() { signal(b.arrivals) }

// changed opens a batch.
func (b *batcher) changed() { signal(b.changes) }

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// wait returns when a batch closes, or after patience if none opens. It reports false when ctx ends.
func (b *batcher) wait(ctx context.Context, patience time.Duration) bool {
	timer := b.clock.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C():
		return true
	case <-b.arrivals:
	case <-b.changes:
	}
	deadline := b.clock.Now().Add(b.max)
	for {
		quiet := b.clock.NewTimer(min(b.idle, deadline.Sub(b.clock.Now())))
		select {
		case <-ctx.Done():
			quiet.Stop()
			return false
		case <-b.arrivals:
			quiet.Stop()
			if b.clock.Now().Before(deadline) {
				continue
			}
		case <-quiet.C():
		}
		// The round that follows sees every change so far.
		select {
		case <-b.changes:
		default:
		}
		return true
	}
}
