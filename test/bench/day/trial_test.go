package main

import (
	"encoding/json"
	"strings"
	"testing"

	"joiner.dev/joiner/test/bench/internal/rig"
)

func TestAResultAddsTheControllerToTheSummary(t *testing.T) {
	played := &trial{name: "Joiner", meter: newMeter(), used: rig.Usage{CPUSeconds: 1.26, PeakMiB: 92.7}}
	played.meter.sample(0)
	line, err := json.Marshal(played.result())
	if got := string(line); err != nil || !strings.HasPrefix(got, `{"autoscaler":"Joiner","hourlyCost":0,`) || !strings.HasSuffix(got, `,"cpuSeconds":1.3,"peakMiB":93}`) {
		t.Errorf("got %s and the error %v", line, err)
	}
}

func TestBeside(t *testing.T) {
	for path, want := range map[string]string{"": "", "out/day.jsonl": "out/day.karpenter.jsonl", "v0.1/log": "v0.1/log.karpenter"} {
		if got := beside(path, "karpenter"); got != want {
			t.Errorf("beside %q is %q, want %q", path, got, want)
		}
	}
}
