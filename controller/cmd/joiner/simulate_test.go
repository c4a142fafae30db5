package main

import (
	"strings"
	"testing"
)

func TestSimulateTakesAScoring(t *testing.T) {
	flags := simulateFlags{paths: []string{"-"}, output: "table", preferencePolicy: "Respect", minValuesPolicy: "Strict"}
	for scoring, want := range map[scoringFlag]bool{"LeastAllocated": false, "MostAllocated": true} {
		flags.scoring = scoring
		if options, err := flags.options(); err != nil || options.Scoring.MostAllocated != want {
			t.Errorf("%s gives %+v, %v", scoring, options.Scoring, err)
		}
	}
	flags.scoring = "most"
	if _, err := flags.options(); err == nil || !strings.Contains(err.Error(), "MostAllocated") {
		t.Errorf("the error is %v, want one that lists the strategies", err)
	}
}
