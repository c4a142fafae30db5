package scenario

import (
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// defaultFrom begins the second busiest of the trace's 150 days, on which 413 tasks arrive. Few arrive before day 115.
const defaultFrom = 147 * 24 * time.Hour

// traceEvents makes a Job of each task of Alibaba's trace that is alive during the day, for as long as the task lived.
// Those that began before the day are created at the start of the warm-up.
func (d Day) traceEvents() ([]Event, error) {
	tasks, err := readTrace(d.Trace, func(trace io.Reader) ([][]int, error) {
		return readColumns(trace, "cpu_milli", "memory_mib", "num_gpu", "creation_time", "deletion_time")
	})
	if err != nil {
		return nil, err
	}
	var events []Event
	for i, task := range tasks {
		start, end := time.Duration(task[3])*time.Second-d.From, time.Duration(task[4])*time.Second-d.From
		if start >= d.Length() || end <= max(start, 0) {
			continue
		}
		if start < 0 {
			start = -WarmUp
		}
		job := Workload{Name: fmt.Sprint("task", i), MilliCPU: task[0], MemoryMiB: task[1], GPUs: task[2]}
		events = append(events, Event{WarmUp + start, func() runtime.Object { return job.Job(int((end - start).Seconds())) }})
	}
	if len(events) == 0 {
		return nil, fmt.Errorf("no task of the trace runs in the %d minutes from %s", d.Minutes, d.From)
	}
	return events, nil
}
