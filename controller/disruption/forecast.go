package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/internal/settings"
)

// Reasons that the controller acts on without reporting them.
const (
	reasonBuffer        model.ReasonCode = "HeldForBuffer"
	reasonNoReplacement model.ReasonCode = "NoReplacement"
)

// Forecast is what a leader with no past would decide about a snapshot. It is not safe for concurrent use.
type Forecast struct {
	// Plan is the provisioner's, for the snapshot's pending pods.
	Plan model.Plan

	chooser *chooser
	pdbs    *eligibility.PDBs
	next    *sweep
}

// Prospect is what lies ahead of one node.
type Prospect struct {
	// Method is the ground on which the node goes, or would.
	Method eligibility.Method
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

// NewForecast leaves the snapshot as it is.
func NewForecast(snapshot *model.Snapshot, pdbs []*policyv1.PodDisruptionBudget, s *settings.Settings, now time.Time) *Forecast {
	f := &Forecast{Plan: solver.Provision(snapshot, s.Engine), pdbs: eligibility.NewPDBs(pdbs)}
	nominated := map[string]time.Time{}
	v := (&view{snapshot: snapshot, pdbs: pdbs, now: now, settings: s, nominatedUntil: func(node string) time.Time { return nominated[node] }}).clone()
	v.snapshot.Hints = map[types.NamespacedName]model.Hint{}
	for _, placement := range f.Plan.Placements {
		pod := placement.Pod
		v.snapshot.Hints[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = model.Hint{Node: placement.Node}
		if !model.Virtual(pod) {
			nominated[placement.Node] = now.Add(calm)
		}
	}
	f.chooser = freshChooser(v)
	return f
}

func freshChooser(v *view) *chooser { return newChooser(v, newMemory(time.Time{})) }

// sweep is one pass of emptiness and consolidation.
type sweep struct {
	moves  map[string]*model.Move
	kept   map[string]model.Reason
	saving float64
}

func (s *sweep) add(m model.Move) {
	s.saving += m.HourlySaving + m.LaterSaving
	for _, name := range m.Remove {
		s.moves[name] = &m
	}
}

// sweep keeps every rule when waived is nil. Otherwise it disregards budgets, and the blockers of the waived nodes.
func (f *Forecast) sweep(waived sets.Set[string]) *sweep {
	result := &sweep{moves: map[string]*model.Move{}, kept: map[string]model.Reason{}}
	c := freshChooser(f.chooser.clone())
	if waived == nil {
		c.empty()
		for _, m := range c.moves {
			result.add(m.Move)
		}
	}
	for i := range c.snapshot.Nodes {
		node := &c.snapshot.Nodes[i]
		if waived != nil && eligibility.IsEmpty(node) && !f.chooser.wanted().Has(node.Name) && (waived.Has(node.Name) || c.refusal(node, eligibility.Empty) == nil) {
			price, _ := model.NodePrice(c.snapshot, node)
			result.add(model.Move{Remove: []string{node.Name}, HourlySaving: price})
		}
		node.Removing = node.Removing || result.moves[node.Name] != nil
	}

	c = freshChooser(c.view)
	request := c.request()
	if waived != nil {
		request.Stageable = nil
		for _, pool := range c.snapshot.Pools {
			request.Allowance[pool.NodePool.Name] = eligibility.Unlimited
		}
		for _, name := range sets.List(waived) {
			if !eligibility.IsEmpty(c.node(name)) {
				request.Candidates = append(request.Candidates, name)
			}
		}
	}
	found := solver.Consolidate(c.destinations().snapshot, c.settings.Engine, request)
	for _, m := range found.Moves {
		result.add(m)
	}
	// A PodDisruptionBudget may spare each of several nodes but not all, which only these events tell.
	for _, event := range c.events {
		if claim, ok := event.Object.(*v1.NodeClaim); ok && event.Reason == "DisruptionBlocked" {
			result.kept[claim.Name] = model.Reason{Code: eligibility.ReasonPDB, Message: event.Message}
		}
	}
	maps.Copy(result.kept, found.Kept)
	return result
}

func (f *Forecast) nextSweep() *sweep {
	if f.next == nil {
		f.next = f.sweep(nil)
	}
	return f.next
}

func savingMethod(node *model.Node) eligibility.Method {
	if eligibility.IsEmpty(node) {
		return eligibility.Empty
	}
	return eligibility.Underutilized
}

// waivable reports whether something that its owner can change, or that passes, keeps the node from being consolidated.
func (f *Forecast) waivable(node *model.Node) bool {
	blocker := f.chooser.rules.Node(node, savingMethod(node))
	return blocker != nil && !outOfReach(blocker) && !f.chooser.pool(eligibility.PoolName(node)).NodePool.IsStatic()
}

func outOfReach(blocker *eligibility.Blocker) bool {
	return blocker != nil && slices.Contains([]model.ReasonCode{eligibility.ReasonUnmanaged, eligibility.ReasonRemoving, eligibility.ReasonNotInitialized}, blocker.Code)
}

// Savings searches three times.
func (f *Forecast) Savings() Savings {
	blocked := sets.New[string]()
	for i := range f.chooser.snapshot.Nodes {
		if node := &f.chooser.snapshot.Nodes[i]; f.waivable(node) {
			blocked.Insert(node.Name)
		}
	}
	s := Savings{Now: f.nextSweep().saving}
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
	c, node := f.chooser, f.chooser.node(name)
	p := Prospect{Method: savingMethod(node)}
	if c.rules.GoesWithPool(node) {
		p.Method = eligibility.PoolDeleted
	}
	if blocker := c.rules.Node(node, p.Method); outOfReach(blocker) {
		p.Blockers = []*eligibility.Blocker{blocker}
		if blocker.Code == eligibility.ReasonRemoving {
			p.Blockers = append(p.Blockers, f.podBlockers(node, p.Method)...)
		}
		return p
	}
	saver := f.nextSweep().moves[name]
	if s, due := f.staleness(node); due && (saver == nil || p.Method != eligibility.Empty) {
		replaced := Prospect{Method: s.method, Blockers: f.blockers(node, s.method)}
		if allowance := c.rules.Allowance(eligibility.PoolName(node), s.method); allowance.Blocker != nil {
			replaced.Blockers = append(replaced.Blockers, allowance.Blocker)
		}
		if len(replaced.Blockers) == 0 || saver == nil {
			return replaced
		}
	}
	if p.Move = saver; saver == nil {
		p.Blockers = f.keepers(node, p.Method)
	}
	return p
}

// staleness does not wait for a mark of drift to settle.
func (f *Forecast) staleness(node *model.Node) (stale, bool) {
	if is(node, v1.ConditionDrifted) && !f.chooser.rules.GoesWithPool(node) {
		return stale{Node: node, method: eligibility.Drifted, idle: len(movablePods(node)) == 0 && !f.chooser.wanted().Has(node.Name)}, true
	}
	return f.chooser.staleness(node)
}

// keepers says why a node that is not stale is in no move.
func (f *Forecast) keepers(node *model.Node, method eligibility.Method) []*eligibility.Blocker {
	blockers, pool := f.blockers(node, method), eligibility.PoolName(node)
	allowance := f.chooser.rules.Allowance(pool, method)
	kept, tried := f.nextSweep().kept[node.Name]
	switch {
	case len(blockers) > 0 && allowance.Limit == 0:
		return append(blockers, allowance.Blocker)
	case len(blockers) > 0:
		return blockers
	case method == eligibility.Empty && f.chooser.wanted().Has(node.Name):
		return []*eligibility.Blocker{refuse(reasonBuffer, time.Time{}, "the node holds room for a CapacityBuffer; shrink the buffer to let it go")}
	case tried && (kept.Code != model.ReasonBudget || allowance.Blocker == nil):
		return []*eligibility.Blocker{{Reason: kept}}
	}
	return []*eligibility.Blocker{cmp.Or(allowance.Blocker, refuse(model.ReasonBudget, time.Time{},
		fmt.Sprintf("the budgets of pool %s let %d more go now, and other nodes come first", pool, allowance.Nodes)))}
}

// blockers lists what the controller, which stops at the first, would find one after another.
func (f *Forecast) blockers(node *model.Node, method eligibility.Method) []*eligibility.Blocker {
	rules := f.chooser.rules
	first := cmp.Or(rules.Node(node, method), f.chooser.circumstances(node))
	if first == nil {
		return nil
	}
	if first.Code == reasonNominated {
		first.Until = time.Time{}
	}
	seen := sets.New[string]()
	return slices.DeleteFunc(append([]*eligibility.Blocker{first, rules.Protection(node, method)}, f.podBlockers(node, method)...), func(r *eligibility.Blocker) bool {
		if r == nil || seen.Has(r.Message) {
			return true
		}
		seen.Insert(r.Message)
		return false
	})
}

func (f *Forecast) podBlockers(node *model.Node, method eligibility.Method) (blockers []*eligibility.Blocker) {
	for _, pod := range node.Pods {
		if f.chooser.rules.Protection(&model.Node{Claim: node.Claim, Pods: []*corev1.Pod{pod}}, method) != nil {
			blockers = append(blockers, eligibility.DoNotDisrupt(pod, f.chooser.now), f.pdbs.Blocks(pod))
		}
	}
	return slices.DeleteFunc(blockers, func(r *eligibility.Blocker) bool { return r == nil })
}

// Examine is Glance with the node's replacement planned, and with the move that its blockers prevent.
func (f *Forecast) Examine(name string) Prospect {
	p, node := f.Glance(name), f.chooser.node(name)
	switch {
	case p.Move != nil, len(p.Blockers) > 0 && outOfReach(p.Blockers[0]):
	case !p.Method.Consolidates():
		f.planReplacement(node, &p)
	case f.waivable(node):
		p.Move = f.sweep(sets.New(name)).moves[name]
	case p.Blockers[0].Code == model.ReasonBudget, p.Blockers[0].Code == eligibility.ReasonInvalidPolicy:
		p.Move = f.sweep(sets.New[string]()).moves[name]
	}
	return p
}

func (f *Forecast) planReplacement(node *model.Node, p *Prospect) {
	c := freshChooser(f.chooser.view)
	s, _ := f.staleness(node)
	if pool := c.pool(eligibility.PoolName(node)); pool.NodePool.IsStatic() && !v1.IsLeaving(pool.NodePool) {
		c.replaceStatic(pool, []stale{s}, 1)
	} else {
		c.repack(pool, []stale{s}, 1)
	}
	switch {
	case len(c.moves) > 0:
		p.Move = &c.moves[0].Move
		price, _ := model.NodePrice(c.snapshot, node)
		p.Move.HourlySaving = price - p.Move.Plan.HourlyCost()
	case len(c.events) > 0:
		p.Blockers = append(p.Blockers, refuse(reasonNoReplacement, time.Time{}, c.events[0].Message))
	case p.Method == eligibility.PoolDeleted:
		p.Blockers = append(p.Blockers, refuse(reasonNoReplacement, c.wake, "its pods have no other place, and a pool for them may still appear"))
	default:
		p.Blockers = append(p.Blockers, refuse(reasonNoReplacement, time.Time{}, "the pool must first reach its number of replicas"))
	}
}
