package disruption

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	// taintWait lets the scheduler see the taint, and the pods that it bound before then show up.
	taintWait = 5 * time.Second
	// blockedPatience is how long a move waits on something that may pass, such as a PDB that another
	// move is using.
	blockedPatience = 2 * time.Minute
	// Replacements get launchPatience to become Ready, and more when thousands are launched at once.
	launchPatience        = 10 * time.Minute
	launchPatiencePerNode = 600 * time.Millisecond
	maxLaunchPatience     = time.Hour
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

// review says what should become of each of the moves, which have begun and are not committed. Those
// that may proceed may do so together.
func review(v *view, m *memory, moves []*move) []verdict {
	waiting := m.waiting()
	// Moves that wait have disrupted nothing yet, so only what is really gone counts against a budget.
	calm := v.before(waiting)
	rules := calm.rules()
	r := reviewer{view: calm, rules: rules, account: rules.PDBAccount(), taken: map[string]int{}, launchPatience: launchPatience}
	for _, mv := range waiting {
		r.launchPatience = min(r.launchPatience+time.Duration(len(mv.replacements))*launchPatiencePerNode, maxLaunchPatience)
	}
	verdicts := make([]verdict, len(moves))
	var going []*move
	for i, mv := range moves {
		if verdicts[i] = r.review(mv); verdicts[i].outcome == proceed {
			going = append(going, mv)
		}
	}
	// One check usually clears them all. If not, each must fit beside those cleared before it.
	if fits(v, going) != nil {
		going = nil
		for i, mv := range moves {
			if verdicts[i].outcome != proceed {
				continue
			}
			if reason := fits(v, append(slices.Clip(going), mv)); reason != nil {
				verdicts[i] = verdict{blocked, "its pods no longer fit: " + reason.Message}
			} else {
				going = append(going, mv)
			}
		}
	}
	for i, mv := range moves {
		if verdicts[i].outcome == blocked && !mv.blocked.IsZero() && v.now.Sub(mv.blocked) >= blockedPatience {
			verdicts[i].outcome = rejected
		}
	}
	return verdicts
}

type reviewer struct {
	*view
	rules   *eligibility.Rules
	account *eligibility.PDBAccount
	// taken counts by pool the nodes of the moves cleared so far.
	taken          map[string]int
	launchPatience time.Duration
}

func (r *reviewer) review(m *move) verdict {
	var holdup verdict
	needs := map[string]int{}
	for _, node := range r.staying(m) {
		switch v := r.reviewNode(node, m); v.outcome {
		case rejected:
			return v
		case blocked:
			holdup = v
		}
		needs[eligibility.PoolName(node)]++
	}
	if v := r.reviewReplacements(m); v.outcome != proceed {
		return v
	}
	if r.now.Sub(m.started) < taintWait {
		return verdict{outcome: pending}
	}
	if m.method == eligibility.Underutilized && len(needs) > 0 && launchedSaving(r.view, m)+m.LaterSaving <= 0 {
		return verdict{rejected, "the replacements that EC2 could supply cost as much as the nodes they were to replace"}
	}
	for _, pool := range slices.Sorted(maps.Keys(needs)) {
		usage := r.rules.Usage(pool)
		usage.Unavailable += r.taken[pool]
		usage.Planned += r.taken[pool]
		allowance := r.rules.Policy(pool).Allowance(m.method.Reason(), usage, r.now)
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
	if blocker := r.account.Take(m.method, r.staying(m)...); blocker != nil {
		return verdict{blocked, blocker.Message}
	}
	for pool, nodes := range needs {
		r.taken[pool] += nodes
	}
	return verdict{}
}

func (r *reviewer) reviewNode(node *model.Node, m *move) verdict {
	blocker := r.rules.Node(node, m.method)
	switch {
	case blocker != nil && blocker.Code != eligibility.ReasonPDB:
		return verdict{rejected, blocker.Message}
	case m.method == eligibility.Drifted && !is(node, v1.ConditionDrifted):
		return verdict{rejected, "node " + node.Name + " is no longer drifted"}
	case r.shifted(node):
		return verdict{rejected, "the cluster is shifted away from the zone of node " + node.Name}
	case blocker != nil:
		return verdict{blocked, blocker.Message}
	}
	return verdict{}
}

func (r *reviewer) reviewReplacements(m *move) verdict {
	var result verdict
	for _, name := range m.replacements {
		switch node := r.node(name); {
		case deleted(node):
			return verdict{unlaunched, "replacement " + name + " was deleted before it could be used; its events say why"}
		case is(node, v1.ConditionDrifted):
			return verdict{unlaunched, "replacement " + name + " has itself drifted: " + condition.Get(node.Claim, v1.ConditionDrifted).Message}
		case serving(node):
		case r.now.Sub(m.started) >= r.launchPatience:
			return verdict{unlaunched, fmt.Sprintf("replacement %s was not Ready within %s", name, r.launchPatience.Round(time.Minute))}
		default:
			result = verdict{outcome: pending}
		}
	}
	return result
}

// launchedSaving is the move's saving at the prices of the replacements that it got.
func launchedSaving(v *view, m *move) float64 {
	saving := m.HourlySaving
	for i, name := range m.replacements {
		if node := v.node(name); node != nil {
			if price, priced := model.NodePrice(v.snapshot, node); priced {
				saving += m.Plan.NewNodes[i].Options[0].Offering.Price - price
			}
		}
	}
	return saving
}

// fits returns nil if the pods now on the moves' nodes all have room on nodes that are Ready.
func fits(v *view, moves []*move) *model.Reason {
	var all model.Move
	moves = slices.DeleteFunc(slices.Clone(moves), func(m *move) bool { return m.regardless || m.method == eligibility.Empty })
	for _, m := range moves {
		for _, node := range v.staying(m) {
			if slices.ContainsFunc(node.Pods, model.Movable) {
				all.Remove = append(all.Remove, node.Name)
			}
		}
		all.Plan.Placements = append(all.Plan.Placements, m.Plan.Placements...)
		for i, name := range m.replacements {
			for _, pod := range m.Plan.NewNodes[i].Pods {
				all.Plan.Placements = append(all.Plan.Placements, model.Placement{Pod: pod, Node: name})
			}
		}
	}
	if len(all.Remove) == 0 {
		return nil
	}
	snapshot := v.before(moves).snapshot
	for i := range snapshot.Nodes {
		// Room on a node that is still booting, or has failed, is no place to evict a pod to.
		if node := &snapshot.Nodes[i]; !eligibility.Ready(node.Node) || node.Claim != nil && !serving(node) {
			node.Removing = true
		}
	}
	return solver.Recheck(snapshot, v.settings.Engine, all)
}
