package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/provisioning"
	"joiner.dev/joiner/internal/engine/solver"
)

// Reasons that the controller acts on without reporting them.
const (
	reasonBuffer        model.ReasonCode = "HeldForBuffer"
	reasonNoReplacement model.ReasonCode = "NoReplacement"
)

// Forecast explains a step that was made with Settings.Immediate, and tries what it would have decided with fewer
// blockers. It is not safe for concurrent use.
type Forecast struct {
	// Plan is the step's, for the snapshot's pending pods.
	Plan model.Plan

	// chooser stands where the step stood before it chose moves.
	chooser *chooser
	next    *sweep
}

// Prospect is what lies ahead of one node.
type Prospect struct {
	// Cause is why the node goes, or would.
	Cause eligibility.Cause
	// Blockers is empty for a node that goes.
	Blockers []*eligibility.Blocker
	// Move removes the node. With blockers it is what would happen without them, and may be nil.
	Move *model.Move
}

// Savings are in dollars an hour. Each includes the one before.
type Savings struct {
	// Now is what the moves that may begin at once save.
	Now float64
	// BudgetsAside is what they would save if budgets let any number of nodes go.
	BudgetsAside float64
	// BlockersAside is what they would save if, besides, no annotation, PodDisruptionBudget, timer or policy kept a node.
	BlockersAside float64
}

// NewForecast makes the choices of a step whose provisioning has been done, and which came to the plan.
func NewForecast(c *cycle.Cycle, m *Memory, p *provisioning.Memory, plan model.Plan) *Forecast {
	m.Rollouts.Update(c)
	f := &Forecast{Plan: plan, chooser: (&step{Cycle: c, memory: m, provisioning: p, report: &Report{}}).newChooser()}
	s := f.fork()
	Step(s.Cycle, s.memory, s.provisioning, s.report, false)
	f.next = &sweep{moves: map[string]*model.Move{}, kept: s.report.Blockers}
	for _, move := range s.report.Started {
		if move.Cause.Consolidates() {
			f.next.add(move.Move)
		}
	}
	return f
}

// Rollout returns the pool's condition RolloutHealthy, or nil.
func (f *Forecast) Rollout(pool *v1.NodePool) *metav1.Condition {
	return f.chooser.memory.Rollouts.Condition(pool.Name, f.chooser.Class(pool.Spec.Template.Spec.NodeClassRef.Name))
}

// fork returns a step whose decisions change nothing in the forecast.
func (f *Forecast) fork() *step {
	s := &step{Cycle: f.chooser.Fork(), memory: f.chooser.memory.Clone(), provisioning: f.chooser.provisioning.Clone(), report: &Report{}}
	s.Backoff = s.Backoff.Clone()
	return s
}

// sweep is one pass of emptiness and consolidation.
type sweep struct {
	moves  map[string]*model.Move
	kept   map[string]*eligibility.Blocker
	saving float64
}

func (s *sweep) add(m model.Move) {
	s.saving += m.HourlySaving + m.LaterSaving
	for _, name := range m.Remove {
		s.moves[name] = &m
	}
}

// sweep disregards budgets, and the blockers of the waived nodes.
func (f *Forecast) sweep(waived sets.Set[string]) *sweep {
	result := &sweep{moves: map[string]*model.Move{}}
	s := f.fork()
	c := s.newChooser()
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if eligibility.IsEmpty(node) && !f.chooser.wanted().Has(node.Name) && (waived.Has(node.Name) || c.blocker(node, eligibility.Empty) == nil) {
			price, _ := model.NodePrice(c.Snapshot, node)
			result.add(model.Move{Remove: []string{node.Name}, HourlySaving: price})
		}
		node.Removing = node.Removing || result.moves[node.Name] != nil
	}
	c = s.newChooser()
	request := c.request()
	request.Stageable = nil
	for _, pool := range c.Pools {
		request.Allowance[pool.NodePool.Name] = eligibility.Unlimited
	}
	for _, name := range sets.List(waived) {
		if !eligibility.IsEmpty(c.Node(name)) {
			request.Candidates = append(request.Candidates, name)
		}
	}
	request.Surcharges = c.surcharges(request.Candidates)
	snapshot := c.destinations()
	c.noteOutages(snapshot)
	for _, move := range solver.Consolidate(snapshot, c.Settings.Solver, request).Moves {
		result.add(move)
	}
	return result
}

