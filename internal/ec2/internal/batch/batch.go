// Package batch merges calls that arrive close together into one.
package batch

import (
	"context"
	"sync"
	"time"
)

// runTimeout bounds a batch, which outlives the caller that opened it.
const runTimeout = 4 * time.Minute

// Result is the answer to one item.
type Result[Out any] struct {
	Value Out
	Err   error
}

// Batcher gathers items that share a key. Its waits are in real time: they shape traffic and decide nothing.
type Batcher[In, Out any] struct {
	// A batch runs once no item has arrived for Idle, it is Longest old, or it has Most items.
	Idle, Longest time.Duration
	Most          int
	// Run returns one result for each item, in order.
	Run func(ctx context.Context, items []In) []Result[Out]
	// Observe is told of each batch as it closes.
	Observe func(size int, waited time.Duration)

	mu   sync.Mutex
	open map[string]*group[In, Out]
}

type group[In, Out any] struct {
	items   []In
	opened  time.Time
	timer   *time.Timer
	done    chan struct{}
	results []Result[Out]
}

// Do adds an item to its key's batch and waits for the answer. The item still runs if ctx ends first.
func (b *Batcher[In, Out]) Do(ctx context.Context, key string, item In) (out Out, err error) {
	if err := ctx.Err(); err != nil {
		return out, err
	}
	b.mu.Lock()
	g := b.open[key]
	if g == nil {
		g = &group[In, Out]{opened: time.Now(), done: make(chan struct{})}
		g.timer = time.AfterFunc(b.Idle, func() { b.run(ctx, key, g) })
		if b.open == nil {
			b.open = map[string]*group[In, Out]{}
		}
		b.open[key] = g
	}
	index := len(g.items)
	g.items = append(g.items, item)
	wait := min(b.Idle, b.Longest-time.Since(g.opened))
	if len(g.items) >= b.Most {
		delete(b.open, key)
		wait = 0
	}
	// A timer that has fired is waiting for the lock, and will see this item.
	if g.timer.Stop() {
		g.timer.Reset(wait)
	}
	b.mu.Unlock()

	select {
	case <-g.done:
		return g.results[index].Value, g.results[index].Err
	case <-ctx.Done():
		return out, ctx.Err()
	}
}

func (b *Batcher[In, Out]) run(ctx context.Context, key string, g *group[In, Out]) {
	b.mu.Lock()
	if b.open[key] == g {
		delete(b.open, key)
	}
	b.mu.Unlock()
	if b.Observe != nil {
		b.Observe(len(g.items), time.Since(g.opened))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runTimeout)
	defer cancel()
	g.results = b.Run(ctx, g.items)
	close(g.done)
}
