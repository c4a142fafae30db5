package solver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// styles are tried in order for as long as the allowance of work lasts.
var styles = []style{
	{sharpness: 8, trials: 12, evenness: 1.3},
	{sharpness: 4, trials: 40},
	{sharpness: 16, trials: 40, evenness: 1},
	{sharpness: 16, trials: 12},
	{sharpness: 4, trials: 12, evenness: 1},
	{sharpness: 8, trials: 40, evenness: 2},
	{sharpness: 32, trials: 40, evenness: 1.3},
	{sharpness: 2, trials: 40, evenness: 0.8},
	{sharpness: 8, trials: 40, fewest: true},
	{sharpness: 8, trials: 40, detour: 1},
	{sharpness: 4, trials: 40, detour: 2},
	{sharpness: 8, trials: 40, detour: 3},
	{sharpness: 4, trials: 40, detour: 4},
	{sharpness: 8, trials: 40, detour: 5},
	{sharpness: 4, trials: 40, detour: 6},
}

// A further style starts only while the work done is below baseWork plus workPerPod for each pod.
const (
	baseWork   = 80_000
	workPerPod = 10
)

// maxEmulated is the most pending pods for which a plan first asks whether kube-scheduler would
// find room for them all by itself.
const maxEmulated = 2000

// Provision places the snapshot's pending pods on its nodes and on the cheapest new nodes it can find.
func Provision(s *model.Snapshot, settings model.Settings) model.Plan {
	if len(s.Pending) == 0 {
		return model.Plan{}
	}
	m := newProblem(s, settings, nil)
	classes := m.admitPending()
	m.search(classes)
	m.cushion(0)

	var plan model.Plan
	hand := m.waitingPods()
	m.report(&plan, m.deal(0, hand), nil)
	for _, c := range m.cohorts {
		if left := hand[c]; len(left) > 0 {
			reason := m.diagnose(c)
			for _, pod := range left {
				plan.Unschedulable = append(plan.Unschedulable, model.Unschedulable{pod, reason})
			}
		}
	}
	return plan
}

// admitPending puts pending pods where the last plan had them, and returns the classes of the rest.
func (m *problem) admitPending() []*class {
	byName := map[string]*node{}
	for _, n := range m.existing {
		byName[n.source.Name] = n
	}
	var admitted, hinted []*class
	var seats []step
	for _, c := range m.cohorts {
		if len(c.waiting) == 0 || c.template.refusal != nil {
			continue
		}
		admitted = append(admitted, c.strictest())
		before := len(seats)
		for _, pod := range c.waiting {
			if n := byName[m.snapshot.Hints[model.PodName(pod)].Node]; n != nil {
				seats = append(seats, step{placed, c.loosest(), n, 1})
			}
		}
		m.want(c.strictest(), len(c.waiting)-(len(seats)-before))
		if len(seats) > before {
			hinted = append(hinted, c.loosest())
			m.want(c.loosest(), len(seats)-before)
		}
	}
	s := &search{problem: m, start: m.mark()}
	s.onCredit(hinted, func() {
		for progress := true; progress; {
			progress = false
			for i := range seats {
				progress = s.attempt(&seats[i]) || progress
			}
		}
	})
	for _, c := range hinted {
		count := c.pending
		m.want(c, -count)
		m.want(c.strictest(), count)
	}
	return stillPending(admitted)
}

// search leaves the model in the state of the style that placed most pods for least money.
func (m *problem) search(classes []*class) {
	start, budget := m.mark(), m.work+baseWork+workPerPod*countPending(classes)
	var best []step
	var bestLeft int
	var bestCost float64
	try := func(how style, seat func([]*class)) {
		s := &search{problem: m, style: how, seat: seat, pools: m.usablePools()}
		left := countPending(s.solve(classes))
		cost := priceOf(m.openedSince(start))
		if best == nil || left < bestLeft || left == bestLeft && cost < bestCost*(1-tolerance) {
			best, bestLeft, bestCost = append([]step{}, m.since(start)...), left, cost
		}
		m.rollback(start)
	}
	settled := func() bool { return best != nil && bestLeft == 0 && bestCost == 0 }
	fill := func(classes []*class) { m.fillEach(m.existing, classes) }

	if len(m.existing) > 0 && countPending(classes) <= maxEmulated {
		emulator := m.newScheduler(m.existing)
		try(styles[0], func(classes []*class) { emulator.seat(classes, unlimited) })
	}
	for i, how := range styles {
		if settled() || i > 0 && m.work > budget {
			break
		}
		try(how, fill)
	}
	if bestLeft > 0 && slices.ContainsFunc(m.pools, func(p *pool) bool { return len(p.headroom) > 0 }) {
		try(style{sharpness: 8, trials: 12, fewest: true}, fill)
	}
	m.redo(best)
}

