package disruption

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/rollout"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	// taintWait lets the scheduler see the taint, and the pods that it bound before then show up.
	taintWait = 5 * time.Second
	// blockedTimeout is how long a move waits on something that may pass, such as a PDB that another
	// move is using.
	blockedTimeout = 2 * time.Minute
	// Replacements get launchTimeout to become Ready, and more when thousands are launched at once.
	launchTimeout        = 10 * time.Minute
	launchTimeoutPerNode = 600 * time.Millisecond
	maxLaunchTimeout     = time.Hour
)

type outcome int

const (
	// proceed: the move's nodes may be deleted now.
	proceed outcome = iota
	// pending: it waits for its replacements, or for the taint to be seen.
	pending
	// blocked: it waits for something that may not pass.
	blocked
	// rejected: it should no longer happen.
	rejected
	// unlaunched: its replacements did not arrive.
	unlaunched
)

type verdict struct {
	outcome outcome
	reason  string
}

// validate says what should become of each of the moves, which have begun and have deleted nothing. Those
// that may proceed may do so together.
func (s *step) validate(moves []*Move) []verdict {
	waiting := slices.DeleteFunc(slices.Clone(s.memory.moves), func(move *Move) bool { return !move.waiting() })
	// Moves that wait have disrupted nothing yet, so only what is really gone counts against a budget.
	undisturbed := before(s.Cycle, waiting)
	rules := undisturbed.Rules()
	r := validator{Cycle: undisturbed, step: s, rules: rules, account: rules.PDBAccount(), taken: map[string]int{}, launchTimeout: launchTimeout}
	s.count(passWork)
	for _, move := range waiting {
		r.launchTimeout = min(r.launchTimeout+time.Duration(len(move.Replacements))*launchTimeoutPerNode, maxLaunchTimeout)
	}
	verdicts := make([]verdict, len(moves))
	var going []*Move
	for i, move := range moves {
		if verdicts[i] = r.validate(move); verdicts[i].outcome == proceed {
			going = append(going, move)
		}
	}
	// The rereading checks the room, so before it only a move that has been held up needs the check.
	checked := s.Rereading || slices.ContainsFunc(going, func(move *Move) bool { return move.Phase == PhaseBlocked })
	if checked {
		s.clearForRoom(nil, going, func(move *Move, reason *model.Reason) {
			verdicts[slices.Index(moves, move)] = verdict{blocked, "its pods no longer fit: " + reason.Message}
		})
	}
	for i, move := range moves {
		if verdicts[i].outcome == blocked && !move.blocked.IsZero() && s.Now.Sub(move.blocked) >= blockedTimeout {
			verdicts[i].outcome = rejected
		}
	}
	return verdicts
}

// clearForRoom adds to the cleared moves, in order, each of the others whose pods fit beside theirs. A check reads the
// whole cluster and usually clears them all, so the few that do not fit are found by halving.
func (s *step) clearForRoom(cleared, others []*Move, refuse func(*Move, *model.Reason)) []*Move {
	all := slices.Concat(cleared, others)
	switch reason, half := s.fits(all), len(others)/2; {
	case reason == nil:
		return all
	case half == 0:
		refuse(others[0], reason)
		return cleared
	default:
		return s.clearForRoom(s.clearForRoom(cleared, others[:half], refuse), others[half:], refuse)
	}
}

type validator struct {
	// Cycle is the step's as if no waiting move had begun.
	*cycle.Cycle
	step    *step
	rules   *eligibility.Rules
	account *eligibility.PDBAccount
	// taken counts by pool the nodes of the moves cleared so far.
	taken         map[string]int
	launchTimeout time.Duration
}

func (r *validator) validate(m *Move) verdict {
	var holdup verdict
	needs := map[string]int{}
	for _, node := range staying(r.Cycle, m) {
		switch v := r.validateNode(node, m); v.outcome {
		case rejected:
			return v
		case blocked:
			holdup = v
		}
		needs[eligibility.PoolName(node)]++
	}
	if reason := m.method.obsolete(r.Cycle, m); reason != "" {
		return verdict{rejected, reason}
	}
	if v := r.validateReplacements(m); v.outcome != proceed {
		return v
	}
	if !r.step.Due(m.tainted.Add(taintWait)) {
		return verdict{outcome: pending}
	}
	for _, pool := range slices.Sorted(maps.Keys(needs)) {
		usage := r.rules.Usage(pool)
		usage.Unavailable += r.taken[pool]
		usage.Leaving += r.taken[pool]
		usage.Planned += r.taken[pool]
		allowance := r.rules.Policy(pool).Allowance(m.Cause.Reason(), usage, r.Now)
		reason := fmt.Sprintf("the budgets of pool %s now let %d nodes go, and the move needs %d", pool, allowance.Nodes, needs[pool])
		if allowance.Blocker != nil {
			reason = allowance.Blocker.Message
		}
		if allowance.Limit < needs[pool] {
			return verdict{rejected, reason}
		}
		if allowance.Nodes < needs[pool] {
			holdup = verdict{blocked, reason}
		}
	}
	if holdup.outcome != proceed {
		return holdup
	}
	if blocker := r.account.Take(m.Cause, staying(r.Cycle, m)...); blocker != nil {
		return verdict{blocked, blocker.Message}
	}
	for pool, nodes := range needs {
		r.taken[pool] += nodes
	}
	return verdict{}
}

