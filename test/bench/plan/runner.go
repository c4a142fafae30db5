package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

type runner struct {
	reference, joiner, folder string
	seed                      int
}

// measurement is the verifier's report, and the memory that the whole command took.
type measurement struct {
	Pods         int     `json:"pods"`
	Nodes        int     `json:"nodes"`
	HourlyCost   float64 `json:"hourlyCost"`
	SolveSeconds float64 `json:"solveSeconds"`
	peakMiB      float64
}

func (r runner) measure(scenario string) (measurement, error) {
	var m measurement
	base := filepath.Join(r.folder, scenario)
	manifests, plan, report := base+".yaml", base+".plan.json", base+".report.json"
	if _, err := runTo(manifests, "python3", filepath.Join(r.reference, "bench", "generate"), scenario, "--seed", strconv.Itoa(r.seed)); err != nil {
		return m, err
	}
	state, err := runTo(plan, r.joiner, "simulate", "-f", manifests, "--catalog", filepath.Join(r.reference, "ec2", "catalog.json"), "-o", "json")
	if err != nil {
		return m, err
	}
	m.peakMiB = float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" {
		m.peakMiB /= 1024 // It counts bytes where Linux counts KiB.
	}
	if _, err := runTo(report, "python3", filepath.Join(r.reference, "bench", "verify"), manifests, plan); err != nil {
		return m, err
	}
	text, err := os.ReadFile(report)
	if err != nil {
		return m, err
	}
	err = json.Unmarshal(text, &m)
	return m, err
}

// runTo runs a command with its output in a file.
func runTo(path, name string, args ...string) (*os.ProcessState, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	command := exec.Command(name, args...)
	command.Stdout, command.Stderr = file, &stderr
	if err := errors.Join(command.Run(), file.Close()); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", command, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return command.ProcessState, nil
}
