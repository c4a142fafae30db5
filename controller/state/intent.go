package state

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// This file holds what the controller means to do, which no object shows yet. Nodes are named as in
// model.Node.

// Assume shows a claim until the informer has something to say about it. Call it before creating the
// claim: afterwards the informer may already have seen it come and go.
func (s *State) Assume(claim *v1.NodeClaim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.claims.named(claim.Name) == nil {
		s.claims.put(claim)
		s.assumed[claim.Name] = s.clock.Now()
		s.revision.Add(1)
	}
}

// Retract withdraws an assumed claim that turned out not to exist.
func (s *State) Retract(name string) {
	s.mu.Lock()
	_, assumed := s.assumed[name]
	if assumed {
		s.drop(s.claims.named(name))
	}
	s.mu.Unlock()
	if assumed {
		s.Touch()
	}
}

// Unconfirmed names the claims that have been assumed for at least age.
func (s *State) Unconfirmed(age time.Duration) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var names []string
	for name, since := range s.assumed {
		if s.clock.Since(since) >= age {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// MarkRemoving treats nodes as being removed, until they are gone or unmarked.
func (s *State) MarkRemoving(names ...string) {
	s.mu.Lock()
	for _, name := range names {
		if s.claims.named(name) != nil || s.nodes.named(name) != nil {
			s.removing.Insert(name)
		}
	}
	s.mu.Unlock()
	s.Touch()
}

// UnmarkRemoving undoes MarkRemoving.
func (s *State) UnmarkRemoving(names ...string) {
	s.mu.Lock()
	s.removing.Delete(names...)
	s.mu.Unlock()
	s.Touch()
}

// Nominate notes that pods are expected on the nodes for the given time.
func (s *State) Nominate(window time.Duration, names ...string) {
	now := s.clock.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.nominated, func(_ string, until time.Time) bool { return until.Before(now) })
	for _, name := range names {
		s.nominated[name] = now.Add(window)
	}
}

// NominatedUntil returns the end of the node's nomination, which may be in the past.
func (s *State) NominatedUntil(name string) time.Time {
	return read(s, func() time.Time { return s.nominated[name] })
}

// Nominated reports whether pods are expected on the node.
func (s *State) Nominated(name string) bool {
	return s.clock.Now().Before(s.NominatedUntil(name))
}

// Hint returns what is remembered of a pending pod.
func (s *State) Hint(pod types.NamespacedName) model.Hint {
	return read(s, func() model.Hint { return s.hints[pod] })
}

// Expect records the node on which each pod is planned.
func (s *State) Expect(nodes map[types.NamespacedName]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for pod, node := range nodes {
		hint := s.hints[pod]
		hint.Node = node
		s.hints[pod] = hint
	}
}

// SetHints replaces all hints.
func (s *State) SetHints(hints map[types.NamespacedName]model.Hint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.hints)
	maps.Copy(s.hints, hints)
}
