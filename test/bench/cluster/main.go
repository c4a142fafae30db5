// Command cluster measures a running cluster on the sandbox: what a scenario costs once the real scheduler and
// consolidation have had their way, or with -nodes what the controller uses at that size. It prints a timeline and
// the figures, and fails if a target is missed. It needs Linux, for /proc.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"joiner.dev/joiner/test/bench/internal/rig"
	"joiner.dev/joiner/test/bench/scenario"
)

// The targets hold for this scenario, with default settings and phases of their full length.
const targetScenario = "services-2k"

type options struct {
	scenario, trace, binDir, logFile string
	// manifests are the scenario's.
	manifests      []byte
	settings       rig.Settings
	firstPhaseOnly bool
	// still, if set, ends a phase once nothing has moved for that long.
	still time.Duration
	// nodes, if set, chooses the scale run.
	nodes, podsPerNode int
	churn              time.Duration
}

func main() {
	o := options{settings: rig.Settings{}}
	flag.StringVar(&o.scenario, "scenario", targetScenario, "services-N, uniform-N or constrained-N, for N pods, or alibaba")
	flag.StringVar(&o.trace, "trace", "", "the CSV file of the scenario alibaba")
	flag.StringVar(&o.binDir, "bin", "bin", "the folder that holds joiner and terraform-provider-joiner")
	flag.StringVar(&o.logFile, "log", "", "write the controllers' log to this file")
	flag.BoolVar(&o.firstPhaseOnly, "first-phase", false, "stop once the full load has settled")
	flag.DurationVar(&o.still, "still", 0, "end each phase early once nothing has moved for this long, such as 45s")
	flag.IntVar(&o.nodes, "nodes", 0, "measure the controller at about this many nodes, instead of a scenario's cost")
	flag.IntVar(&o.podsPerNode, "pods-per-node", defaultPodsPerNode, "with -nodes, how many pods fill a node: 1, 2, 4, 5, 10 or 20")
	flag.DurationVar(&o.churn, "churn", 0, "with -nodes, end with this much churn, such as 1h")
	flag.Var(o.settings, "set", "a controller setting as NAME=VALUE; may be repeated")
	flag.Parse()
	if err := start(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench-cluster:", err)
		os.Exit(1)
	}
}

func start(o options) (err error) {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; name a scenario with -scenario", flag.Arg(0))
	case o.podsPerNode < 1 || defaultPodsPerNode%o.podsPerNode != 0:
		return errors.New("-pods-per-node must be 1, 2, 4, 5, 10 or 20")
	case o.nodes < 0 || o.nodes*o.podsPerNode%replicasPerService != 0:
		return fmt.Errorf("-nodes must be a positive multiple of %d", replicasPerService/o.podsPerNode)
	case o.nodes == 0 && (o.churn != 0 || o.podsPerNode != defaultPodsPerNode):
		return errors.New("-churn and -pods-per-node need -nodes")
	case o.nodes > 0 && (o.scenario != targetScenario || o.firstPhaseOnly || o.still != 0):
		return errors.New("-nodes brings its own workloads and phases; drop -scenario, -first-phase and -still")
	}
	s, err := scenario.Load(o.scenario, scenario.DefaultSeed, o.trace)
	if err != nil {
		return err
	}
	var manifests bytes.Buffer
	if err := s.Write(&manifests); err != nil {
		return err
	}
	o.manifests = manifests.Bytes()
	if o.binDir, err = filepath.Abs(o.binDir); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	figures, err := run(ctx, o, os.Stdout)
	judged := o.scenario == targetScenario && len(o.settings) == 0
	missed := printFigures(os.Stdout, figures, judged)
	if o.still > 0 || o.firstPhaseOnly {
		fmt.Println("Phases were cut short, so these figures are for tuning only.")
	}
	if err == nil && missed > 0 {
		err = fmt.Errorf("%d targets were missed", missed)
	}
	return err
}
