package main

import (
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strconv"
)

const (
	// defaultSeed is the seed that the targets were set for.
	defaultSeed = 1
	maxPeakMiB  = 1536
)

// target is one row of results.tsv. A zero figure is one that the row does not give.
type target struct {
	scenario                     string
	cost, seconds, karpenterCost float64
}

func readTargets(path string) ([]target, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.Comma = '\t'
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(rows) < 2 {
		return nil, fmt.Errorf("%s has no scenario", path)
	}
	targets := make([]target, len(rows)-1)
	for i, row := range rows[1:] {
		t := &targets[i]
		t.scenario = row[0]
		for name, into := range map[string]*float64{"target_cost": &t.cost, "target_seconds": &t.seconds, "karpenter_cost": &t.karpenterCost} {
			column := slices.Index(rows[0], name)
			if column < 0 {
				return nil, fmt.Errorf("%s has no column %s", path, name)
			}
			if row[column] == "-" {
				continue
			}
			if *into, err = strconv.ParseFloat(row[column], 64); err != nil {
				return nil, fmt.Errorf("%s: %s of %s: %w", path, name, t.scenario, err)
			}
		}
	}
	return targets, nil
}

// selectTargets returns the named scenarios, or all. A name without a row is measured without targets.
func selectTargets(targets []target, names []string, seed int) []target {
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
	if seed != defaultSeed {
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
