package state

import (
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/model"
)

// This file holds what passes between the reconcilers and the engine.

// Report keeps an outcome for the engine's next step.
func (s *State) Report(outcome model.Outcome) {
	s.mu.Lock()
	s.outcomes = append(s.outcomes, outcome)
	s.mu.Unlock()
	s.Touch()
}

// TakeOutcomes returns the outcomes since it was last called.
func (s *State) TakeOutcomes() []model.Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	outcomes := s.outcomes
	s.outcomes = nil
	return outcomes
}

// SetMemory records the engine's memory after a step.
func (s *State) SetMemory(memory *engine.Memory) { s.memory.Store(memory) }

// Memory returns the engine's memory after its last step.
func (s *State) Memory() *engine.Memory { return s.memory.Load() }
