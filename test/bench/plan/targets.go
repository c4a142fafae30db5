package main

import (
	"slices"

	"joiner.dev/joiner/test/bench/scenario"
)

const maxPeakMiB = 1536

// target is the most that a scenario's plan may cost, in dollars an hour, and take to solve. Zero means no figure.
type target struct {
	scenario                     string
	cost, seconds, karpenterCost float64
}

// The costs are a few percent above a plan that is known to be reachable, which leaves room for kube-scheduler. From
// 8,000 pods up, the seconds are at most a fiftieth of what Karpenter 1.14.1 took.
var targets = []target{
	{"services-100", 1.85, 0.1, 2.142},
	{"services-2k", 77.7, 0.2, 94.77},
	{scenario.Alibaba, 7900, 3.8, 10870.8},
	{"constrained-10k", 275, 0.65, 315.8},
	{"uniform-20k", 772, 0.5, 942.9},
	{"services-20k", 717, 2.3, 977.8},
	{"services-150k", 5810, 20, 0},
}

// selectTargets returns the named scenarios, or all. A name without a row is measured without targets.
func selectTargets(targets []target, names []string, seed uint64) []target {
	selected := slices.Clone(targets)
	if len(names) > 0 {
		selected = make([]target, len(names))
		for i, name := range names {
			selected[i].scenario = name
			if row := slices.IndexFunc(targets, func(t target) bool { return t.scenario == name }); row >= 0 {
				selected[i] = targets[row]
			}
		}
	}
	if seed != scenario.DefaultSeed {
		for i := range selected {
			selected[i].cost, selected[i].karpenterCost = 0, 0
		}
	}
	return selected
}

func (t target) missedBy(m measurement) []string {
	var missed []string
	if t.cost > 0 && m.HourlyCost > t.cost {
		missed = append(missed, "cost")
	}
	if t.seconds > 0 && m.SolveSeconds > t.seconds {
		missed = append(missed, "time")
	}
	if m.peakMiB > maxPeakMiB {
		missed = append(missed, "memory")
	}
	return missed
}
