// Command plan measures `joiner simulate`. It generates each scenario, plans it, has the independent checker verify
// and price the plan, and compares the figures with their targets. It fails if a plan is invalid or a target is missed.
//
// Usage: plan [FLAGS] [SCENARIO...]
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"joiner.dev/joiner/test/bench/scenario"
)

func main() {
	var r runner
	flag.StringVar(&r.joiner, "joiner", filepath.Join("bin", "joiner"), "the binary to measure")
	flag.Uint64Var(&r.seed, "seed", scenario.DefaultSeed, "the generator's seed; cost targets apply only to the default")
	flag.StringVar(&r.trace, "trace", "", "the CSV file of the scenario alibaba (default: the reference folder's)")
	flag.StringVar(&r.folder, "keep", "", "leave the manifests and plans in this folder")
	printOnly := flag.Bool("print", false, "only print the manifests of one scenario")
	planFile := flag.String("verify", "", "only verify and price the plan in this file, for one scenario")
	flag.Parse()
	var err error
	if *printOnly || *planFile != "" {
		err = r.single(flag.Args(), *planFile, os.Stdout)
	} else {
		err = r.run(flag.Args(), os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// single prints the checker's report on a plan, or without one the scenario's manifests.
func (r runner) single(names []string, planFile string, out io.Writer) error {
	if len(names) != 1 {
		return errors.New("-print and -verify need the name of one scenario after them, such as services-2k")
	}
	s, err := scenario.Load(names[0], r.seed, r.trace)
	if err != nil {
		return err
	}
	if planFile == "" {
		return s.Write(out)
	}
	report, err := verifyFile(s, planFile)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(report)
}

func (r runner) run(names []string, out io.Writer) (err error) {
	if r.folder == "" {
		if r.folder, err = os.MkdirTemp("", "joiner-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(r.folder)
	} else if err := os.MkdirAll(r.folder, 0o755); err != nil {
		return err
	}

	const row = "%-16s %7v %6v %10s %9s %10s %8s %7s %9s %7s  %s\n"
	fmt.Fprintf(out, row, "SCENARIO", "PODS", "NODES", "$/HOUR", "TARGET", "KARPENTER", "SECONDS", "TARGET", "PEAK MiB", "TARGET", "VERDICT")
	var failures []error
	for _, t := range selectTargets(targets, names, r.seed) {
		m, err := r.measure(t.scenario)
		if errors.Is(err, scenario.ErrNoTrace) && len(names) == 0 {
			fmt.Fprintf(out, "%-16s skipped: %v\n", t.scenario, err)
			continue
		}
		if err != nil {
			fmt.Fprintf(out, "%-16s failed\n", t.scenario)
			failures = append(failures, fmt.Errorf("%s: %w", t.scenario, err))
			continue
		}
		verdict := "ok"
		if missed := t.missedBy(m); len(missed) > 0 {
			verdict = "missed " + strings.Join(missed, ", ")
			failures = append(failures, fmt.Errorf("%s: %s", t.scenario, verdict))
		}
		fmt.Fprintf(out, row, t.scenario, m.Pods, m.Nodes,
			fmt.Sprintf("%.3f", m.HourlyCost), figure(t.cost), figure(t.karpenterCost),
			fmt.Sprintf("%.3f", m.SolveSeconds), figure(t.seconds), fmt.Sprintf("%.0f", m.peakMiB), figure(maxPeakMiB), verdict)
	}
	return errors.Join(failures...)
}

func figure(value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprint(value)
}
