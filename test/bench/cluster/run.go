package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/sandbox"
	"joiner.dev/joiner/test/bench/internal/rig"
)

const (
	startPatience = 30 * time.Minute
	sampleEvery   = 250 * time.Millisecond
	printEvery    = 5 * time.Second
)

type bench struct {
	options
	*observer
	out   io.Writer
	began time.Time
	// replicas is the number of pods that should run.
	replicas int
	figures  []figure
}

// run returns the figures that it has, even with an error.
func run(ctx context.Context, o options, out io.Writer) ([]figure, error) {
	s, err := sandbox.Start(ctx, sandbox.Options{BinDir: o.binDir, Progress: os.Stderr, Audit: o.nodes > 0})
	if err != nil {
		return nil, err
	}
	defer s.Stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b := &bench{options: o, observer: observe(ctx, s), out: out}
	phases, mostCPU, mostMiB := b.costPhases, 60.0, 150.0
	if o.nodes > 0 {
		phases, mostCPU, mostMiB = b.scalePhases, noTarget, 300
	}
	fmt.Fprintf(out, "Installing Joiner on Kubernetes %s\n", s.Version)
	err = rig.Install(ctx, s, o.settings)
	if err == nil {
		err = phases(ctx)
	}
	b.usage.Measure(b.sandbox)
	if len(b.usage) > 0 {
		active, standby := b.usage.Split()
		b.add("Controller: CPU", seconds, active.CPUSeconds, mostCPU)
		b.add("Controller: peak memory", mib, active.PeakMiB, mostMiB)
		b.add("Standby controller: CPU", seconds, standby.CPUSeconds, noTarget)
		b.add("Standby controller: peak memory", mib, standby.PeakMiB, noTarget)
	}
	if o.logFile != "" {
		err = errors.Join(err, os.WriteFile(o.logFile, []byte(s.Controllers.Logs()), 0o644))
	}
	return b.figures, errors.Join(err, s.Err())
}

func (b *bench) add(name, format string, value, most float64) {
	b.figures = append(b.figures, figure{name, format, value, most})
}

// load creates the manifests, and returns the cluster as it is when all their pods first run.
func (b *bench) load(ctx context.Context, name string, manifests []byte) (sample, error) {
	b.began = time.Now()
	b.heading("Applying " + name)
	if err := rig.Run(ctx, b.sandbox, manifests, "kubectl", "create", "--validate=false", "-f", "-"); err != nil {
		return sample{}, err
	}
	if err := b.resize(ctx, func(replicas int32) int32 { return replicas }); err != nil {
		return sample{}, err
	}
	return b.awaitRunning(ctx)
}

func (b *bench) awaitRunning(ctx context.Context) (sample, error) {
	last, _, err := b.watch(ctx, startPatience, func(s sample, _ time.Duration) bool { return s.running == b.replicas })
	if err == nil && last.running != b.replicas {
		err = fmt.Errorf("only %d of %d pods ran within %s", last.running, b.replicas, startPatience)
	}
	return last, err
}

func (b *bench) heading(text string) {
	fmt.Fprintf(b.out, "\n%s\n%8s %11s %6s %10s %10s %7s\n", text, "time", "running", "nodes", "$/hour", "evictions", "CPU s")
}

// watch prints the timeline until done or for length. It returns the last sample, and how long into
// the watch the cluster last changed. Done is also told how long it has been still.
func (b *bench) watch(ctx context.Context, length time.Duration, done func(sample, time.Duration) bool) (last sample, lastMove time.Duration, err error) {
	start := time.Now()
	var printed sample
	var printedAt time.Time
	for last = b.sample(); ; {
		s := b.sample()
		if !same(s, last) {
			lastMove = time.Since(start)
		}
		last = s
		over := time.Since(start) >= length || done(s, time.Since(start)-lastMove)
		if over || time.Since(printedAt) >= printEvery && !same(s, printed) {
			printed, printedAt = s, time.Now()
			b.usage.Measure(b.sandbox)
			active, _ := b.usage.Split()
			fmt.Fprintf(b.out, "%8s %5d/%-5d %6d %10.2f %10d %7.1f\n", time.Since(b.began).Round(time.Second), s.running, s.pods, s.instances, s.hourlyCost, s.evictions, active.CPUSeconds)
		}
		if over {
			fmt.Fprintln(b.out, "Nodes:", b.fleet())
			return last, lastMove, nil
		}
		select {
		case <-ctx.Done():
			return last, lastMove, context.Cause(ctx)
		case <-time.After(sampleEvery):
		}
	}
}

// same allows for the order in which prices were summed.
func same(a, b sample) bool {
	a.hourlyCost, b.hourlyCost = math.Round(a.hourlyCost*1e4), math.Round(b.hourlyCost*1e4)
	return a == b
}

// resize sets every Deployment's replicas, and notes their sum.
func (b *bench) resize(ctx context.Context, size func(int32) int32) error {
	deployments := b.sandbox.Client.AppsV1().Deployments(metav1.NamespaceDefault)
	list, err := deployments.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var patches errgroup.Group
	patches.SetLimit(8)
	b.replicas = 0
	for _, deployment := range list.Items {
		replicas := size(*deployment.Spec.Replicas)
		if b.replicas += int(replicas); replicas != *deployment.Spec.Replicas {
			patches.Go(func() error {
				_, err := deployments.Patch(ctx, deployment.Name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{})
				return err
			})
		}
	}
	return patches.Wait()
}