func (r *validator) validateNode(node *model.Node, m *Move) verdict {
	blocker := r.rules.Node(node, m.Cause)
	// A successor makes a rollout that has stalled look as if it went on.
	if blocker != nil && blocker.Code == eligibility.ReasonRollout && m.Phase == PhaseSurging {
		blocker = nil
	}
	switch _, halt := r.step.memory.Rollouts.Allowance(eligibility.PoolName(node)); {
	case r.Paused != "":
		return verdict{rejected, r.Paused}
	case halt != nil && halt.Code == rollout.ReasonHalted && m.Cause != eligibility.Empty && m.Cause != eligibility.Unhealthy:
		return verdict{rejected, halt.Message}
	case blocker != nil && blocker.Code == eligibility.ReasonRollout && len(m.Replacements) > 0:
		// The new nodes are bought, and the rollout may move the pods there for nothing.
		return verdict{blocked, blocker.Message}
	case blocker != nil && blocker.Code != eligibility.ReasonPDB:
		return verdict{rejected, blocker.Message}
	case r.Shifted(node):
		return verdict{rejected, "a zonal shift is active away from the zone of node " + node.Name}
	case blocker != nil:
		return verdict{blocked, blocker.Message}
	}
	return verdict{}
}

func (r *validator) validateReplacements(m *Move) verdict {
	var result verdict
	for _, name := range m.Replacements {
		switch node := r.Node(name); {
		case node.Deleted():
			result = verdict{outcome: pending} // The next step abandons the move.
		case node.Is(v1.ConditionDrifted):
			return verdict{unlaunched, "replacement " + name + " has itself drifted: " + condition.Get(node.Claim, v1.ConditionDrifted).Message}
		case eligibility.Serving(node):
		case r.step.Due(m.Started.Add(r.launchTimeout)):
			reason := fmt.Sprintf("replacement %s was not Ready within %s", name, r.launchTimeout.Round(time.Minute))
			if node.Is(v1.ConditionLaunched) {
				r.step.memory.Rollouts.NoteNode(r.step.Cycle, node, reason+": "+eligibility.Awaited(node))
			}
			return verdict{unlaunched, reason}
		default:
			result = verdict{outcome: pending}
		}
	}
	return result
}

// launchedSaving is the move's saving at the prices of the replacements that it got.
func launchedSaving(c *cycle.Cycle, m *Move) float64 {
	saving := m.HourlySaving
	for i, name := range m.Replacements {
		if node := c.Node(name); node != nil {
			if price, priced := model.MarginalPrice(c.Snapshot, node); priced {
				saving += m.Plan.NewNodes[i].Options[0].Offering.Added() - price
			}
		}
	}
	return saving
}

// fits returns nil if the pods now on the moves' nodes all have room on nodes that are Ready.
func (s *step) fits(moves []*Move) *model.Reason {
	c := s.Cycle
	var all model.Move
	moves = slices.DeleteFunc(slices.Clone(moves), func(m *Move) bool { return m.regardless || m.Cause == eligibility.Empty })
	for _, m := range moves {
		for _, node := range staying(c, m) {
			if slices.ContainsFunc(node.Pods, model.Movable) {
				all.Remove = append(all.Remove, node.Name)
			}
		}
		all.Plan.Placements = append(all.Plan.Placements, m.Plan.Placements...)
		for i, name := range m.Replacements {
			for _, pod := range m.Plan.NewNodes[i].Pods {
				all.Plan.Placements = append(all.Plan.Placements, model.Placement{Pod: pod, Node: name})
			}
		}
	}
	if len(all.Remove) == 0 {
		return nil
	}
	s.count(replacementWork)
	snapshot := before(c, moves).Snapshot
	for i := range snapshot.Nodes {
		// Room on a node that is still booting, or has failed, is no place to evict a pod to.
		if node := &snapshot.Nodes[i]; !eligibility.Ready(node.Node) || node.Claim != nil && !eligibility.Serving(node) {
			node.Removing = true
		}
	}
	return solver.Recheck(snapshot, c.Settings.Solver, all)
}
