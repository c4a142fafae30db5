package scenario

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"

	"joiner.dev/joiner/test/reference"
)

func TestScenariosAreThoseOfTheReferenceGenerator(t *testing.T) {
	for name, seed := range map[string]uint64{"services-100": 0, "services-20k": 1, "constrained-2k": 1 << 40, "uniform-20k": 1, Alibaba: 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := referenceLines(t, "generate", name, "--seed", strconv.Itoa(int(seed)))
			s, err := Load(name, seed, "")
			if err != nil {
				t.Fatal(err)
			}
			if name == Alibaba {
				// The reference writes its second pool after the DaemonSets.
				want = slices.Concat(want[:2], want[6:7], want[2:6], want[7:])
			}
			compare(t, want, s.Write)
		})
	}
}

func TestDaysAreThoseOfTheReference(t *testing.T) {
	for _, day := range []Day{
		DefaultDay(),
		{Seed: 2, Pods: 500, Minutes: 24, RolloutSeconds: 30},
		{Seed: 3, Pods: 100, Minutes: 240, RolloutSeconds: 900},
		{Seed: 4, Pods: 7, Minutes: 5, RolloutSeconds: 1},
	} {
		t.Run(strconv.Itoa(int(day.Seed)), func(t *testing.T) {
			t.Parallel()
			day.Disruption.ConsolidationPolicy = cmp.Or(day.Disruption.ConsolidationPolicy, "WhenEmpty")
			day.Disruption.ConsolidateAfter = cmp.Or(day.Disruption.ConsolidateAfter, "1m")
			want := referenceLines(t, "day", "--print", "--seed", strconv.Itoa(int(day.Seed)), "--pods", strconv.Itoa(day.Pods),
				"--minutes", strconv.Itoa(day.Minutes), "--rollout-seconds", strconv.Itoa(day.RolloutSeconds),
				"--policy", string(day.Disruption.ConsolidationPolicy), "--consolidate-after", string(day.Disruption.ConsolidateAfter))
			timeline, err := day.Timeline()
			if err != nil {
				t.Fatal(err)
			}
			compare(t, want, timeline.Write)
		})
	}
}

func referenceLines(t *testing.T, program string, args ...string) []string {
	t.Helper()
	out, err := exec.Command("python3", append([]string{"-B", reference.Path(t, "bench", program)}, args...)...).Output()
	if err != nil {
		t.Fatalf("%s: %v", program, err)
	}
	return normalLines(t, out)
}

func compare(t *testing.T, want []string, write func(io.Writer) error) {
	t.Helper()
	var out bytes.Buffer
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	got := normalLines(t, out.Bytes())
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("object %d (-reference +ours): %s", i, gocmp.Diff(want[i], got[i]))
		}
	}
	if len(got) != len(want) {
		t.Errorf("got %d objects, want %d", len(got), len(want))
	}
}

// normalLines returns the lines of JSON in a text, spelled so that those which mean the same are equal.
func normalLines(t *testing.T, text []byte) []string {
	t.Helper()
	var lines []string
	for line := range strings.Lines(strings.ReplaceAll(string(text), "---\n", "")) {
		var value any
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatal(err)
		}
		normalize(value)
		normal, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, string(normal))
	}
	return lines
}

func normalize(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			normalize(item)
		}
	case map[string]any:
		for key, field := range value {
			nested, isObject := field.(map[string]any)
			switch {
			case key == "cpu" || key == "memory":
				quantity := resource.MustParse(field.(string))
				value[key] = quantity.MilliValue()
			case key == "namespace" && field == "default", isObject && len(nested) == 0:
				delete(value, key)
			default:
				normalize(field)
			}
		}
	}
}
