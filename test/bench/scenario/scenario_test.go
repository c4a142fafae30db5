package scenario

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"joiner.dev/joiner/test/reference"
)

// Take a new digest only while the tests against the reference programs pass.
func TestTheInputsOfPublishedFiguresStayTheSame(t *testing.T) {
	services, servicesErr := Generate("services-2k", 1)
	constrained, constrainedErr := Generate("constrained-10k", 1)
	day, dayErr := DefaultDay().Timeline()
	ciDay := DefaultDay()
	ciDay.Kind = CI
	ci, ciErr := ciDay.Timeline()
	if err := errors.Join(servicesErr, constrainedErr, dayErr, ciErr); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		write func(io.Writer) error
		want  string
	}{
		"services-2k":     {services.Write, "9552c356c8e1478e"},
		"constrained-10k": {constrained.Write, "ae261e614b54337a"},
		"the day":         {day.Write, "ea7c927a4280cea0"},
		"the CI day":      {ci.Write, "a1c22d488e5a9d6a"},
	} {
		digest := sha256.New()
		if err := c.write(digest); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%.8x", digest.Sum(nil)); got != c.want {
			t.Errorf("the digest of %s is %s, want %s", name, got, c.want)
		}
	}
}

func TestBadNamesAndSizesAreRefused(t *testing.T) {
	for _, name := range []string{"", "services", "services-k", "services-0", "services--1", "batch-100", "constrained-150"} {
		if _, err := Generate(name, 1); err == nil {
			t.Errorf("%q was generated", name)
		}
	}
	for _, day := range []Day{{Kind: "batch", Pods: 1, Minutes: 1, RolloutSeconds: 1}, {Minutes: 1, RolloutSeconds: 1}, {Pods: 1, RolloutSeconds: 1}, {Pods: 1, Minutes: 1}} {
		if _, err := day.Timeline(); err == nil {
			t.Errorf("%+v has a timeline", day)
		}
	}
}

func TestTrace(t *testing.T) {
	const header = "name,num_gpu,cpu_milli,memory_mib\n"
	s, err := fromTrace(strings.NewReader(header + "a,1,4000,512\nb,0,900,64\nc,1,4000,512\n"))
	want := []Workload{{Name: "task0", Replicas: 1, MilliCPU: 900, MemoryMiB: 64}, {Name: "task1", Replicas: 2, MilliCPU: 4000, MemoryMiB: 512, GPUs: 1}}
	if err != nil || !slices.Equal(s.Deployments, want) {
		t.Errorf("got %+v and the error %v, want %+v", s.Deployments, err, want)
	}
	for text, want := range map[string]string{header: "no task", "name\na\n": "no column cpu_milli", header + "a,0,1,1\nb,0.5,1,1\n": "line 3: num_gpu"} {
		if _, err := fromTrace(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	t.Setenv(reference.Variable, "")
	if _, err := Load(Alibaba, 1, ""); !errors.Is(err, ErrNoTrace) {
		t.Errorf("without a trace the error is %v", err)
	}
}