func savingCause(node *model.Node) eligibility.Cause {
	if eligibility.IsEmpty(node) {
		return eligibility.Empty
	}
	return eligibility.Underutilized
}

// waivable reports whether something that its owner can change, or that passes, keeps the node from being consolidated.
func (f *Forecast) waivable(node *model.Node) bool {
	blocker := f.chooser.rules.Node(node, savingCause(node))
	return blocker != nil && !outOfReach(blocker) && !hasDetached(node) && !f.chooser.Pool(eligibility.PoolName(node)).NodePool.IsStatic()
}

func outOfReach(blocker *eligibility.Blocker) bool {
	return blocker != nil && slices.Contains([]model.ReasonCode{eligibility.ReasonUnmanaged, eligibility.ReasonRemoving, eligibility.ReasonNotInitialized}, blocker.Code)
}

// Savings searches twice more.
func (f *Forecast) Savings() Savings {
	blocked := sets.New[string]()
	for i := range f.chooser.Nodes {
		if node := &f.chooser.Nodes[i]; f.waivable(node) {
			blocked.Insert(node.Name)
		}
	}
	s := Savings{Now: f.next.saving}
	// A search with more freedom may still find less, and could always do what the stricter one did.
	s.BudgetsAside = max(s.Now, f.sweep(sets.New[string]()).saving)
	if s.BlockersAside = s.BudgetsAside; len(blocked) > 0 {
		s.BlockersAside = max(s.BudgetsAside, f.sweep(blocked).saving)
	}
	return s
}

// Glance says whether the named node goes, cheaply enough to be asked of every node. It plans no replacement, and so
// does not learn that there is none.
func (f *Forecast) Glance(name string) Prospect {
	c, node := f.chooser, f.chooser.Node(name)
	p := Prospect{Cause: savingCause(node)}
	if c.rules.GoesWithPool(node) {
		p.Cause = eligibility.PoolDeleted
	}
	if blocker := cmp.Or(awaitsSuccessor(node), c.rules.Node(node, p.Cause)); outOfReach(blocker) {
		p.Blockers = []*eligibility.Blocker{blocker}
		if blocker.Code == eligibility.ReasonRemoving {
			p.Blockers = append(p.Blockers, f.podBlockers(node, p.Cause)...)
		}
		return p
	}
	saver := f.next.moves[name]
	if s, due := f.chooser.staleness(node); due && (saver == nil || p.Cause != eligibility.Empty) {
		replaced := Prospect{Cause: s.cause, Blockers: f.blockers(node, s.cause)}
		if allowance := c.rules.Allowance(eligibility.PoolName(node), s.cause); allowance.Blocker != nil {
			replaced.Blockers = append(replaced.Blockers, allowance.Blocker)
		}
		if _, blocker := c.memory.Rollouts.Allowance(eligibility.PoolName(node)); blocker != nil && s.cause != eligibility.Unhealthy {
			replaced.Blockers = append(replaced.Blockers, blocker)
		}
		if len(replaced.Blockers) == 0 || saver == nil {
			return replaced
		}
	}
	if p.Move = saver; saver == nil {
		p.Blockers = f.keepers(node, p.Cause)
	}
	return p
}

