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
	return readTrace(trace, fromTrace)
}

func readTrace[T any](path string, parse func(io.Reader) (T, error)) (result T, err error) {
	if folder := os.Getenv(reference.Variable); folder != "" {
		path = cmp.Or(path, filepath.Join(folder, "bench", "alibaba-gpu-2023.csv"))
	}
	if path == "" {
		return result, ErrNoTrace
	}
	file, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	if result, err = parse(file); err != nil {
		return result, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

// readColumns returns the named columns of each task, in the order of the names.
func readColumns(trace io.Reader, names ...string) ([][]int, error) {
	rows, err := csv.NewReader(trace).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(rows) < 2 {
		return nil, errors.New("it has no task")
	}
	tasks := make([][]int, len(rows)-1)
	for n, row := range rows[1:] {
		for _, name := range names {
			column := slices.Index(rows[0], name)
			if column < 0 {
				return nil, fmt.Errorf("it has no column %s", name)
			}
			value, err := strconv.Atoi(row[column])
			if err != nil || value < 0 {
				return nil, fmt.Errorf("line %d: %s is %q, which is not a count", n+2, name, row[column])
			}
			tasks[n] = append(tasks[n], value)
		}
	}
	return tasks, nil
}

func gpuBase() Scenario {
	s := Base()
	s.Pools = append(s.Pools, Pool{Name: "gpu", Categories: []string{"g", "p"}, GPU: true})
	return s
}

// fromTrace makes one Deployment of all tasks with the same requests. A share of a GPU counts as a whole one.
func fromTrace(trace io.Reader) (Scenario, error) {
	rows, err := readColumns(trace, "cpu_milli", "memory_mib", "num_gpu")
	if err != nil {
		return Scenario{}, err
	}
	tasks := map[[3]int]int{}
	for _, requests := range rows {
		tasks[[3]int(requests)]++
	}
	s := gpuBase()
	for i, requests := range slices.SortedFunc(maps.Keys(tasks), func(a, b [3]int) int { return slices.Compare(a[:], b[:]) }) {
		s.Deployments = append(s.Deployments, Workload{
			Name: fmt.Sprint("task", i), Replicas: tasks[requests], MilliCPU: requests[0], MemoryMiB: requests[1], GPUs: requests[2],
		})
	}
	return s, nil
}
