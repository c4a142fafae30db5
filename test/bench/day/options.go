package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/test/bench/internal/rig"
	"joiner.dev/joiner/test/bench/scenario"
)

type options struct {
	day                              scenario.Day
	sandbox                          sandbox.Options
	settings                         rig.Settings
	printOnly                        bool
	kubeconfig, samplesFile, logFile string
	karpenter, plotFile              string
	savedSamples                     []string
	// given names the flags on the command line.
	given []string
}

func parseOptions(args []string) options {
	flags := flag.NewFlagSet("day", flag.ExitOnError)
	o := options{day: scenario.DefaultDay(), settings: rig.Settings{}}
	day, disruption := &o.day, &o.day.Disruption
	flags.StringVar(&day.Kind, "kind", day.Kind, "the kind of day: services, ci or alibaba")
	flags.StringVar(&day.Trace, "trace", "", "the CSV file of the kind alibaba (default: the reference folder's)")
	flags.DurationVar(&day.From, "from", day.From, "the time in the trace at which the day begins")
	flags.Uint64Var(&day.Seed, "seed", day.Seed, "the seed of the workloads and their changes")
	flags.IntVar(&day.Pods, "pods", day.Pods, "about how many pods run at the peak")
	flags.IntVar(&day.Minutes, "minutes", day.Minutes, "the length of the day, after a warm-up of 3 minutes; for alibaba the default is 1440")
	flags.IntVar(&day.RolloutSeconds, "rollout-seconds", day.RolloutSeconds, "the mean time between rollouts")
	flags.StringVar((*string)(&disruption.ConsolidationPolicy), "policy", string(disruption.ConsolidationPolicy), "the pool's consolidationPolicy")
	flags.StringVar((*string)(&disruption.ConsolidateAfter), "consolidate-after", string(disruption.ConsolidateAfter), "the pool's consolidateAfter")
	flags.BoolVar(&o.printOnly, "print", false, "only print the timeline, for joiner replay")
	flags.StringVar(&o.samplesFile, "samples", "", "write a line of JSON to this file for every 5 s of the day")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "play on this sandbox instead of a new one; it needs an autoscaler, and no pool")

	flags.StringVar(&o.sandbox.Cluster.Scoring, "scoring", "LeastAllocated", "kube-scheduler's strategy: LeastAllocated or MostAllocated")
	flags.DurationVar(&o.sandbox.BootTime, "boot-time", 40*time.Second, "how long an instance takes to join")
	flags.StringVar(&o.sandbox.BinDir, "bin", "bin", "the folder that holds joiner and terraform-provider-joiner")
	flags.StringVar(&o.logFile, "log", "", "write the controllers' log to this file")
	flags.Var(o.settings, "set", "a controller setting as NAME=VALUE; may be repeated")
	flags.StringVar(&o.karpenter, "karpenter", "", "also play the day on a second sandbox, with this binary of Karpenter's AWS controller;\n"+
		"its log and samples get .karpenter before their extension, and a stock build serves metrics and health on all interfaces")
	flags.StringVar(&o.plotFile, "plot", "", "draw the day in this SVG file; with files of samples as arguments, draw those and play nothing")
	_ = flags.Parse(args) // A bad flag exits.
	o.savedSamples = flags.Args()
	flags.Visit(func(f *flag.Flag) { o.given = append(o.given, f.Name) })
	if day.Kind == scenario.Alibaba && !slices.Contains(o.given, "minutes") {
		day.Minutes = 24 * 60
	}
	return o
}

func (o options) checkFlags() (err error) {
	if len(o.savedSamples) > 0 && o.plotFile == "" {
		return fmt.Errorf("unexpected argument %q", o.savedSamples[0])
	}
	refuse := func(applies bool, reason string, names ...string) {
		for _, name := range names {
			if applies && slices.Contains(o.given, name) {
				err = errors.Join(err, fmt.Errorf("-%s %s", name, reason))
			}
		}
	}
	if len(o.savedSamples) > 0 {
		others := slices.DeleteFunc(slices.Clone(o.given), func(name string) bool { return name == "plot" })
		refuse(true, "does not apply to a plot of saved samples", others...)
		return err
	}
	kind := o.day.Kind
	notForKind := "does not apply to -kind " + kind
	refuse(kind != scenario.Services, notForKind, "rollout-seconds")
	refuse(kind != scenario.Alibaba, notForKind, "trace", "from")
	refuse(kind == scenario.Alibaba, notForKind, "seed", "pods")
	refuse(o.printOnly || o.kubeconfig != "", "is for a new sandbox, and -print and -kubeconfig start none", "scoring", "boot-time", "bin", "log", "set", "karpenter")
	refuse(o.printOnly, "is for a day that is played, and -print plays none", "samples", "plot", "kubeconfig")
	if kind == scenario.Alibaba && !o.printOnly {
		err = errors.Join(err, errors.New("-kind alibaba is not played on a sandbox, because the floor there leaves out GPUs; pass -print, and give the timeline to joiner replay"))
	}
	return err
}
