package disruption

import (
	"fmt"
	"strings"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

func (s *step) announce(move *Move, event model.Event) {
	for _, node := range staying(s.Cycle, move) {
		s.Announce(node, event)
	}
}

func (s *step) announceStart(move *Move) {
	s.report.Started = append(s.report.Started, *move)
	if move.Cause.Consolidates() {
		s.announce(move, model.Event{Reason: "ConsolidationCandidate", Message: "Planning to " + move.String()})
	}
	for _, node := range staying(s.Cycle, move) {
		pool := s.Pool(eligibility.PoolName(node)).NodePool
		if move.Cause == eligibility.Underutilized && pool.Spec.Disruption.ConsolidationPolicy == v1.ConsolidationPolicyBalanced {
			approval := model.Event{Object: pool, Reason: "ConsolidationApproved", Message: "The saving outweighs the disruption: " + move.String()}
			s.Announce(node, approval)
			s.Events = append(s.Events, approval)
		}
	}
}

func (s *step) announceWait(move *Move) {
	for _, name := range move.Replacements {
		if node := s.Node(name); node != nil && !eligibility.Serving(node) {
			s.Events = append(s.Events, model.Event{Object: node.Claim, Reason: "DisruptionWaitingReadiness",
				Message: fmt.Sprintf("No pod is evicted from %s until this node is Ready", strings.Join(move.Remove, ", "))})
		}
	}
}

func (s *step) announceAbandonment(move *Move, why verdict) {
	s.report.Abandoned = append(s.report.Abandoned, *move)
	event := model.Event{Warning: why.outcome == unlaunched, Reason: "DisruptionAbandoned", Message: "The node stays: " + why.reason}
	if move.Cause.Consolidates() {
		event.Reason = "ConsolidationRejected"
	}
	s.announce(move, event)
}

func (s *step) announceResult(move *Move) {
	s.report.Finished = append(s.report.Finished, *move)
	if move.Cause != eligibility.Underutilized {
		return
	}
	result := move.Result
	event := model.Event{Reason: "ConsolidationFinished", Message: fmt.Sprintf("The move has ended, and saved $%.4f an hour. Its plan was to %s", result.Saving, move)}
	if len(move.Later) > 0 {
		event.Message = fmt.Sprintf("The first step of a merge has ended. It costs $%.4f an hour more until the merge is complete. Its plan was to %s", max(0, -result.Saving), move)
	}
	if len(result.ExtraNodes) > 0 {
		event.Message += "; pods that did not land as planned needed " + strings.Join(result.ExtraNodes, ", ")
	}
	if result.Undone {
		event.Warning, event.Reason = true, "ConsolidationUndone"
	}
	for _, name := range move.commit.pools {
		if pool := s.Pool(name); pool != nil {
			event.Object = pool.NodePool
			s.Events = append(s.Events, event)
		}
	}
}
