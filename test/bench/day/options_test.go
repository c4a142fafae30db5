package main

import (
	"strings"
	"testing"
)

func TestFlagsThatDoNotApplyAreRefusedByName(t *testing.T) {
	for args, want := range map[string]string{
		"-kind ci -seed 2 -pods 9 -minutes 5 -karpenter k -plot p": "",
		"-kind alibaba -print -from 1h -trace t -minutes 5":        "",
		"-plot p a b":                  "",
		"-kind ci -rollout-seconds 5":  "-rollout-seconds does not apply to -kind ci",
		"-from 1h":                     "-from does not apply to -kind services",
		"-kind alibaba -print -pods 5": "-pods does not apply to -kind alibaba",
		"-kind alibaba":                "GPUs",
		"-karpenter k -kubeconfig c":   "-karpenter is for a new sandbox",
		"-print -plot p":               "-plot is for a day that is played",
		"-seed 2 -plot p a":            "-seed does not apply to a plot",
		"a":                            "unexpected argument",
	} {
		err := parseOptions(strings.Fields(args)).checkFlags()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestTheTraceIsPlayedInRealTime(t *testing.T) {
	for args, want := range map[string]int{"-kind alibaba": 1440, "-kind alibaba -minutes 24": 24, "-kind ci": 24} {
		if got := parseOptions(strings.Fields(args)).day.Minutes; got != want {
			t.Errorf("%s lasts %d minutes, want %d", args, got, want)
		}
	}
}