// keepers says why a node that is not stale is in no move.
func (f *Forecast) keepers(node *model.Node, cause eligibility.Cause) []*eligibility.Blocker {
	blockers, pool := f.blockers(node, cause), eligibility.PoolName(node)
	allowance := f.chooser.rules.Allowance(pool, cause)
	kept, tried := f.next.kept[node.Name]
	switch {
	case len(blockers) > 0 && allowance.Limit == 0:
		return append(blockers, allowance.Blocker)
	case len(blockers) > 0:
		return blockers
	case cause == eligibility.Empty && f.chooser.wanted().Has(node.Name):
		return []*eligibility.Blocker{block(reasonBuffer, time.Time{}, "the node holds room for a CapacityBuffer; shrink the buffer to let it go")}
	case tried && (kept.Code != model.ReasonBudget || allowance.Blocker == nil):
		return []*eligibility.Blocker{kept}
	}
	_, rolling := f.chooser.memory.Rollouts.Allowance(pool)
	return []*eligibility.Blocker{cmp.Or(allowance.Blocker, rolling, block(model.ReasonBudget, time.Time{},
		fmt.Sprintf("the budgets of pool %s let %d more go now, and other nodes come first", pool, allowance.Nodes)))}
}

// blockers lists what the controller, which stops at the first, would find one after another.
func (f *Forecast) blockers(node *model.Node, cause eligibility.Cause) []*eligibility.Blocker {
	rules := f.chooser.rules
	first := cmp.Or(rules.Node(node, cause), f.chooser.circumstances(node))
	if first == nil {
		return nil
	}
	if first.Code == reasonNominated {
		first.Until = time.Time{}
	}
	seen := sets.New[string]()
	return slices.DeleteFunc(append([]*eligibility.Blocker{first, rules.Protection(node, cause)}, f.podBlockers(node, cause)...), func(r *eligibility.Blocker) bool {
		if r == nil || seen.Has(r.Message) {
			return true
		}
		seen.Insert(r.Message)
		return false
	})
}

func (f *Forecast) podBlockers(node *model.Node, cause eligibility.Cause) (blockers []*eligibility.Blocker) {
	for _, pod := range node.Pods {
		if f.chooser.rules.Protection(&model.Node{Claim: node.Claim, Pods: []*corev1.Pod{pod}}, cause) != nil {
			blockers = append(blockers, eligibility.DoNotDisrupt(pod, f.chooser.Now), f.chooser.rules.PDBBlocks(pod, cause))
		}
	}
	return slices.DeleteFunc(blockers, func(r *eligibility.Blocker) bool { return r == nil })
}

// Examine is Glance with the node's replacement planned, and with the move that its blockers prevent.
func (f *Forecast) Examine(name string) Prospect {
	p, node := f.Glance(name), f.chooser.Node(name)
	switch {
	case p.Move != nil, len(p.Blockers) > 0 && outOfReach(p.Blockers[0]):
	case !p.Cause.Consolidates():
		f.planReplacement(node, &p)
	case f.waivable(node):
		p.Move = f.sweep(sets.New(name)).moves[name]
	case p.Blockers[0].Code == model.ReasonBudget, p.Blockers[0].Code == eligibility.ReasonInvalidPolicy:
		p.Move = f.sweep(sets.New[string]()).moves[name]
	}
	return p
}

func (f *Forecast) planReplacement(node *model.Node, p *Prospect) {
	c := f.fork().newChooser()
	s, _ := f.chooser.staleness(node)
	if pool := c.Pool(eligibility.PoolName(node)); pool.NodePool.IsStatic() && !v1.IsLeaving(pool.NodePool) {
		c.replaceStatic(pool, []stale{s}, 1)
	} else {
		c.repack(pool, []stale{s}, 1, 1)
	}
	reason := c.poolBlockers[eligibility.PoolName(node)]
	if blocker := c.report.Blockers[node.Name]; blocker != nil {
		reason = blocker.Message
	}
	switch {
	case len(c.moves) > 0:
		p.Move = &c.moves[0].Move
		price, _ := model.NodePrice(c.Snapshot, node)
		p.Move.HourlySaving = price - p.Move.Plan.HourlyCost()
	case reason != "":
		p.Blockers = append(p.Blockers, block(reasonNoReplacement, time.Time{}, reason))
	case p.Cause == eligibility.PoolDeleted:
		p.Blockers = append(p.Blockers, block(reasonNoReplacement, c.Wake, "its pods have no other place, and a pool for them may still appear"))
	default:
		p.Blockers = append(p.Blockers, block(reasonNoReplacement, time.Time{}, "the pool must first reach its number of replicas"))
	}
}
