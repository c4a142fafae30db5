package disruption

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/surge"
)

// begin taints the move's nodes and launches its replacements. It reports false if the pools' limits forbid that, if a
// successor would have no place, or if the move must wait for another's taint.
func (s *step) begin(move *Move) bool {
	if move.Cause != eligibility.Unhealthy && !surge.Placeable(s.Cycle, move.Remove) {
		return false
	}
	if !s.Settings.Immediate && s.launchesForUntainted(move) {
		return false
	}
	mark := action.MarkDisrupted{Reason: string(move.Cause.Reason()), Message: string(move.Cause)}
	for _, node := range staying(s.Cycle, move) {
		mark.Nodes = append(mark.Nodes, *node)
		s.MarkRemoving(node)
	}
	// The nodes that go no longer count against the limits.
	launch := s.provisioning.NewLaunch(s.Cycle, strings.ToLower(string(move.Cause.Reason())), move.Plan)
	if launch.Err != nil {
		s.abandon(move, verdict{unlaunched, launch.Err.Error()})
		return false
	}
	if move.Cause != eligibility.Empty && move.Cause != eligibility.Unhealthy && move.Evictions+len(launch.Claims) > 0 {
		s.memory.Rollouts.Begin(s.Cycle, staying(s.Cycle, move))
	}
	if move.Cause == eligibility.Undersized {
		s.noteUndersized(move)
	}
	s.memory.begun++
	move.Phase, move.Started, move.key = PhaseLaunching, s.Now, fmt.Sprint("move ", s.memory.begun)
	task := action.Task{Key: move.key, Actions: []action.Action{mark}}
	if len(launch.Claims) > 0 {
		launch.Replaces = strings.Join(move.Remove, ", ") + ": " + string(move.Cause)
		task.Actions = append(task.Actions, launch.CreateClaims)
	}
	for _, created := range launch.Claims {
		move.Replacements = append(move.Replacements, created.Claim.Name)
	}
	s.Do(task)
	s.provisioning.Expect(s.Cycle, launch)
	s.Hints = s.provisioning.Hints(s.Cycle)
	s.memory.moves = append(s.memory.moves, move)
	s.announceStart(move)
	return true
}

// launchesForUntainted reports whether a new node of the move is meant for a pod of another move that began in this step.
// That move's taint is yet to be written, and the pod stays where it is if the write fails.
func (s *step) launchesForUntainted(move *Move) bool {
	if len(move.Plan.NewNodes) == 0 {
		return false
	}
	untainted := sets.New[string]()
	for _, earlier := range s.memory.moves {
		if !earlier.tainted.IsZero() {
			continue
		}
		for _, node := range staying(s.Cycle, earlier) {
			if node.Node != nil {
				untainted.Insert(node.Node.Name)
			}
		}
	}
	return slices.ContainsFunc(move.Plan.NewNodes, func(node *model.NewNode) bool {
		return slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool { return untainted.Has(pod.Spec.NodeName) })
	})
}

// noteFailure abandons a move that could not begin or has lost a replacement, before the provisioner can buy a node for its
// pods. One whose claims could not be deleted is validated again.
func (s *step) noteFailure(move *Move) {
	lost := slices.IndexFunc(move.Replacements, func(name string) bool {
		node := s.Node(name)
		return node.Deleted() || node.Is(v1.ConditionInitialized) && node.Node != nil && !eligibility.Ready(node.Node)
	})
	switch failure, failed := s.Failure(move.key); {
	case !failed && lost >= 0 && move.waiting():
		s.abandon(move, verdict{unlaunched, "replacement " + move.Replacements[lost] + " was lost before it could be used; its events say why"})
	case !failed:
	case failure.Kind == model.ClaimNotCreated:
		s.abandon(move, verdict{unlaunched, failure.Message})
	case move.Phase == PhaseLaunching:
		s.abandon(move, verdict{rejected, failure.Message})
	default:
		move.block(s.Now)
	}
}

// advance takes each move under way to its next phase, if it is ready for it.
func (s *step) advance() {
	var due []*Move
	for _, move := range slices.Clone(s.memory.moves) {
		switch {
		case !move.waiting():
			s.finishIfLanded(move)
		case !s.Rereading || !slices.ContainsFunc(staying(s.Cycle, move), func(node *model.Node) bool { return !node.Live }):
			due = append(due, move)
		}
	}
	if len(due) == 0 {
		return
	}
	var confirmed []*Move
	planner := surge.NewPlanner(s.Cycle)
	for i, why := range s.validate(due) {
		switch move := due[i]; why.outcome {
		case proceed:
			failure, failing := s.Backoff.Active(backoff.Key{Kind: backoff.Task, Name: move.key}, 0, s.Now)
			if failing && s.Due(move.blocked.Add(blockedTimeout)) {
				s.abandon(move, verdict{rejected, failure.Reason})
			} else if s.Ready(move.key) && s.startSuccessors(move, planner) && s.Confirm(staying(s.Cycle, move)...) {
				confirmed = append(confirmed, move)
			}
		case pending:
			s.announceWait(move)
		case blocked:
			// A successor that is starting may be what its PodDisruptionBudget or its node is short of.
			if move.Phase == PhaseSurging && slices.ContainsFunc(staying(s.Cycle, move), hasDetached) && !s.startSuccessors(move, planner) {
				continue
			}
			move.block(s.Now)
			s.announce(move, model.Event{Reason: "DisruptionBlocked", Key: "move", Message: "Waiting to drain: " + why.reason})
		case rejected, unlaunched:
			s.abandon(move, why)
		}
	}
	s.commit(confirmed)
}

