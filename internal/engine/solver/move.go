package solver

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// candidate is a node that a move may remove.
type candidate struct {
	*node
	price float64
	// evictionCost sums the positive costs of the pods that run on the node.
	evictionCost float64
	evictions    int
	surcharge    model.Surcharge
	// gainAlone is what replacing just this node would save beyond what its evictions require.
	gainAlone float64
}

func (pr *problem) newCandidate(n *node) (c *candidate, priced bool) {
	c = &candidate{node: n, evictionCost: float64(model.OutageCost * n.source.Outages)}
	c.price, priced = model.MarginalUnder(pr.snapshot, n.source, n.cover)
	for _, pod := range n.source.Pods {
		if model.Movable(pod) {
			c.evictionCost += max(0, model.EvictionCost(pod))
			c.evictions++
		}
	}
	return c, priced
}

// mover tries moves on the shared problem.
type mover struct {
	*problem
	scheduler *scheduler
	// checkSaving refuses a saving that is not worth the move. It is nil when any price will do.
	checkSaving func(subset []*candidate, saving float64) *model.Reason
	// required is the least saving that checkSaving accepts for the evictions.
	required   func(subset []*candidate) float64
	spotToSpot bool
}

// trial is a move that stands in the problem, from the mark on.
type trial struct {
	subset    []*candidate
	from      mark
	saving    float64
	described map[*node]*model.NewNode
}

// moveHeuristic is light, because a search packs the pods of thousands of subsets.
var moveHeuristic = heuristic{alignment: 8, offersTried: 6}

// gapShares is how much of what could go into other nodes' gaps each attempt relies on. The less,
// the larger the replacement, and the likelier that kube-scheduler finds room for every pod.
var gapShares = []float64{1, 0.5, 0}

// removeNodes closes the nodes and makes their pods pending.
func (pr *problem) removeNodes(subset []*candidate) (podSets []*podSet, reason *model.Reason) {
	for _, c := range subset {
		pr.close(c.node)
		for _, a := range c.assigned {
			if blocker := a.podSet.template.blocker; blocker != nil {
				return nil, pr.noPlaceFor(subset, a.podSet.podGroup, *blocker)
			}
			first := a.podSet.strictest()
			if first.pending == 0 {
				podSets = append(podSets, first)
			}
			pr.addPending(first, a.count)
		}
	}
	return podSets, nil
}

func (pr *problem) noPlaceFor(subset []*candidate, pg *podGroup, why model.Reason) *model.Reason {
	subject := "a pod that is expected here"
	for _, n := range subset {
		if i := slices.IndexFunc(n.pods, func(named namedPod) bool { return named.podGroup == pg }); i >= 0 {
			subject = "pod " + model.PodName(n.pods[i].pod).String()
		}
	}
	return &model.Reason{Code: model.ReasonPodsDoNotFit, Message: fmt.Sprintf("%s has no other place: %s", subject, why.Message)}
}

// try removes the subset, with new nodes if those are allowed and needed. On failure the problem is as it was.
func (mv *mover) try(subset []*candidate, mayLaunch bool) (*trial, *model.Reason) {
	start := mv.mark()
	mv.scheduler.settled = start
	result, reason := mv.attempt(subset, mayLaunch)
	mv.scheduler.newNodes = nil
	if result == nil {
		mv.rollback(start)
		return nil, reason
	}
	return result, nil
}

