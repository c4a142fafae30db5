package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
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
	// after stands where the step ended.
	after *chooser
	// forced says why the step deleted nodes in no move.
	forced map[string]model.Cause
}

// Prospect is what lies ahead of one node.
type Prospect struct {
	// Cause is why the node goes, or would.
	Cause eligibility.Cause
	// Blockers is empty for a node that goes.
	Blockers []*eligibility.Blocker
	// Move removes the node. With blockers it is what would happen without them, and may be nil.
	Move *model.Move
	// Forced is set instead of the others for a node that is deleted whatever the budgets say.
	Forced *model.Cause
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

// WithMoves returns the snapshot with the nodes leaving that a move has marked.
func WithMoves(snapshot *model.Snapshot) *model.Snapshot {
	c := cycle.New(snapshot, cycle.Settings{}, nil)
	for i := range c.Nodes {
		if node := &c.Nodes[i]; node.Is(v1.ConditionDisruptionReason) {
			c.MarkRemoving(node)
		}
	}
	return c.Snapshot
}

// NewForecast makes the choices of a step whose provisioning has been done, and which came to the plan.
func NewForecast(c *cycle.Cycle, m *Memory, p *provisioning.Memory, plan model.Plan) *Forecast {
	m.forget(c)
	m.Rollouts.Update(c)
	f := &Forecast{Plan: plan, chooser: (&step{Cycle: c, memory: m, provisioning: p, report: &Report{}}).newChooser()}
	s := f.fork()
	Step(s.Cycle, s.memory, s.provisioning, s.report, false)
	f.next = &sweep{moves: map[string]*Move{}, kept: s.report.Blockers}
	for _, move := range s.report.Started {
		f.next.add(move.Move, move.Cause)
	}
	f.after, f.forced = s.newChooser(), map[string]model.Cause{}
	s.memory.Rollouts.Step(s.Cycle)
	// Of two deletions of one node, the first gives the cause.
	for _, task := range slices.Backward(slices.Concat(c.Tasks, s.Tasks)) {
		for _, next := range task.Actions {
			if deletion, deletes := next.(action.DeleteClaims); deletes {
				maps.Copy(f.forced, deletion.Causes)
			}
		}
	}
	for _, event := range s.Events {
		if pool, is := event.Object.(*v1.NodePool); is && event.Reason == "DisruptionBlocked" {
			f.after.poolBlockers[pool.Name] = event.Message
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

// sweep is one pass over the methods. Its saving is that of emptiness and consolidation.
type sweep struct {
	moves  map[string]*Move
	kept   map[string]*eligibility.Blocker
	saving float64
}

func (s *sweep) add(m model.Move, cause eligibility.Cause) {
	if cause.Consolidates() {
		s.saving += m.HourlySaving + m.LaterSaving
	}
	for _, name := range m.Remove {
		s.moves[name] = &Move{Move: m, Cause: cause}
	}
}

// moveOf returns nil for a node that stays.
func (s *sweep) moveOf(name string) *model.Move {
	if move := s.moves[name]; move != nil {
		return &move.Move
	}
	return nil
}

// sweep disregards budgets, and the blockers of the waived nodes.
func (f *Forecast) sweep(waived sets.Set[string]) *sweep {
	result := &sweep{moves: map[string]*Move{}}
	s := f.fork()
	c := s.newChooser()
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if eligibility.IsEmpty(node) && !f.chooser.wanted().Has(node.Name) && (waived.Has(node.Name) || c.blocker(node, eligibility.Empty) == nil) {
			price, _ := model.MarginalPrice(c.Snapshot, node)
			result.add(model.Move{Remove: []string{node.Name}, HourlySaving: price}, eligibility.Empty)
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
		result.add(move, eligibility.Underutilized)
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

// Glance says whether the named node goes, cheaply enough to be asked of every node.
func (f *Forecast) Glance(name string) Prospect {
	c, node := f.chooser, f.chooser.Node(name)
	if cause, forced := f.forced[name]; forced {
		return Prospect{Forced: &cause}
	}
	if move := f.next.moves[name]; move != nil {
		return Prospect{Cause: move.Cause, Move: f.priced(move)}
	}
	p := Prospect{Cause: savingCause(node)}
	if c.rules.GoesWithPool(node) {
		p.Cause = eligibility.PoolRemoved
	}
	if blocker := cmp.Or(awaitsSuccessor(node), c.rules.Node(node, p.Cause)); outOfReach(blocker) {
		p.Blockers = []*eligibility.Blocker{blocker}
		if blocker.Code == eligibility.ReasonRemoving {
			p.Blockers = append(p.Blockers, f.podBlockers(node, p.Cause)...)
		}
		return p
	}
	if s, due := c.staleness(node); due {
		return Prospect{Cause: s.cause, Blockers: f.delayers(node, s.cause)}
	}
	p.Blockers = f.keepers(node, p.Cause)
	return p
}

// priced gives a replacement the saving that it has, although it was not chosen for that.
func (f *Forecast) priced(move *Move) *model.Move {
	priced := move.Move
	if !move.Cause.Consolidates() {
		priced.HourlySaving = -priced.Plan.HourlyCost()
		for _, name := range move.Remove {
			price, _ := model.MarginalPrice(f.chooser.Snapshot, f.chooser.Node(name))
			priced.HourlySaving += price
		}
	}
	return &priced
}

// delayers says why a stale node is in no move.
func (f *Forecast) delayers(node *model.Node, cause eligibility.Cause) []*eligibility.Blocker {
	pool := eligibility.PoolName(node)
	paces := func(c *chooser) (blockers []*eligibility.Blocker) {
		if blocker := c.rules.Allowance(pool, cause).Blocker; blocker != nil {
			blockers = append(blockers, blocker)
		}
		if _, blocker := c.memory.Rollouts.Allowance(pool); blocker != nil && cause != eligibility.Unhealthy {
			blockers = append(blockers, blocker)
		}
		return blockers
	}
	if blockers := append(f.blockers(node, cause), paces(f.chooser)...); len(blockers) > 0 {
		return blockers
	}
	switch kept := f.after.report.delays[node.Name]; {
	case kept != nil && kept.Code == reasonBackoff:
		return []*eligibility.Blocker{block(reasonNoReplacement, time.Time{}, kept.Message)}
	case kept != nil:
		return []*eligibility.Blocker{kept}
	}
	// The moves that come first may have used up what the pool allows.
	if blockers := paces(f.after); len(blockers) > 0 {
		return blockers
	}
	if reason := f.after.poolBlockers[pool]; reason != "" {
		return []*eligibility.Blocker{block(reasonNoReplacement, time.Time{}, reason)}
	}
	return []*eligibility.Blocker{block(reasonNoReplacement, time.Time{}, "no replacement can begin yet")}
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
		fmt.Sprintf("the budgets of pool %s allow %d more nodes to be disrupted now, and other nodes come first", pool, allowance.Nodes)))}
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
	case len(p.Blockers) == 0, outOfReach(p.Blockers[0]):
	case !p.Cause.Consolidates():
		f.planReplacement(node, &p)
	case f.waivable(node):
		p.Move = f.sweep(sets.New(name)).moveOf(name)
	case p.Blockers[0].Code == model.ReasonBudget, p.Blockers[0].Code == eligibility.ReasonInvalidPolicy:
		p.Move = f.sweep(sets.New[string]()).moveOf(name)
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
	if len(c.moves) > 0 {
		p.Move = f.priced(c.moves[0])
		return
	}
	p.Blockers = slices.DeleteFunc(p.Blockers, func(blocker *eligibility.Blocker) bool { return blocker.Code == reasonNoReplacement })
	switch {
	case reason != "":
		p.Blockers = append(p.Blockers, block(reasonNoReplacement, time.Time{}, reason))
	case p.Cause == eligibility.PoolRemoved:
		p.Blockers = append(p.Blockers, block(reasonNoReplacement, c.Wake, "its pods have no other place, and a pool for them may still appear"))
	default:
		p.Blockers = append(p.Blockers, block(reasonNoReplacement, time.Time{}, "the pool must first reach its number of replicas"))
	}
}
