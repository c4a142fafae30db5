// Package health tells when the controller's work has stopped, so that the kubelet restarts it and
// another replica takes over.
package health

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// Monitor tracks work that has begun and not ended. A failure is an end: a restart cures a deadlock,
// but not an outage of AWS. A nil Monitor tracks nothing.
type Monitor struct {
	clock clock.PassiveClock

	mu    sync.Mutex
	tasks map[*task]struct{}
}

type task struct {
	name    string
	started time.Time
	limit   time.Duration
}

// NewMonitor returns a healthy Monitor.
func NewMonitor(clock clock.PassiveClock) *Monitor {
	return &Monitor{clock: clock, tasks: map[*task]struct{}{}}
}

// Begin notes the start of some work. Check fails once it has run for longer than limit, until end is called.
func (m *Monitor) Begin(name string, limit time.Duration) (end func()) {
	if m == nil {
		return func() {}
	}
	t := &task{name: name, started: m.clock.Now(), limit: limit}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tasks[t] = struct{}{}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.tasks, t)
	}
}

// Check names the work that is overdue. It is a healthz.Checker.
func (m *Monitor) Check(*http.Request) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var overdue []error
	for t := range m.tasks {
		if elapsed := m.clock.Since(t.started); elapsed > t.limit {
			overdue = append(overdue, fmt.Errorf("%s has made no progress for %s", t.name, elapsed.Round(time.Second)))
		}
	}
	return errors.Join(overdue...)
}
