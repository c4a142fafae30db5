package compat

import (
	"fmt"
	"os"
	"strings"
	"testing"

	goversion "github.com/hashicorp/go-version"

	"joiner.dev/joiner/test/reference"
)

func TestRangesMatchKarpentersMatrix(t *testing.T) {
	text, err := os.ReadFile(reference.Path(t, "karpenter", "compatibility.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	facts := Builtin()
	for _, line := range strings.Split(strings.TrimSpace(string(text)), "\n")[1:] {
		cells := strings.Fields(line)
		if minor, isMinor := strings.CutSuffix(cells[0], ".x"); isMinor {
			cells[0] = "~> " + minor + ".0"
		}
		constraint, matched := goversion.MustConstraints(goversion.NewConstraint(cells[0])), false
		for n := range 2 * 40 * 10 {
			version := literal(fmt.Sprintf("%d.%d.%d", n/400, n/10%40, n%10))
			if !constraint.Check(version) || version.String() == "0.28.0" {
				continue
			}
			matched = true
			if r, known := facts.Find(Karpenter, version); !known || r.Oldest.String() != cells[1] || r.Newest.String() != cells[2] {
				t.Errorf("%s: got %+v, want %s", version, r, line)
			}
		}
		if !matched {
			t.Errorf("no version was tried for %s", line)
		}
	}
}

func TestLowestRelease(t *testing.T) {
	for minor, want := range map[int]string{26: "0.28.1", 29: "0.34.0", 30: "0.37.0", 31: "1.0.5", 32: "1.2.0", 33: "1.5.0", 34: "1.6.0", 35: "1.9.0", 36: "1.13.0", 37: "1.15.0", 38: "<nil>"} {
		if got := fmt.Sprint(Builtin().Lowest(Karpenter, Kubernetes{1, minor})); got != want {
			t.Errorf("1.%d: got %s, want %s", minor, got, want)
		}
	}
}

func TestReleasesFile(t *testing.T) {
	builtin := Builtin()
	facts, err := builtin.With([]byte("\ufeff" + `karpenter:
  - {version: "1.15", oldest_kubernetes: 1.30, newest_kubernetes: v1.40.1}
  - {version: 1.14.0, oldest_kubernetes: 1.26, newest_kubernetes: 1.37}
---
{"joiner": [{"version": "v9.2.0", "oldest_kubernetes": "1.31", "newest_kubernetes": "1.37"}]}
---
`))
	if err != nil {
		t.Fatal(err)
	}
	if r, _ := facts.Find(Karpenter, literal("1.15.3")); r.Oldest.Minor != 30 || r.Newest.Minor != 40 {
		t.Errorf("got %+v, want 1.30 to 1.40", r)
	}
	if version, k := literal("1.14.1"), (Kubernetes{1, 37}); !facts.Supports(Karpenter, version, k) || builtin.Supports(Karpenter, version, k) {
		t.Error("an entry must replace the built-in one, in the result alone")
	}
	if r, known := facts.Joiner.Find(literal("9.2.0")); !known || r.CRDs.String() != "9.2.0" || len(facts.Joiner) != len(builtin.Joiner)+1 {
		t.Errorf("got %+v", facts.Joiner)
	}

	const entry = `{version: 1.15.0, oldest_kubernetes: 1.30, newest_kubernetes: 1.37}`
	for text, want := range map[string]string{
		"- " + entry:          "line 1: expected the keys joiner, karpenter",
		"carpenter: []":       `unknown key "carpenter"`,
		"karpenter: " + entry: "must be a list",
		"karpenter: [" + entry + ",\n" + entry + "]":                     "line 2: Karpenter 1.15.0 is listed twice",
		"karpenter: []\nkarpenter: []":                                   "already defined",
		"karpenter: [{version: 1.15.0}]":                                 "has no oldest_kubernetes",
		"karpenter: [{crds: 1.15.0}]":                                    `unknown key "crds"`,
		"joiner: [{version: latest}]":                                    `version: "latest" is not a release version`,
		"karpenter: [" + strings.Replace(entry, "1.30", "1.3", 1) + "]":  "EKS has never had Kubernetes 1.3",
		"karpenter: [" + strings.Replace(entry, "1.30", "1.38", 1) + "]": "is after newest_kubernetes",
	} {
		if _, err := builtin.With([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
