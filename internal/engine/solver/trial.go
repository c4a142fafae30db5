package solver

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// candidate is a node that a move may remove.
type candidate struct {
	*node
	price float64
	// evictionCost sums the positive costs of the pods that run on the node.
	evictionCost float64
	evictions    int
	// gainAlone is what replacing just this node would save beyond what its evictions require.
	gainAlone float64
}

func (m *problem) newCandidate(n *node) (c *candidate, priced bool) {
	c = &candidate{node: n}
	c.price, priced = model.NodePrice(m.snapshot, n.source)
	for _, pod := range n.source.Pods {
		if model.Movable(pod) {
			c.evictionCost += max(0, model.EvictionCost(pod))
			c.evictions++
		}
	}
	return c, priced
}

// mover tries moves on the shared model.
type mover struct {
	*problem
	scheduler *scheduler
	// judge refuses a saving that is not worth the move. It is nil when any price will do.
	judge func(group []*candidate, saving float64) *model.Reason
	// required is the least saving that judge accepts for the evictions.
	required   func(group []*candidate) float64
	spotToSpot bool
}

// outcome is a move that stands in the model, from the mark on.
type outcome struct {
	group     []*candidate
	from      mark
	saving    float64
	described map[*node]*model.NewNode
}

// moveStyle is light, because a search packs thousands of small sets.
var moveStyle = style{sharpness: 8, trials: 6}

// gapShares is how much of what could go into other nodes' gaps each attempt relies on. The less,
// the larger the replacement, and the likelier that kube-scheduler finds room for every pod.
var gapShares = []float64{1, 0.5, 0}

// spotFlexibility is how many cheaper types a swap of one spot node for another must have. With
// fewer, the fleet would chase the cheapest types, which are the likeliest to be interrupted.
const spotFlexibility = 15

// evacuate closes the nodes and makes their pods pending.
func (m *problem) evacuate(group []*candidate) (classes []*class, refusal *model.Reason) {
	for _, c := range group {
		m.close(c.node)
		for _, e := range c.entries {
			if refusal := e.class.template.refusal; refusal != nil {
				return nil, m.stuck(group, e.class.cohort, *refusal)
			}
			first := e.class.strictest()
			if first.pending == 0 {
				classes = append(classes, first)
			}
			m.want(first, e.count)
		}
	}
	return classes, nil
}

func (m *problem) stuck(group []*candidate, c *cohort, why model.Reason) *model.Reason {
	subject := "a pod that is expected here"
	for _, n := range group {
		if i := slices.IndexFunc(n.riders, func(r rider) bool { return r.cohort == c }); i >= 0 {
			subject = "pod " + model.PodName(n.riders[i].pod).String()
		}
	}
	return &model.Reason{model.ReasonPodsDoNotFit, fmt.Sprintf("%s has no other place: %s", subject, why.Message)}
}

// try removes the group, with new nodes if those are allowed and needed. On failure the model is as it was.
func (v *mover) try(group []*candidate, mayLaunch bool) (*outcome, *model.Reason) {
	start := v.mark()
	v.scheduler.settled = start
	result, reason := v.attempt(group, mayLaunch)
	if v.scheduler.fresh = nil; result == nil {
		v.rollback(start)
		return nil, reason
	}
	return result, nil
}

func (v *mover) attempt(group []*candidate, mayLaunch bool) (*outcome, *model.Reason) {
	var price float64
	for _, c := range group {
		price += c.price
	}
	if v.judge != nil {
		if reason := v.judge(group, price); reason != nil {
			return nil, reason
		}
	}
	classes, reason := v.evacuate(group)
	if reason != nil {
		return nil, reason
	}
	result := &outcome{group: group, from: v.mark(), saving: price}
	if v.scheduler.absorbs(classes) {
		return result, nil
	}
	reason = &model.Reason{model.ReasonPodsDoNotFit, "its pods would fit elsewhere only if packed more tightly than kube-scheduler does"}
	if !mayLaunch {
		return nil, reason
	}

	gaps := float64(unlimited)
	for i, share := range gapShares {
		v.rollback(result.from)
		v.scheduler.fresh = nil
		used, left := v.repack(classes, gaps*share)
		if len(left) > 0 && i == 0 {
			return nil, v.stuck(group, left[0].cohort, v.diagnose(left[0].cohort))
		}
		if i == 0 {
			gaps = used
		}
		result.saving = price - offeredPrice(v.openedSince(result.from))
		if len(left) > 0 {
			break
		}
		if v.judge != nil {
			if refusal := v.judge(group, result.saving); refusal != nil {
				return nil, refusal
			}
		}
		if v.rehearse(result.from, classes) {
			if finished, refusal := v.finish(result, classes); finished != nil || v.judge != nil {
				return finished, refusal
			}
		}
		if used == 0 {
			break
		}
	}
	if v.judge != nil {
		return nil, reason
	}
	// The nodes must go. Pods that the scheduler strands are given capacity like any others.
	v.rollback(result.from)
	v.scheduler.fresh = nil
	v.repack(classes, unlimited)
	result.saving, result.described = price-offeredPrice(v.openedSince(result.from)), nil
	return result, nil
}

