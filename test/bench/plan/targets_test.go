package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestTargets(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.tsv")
	if err := os.WriteFile(path, []byte("scenario\tkarpenter_cost\ttarget_seconds\ttarget_cost\nsmall\t-\t0.5\t10\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	targets, err := readTargets(path)
	if err != nil {
		t.Fatal(err)
	}
	over := measurement{HourlyCost: 10.01, SolveSeconds: 0.6, peakMiB: maxPeakMiB + 1}
	for _, c := range []struct {
		scenario string
		seed     int
		measured measurement
		want     []string
	}{
		{"small", defaultSeed, measurement{HourlyCost: 10, SolveSeconds: 0.5}, nil},
		{"small", defaultSeed, over, []string{"cost", "time", "memory"}},
		{"small", 2, over, []string{"time", "memory"}},
		{"unlisted", defaultSeed, over, []string{"memory"}},
	} {
		if got := selectTargets(targets, []string{c.scenario}, c.seed)[0].missedBy(c.measured); !slices.Equal(got, c.want) {
			t.Errorf("%s with seed %d missed %v, want %v", c.scenario, c.seed, got, c.want)
		}
	}
}
