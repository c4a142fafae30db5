// Package memo is a map whose entries expire by an injected clock.
package memo

import (
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/clock"
)

// Map is safe for concurrent use. Expired entries are freed by later writes.
type Map[V any] struct {
	clock   clock.PassiveClock
	life    time.Duration
	loading singleflight.Group

	mu        sync.Mutex
	entries   map[string]entry[V]
	nextSweep time.Time
}

type entry[V any] struct {
	value   V
	expires time.Time
}

// New returns a Map whose entries last for life.
func New[V any](clock clock.PassiveClock, life time.Duration) *Map[V] {
	return &Map[V]{clock: clock, life: life, entries: map[string]entry[V]{}}
}

// Get returns the value of a key that has not expired.
func (m *Map[V]) Get(key string) (value V, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e, ok := m.entries[key]; ok && m.clock.Now().Before(e.expires) {
		return e.value, true
	}
	return value, false
}

// Set stores a value and starts its life anew.
func (m *Map[V]) Set(key string, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock.Now()
	if now.After(m.nextSweep) {
		m.nextSweep = now.Add(min(m.life, time.Minute))
		for key, e := range m.entries {
			if !now.Before(e.expires) {
				delete(m.entries, key)
			}
		}
	}
	m.entries[key] = entry[V]{value, now.Add(m.life)}
}

// Delete forgets a key.
func (m *Map[V]) Delete(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}

// All returns a copy of the entries that have not expired.
func (m *Map[V]) All() map[string]V {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, all := m.clock.Now(), map[string]V{}
	for key, e := range m.entries {
		if now.Before(e.expires) {
			all[key] = e.value
		}
	}
	return all
}

// Load returns the key's value, calling load if there is none. Concurrent callers share one call.
// Errors are not stored.
func (m *Map[V]) Load(key string, load func() (V, error)) (V, error) {
	if value, ok := m.Get(key); ok {
		return value, nil
	}
	loaded, err, _ := m.loading.Do(key, func() (any, error) {
		if value, ok := m.Get(key); ok {
			return value, nil
		}
		value, err := load()
		if err == nil {
			m.Set(key, value)
		}
		return value, err
	})
	value, _ := loaded.(V)
	return value, err
}
