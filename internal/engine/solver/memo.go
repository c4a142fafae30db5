package solver

import "sync"

// memo remembers the results of a pure function. Concurrent decisions may share one, so a result
// must never be changed.
type memo[T any] struct {
	mu      sync.Mutex
	results map[string]T
}

// get returns the result for the key. A memo that has reached the limit starts again.
func (m *memo[T]) get(key string, limit int, compute func() T) T {
	m.mu.Lock()
	result, known := m.results[key]
	m.mu.Unlock()
	if known {
		return result
	}
	result = compute()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.results == nil || len(m.results) >= limit {
		m.results = map[string]T{}
	}
	m.results[key] = result
	return result
}
