// Command day plays a working day on a sandbox with Joiner installed, and prints what it cost as one line of JSON.
// Progress goes to standard error. With -print it writes the day's timeline for `joiner replay` instead.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"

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
	// given names the flags on the command line.
	given []string
}

func main() {
	o := options{day: scenario.DefaultDay(), settings: rig.Settings{}}
	day, disruption := &o.day, &o.day.Disruption
	flag.StringVar(&day.Kind, "kind", day.Kind, "the kind of day: services, ci or alibaba")
	flag.StringVar(&day.Trace, "trace", "", "the CSV file of the kind alibaba (default: the reference folder's)")
	flag.DurationVar(&day.From, "from", day.From, "the time in the trace at which the day begins")
	flag.Uint64Var(&day.Seed, "seed", day.Seed, "the seed of the workloads and their changes")
	flag.IntVar(&day.Pods, "pods", day.Pods, "about how many pods run at the peak")
	flag.IntVar(&day.Minutes, "minutes", day.Minutes, "the length of the day, after a warm-up of 3 minutes; for alibaba the default is 1440")
	flag.IntVar(&day.RolloutSeconds, "rollout-seconds", day.RolloutSeconds, "the mean time between rollouts")
	flag.StringVar((*string)(&disruption.ConsolidationPolicy), "policy", string(disruption.ConsolidationPolicy), "the pool's consolidationPolicy")
	flag.StringVar((*string)(&disruption.ConsolidateAfter), "consolidate-after", string(disruption.ConsolidateAfter), "the pool's consolidateAfter")
	flag.BoolVar(&o.printOnly, "print", false, "only print the timeline, for joiner replay")
	flag.StringVar(&o.samplesFile, "samples", "", "write a line of JSON to this file for every 5 s of the day")
	flag.StringVar(&o.kubeconfig, "kubeconfig", "", "play on this sandbox instead of a new one; it needs an autoscaler, and no pool")

	flag.StringVar(&o.sandbox.Cluster.Scoring, "scoring", "LeastAllocated", "kube-scheduler's strategy: LeastAllocated or MostAllocated")
	flag.DurationVar(&o.sandbox.BootTime, "boot-time", 40*time.Second, "how long an instance takes to join")
	flag.StringVar(&o.sandbox.BinDir, "bin", "bin", "the folder that holds joiner and terraform-provider-joiner")
	flag.StringVar(&o.logFile, "log", "", "write the controllers' log to this file")
	flag.Var(o.settings, "set", "a controller setting as NAME=VALUE; may be repeated")
	flag.Parse()
	flag.Visit(func(f *flag.Flag) { o.given = append(o.given, f.Name) })
	if day.Kind == scenario.Alibaba && !slices.Contains(o.given, "minutes") {
		day.Minutes = 24 * 60
	}
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench-day:", err)
		os.Exit(1)
	}
}

func (o options) checkFlags() (err error) {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	refuse := func(applies bool, reason string, names ...string) {
		for _, name := range names {
			if applies && slices.Contains(o.given, name) {
				err = errors.Join(err, fmt.Errorf("-%s %s", name, reason))
			}
		}
	}
	kind := o.day.Kind
	notForKind := "does not apply to -kind " + kind
	refuse(kind != scenario.Services, notForKind, "rollout-seconds")
	refuse(kind != scenario.Alibaba, notForKind, "trace", "from")
	refuse(kind == scenario.Alibaba, notForKind, "seed", "pods")
	refuse(o.printOnly || o.kubeconfig != "", "is for a new sandbox, and -print and -kubeconfig start none", "scoring", "boot-time", "bin", "log", "set")
	if kind == scenario.Alibaba && !o.printOnly {
		err = errors.Join(err, errors.New("-kind alibaba is not played on a sandbox, because the floor there leaves out GPUs; pass -print, and give the timeline to joiner replay"))
	}
	return err
}

func run(o options) error {
	if err := o.checkFlags(); err != nil {
		return err
	}
	timeline, err := o.day.Timeline()
	if err != nil {
		return err
	}
	if o.printOnly {
		return timeline.Write(os.Stdout)
	}
	p := &player{timeline: timeline, length: o.day.Length(), meter: newMeter()}
	if o.samplesFile != "" {
		file, err := os.Create(o.samplesFile)
		if err != nil {
			return err
		}
		defer file.Close()
		p.onSample = append(p.onSample, func(s sample) error { return json.NewEncoder(file).Encode(s) })
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	playOn := o.newSandbox
	if o.kubeconfig != "" {
		playOn = o.givenSandbox
	}
	if err := playOn(ctx, p); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(p.meter.summarize())
}

func (o options) givenSandbox(ctx context.Context, p *player) error {
	config, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	return p.play(ctx, config)
}

func (o options) newSandbox(ctx context.Context, p *player) (err error) {
	o.sandbox.Progress = os.Stderr
	o.sandbox.BinDir, err = filepath.Abs(o.sandbox.BinDir)
	if err != nil {
		return err
	}
	s, err := sandbox.Start(ctx, o.sandbox)
	if err != nil {
		return err
	}
	defer s.Stop()
	fmt.Fprintf(os.Stderr, "Installing Joiner on Kubernetes %s, which scores nodes by %s\n", s.Version, o.sandbox.Cluster.Scoring)
	if err := rig.Install(ctx, s, o.settings); err != nil {
		return err
	}
	processes, replicas := rig.Processes{}, len(s.Controllers.Processes())
	processes.Measure(s)
	p.onSample = append(p.onSample, func(sample) error {
		processes.Measure(s)
		return s.Err()
	})
	err = p.play(ctx, s.Config)
	active, _ := processes.Split()
	fmt.Fprintf(os.Stderr, "The controller used %.0f CPU seconds, and %.0f MiB at its peak\n", active.CPUSeconds, active.PeakMiB)
	if len(processes) > replicas {
		fmt.Fprintln(os.Stderr, "Warning: a controller restarted, as it does when it loses its lease on busy cores. Discard this run.")
	}
	if o.logFile != "" {
		err = errors.Join(err, os.WriteFile(o.logFile, []byte(s.Controllers.Logs()), 0o644))
	}
	return err
}
