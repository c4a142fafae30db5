package podrunner

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Process is a running controller.
type Process struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	PID       int    `json:"pid"`
	Ready     bool   `json:"ready"`
	Restarts  int    `json:"restarts"`
	// MetricsURL ends in /metrics. HealthURL has no path.
	MetricsURL string `json:"metricsURL"`
	HealthURL  string `json:"healthURL"`
}

// Processes returns the controllers that are running now, by pod name.
func (r *Runner) Processes() []Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	var processes []Process
	for _, c := range r.containers {
		if c.alive() {
			processes = append(processes, Process{
				Namespace: c.pod.Namespace, Pod: c.pod.Name, PID: c.process.PID(), Ready: c.status.Ready, Restarts: int(c.status.RestartCount),
				MetricsURL: c.ports[metricsPortVariable] + "/metrics", HealthURL: c.ports[healthPortVariable],
			})
		}
	}
	slices.SortFunc(processes, func(a, b Process) int { return strings.Compare(a.Pod, b.Pod) })
	return processes
}

var leading = regexp.MustCompile(`(?m)^leader_election_master_status\{.*\} 1$`)

// Leader returns the running controller whose metrics say that it leads. The lease cannot tell,
// because it names a host and all controllers here share one.
func (r *Runner) Leader(ctx context.Context) (Process, error) {
	for _, candidate := range r.Processes() {
		if metrics, err := get(ctx, candidate.MetricsURL); err == nil && leading.MatchString(metrics) {
			return candidate, nil
		}
	}
	return Process{}, errors.New("no running controller is the leader")
}

// Scrape returns a controller's metrics in Prometheus's text format.
func (r *Runner) Scrape(ctx context.Context, pod string) (string, error) {
	for _, running := range r.Processes() {
		if running.Pod == pod {
			return get(ctx, running.MetricsURL)
		}
	}
	return "", notRunning(pod)
}
