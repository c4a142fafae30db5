// Package backoff keeps what has failed from being tried again at once. One Table holds every back-off of the engine,
// each under a Key that says what is held back, and policies.go has all their lengths.
//
// An entry records the version of the thing that failed, such as a pool's configuration or a workload's size. Another
// version is not held back, and starts its count afresh, so editing a pool ends its back-off.
package backoff

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Key says what is held back.
type Key struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// Failure describes one failure.
type Failure struct {
	Reason  string `json:"reason,omitempty"`
	Version int64  `json:"version,omitempty"`
	// Pool is the pool on which the entry is stored for the next leader. Without one it is kept in memory only.
	Pool string `json:"-"`
}

// Entry is the state of one key.
type Entry struct {
	Key
	// Failure is the last one, and Last its time.
	Failure
	Last     time.Time `json:"last"`
	Failures int       `json:"failures"`
	// Until is zero while the failures are within the policy's free ones.
	Until time.Time `json:"until"`
	// Expires is when the count is forgotten.
	Expires time.Time `json:"expires"`
}

// Table holds back-offs. The zero value is empty.
type Table struct {
	entries map[Key]Entry
	// changed is set when an entry that a pool stores has changed.
	changed bool
}

// Clone returns a copy that records no change yet.
func (t *Table) Clone() *Table { return &Table{entries: maps.Clone(t.entries)} }

// Changed reports whether Stored has changed since Clone.
func (t *Table) Changed() bool { return t.changed }

// Fail counts a failure, and returns the entry that results.
func (t *Table) Fail(key Key, policy Policy, failure Failure, now time.Time) Entry {
	entry := Entry{Key: key, Failure: failure, Last: now, Failures: t.Get(key, failure.Version).Failures + 1}
	entry.Expires = now.Add(cmp.Or(policy.Remember, remember))
	if delay := policy.Delay(entry.Failures); delay > 0 {
		entry.Until, entry.Expires = now.Add(delay), entry.Expires.Add(delay)
	}
	t.Put(entry)
	return entry
}

// Put adds an entry as it is.
func (t *Table) Put(entry Entry) {
	if t.entries == nil {
		t.entries = map[Key]Entry{}
	}
	t.entries[entry.Key] = entry
	t.changed = t.changed || entry.stored()
}

// Lookup returns the key's entry, whatever its version.
func (t *Table) Lookup(key Key) (Entry, bool) {
	entry, found := t.entries[key]
	return entry, found
}

// Get returns the key's entry if it has one for that version, and otherwise the zero Entry.
func (t *Table) Get(key Key, version int64) Entry {
	if entry := t.entries[key]; entry.Version == version {
		return entry
	}
	return Entry{}
}

// Active returns the key's entry, and whether it holds that version back now.
func (t *Table) Active(key Key, version int64, now time.Time) (Entry, bool) {
	entry := t.Get(key, version)
	return entry, now.Before(entry.Until)
}

// Has reports whether any entry is of the kind.
func (t *Table) Has(kind Kind) bool {
	for key := range t.entries {
		if key.Kind == kind {
			return true
		}
	}
	return false
}

// Clear forgets the keys' failures.
func (t *Table) Clear(keys ...Key) {
	for _, key := range keys {
		t.changed = t.changed || t.entries[key].stored()
		delete(t.entries, key)
	}
}

// ClearFunc forgets the entries that match.
func (t *Table) ClearFunc(matches func(Entry) bool) {
	for key, entry := range t.entries {
		if matches(entry) {
			t.Clear(key)
		}
	}
}

// Stored returns by pool the entries that must outlive a leader, those that hold longest first.
func (t *Table) Stored() map[string][]Entry {
	byPool := map[string][]Entry{}
	for _, entry := range t.entries {
		if entry.stored() {
			byPool[entry.Pool] = append(byPool[entry.Pool], entry)
		}
	}
	for _, entries := range byPool {
		slices.SortFunc(entries, func(a, b Entry) int {
			return cmp.Or(b.Until.Compare(a.Until), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
		})
	}
	return byPool
}

func (e Entry) stored() bool { return e.Pool != "" && !e.Until.IsZero() }
