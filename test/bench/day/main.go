// Command day plays a working day on a sandbox with Joiner installed, and prints what it cost as one line of JSON.
// With -karpenter it plays the day beside Karpenter, and prints a line for each. Progress goes to standard error.
// With -print it writes the day's timeline for `joiner replay` instead.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sync/errgroup"

	"joiner.dev/joiner/test/bench/scenario"
	"joiner.dev/joiner/test/karpenter"
)

func main() {
	if err := run(parseOptions(os.Args[1:])); err != nil {
		fmt.Fprintln(os.Stderr, "bench-day:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if err := o.checkFlags(); err != nil {
		return err
	}
	if len(o.savedSamples) > 0 {
		all, err := readSeries(o.savedSamples)
		if err != nil {
			return err
		}
		return os.WriteFile(o.plotFile, plot(all), 0o644)
	}
	timeline, err := o.day.Timeline()
	if err != nil {
		return err
	}
	if o.printOnly {
		return timeline.Write(os.Stdout)
	}
	trials := []*trial{{name: "Joiner", install: o.installJoiner, samplesFile: o.samplesFile, logFile: o.logFile}}
	if o.kubeconfig != "" {
		trials[0].name = ""
	}
	if o.karpenter != "" {
		if o.sandbox.Programs, err = karpenter.Programs(o.karpenter); err != nil {
			return fmt.Errorf("-karpenter: %w", err)
		}
		trials = append(trials, &trial{name: "Karpenter", install: installKarpenter, samplesFile: beside(o.samplesFile, "karpenter"), logFile: beside(o.logFile, "karpenter")})
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := o.play(ctx, timeline, trials); err != nil {
		return err
	}
	return o.report(trials)
}

// play starts the day for all trials at once, when every autoscaler is up. If one fails, they all end.
func (o options) play(ctx context.Context, timeline scenario.Timeline, trials []*trial) error {
	for _, t := range trials {
		defer t.stop()
		if err := t.prepare(ctx, o); err != nil {
			return fmt.Errorf("%s%w", t.prefix(), err)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, t := range trials {
		group.Go(func() error {
			if err := t.play(ctx, timeline, o.day.Length()); err != nil {
				return fmt.Errorf("%s%w", t.prefix(), err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (o options) report(trials []*trial) error {
	var all []series
	for _, t := range trials {
		if err := json.NewEncoder(os.Stdout).Encode(t.result()); err != nil {
			return err
		}
		all = append(all, series{t.name, t.meter.samples})
	}
	if o.plotFile == "" {
		return nil
	}
	return os.WriteFile(o.plotFile, plot(all), 0o644)
}
