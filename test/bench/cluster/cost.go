package main

import (
	"context"
	"fmt"
	"time"
)

const (
	settleTime = 5 * time.Minute
	halvedTime = 10 * time.Minute
	restTime   = 10 * time.Minute
)

// costPhases applies a scenario and lets it settle, halves it and lets it settle again, and then leaves it alone.
func (b *bench) costPhases(ctx context.Context) error {
	first, err := b.load(ctx, b.scenario, b.manifests)
	if err != nil {
		return err
	}
	b.add(fmt.Sprintf("When all %d pods first run: hourly cost", b.replicas), dollars, first.hourlyCost, 81)
	b.add("  time", seconds, time.Since(b.began).Seconds(), noTarget)

	settled, err := b.settle(ctx, "Settled", settleTime, 0, 79, 200)
	if err != nil || b.firstPhaseOnly {
		return err
	}
	b.heading("Halving every Deployment")
	if err := b.resize(ctx, func(replicas int32) int32 { return (replicas + 1) / 2 }); err != nil {
		return err
	}
	halved, err := b.settle(ctx, "After halving", halvedTime, settled.evictions, 44, 650)
	if err != nil {
		return err
	}
	_, err = b.settle(ctx, "Under constant load", restTime, halved.evictions, 44, 0)
	return err
}

// settle watches one phase and notes its figures. Earlier is the evictions that are not its own.
func (b *bench) settle(ctx context.Context, name string, length time.Duration, earlier int, mostCost, mostEvictions float64) (sample, error) {
	b.heading(fmt.Sprintf("%s: watching for %s", name, length))
	last, lastMove, err := b.watch(ctx, length, func(s sample, still time.Duration) bool {
		return b.still > 0 && still >= b.still && s.running == b.replicas
	})
	if err != nil {
		return last, err
	}
	b.add(name+": hourly cost", dollars, last.hourlyCost, mostCost)
	b.add("  evictions", count, float64(last.evictions-earlier), mostEvictions)
	b.add("  pods not running", count, float64(b.replicas-last.running), 0)
	b.add("  last movement after", seconds, lastMove.Seconds(), noTarget)
	return last, nil
}
