package compat

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPaths(t *testing.T) {
	// A dash leaves the goal's release open. An exclamation mark follows an unsupported pair.
	for text, want := range map[string]string{
		"1.1.1 - 1.31 1.34":       "1.6.5/1.31 1.6.5/1.32 1.6.5/1.33 1.6.5/1.34",
		"1.1.1 - 1.34":            "1.6.5/1.34",
		"1.9.0 - 1.34":            "",
		"1.9.0 - 1.34 1.35":       "1.9.0/1.35",
		"1.0.2 - 1.30 1.31":       "1.0.12/1.30 1.0.12/1.31",
		"1.0.2 1.2.0 1.30":        "1.0.12/1.30 1.2.0/1.30",
		"0.30.0 - 1.27 1.28":      "0.31.4/1.27 0.31.4/1.28",
		"0.27.0 1.5.6 1.24 1.26":  "0.31.4/1.24 0.32.9/1.24 0.37.8/1.24 0.37.8/1.25 1.0.12/1.25 1.4.2/1.25 1.4.2/1.26 1.5.6/1.26",
		"0.35.12 1.0.11 1.29":     "1.0.11/1.29",
		"0.37.0 - 1.34":           "0.37.8/1.34! 1.0.12/1.34! 1.6.5/1.34",
		"1.5.0 - 1.24 1.26":       "1.5.0/1.25! 1.5.0/1.26",
		"1.2.0 0.37.7 1.30":       "1.0.12/1.30 0.37.7/1.30",
		"1.14.1 - 1.36 1.37":      "1.15.0/1.36 1.15.0/1.37",
		"1.14.1 1.16.0 1.31 1.32": "1.15.0/1.31 1.15.0/1.32 1.16.0/1.32",
		"1.14.1 - 1.36 1.38":      "no known release of Karpenter from 1.14.1 on supports Kubernetes 1.38",
		"1.17.0 - 1.36":           "Karpenter 1.17.0 is unknown",
		"1.1.1 1.2.0 1.31 1.34":   "Karpenter 1.2.0 supports Kubernetes 1.25 to 1.32, not 1.34",
		"1.14.1 1.14.1 1.34 1.33": "no upgrade leads from Kubernetes 1.34 to 1.33",
	} {
		c := change(t, text)
		steps, err := Builtin().Path(Karpenter, c.From, c.To)
		var words []string
		for _, step := range steps {
			words = append(words, fmt.Sprintf("%s/%s%s", step.To.Version, step.To.Kubernetes, map[bool]string{false: "!"}[step.Supported]))
		}
		got := strings.Join(words, " ")
		if err != nil {
			got, _, _ = strings.Cut(strings.ReplaceAll(err.Error(), ";", ":"), ":")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestJoinersPathUsesItsOwnReleases(t *testing.T) {
	steps, err := Facts{Joiner: threeReleases(t)}.Path(Joiner, Pair{literal("0.1.0"), Kubernetes{1, 36}}, Pair{Kubernetes: Kubernetes{1, 37}})
	const want = "[Upgrade Joiner from 0.1.0 to 0.2.0, CRDs and IAM policy first. Upgrade the cluster from Kubernetes 1.36 to 1.37.]"
	if got := fmt.Sprint(steps); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestEveryStepIsSupportedOrLeavesAnUnsupportedStart(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "6", "rapid.checks": "400"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	facts := Builtin()
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.SampledFrom(facts.karpenter).Draw(t, "release")
		at := Pair{
			literal(fmt.Sprintf("%s.%d", minorOf(line.Version), rapid.IntRange(0, 14).Draw(t, "patch"))),
			Kubernetes{1, rapid.IntRange(line.Oldest.Minor, 36).Draw(t, "kubernetes")},
		}
		goal := Kubernetes{1, rapid.IntRange(at.Kubernetes.Minor, 36).Draw(t, "goal")}
		steps, err := facts.Path(Karpenter, at, Pair{Kubernetes: goal})
		if err != nil {
			t.Fatalf("from %v to %s: %v", at, goal, err)
		}
		sound := facts.Supports(Karpenter, at.Version, at.Kubernetes)
		for _, step := range steps {
			supported := facts.Supports(Karpenter, step.To.Version, step.To.Kubernetes)
			upgrade := step.To.Kubernetes == at.Kubernetes && step.To.Version.GreaterThan(at.Version)
			oneMinor := step.To.Kubernetes.Minor == at.Kubernetes.Minor+1 && step.To.Version.Equal(at.Version)
			if step.From != at || upgrade == oneMinor || supported != step.Supported || sound && !supported {
				t.Fatalf("from %v, %q is wrong in %q", at, step, steps)
			}
			// The hazards state the stops and bad patches apart from the data that paths are made of.
			for _, f := range facts.Review(step.Change(), nil) {
				if upgrade && f.Severity == Error && (supported || f.ID != KubernetesUnsupported) {
					t.Fatalf("%q runs into %s", step, f.ID)
				}
			}
			at, sound = step.To, supported
		}
		if !sound || at.Kubernetes != goal {
			t.Fatalf("%q ends at %v, not on a supported pair with %s", steps, at, goal)
		}
	})
}
