package scenario

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"joiner.dev/joiner/test/reference"
)

// Alibaba names the scenario of every task of a production GPU cluster at once. Its trace, openb_pod_list_default.csv,
// was published with Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), in the GitHub repository
// hkust-adsl/kubernetes-scheduler-simulator. It is not part of this repository.
const Alibaba = "alibaba"

// ErrNoTrace is Load's answer for Alibaba when it has no trace to read.
var ErrNoTrace = errors.New("the trace is missing; get openb_pod_list_default.csv from github.com/hkust-adsl/kubernetes-scheduler-simulator, and pass its path as -trace")

// Load is Generate, and also knows Alibaba. Without the path of a trace it looks in the reference folder.
func Load(name string, seed uint64, trace string) (Scenario, error) {
	if name != Alibaba {
		return Generate(name, seed)
	}
	if folder := os.Getenv(reference.Variable); folder != "" {
		trace = cmp.Or(trace, filepath.Join(folder, "bench", "alibaba-gpu-2023.csv"))
	}
	if trace == "" {
		return Scenario{}, ErrNoTrace
	}
	file, err := os.Open(trace)
	if err != nil {
		return Scenario{}, err
	}
	defer file.Close()
	s, err := fromTrace(file)
	if err != nil {
		return Scenario{}, fmt.Errorf("%s: %w", trace, err)
	}
	return s, nil
}

// fromTrace makes one Deployment of all tasks with the same requests. A share of a GPU counts as a whole one.
func fromTrace(trace io.Reader) (Scenario, error) {
	rows, err := csv.NewReader(trace).ReadAll()
	if err != nil {
		return Scenario{}, err
	}
	if len(rows) < 2 {
		return Scenario{}, errors.New("it has no task")
	}
	tasks := map[[3]int]int{}
	for n, row := range rows[1:] {
		var requests [3]int
		for i, name := range []string{"cpu_milli", "memory_mib", "num_gpu"} {
			column := slices.Index(rows[0], name)
			if column < 0 {
				return Scenario{}, fmt.Errorf("it has no column %s", name)
			}
			requests[i], err = strconv.Atoi(row[column])
			if err != nil || requests[i] < 0 {
				return Scenario{}, fmt.Errorf("line %d: %s is %q, which is not a count", n+2, name, row[column])
			}
		}
		tasks[requests]++
	}
	s := Base()
	s.Pools = append(s.Pools, Pool{Name: "gpu", Categories: []string{"g", "p"}, GPU: true})
	for i, requests := range slices.SortedFunc(maps.Keys(tasks), func(a, b [3]int) int { return slices.Compare(a[:], b[:]) }) {
		s.Deployments = append(s.Deployments, Workload{
			Name: fmt.Sprint("task", i), Replicas: tasks[requests], MilliCPU: requests[0], MemoryMiB: requests[1], GPUs: requests[2],
		})
	}
	return s, nil
}
