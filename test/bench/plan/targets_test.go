package main

import (
	"slices"
	"testing"

	"joiner.dev/joiner/test/bench/check"
	"joiner.dev/joiner/test/bench/scenario"
)

func TestTargets(t *testing.T) {
	targets := []target{{scenario: "small", cost: 10, seconds: 0.5}}
	over := measurement{check.Report{HourlyCost: 10.01, SolveSeconds: 0.6}, maxPeakMiB + 1}
	for _, c := range []struct {
		scenario string
		seed     uint64
		measured measurement
		want     []string
	}{
		{"small", scenario.DefaultSeed, measurement{Report: check.Report{HourlyCost: 10, SolveSeconds: 0.5}}, nil},
		{"small", scenario.DefaultSeed, over, []string{"cost", "time", "memory"}},
		{"small", 2, over, []string{"time", "memory"}},
		{"unlisted", scenario.DefaultSeed, over, []string{"memory"}},
	} {
		if got := selectTargets(targets, []string{c.scenario}, c.seed)[0].missedBy(c.measured); !slices.Equal(got, c.want) {
			t.Errorf("%s with seed %d missed %v, want %v", c.scenario, c.seed, got, c.want)
		}
	}
}
