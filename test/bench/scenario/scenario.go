// Package scenario makes the inputs of the benchmarks: a Scenario is a set of workloads that all arrive at once, and
// a Day is a timeline of changes. The same name or settings, with the same seed, always give the same objects.
//
// Published figures depend on the order of the random draws, so a change to that order makes a new benchmark.
package scenario

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"joiner.dev/joiner/test/bench/internal/pyrandom"
)

// DefaultSeed is the seed of the published figures.
const DefaultSeed = 1

// Scenario describes a cluster with no nodes yet.
type Scenario struct {
	Pools       []Pool
	DaemonSets  []Workload
	Deployments []Workload
}

var families = map[string]func(pods int, random *pyrandom.Rand) []Workload{
	"services": services, "uniform": uniform, "constrained": constrained,
}

// Generate makes services-N, uniform-N or constrained-N, where N is the number of pods, and 20k means 20,000.
func Generate(name string, seed uint64) (Scenario, error) {
	family, size, _ := strings.Cut(name, "-")
	if thousands, found := strings.CutSuffix(size, "k"); found {
		size = thousands + "000"
	}
	pods, err := strconv.Atoi(size)
	switch {
	case families[family] == nil || err != nil || pods < 1:
		return Scenario{}, fmt.Errorf("%q is not services-N, uniform-N or constrained-N, with a number of pods such as 100 or 2k", name)
	case family == "constrained" && pods%constrainedReplicas != 0:
		return Scenario{}, fmt.Errorf("%s: the number of pods must be a multiple of %d", name, constrainedReplicas)
	}
	s := Base()
	s.Deployments = families[family](pods, pyrandom.New(seed))
	return s, nil
}

// Base is what every scenario and day starts from: one pool and four DaemonSets.
func Base() Scenario {
	return Scenario{
		Pools: []Pool{{Name: "default", Categories: []string{"c", "m", "r"}}},
		DaemonSets: []Workload{
			{Name: "cni", MilliCPU: 50, MemoryMiB: 64},
			{Name: "proxy", MilliCPU: 100, MemoryMiB: 64},
			{Name: "logs", MilliCPU: 100, MemoryMiB: 200},
			{Name: "metrics", MilliCPU: 50, MemoryMiB: 128},
		},
	}
}

// services is a long-tailed mix: most Deployments are small and a few are large.
func services(pods int, random *pyrandom.Rand) []Workload {
	var all []Workload
	for pods > 0 {
		w := Workload{Name: fmt.Sprint("svc", len(all))}
		w.Replicas = min(int(2*random.Pareto(1.1)), 400, pods)
		w.MilliCPU = pyrandom.Choice(random, 50, 100, 100, 250, 250, 500, 500, 1000, 1000, 2000, 4000)
		gibPerCore := pyrandom.Choice(random, 0.5, 1, 2, 2, 4, 4, 8)
		w.MemoryMiB = max(int(float64(w.MilliCPU)*gibPerCore*1024/1000), 64)
		if random.Float64() < 0.4 {
			w.Spread = corev1.LabelTopologyZone
		}
		if w.Replicas <= 10 && random.Float64() < 0.25 {
			w.AntiAffinity = corev1.LabelHostname
		}
		all = append(all, w)
		pods -= w.Replicas
	}
	return all
}

func uniform(pods int, _ *pyrandom.Rand) []Workload {
	return []Workload{{Name: "inflate", Replicas: pods, MilliCPU: 1000, MemoryMiB: 1536}}
}

const constrainedReplicas = 100

// constrained gives four Deployments in five a topology constraint.
func constrained(pods int, random *pyrandom.Rand) []Workload {
	constraints := []Workload{
		{},
		{Spread: corev1.LabelTopologyZone},
		{Spread: corev1.LabelHostname},
		{Affinity: corev1.LabelTopologyZone},
		{AntiAffinity: corev1.LabelHostname},
	}
	all := make([]Workload, pods/constrainedReplicas)
	for i := range all {
		w := constraints[i%len(constraints)]
		w.Name, w.Replicas = fmt.Sprint("app", i), constrainedReplicas
		w.MilliCPU = pyrandom.Choice(random, 100, 250, 500, 1000, 1500)
		w.MemoryMiB = pyrandom.Choice(random, 128, 256, 512, 1024, 2048, 4096)
		all[i] = w
	}
	return all
}

// Objects returns the node class, the pools, the DaemonSets and the Deployments, in that order.
func (s Scenario) Objects() []runtime.Object {
	objects := []runtime.Object{nodeClass()}
	for _, pool := range s.Pools {
		objects = append(objects, pool.NodePool())
	}
	for _, w := range s.DaemonSets {
		objects = append(objects, w.DaemonSet())
	}
	for _, w := range s.Deployments {
		objects = append(objects, w.Deployment())
	}
	return objects
}

// Write writes the objects as a YAML stream, for `joiner simulate` or kubectl.
func (s Scenario) Write(out io.Writer) error {
	for _, object := range s.Objects() {
		manifest, err := Manifest(object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s\n", manifest); err != nil {
			return err
		}
	}
	return nil
}

// Manifest returns an object as one line of JSON, without its status.
func Manifest(object runtime.Object) ([]byte, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	delete(fields, "status")
	return json.Marshal(fields)
}