func (mv *mover) attempt(subset []*candidate, mayLaunch bool) (*trial, *model.Reason) {
	var price float64
	for _, c := range subset {
		price += c.price
	}
	if mv.checkSaving != nil {
		if reason := mv.checkSaving(subset, price); reason != nil {
			return nil, reason
		}
	}
	podSets, reason := mv.removeNodes(subset)
	if reason != nil {
		return nil, reason
	}
	result := &trial{subset: subset, from: mv.mark(), saving: price}
	if mv.scheduler.schedulesAll(podSets) {
		return result, nil
	}
	reason = &model.Reason{Code: model.ReasonPodsDoNotFit, Message: "its pods would fit elsewhere only if packed more tightly than kube-scheduler does"}
	if !mayLaunch {
		return nil, reason
	}

	gaps := float64(unlimited)
	for i, share := range gapShares {
		mv.rollback(result.from)
		mv.scheduler.newNodes = nil
		used, left := mv.repack(podSets, gaps*share)
		if len(left) > 0 && i == 0 {
			return nil, mv.noPlaceFor(subset, left[0].podGroup, mv.diagnose(left[0].podGroup))
		}
		if i == 0 {
			gaps = used
		}
		result.saving = price - offeredPrice(mv.openedSince(result.from))
		if len(left) > 0 {
			break
		}
		if mv.checkSaving != nil {
			if tooSmall := mv.checkSaving(subset, result.saving); tooSmall != nil {
				return nil, tooSmall
			}
		}
		if mv.simulateScheduling(result.from, podSets) {
			result.saving = price - offeredPrice(mv.openedSince(result.from))
			if described, unmet := mv.describeNewNodes(result, podSets); described != nil || mv.checkSaving != nil {
				return described, unmet
			}
		}
		if used == 0 {
			break
		}
	}
	if mv.checkSaving != nil {
		return nil, reason
	}
	// The nodes must go. Pods that the scheduler strands are given capacity like any others.
	mv.rollback(result.from)
	mv.scheduler.newNodes = nil
	mv.repack(podSets, unlimited)
	result.saving, result.described = price-offeredPrice(mv.openedSince(result.from)), nil
	return result, nil
}

func offeredPrice(nodes []*node) float64 {
	var price float64
	for _, n := range nodes {
		price += n.offer.Marginal
	}
	return price
}

// repack puts up to the given magnitude of pods into other nodes' gaps, and the rest on new nodes.
// Pods that no new node would take may use any gap.
func (mv *mover) repack(podSets []*podSet, gaps float64) (used float64, left []*podSet) {
	newUseExisting := func() func([]*podSet) {
		rounds := 0
		return func(podSets []*podSet) {
			rounds++
			if rounds == 1 {
				used = mv.scheduler.scheduleUpTo(podSets, gaps)
			} else {
				mv.scheduler.scheduleUpTo(podSets, unlimited)
			}
		}
	}
	mustGo := mv.checkSaving == nil
	left = mv.withinCountedDomains(podSets, func() []*podSet {
		if !mustGo && len(hostSpreads(podSets...)) == 0 {
			return (&placer{problem: mv.problem, heuristic: moveHeuristic, mayLaunch: true, useExisting: newUseExisting()}).placeAll(podSets)
		}
		s := mv.newSearch(podSets, mv.scheduler.destinations, newUseExisting)
		s.try(moveHeuristic, s.placeAll)
		s.tryHostSpreads(moveHeuristic)
		if mustGo {
			s.tryForLeftPods()
		}
		return s.finish()
	})
	return used, left
}

// simulateScheduling starts again from the mark with the planned nodes empty, and lets the scheduler place
// the pods, under the preferences that the plan kept for them. A planned node that gets no pod is left out.
func (mv *mover) simulateScheduling(from mark, podSets []*podSet) bool {
	placements, planned := mv.placedSince(from), mv.openedSince(from)
	mv.rollback(from)
	for _, ps := range podSets {
		mv.addPending(ps, -ps.pending)
	}
	var relaxed []*podSet
	for _, ch := range placements {
		if ch.podSet.pending == 0 {
			relaxed = append(relaxed, ch.podSet)
		}
		mv.addPending(ch.podSet, ch.count)
	}
	for start := mv.mark(); ; mv.rollback(start) {
		mv.scheduler.newNodes = nil
		for _, n := range planned {
			empty := mv.emptyCopy(n)
			mv.open(empty)
			mv.scheduler.newNodes = append(mv.scheduler.newNodes, empty)
		}
		if !mv.scheduler.schedulesAll(relaxed) {
			return false
		}
		var used []*node
		for i, n := range mv.scheduler.newNodes {
			if len(n.assigned) > 0 {
				used = append(used, planned[i])
			}
		}
		if len(used) == len(planned) {
			return true
		}
		planned = used
	}
}

