package state

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// This file holds the controller's writes that the informers have yet to show.

// Assume shows a claim until the informer has something to say about it. Call it before creating the
// claim: afterwards the informer may already have seen it come and go.
func (s *State) Assume(claim *v1.NodeClaim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.claims.named(claim.Name) == nil {
		s.claims.put(claim)
		s.assumed[claim.Name] = s.clock.Now()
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

// AssumeDeleted has snapshots show a claim as deleted, for as long as it is there.
func (s *State) AssumeDeleted(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.claims.named(name) != nil {
		s.deleted[name] = metav1.NewTime(s.clock.Now())
	}
}

// allClaims needs the lock.
func (s *State) allClaims() []*v1.NodeClaim {
	claims := s.claims.all()
	for i, claim := range claims {
		if at, deleted := s.deleted[claim.Name]; deleted && claim.DeletionTimestamp == nil {
			claims[i] = new(*claim)
			// Without its finalizer the claim is not drained. That waits for the informer, since this copy may be
			// from before the launch, or before a deadline was set.
			claims[i].DeletionTimestamp, claims[i].Finalizers = &at, nil
		}
	}
	return claims
}