// commit deletes the moves' nodes. What counts against an hourly limit is stored first, so that a
// crash can only overstate it. A write that fails holds up no move but its own.
func (s *step) commit(moves []*Move) {
	if len(moves) == 0 {
		return
	}
	counts := map[string]int{}
	for _, move := range moves {
		for _, node := range staying(s.Cycle, move) {
			counts[eligibility.PoolName(node)]++
		}
	}
	replicas := countReplicas(s.Snapshot)
	for _, move := range moves {
		task := action.Task{Key: move.key}
		deletion, pools := action.DeleteClaims{Reason: RemovalReason(move.Cause), Causes: map[string]model.Cause{}}, sets.New[string]()
		if move.commit == nil {
			move.Summary = summarize(s.Cycle, move)
		}
		for _, node := range staying(s.Cycle, move) {
			cause := removalCause(s.Cycle, move, node)
			cause.Move = move.Summary
			deletion.Claims, deletion.Causes[node.Name] = append(deletion.Claims, node.Claim), cause
			pools.Insert(eligibility.PoolName(node))
			task.Events = append(task.Events, node.Events(model.Event{Reason: "DisruptionTerminating", Message: "Draining and terminating the node: " + string(move.Cause)})...)
		}
		for _, name := range sets.List(pools) {
			pool := s.Pool(name).NodePool
			if recent := eligibility.PolicyOf(pool).Record(counts[name], s.Now); recent != "" && move.Cause != eligibility.Unhealthy {
				task.Actions = append(task.Actions, action.AnnotatePool{Pool: pool, Key: eligibility.AnnotationRecent, Value: recent})
			}
		}
		task.Actions = append(task.Actions, deletion)
		s.Do(task)
		move.Phase = PhaseDraining
		if move.commit == nil {
			move.Claims = deletion.Claims
			s.noteCommit(move, sets.List(pools), replicas)
		}
	}
}

// end forgets a move.
func (s *step) end(move *Move) {
	s.memory.moves = slices.DeleteFunc(s.memory.moves, func(other *Move) bool { return other == move })
	// The move's pods were nominated to its destinations. With nothing waiting, those nominations
	// protect no pod, and would only hold up the next move.
	if move.Evictions > 0 && !slices.ContainsFunc(s.Unbound, model.Waiting) {
		s.provisioning.EndNominations(move.destinations()...)
	}
}

// abandon gives the move's nodes back, and keeps them from being tried again at once. Replacements that have not come
// up are deleted; those that have may already run pods, and are left to the ordinary methods. Its detached pods are put
// back at the end of the step.
func (s *step) abandon(move *Move, why verdict) {
	s.end(move)
	s.Keep(staying(s.Cycle, move)...)
	move.Abandonment = why.reason
	s.announceAbandonment(move, why)
	var unmark action.UnmarkDisrupted
	for _, node := range staying(s.Cycle, move) {
		unmark.Nodes = append(unmark.Nodes, *node)
		pool := s.Pool(eligibility.PoolName(node))
		if pool == nil || s.Paused != "" {
			continue
		}
		s.backOffNode(node, backoff.MoveAbandoned, "the last attempt to remove the node was abandoned: "+why.reason)
		// Moves that fail together are one failure of the pool.
		key := backoff.Key{Kind: backoff.PoolReplacement, Name: pool.NodePool.Name}
		if _, active := s.Backoff.Active(key, pool.NodePool.Generation, s.Now); why.outcome == unlaunched && !active {
			s.Backoff.Fail(key, backoff.ReplacementFailure, backoff.Failure{Reason: why.reason, Version: pool.NodePool.Generation, Pool: key.Name}, s.Now)
		}
	}
	if move.Phase == "" {
		return // It never began.
	}
	s.Do(action.Task{Key: move.key + " unmark", Actions: []action.Action{unmark}})
	for _, name := range move.Replacements {
		if node := s.Node(name); !node.Deleted() && !node.Is(v1.ConditionInitialized) && len(node.MovablePods()) == 0 {
			cause := model.Because(model.CauseMoveAbandoned, "the move that it was launched for was abandoned: %s", why.reason)
			s.Do(action.Task{Key: "delete " + name, Actions: []action.Action{action.DeleteClaim(node.Claim, "abandoned", cause)}})
			s.MarkRemoving(node)
		}
	}
}

func hasDetached(node *model.Node) bool { return slices.ContainsFunc(node.Pods, model.Detached) }
