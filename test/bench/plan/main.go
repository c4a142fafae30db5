// Command bench measures joiner simulate on the scenarios of the reference folder. It generates each,
// plans it, has the folder's own verifier check and price the plan, and compares the figures with their
// targets. It fails if any plan is invalid or any target is missed.
//
// Usage: bench [-joiner PATH] [-seed N] [-keep FOLDER] [SCENARIO...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"joiner.dev/joiner/test/reference"
)

func main() {
	var r runner
	flag.StringVar(&r.joiner, "joiner", filepath.Join("bin", "joiner"), "the binary to measure")
	flag.IntVar(&r.seed, "seed", defaultSeed, "the generator's seed; cost targets apply only to the default")
	flag.StringVar(&r.folder, "keep", "", "leave the manifests and plans in this folder")
	flag.Parse()
	r.reference = os.Getenv(reference.Variable)
	if err := run(r, flag.Args(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(r runner, names []string, out io.Writer) error {
	if r.reference == "" {
		return fmt.Errorf("set %s to the folder that holds bench/ and ec2/", reference.Variable)
	}
	targets, err := readTargets(filepath.Join(r.reference, "bench", "results.tsv"))
	if err != nil {
		return err
	}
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