// describeNewNodes describes the move's new nodes, and applies the rules that depend on their options.
func (mv *mover) describeNewNodes(result *trial, podSets []*podSet) (*trial, *model.Reason) {
	planned := mv.openedSince(result.from)
	fromSpot := !slices.ContainsFunc(result.subset, func(c *candidate) bool { return c.labels[v1.LabelCapacityType] != v1.CapacityTypeSpot })
	var keep []*podCounter
	for _, ps := range podSets {
		keep = append(keep, ps.counters...)
	}
	result.described = map[*node]*model.NewNode{}
	for i, n := range planned {
		within := flexibility{sharers: len(planned) - i, keep: keep, noSmaller: true}
		for _, ps := range podSets {
			if ps.onNew.matches(n) {
				within.possiblePods = append(within.possiblePods, podCount{ps, 0})
			}
		}
		swapsSpot := mv.checkSaving != nil && fromSpot && n.offer.CapacityType == v1.CapacityTypeSpot
		if swapsSpot && !mv.spotToSpot {
			return nil, &model.Reason{Code: model.ReasonSpotToSpot, Message: "only another spot node would be cheaper; turn on the SpotToSpotConsolidation feature gate to allow that"}
		}
		oneForOne := swapsSpot && len(result.subset) <= len(planned)
		spotFlexibility, _ := eligibility.SpotToSpotTypes(n.pool.NodePool) // The pool's policy reports the error.
		if oneForOne {
			within.maxTypes = spotFlexibility
		}
		if mv.checkSaving != nil {
			within.maxPrice = math.Nextafter(n.offer.Marginal+(result.saving-mv.required(result.subset))/float64(len(planned))*(1-1e-6), math.Inf(1))
		}
		described, valuesMet := mv.describe(n, within)
		if !valuesMet {
			return nil, &model.Reason{Code: model.ReasonNothingCheaper, Message: "too few instance types are cheaper to meet minValues on " + n.pool.minValuesKeys()}
		}
		if oneForOne && len(described.Options) < spotFlexibility {
			return nil, &model.Reason{Code: model.ReasonSpotToSpot, Message: fmt.Sprintf("only %d spot types are cheaper, and swapping one spot node for another needs %d; allow more instance types, or lower the pool's %s",
				len(described.Options), spotFlexibility, eligibility.AnnotationSpotToSpotTypes)}
		}
		result.described[n] = described
	}
	return result, nil
}

// move names the pods of a trial, which must be the last thing that happened to the problem.
func (pr *problem) move(result *trial) model.Move {
	move := model.Move{HourlySaving: result.saving}
	unnamed := map[*podGroup][]*corev1.Pod{}
	for _, c := range result.subset {
		move.Remove = append(move.Remove, c.source.Name)
		move.Evictions += c.evictions
		for _, named := range c.pods {
			unnamed[named.podGroup] = append(unnamed[named.podGroup], named.pod)
		}
	}
	arrivals := pr.namePods(result.from, unnamed)
	for _, to := range arrivals {
		to.node.receiving = true
	}
	pr.report(&move.Plan, arrivals, result.described)
	return move
}

// reserveForPending gives pending pods the room that provisioning would, so that no move counts on it.
func (pr *problem) reserveForPending() {
	start := pr.mark()
	podSets := pr.admitPending()
	if len(podSets) > 0 && !pr.newScheduler(pr.existing).schedulesAll(podSets) {
		pl := &placer{problem: pr, useExisting: func(podSets []*podSet) { pr.fillEach(pr.existing, podSets) }}
		left := pl.placeAll(podSets)
		if len(hostSpreads(left...)) > 0 {
			left = pl.deal(left, pr.existing)
		}
		for _, ps := range left {
			pr.addPending(ps, -ps.pending)
		}
	}
	for _, to := range pr.namePods(start, pr.waitingPods()) {
		to.node.pods = append(to.node.pods, to.pods...)
	}
}
