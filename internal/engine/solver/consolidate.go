package solver

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// consolidator searches for the cheapest state that moves can reach.
type consolidator struct {
	mover
	request    model.ConsolidationRequest
	candidates []*candidate
	byNode     map[*node]*candidate
	kept       map[string]model.Reason
	// totals has an entry for each pool with the Balanced policy.
	totals map[*pool]*poolTotal
}

type poolTotal struct{ price, disruptionCost float64 }

// Consolidate finds moves that lower the cost. It first searches for the end state with no regard
// to budgets, and then returns as much of the way there as the budgets allow now.
func Consolidate(s *model.Snapshot, settings model.Settings, request model.ConsolidationRequest) model.Consolidation {
	if len(request.Candidates) == 0 {
		return model.Consolidation{}
	}
	c := newConsolidator(s, settings, request)
	start := c.mark()
	var subsets [][]*candidate
	for _, tried := range c.endState() {
		subsets = append(subsets, tried.subset)
	}
	c.rollback(start)

	for _, subset := range subsets {
		for _, n := range subset {
			n.lastResort = true
		}
	}
	c.scheduler = c.newScheduler(c.destinations())
	result := model.Consolidation{Kept: c.kept}
	var deferred []*candidate
	allowance := map[*pool]int{}
	for _, p := range c.pools {
		allowance[p] = c.allowed(p)
	}
	for _, subset := range subsets {
		subset = slices.DeleteFunc(slices.Clone(subset), func(n *candidate) bool { return n.closed })
		if len(subset) == 0 {
			continue
		}
		if reason := mustWait(subset, allowance); reason != nil {
			c.keep(subset, reason)
			deferred = append(deferred, subset...)
			continue
		}
		tried, reason := c.tryDirect(subset, allowance)
		if reason != nil {
			c.keep(subset, reason)
			continue
		}
		result.Moves = append(result.Moves, c.move(tried))
		for _, n := range tried.subset {
			allowance[n.pool]--
			delete(c.kept, n.source.Name)
		}
	}
	for _, n := range deferred {
		if !n.closed {
			result.Deferred = append(result.Deferred, n.source.Name)
		}
	}
	if len(result.Moves) == 0 {
		if move, found := c.firstStage(); found {
			result.Moves, result.Deferred = []model.Move{move}, append(result.Deferred, move.Later...)
		}
	}
	return result
}

// Survey names the nodes that the end state of Consolidate removes, each with its share of its move's hourly saving.
func Survey(s *model.Snapshot, settings model.Settings, request model.ConsolidationRequest) map[string]float64 {
	savings := map[string]float64{}
	for _, tried := range newConsolidator(s, settings, request).endState() {
		for _, n := range tried.subset {
			savings[n.source.Name] = tried.saving / float64(len(tried.subset))
		}
	}
	return savings
}

func (c *consolidator) allowed(p *pool) int { return c.request.Allowance[p.name()] }

// tryDirect makes the move, and takes along the nodes of later moves that its pods would land on,
// as far as budgets allow. Otherwise those pods would be evicted twice.
func (c *consolidator) tryDirect(subset []*candidate, allowance map[*pool]int) (*trial, *model.Reason) {
	start := c.mark()
	best, reason := c.try(subset, true)
	for best != nil {
		wider := slices.Clone(best.subset)
		for _, ch := range c.placedSince(best.from) {
			if n := c.byNode[ch.node]; ch.node.lastResort && !slices.Contains(wider, n) {
				wider = append(wider, n)
			}
		}
		if len(wider) == len(best.subset) || len(wider) > maxMoveSize || mustWait(wider, allowance) != nil {
			break
		}
		changes := slices.Clone(c.since(start))
		c.rollback(start)
		next, _ := c.try(wider, true)
		if next == nil || next.saving < best.saving {
			c.rollback(start)
			c.redo(changes)
			break
		}
		best = next
	}
	return best, reason
}

// maxMoveSize bounds the nodes that one failure can hold up.
const maxMoveSize = 16