func offeredPrice(nodes []*node) float64 {
	var price float64
	for _, n := range nodes {
		price += n.offer.Price
	}
	return price
}

// repack puts up to the given bulk of pods into other nodes' gaps, and the rest on new nodes.
// Pods that no new node would take may use any gap.
func (v *mover) repack(classes []*class, gaps float64) (used float64, left []*class) {
	rounds := 0
	s := &search{problem: v.problem, style: moveStyle, pools: v.usablePools(), seat: func(classes []*class) {
		if rounds++; rounds == 1 {
			used = v.scheduler.seat(classes, gaps)
		} else {
			v.scheduler.seat(classes, unlimited)
		}
	}}
	left = s.solve(classes)
	return used, left
}

// rehearse starts again from the mark with the planned nodes empty, and lets the scheduler place
// the pods, under the preferences that the plan kept for them.
func (v *mover) rehearse(from mark, classes []*class) bool {
	placements, planned := v.placedSince(from), v.openedSince(from)
	v.rollback(from)
	for _, c := range classes {
		v.want(c, -c.pending)
	}
	var relaxed []*class
	for _, s := range placements {
		if s.class.pending == 0 {
			relaxed = append(relaxed, s.class)
		}
		v.want(s.class, s.count)
	}
	for _, n := range planned {
		twin := v.twin(n)
		v.open(twin)
		v.scheduler.fresh = append(v.scheduler.fresh, twin)
	}
	return v.scheduler.absorbs(relaxed)
}

// finish describes the move's new nodes, and applies the rules that depend on their options.
func (v *mover) finish(result *outcome, classes []*class) (*outcome, *model.Reason) {
	planned := v.openedSince(result.from)
	fromSpot := !slices.ContainsFunc(result.group, func(c *candidate) bool { return c.labels[v1.LabelCapacityType] != v1.CapacityTypeSpot })
	var keep []*group
	for _, c := range classes {
		keep = append(keep, c.groups()...)
	}
	result.described = map[*node]*model.NewNode{}
	for i, n := range planned {
		within := leeway{sharers: len(planned) - i, keep: keep, noSmaller: true}
		for _, c := range classes {
			if c.onNew.matches(n) {
				within.guests = append(within.guests, entry{c, 0})
			}
		}
		swapsSpot := v.judge != nil && fromSpot && n.offer.CapacityType == v1.CapacityTypeSpot
		if swapsSpot && !v.spotToSpot {
			return nil, &model.Reason{model.ReasonSpotToSpot, "only another spot node would be cheaper; turn on the SpotToSpotConsolidation feature gate to allow that"}
		}
		oneForOne := swapsSpot && len(result.group) <= len(planned)
		if oneForOne {
			within.maxTypes = spotFlexibility
		}
		if v.judge != nil {
			within.maxPrice = math.Nextafter(n.offer.Price+(result.saving-v.required(result.group))/float64(len(planned))*(1-1e-6), math.Inf(1))
		}
		described, valuesMet := v.describe(n, within)
		if !valuesMet {
			return nil, &model.Reason{model.ReasonNothingCheaper, "too few instance types are cheaper to meet minValues on " + n.pool.minValuesKeys()}
		}
		if oneForOne && len(described.Options) < spotFlexibility {
			return nil, &model.Reason{model.ReasonSpotToSpot, fmt.Sprintf("only %d spot types are cheaper, and swapping one spot node for another needs %d; allow more instance types", len(described.Options), spotFlexibility)}
		}
		result.described[n] = described
	}
	return result, nil
}

// move names the pods of an outcome, which must be the last thing that happened to the model.
func (m *problem) move(result *outcome) model.Move {
	move := model.Move{HourlySaving: result.saving}
	hand := map[*cohort][]*corev1.Pod{}
	for _, c := range result.group {
		move.Remove = append(move.Remove, c.source.Name)
		move.Evictions += c.evictions
		for _, r := range c.riders {
			hand[r.cohort] = append(hand[r.cohort], r.pod)
		}
	}
	deliveries := m.deal(result.from, hand)
	for _, d := range deliveries {
		d.node.receiving = true
	}
	m.report(&move.Plan, deliveries, result.described)
	return move
}

// seatPending gives pending pods the room that provisioning would, so that no move counts on it.
func (m *problem) seatPending() {
	start := m.mark()
	classes := m.admitPending()
	if len(classes) > 0 && !m.newScheduler(m.existing).absorbs(classes) {
		s := &search{problem: m, seat: func(classes []*class) { m.fillEach(m.existing, classes) }}
		for _, c := range s.solve(classes) {
			m.want(c, -c.pending)
		}
	}
	for _, d := range m.deal(start, m.waitingPods()) {
		d.node.riders = append(d.node.riders, d.riders...)
	}
}
