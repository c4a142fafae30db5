package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"joiner.dev/joiner/internal/manifest"
	"joiner.dev/joiner/internal/replay"
	"joiner.dev/joiner/internal/settings"
)

const (
	// progressInterval is how often a long replay says how far it has got.
	progressInterval = 5 * time.Second
	// replayGCPercent trades memory for time, since a replay keeps little and makes a snapshot for every step.
	replayGCPercent = 400
)

type replayFlags struct {
	paths, settings []string
	output          string
	scoring         scoringFlag
	market          regionFlags
	eksDaemonSets   bool
	options         replay.Options
}

func newReplayCommand() *cobra.Command {
	var flags replayFlags
	command := &cobra.Command{
		Use:   "replay -f TIMELINE [-f MORE]...",
		Short: "Play a day of workloads in virtual time, and show its cost, evictions and waits",
		Long: fmt.Sprintf(`Runs the controller's own decisions against a virtual cluster. It needs no cluster and no credentials.

The timeline has one {"second": N, "apply": OBJECT} a line; "delete" in place of "apply" deletes the object.
Further files are manifests. Each replaces the timeline's objects of its kind and name, to try another pool,
or is there from the start if the timeline has none.

It plays pools, classes, overlays, buffers, PodDisruptionBudgets and the workloads that simulate reads, but for CronJobs:
write those as the Jobs that they start. The cluster starts empty, at midnight UTC on a Monday.

A pod is ready as soon as it has a node and gone as soon as it is deleted, unless its template has these annotations:
  sandbox.joiner.dev/start-seconds     the time that it takes to become ready
  sandbox.joiner.dev/run-seconds       the time after which it succeeds; without it, a Job never ends
  sandbox.joiner.dev/shutdown-seconds  the time that it takes to stop
  sandbox.joiner.dev/never-ready       "true" keeps it from becoming ready

The JSON has these keys, from samples that are five seconds apart:
  hourlyCost, totalCost              the mean list price of the instances, and the dollars in all
  billedHourlyCost, commitments      the mean bill, and how much of each commitment is used
  estimated                          whether another price stood in for an unknown one
  floor, overFloor                   the least that the ready pods could cost, and the cost divided by that
  excess                             the cost above the floor by cause: booting and empty nodes, nodeType (small or
                                     dear types), held (room beside protected pods), stranded (CPU without memory,
                                     or the reverse) and free
  nodes, pods, waitingPods           mean numbers, without the pods of DaemonSets
  launches, removals, evictions      counts, with removals by reason
  outages                            the times that a workload lost its last ready pod
  waitingPodMinutes, p99WaitSeconds  the time until pods were ready, in sum and at the 99th percentile
  unschedulable                      the workloads that had no node at the end
  curve                              the means of up to 24 spans
  fromSecond, toSecond, notes        the time that was measured, and what was assumed

A timeline may span 31 days and have up to %d pods at once, in up to %d MiB.`, replay.MaxPods, manifest.MaxBytes>>20),
		Example: `  joiner replay -f day.jsonl --skip 3m
  joiner replay -f day.jsonl -f calmer-pool.yaml --skip 3m -o json
  joiner replay -f day.jsonl --set STEER_NEW_PODS=false`,
		RunE: func(command *cobra.Command, args []string) error {
			// A shell turns "-f *.yaml" into one flag and many arguments.
			flags.paths = append(flags.paths, args...)
			return flags.run(command)
		},
	}
	set := command.Flags()
	set.StringArrayVarP(&flags.paths, "filename", "f", nil, "the timeline, and then files or folders of manifests; - is standard input")
	set.DurationVar(&flags.options.BootTime, "boot-time", 40*time.Second, "time from an instance's launch until its node is ready")
	set.DurationVar(&flags.options.Skip, "skip", 0, "time at the start that is played and not measured")
	set.DurationVar(&flags.options.Duration, "duration", 0, "time to play; by default until the minute of the last event ends, or 1h if all are at second 0")
	flags.scoring.bind(set, leastAllocated, "")
	set.StringArrayVar(&flags.settings, "set", nil, "a setting of the controller, as NAME=VALUE")
	set.BoolVar(&flags.eksDaemonSets, "eks-daemonsets", true, "assume aws-node and kube-proxy when the input has no DaemonSet")
	flags.market.add(set)
	set.StringVarP(&flags.output, "output", "o", "table", "table or json")
	return command
}

func (f *replayFlags) check() error {
	errs := []error{checkChoice("output", f.output, "table", "json"), f.scoring.check()}
	if len(f.paths) == 0 {
		errs = append(errs, errors.New("name the timeline with -f: a file, or - for standard input"))
	}
	for i, span := range []time.Duration{f.options.BootTime, f.options.Skip, f.options.Duration} {
		if span < 0 || span > replay.MaxDuration {
			errs = append(errs, fmt.Errorf("--%s is %s, but must be from 0s to 744h", []string{"boot-time", "skip", "duration"}[i], span))
		}
	}
	return errors.Join(errs...)
}

func (f *replayFlags) run(command *cobra.Command) (err error) {
	endOnInterrupt()
	if err := f.check(); err != nil {
		return err
	}
	options := f.options
	options.MostAllocated = f.scoring == mostAllocated
	if options.Settings, err = settings.ForReplay(f.settings); err != nil {
		return fmt.Errorf("--set: %w", err)
	}
	if options.Market, err = f.market.read(command.Context()); err != nil {
		return err
	}
	timeline, err := replay.Load(f.paths, command.InOrStdin())
	if err != nil {
		return err
	}
	if f.eksDaemonSets {
		timeline.AssumeEKSDaemonSets()
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(replayGCPercent)
	}
	reported := time.Now()
	options.Progress = func(played, whole time.Duration) {
		if time.Since(reported) >= progressInterval {
			reported = time.Now()
			fmt.Fprintf(command.ErrOrStderr(), "Played %s of %s (%.0f%%)\n", played, whole, 100*played.Seconds()/whole.Seconds())
		}
	}
	result, err := timeline.Play(options)
	if err != nil {
		return err
	}
	return writeReport(command.OutOrStdout(), f.output, result)
}