func newConsolidator(s *model.Snapshot, settings model.Settings, request model.ConsolidationRequest) *consolidator {
	mayGo := nameSet(request.Candidates)
	c := &consolidator{request: request, byNode: map[*node]*candidate{}, kept: map[string]model.Reason{}, totals: map[*pool]*poolTotal{}}
	c.mover = mover{problem: newProblem(s, settings, mayGo), checkSaving: c.checkWorthwhile, required: c.requiredWithSurcharge, spotToSpot: request.SpotToSpot}
	c.reserveForPending()
	for _, name := range request.Candidates {
		c.kept[name] = model.Reason{Code: model.ReasonUnpriced, Message: "it is already being removed, or belongs to no NodePool"}
	}
	for _, n := range c.existing {
		balanced := n.pool != nil && n.pool.NodePool.Spec.Disruption.ConsolidationPolicy == v1.ConsolidationPolicyBalanced
		if n.pool == nil || !balanced && !mayGo[n.source.Name] {
			continue
		}
		next, priced := c.newCandidate(n)
		next.surcharge = request.Surcharges[n.source.Name]
		if balanced {
			if c.totals[n.pool] == nil {
				c.totals[n.pool] = &poolTotal{}
			}
			c.totals[n.pool].price += next.price
			c.totals[n.pool].disruptionCost += 1 + next.evictionCost
		}
		switch {
		case !mayGo[n.source.Name]:
		case priced || next.evictionCost == 0:
			c.candidates, c.byNode[n] = append(c.candidates, next), next
		default:
			c.kept[n.source.Name] = model.Reason{Code: model.ReasonUnpriced, Message: cmp.Or(n.pool.PricesUnknown, "no price is known for its instance type, zone and capacity type")}
		}
	}
	// Nodes that an earlier search chose come first, so that the end state does not wander.
	slices.SortStableFunc(c.candidates, func(a, b *candidate) int {
		return cmp.Or(falseFirst(b.retiring(), a.retiring()), cmp.Compare(b.price/(1+b.evictionCost), a.price/(1+a.evictionCost)))
	})
	c.scheduler = c.newScheduler(c.destinations())
	return c
}

func nameSet(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

func (n *node) retiring() bool {
	return slices.ContainsFunc(n.taints, func(taint corev1.Taint) bool { return taint.Key == model.RetiringTaintKey })
}

// destinations lists the nodes that may take evicted pods, those least likely to be removed first.
func (c *consolidator) destinations() []*node {
	rank := map[*node]int{}
	for i, candidate := range c.candidates {
		rank[candidate.node] = len(c.candidates) - i
	}
	nodes := slices.DeleteFunc(slices.Clone(c.existing), func(n *node) bool { return !n.source.Initialized() || n.source.Unsettled })
	slices.SortStableFunc(nodes, func(a, b *node) int {
		return cmp.Or(falseFirst(a.lastResort, b.lastResort), cmp.Compare(rank[a], rank[b]))
	})
	return nodes
}

// endState applies every worthwhile move to the problem, and returns them in order.
func (c *consolidator) endState() (moves []*trial) {
	var staying []*candidate
	for _, n := range c.candidates {
		if tried, _ := c.try([]*candidate{n}, false); tried != nil {
			moves = append(moves, tried)
		} else {
			staying = append(staying, n)
		}
	}

	type proposal struct {
		subset []*candidate
		gain   float64
	}
	var proposals []proposal
	propose := func(subset []*candidate) {
		start := c.mark()
		if tried, reason := c.try(subset, true); tried != nil {
			proposals = append(proposals, proposal{subset, tried.saving - c.required(subset)})
			c.rollback(start)
			if len(subset) == 1 {
				subset[0].gainAlone = proposals[len(proposals)-1].gain
			}
		} else if len(subset) == 1 {
			c.keep(subset, reason)
		}
	}
	for _, n := range staying {
		c.keep([]*candidate{n}, &model.Reason{Code: model.ReasonNothingCheaper, Message: "the room that its pods need is kept for a consolidation that saves more"})
		propose([]*candidate{n})
	}
	for subset := range c.subsets(staying, func(subset []*candidate) bool { return overAllowance(subset, c.allowed) == nil }) {
		propose(subset)
	}
	slices.SortStableFunc(proposals, func(a, b proposal) int { return cmp.Compare(b.gain, a.gain) })
	for _, p := range proposals {
		if slices.ContainsFunc(p.subset, func(n *candidate) bool { return n.closed }) {
			continue
		}
		if tried, _ := c.try(p.subset, true); tried != nil {
			moves = append(moves, tried)
		}
	}
	return moves
}

func (c *consolidator) keep(subset []*candidate, reason *model.Reason) {
	for _, n := range subset {
		c.kept[n.source.Name] = *reason
	}
}

func mustWait(subset []*candidate, allowance map[*pool]int) *model.Reason {
	if p := overAllowance(subset, func(p *pool) int { return allowance[p] }); p != nil {
		return &model.Reason{Code: model.ReasonBudget, Message: fmt.Sprintf("it will be removed when the disruption budget of NodePool %s allows", p.name())}
	}
	if slices.ContainsFunc(subset, func(n *candidate) bool { return n.receiving }) {
		return &model.Reason{Code: model.ReasonBudget, Message: "it will be removed after the consolidations that send pods to it"}
	}
	return nil
}

// overAllowance returns a pool from which the subset takes more nodes than allowed, or nil.
func overAllowance(subset []*candidate, allowed func(*pool) int) *pool {
	for _, n := range subset {
		taken := 0
		for _, other := range subset {
			if other.pool == n.pool {
				taken++
			}
		}
		if taken > allowed(n.pool) {
			return n.pool
		}
	}
	return nil
}
