package rig

import (
	"cmp"
	"maps"
	"slices"

	"github.com/prometheus/procfs"

	"joiner.dev/joiner/sandbox"
)

// Usage is what a process has used.
type Usage struct{ CPUSeconds, PeakMiB, ResidentMiB float64 }

// Processes holds the last reading of each controller by its process id, so one that has ended still counts.
type Processes map[int]Usage

// Measure reads the controllers that are running. It finds none on a system without /proc.
func (p Processes) Measure(s *sandbox.Sandbox) {
	for _, process := range s.Controllers.Processes() {
		p.Read(process.PID)
	}
}

// Read reads one process, if it is running.
func (p Processes) Read(pid int) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return
	}
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	if statErr == nil && statusErr == nil {
		p[pid] = Usage{stat.CPUTime(), float64(status.VmHWM) / (1 << 20), float64(status.VmRSS) / (1 << 20)}
	}
}

// Split returns the use of the one controller that a single replica would be: everything but the
// least busy process, which is the standby. It also returns the standby's.
func (p Processes) Split() (active, standby Usage) {
	all := slices.SortedFunc(maps.Values(p), func(a, b Usage) int { return cmp.Compare(a.CPUSeconds, b.CPUSeconds) })
	if len(all) > 1 {
		standby, all = all[0], all[1:]
	}
	for _, u := range all {
		active = Usage{CPUSeconds: active.CPUSeconds + u.CPUSeconds, PeakMiB: max(active.PeakMiB, u.PeakMiB)}
	}
	return active, standby
}