func priceOf(nodes []*node) float64 {
	var price float64
	for _, n := range nodes {
		price += n.offer.cost()
	}
	return price
}

// waitingPods returns each cohort's pending pods, oldest first, so that the youngest are left over.
func (m *problem) waitingPods() map[*cohort][]*corev1.Pod {
	hand := map[*cohort][]*corev1.Pod{}
	for _, c := range m.cohorts {
		if len(c.waiting) > 0 {
			hand[c] = slices.Clone(c.waiting)
			slices.SortStableFunc(hand[c], func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		}
	}
	return hand
}

// delivery is the pods that a node receives.
type delivery struct {
	node   *node
	riders []rider
}

// deal names the pods behind the placements since the mark, and takes them out of the hand. A pod
// stays on the node of its hint if that got any of its cohort.
func (m *problem) deal(from mark, hand map[*cohort][]*corev1.Pod) []*delivery {
	type seatKey struct {
		cohort *cohort
		node   *delivery
	}
	var deliveries []*delivery
	var order []seatKey
	byNode, byName, seats := map[*node]*delivery{}, map[string]*delivery{}, map[seatKey]int{}
	receive := func(n *node) *delivery {
		if byNode[n] == nil {
			byNode[n] = &delivery{node: n}
			deliveries = append(deliveries, byNode[n])
			if n.source != nil {
				byName[n.source.Name] = byNode[n]
			}
		}
		return byNode[n]
	}
	for _, n := range m.openedSince(from) {
		receive(n)
	}
	for _, s := range m.placedSince(from) {
		key := seatKey{s.class.cohort, receive(s.node)}
		if seats[key] == 0 {
			order = append(order, key)
		}
		seats[key] += s.count
	}
	hinted := map[*cohort]bool{}
	for _, key := range order {
		if c := key.cohort; len(m.snapshot.Hints) > 0 && !hinted[c] {
			hinted[c] = true
			hand[c] = slices.DeleteFunc(hand[c], func(pod *corev1.Pod) bool {
				seat := seatKey{c, byName[m.snapshot.Hints[model.PodName(pod)].Node]}
				if seats[seat] == 0 {
					return false
				}
				seats[seat]--
				seat.node.riders = append(seat.node.riders, rider{pod: pod, cohort: c})
				return true
			})
		}
		for _, pod := range hand[key.cohort][:seats[key]] {
			key.node.riders = append(key.node.riders, rider{pod: pod, cohort: key.cohort})
		}
		hand[key.cohort] = hand[key.cohort][seats[key]:]
	}
	return deliveries
}

// report writes the deliveries into the plan. New nodes that are not in described are described now.
func (m *problem) report(plan *model.Plan, deliveries []*delivery, described map[*node]*model.NewNode) {
	remaining := map[*pool]int{}
	for _, d := range deliveries {
		if d.node.offer != nil {
			remaining[d.node.pool]++
		}
	}
	for _, d := range deliveries {
		if d.node.offer == nil {
			for _, r := range d.riders {
				plan.Placements = append(plan.Placements, model.Placement{r.pod, d.node.source.Name})
			}
			continue
		}
		planned := described[d.node]
		if planned == nil {
			planned, _ = m.describe(d.node, leeway{sharers: remaining[d.node.pool], noSmaller: d.node.cushioned})
			remaining[d.node.pool]--
		}
		for _, r := range d.riders {
			planned.Pods = append(planned.Pods, r.pod)
		}
		plan.NewNodes = append(plan.NewNodes, planned)
	}
}
