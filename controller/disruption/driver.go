package disruption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// movePoll is the pace of rounds while moves are under way.
	movePoll = time.Second
	// choosingTime ends a round that keeps finding moves, so that those begun are not left waiting.
	choosingTime = 10 * time.Second
)

var retiringTaint = corev1.Taint{Key: model.RetiringTaintKey, Effect: corev1.TaintEffectPreferNoSchedule}

// errWanted calls off a move because the provisioner has just planned pods on one of its nodes.
var errWanted = errors.New("pods have just been planned on the node")

// world is everything that the driver reads and changes. Any call may fail, or be its last.
type world interface {
	now() time.Time
	look() *view
	// lookLive is look with what bears on removing the named nodes read from the API server: their pods,
	// claims and Nodes, their pools, which of those pools' claims are deleted, and the PDBs.
	lookLive(ctx context.Context, nodes []string) (*view, error)
	// cordon taints the nodes and marks their claims. release undoes it for those not deleted.
	cordon(ctx context.Context, nodes []*model.Node, method eligibility.Method) error
	release(ctx context.Context, nodes []*model.Node) error
	// begin has the move's nodes treated as leaving and creates its replacements. It returns the names
	// of those that it created, even with an error.
	begin(ctx context.Context, m *move) ([]string, error)
	// end undoes what begin told the provisioner.
	end(m *move)
	// retire sets the soft taint on the nodes, or clears it.
	retire(ctx context.Context, nodes []*model.Node, retiring bool) error
	// record stores a pool's recent disruptions.
	record(ctx context.Context, pool *v1.NodePool, recent string) error
	// remove deletes the nodes' claims, counting them under the reason.
	remove(ctx context.Context, nodes []*model.Node, reason string) error
}

// driver carries out what choose, review and judge decide.
type driver struct {
	world  world
	memory *memory
	report reporter
	// pressing is that of the last choice.
	pressing time.Time
}

// round does all that can be done now. It returns when time alone will next call for a round.
func (d *driver) round(ctx context.Context) (time.Time, error) {
	v := d.world.look()
	d.memory.forget(v)
	if v.settings.Observe {
		return d.observe(ctx, v), nil
	}
	changed, err := d.advance(ctx, v)
	errs := []error{err}
	if changed {
		v = d.world.look()
	}
	wake := v.now.Add(restFor)
	for start := v.now; ; v = d.world.look() {
		c := d.report.timed(func() choice { return choose(v, d.memory) })
		d.report.chose(c)
		d.pressing = c.pressing
		if len(c.moves) == 0 {
			wake = eligibility.Earliest(wake, c.wake)
			errs = append(errs, d.tidy(ctx, v, c.retiring))
			break
		}
		if err := d.beginAll(ctx, v, c.moves); err != nil || v.now.Sub(start) > choosingTime {
			errs = append(errs, err)
			wake = v.now
			break
		}
	}
	d.report.allowances(v)
	// A drain may take hours, and its end is a change that brings a round by itself.
	timed := slices.ContainsFunc(d.memory.moves, func(m *move) bool { return m.waiting() || !m.drained.IsZero() })
	if err = errors.Join(errs...); err != nil || timed {
		wake = eligibility.Earliest(wake, v.now.Add(movePoll))
	}
	return wake, err
}

// observe reports what would be done, and then passes over those nodes for a while so that the next
// round reports what would follow.
func (d *driver) observe(ctx context.Context, v *view) time.Time {
	c := d.report.timed(func() choice { return choose(v, d.memory) })
	d.report.chose(c)
	d.report.allowances(v)
	for _, m := range c.moves {
		d.report.decided(ctx, v, m)
		for _, node := range v.staying(m) {
			generation := v.pool(eligibility.PoolName(node)).NodePool.Generation
			d.memory.failedNodes.strike(node.Name, generation, v.now, restFor, restFor, "the node would have been removed, but the controller only observes")
		}
		c.wake = v.now.Add(searchPause)
	}
	return eligibility.Earliest(c.wake, v.now.Add(restFor))
}

// beginAll stops at the first failure, since each move was planned on what the earlier ones leave.
func (d *driver) beginAll(ctx context.Context, v *view, moves []*move) error {
	for _, m := range moves {
		why := verdict{outcome: rejected}
		err := d.world.cordon(ctx, v.staying(m), m.method)
		if err == nil {
			if m.replacements, err = d.world.begin(ctx, m); !errors.Is(err, errWanted) {
				why.outcome = unlaunched
			}
		}
		if err != nil {
			why.reason = err.Error()
			if errors.Is(err, errWanted) {
				return d.abandon(ctx, v, m, why)
			}
			return errors.Join(fmt.Errorf("beginning to remove %v: %w", m.Remove, err), d.abandon(ctx, d.world.look(), m, why))
		}
		// The wait for the taint runs from when it was written, however long the choice took.
		m.started = d.world.now()
		d.memory.moves = append(d.memory.moves, m)
		d.report.decided(ctx, v, m)
	}
	return nil
}

// advance takes the moves under way a step further, and reports whether it changed anything.
func (d *driver) advance(ctx context.Context, v *view) (changed bool, err error) {
	for _, m := range slices.Clone(d.memory.moves) {
		if m.waiting() {
			continue
		}
		if result := d.memory.judge(v, m); result != nil {
			d.world.end(m)
			d.report.judged(ctx, v, m, result)
			changed = true
		}
	}
	waiting := d.memory.waiting()
	if len(waiting) == 0 {
		return changed, nil
	}
	ready, err := d.sift(ctx, v, waiting)
	changed = changed || len(d.memory.waiting()) < len(waiting)
	if len(ready) == 0 {
		return changed, err
	}
	var names []string
	for _, m := range ready {
		names = append(names, m.Remove...)
	}
	live, liveErr := d.world.lookLive(ctx, names)
	if liveErr != nil {
		return changed, errors.Join(err, liveErr)
	}
	ready, liveErr = d.sift(ctx, live, ready)
	return true, errors.Join(err, liveErr, d.commit(ctx, live, ready))
}

// sift returns the moves that may proceed, and abandons those that never will.
func (d *driver) sift(ctx context.Context, v *view, moves []*move) (ready []*move, err error) {
	for i, why := range review(v, d.memory, moves) {
		switch m := moves[i]; why.outcome {
		case proceed:
			ready = append(ready, m)
		case pending:
			d.report.waiting(v, m)
		case blocked:
			if m.blocked.IsZero() {
				m.blocked = v.now
			}
			d.report.blocked(v, m, why)
		case rejected, unlaunched:
			err = errors.Join(err, d.abandon(ctx, v, m, why))
		}
	}
	return ready, err
}

// commit deletes the moves' nodes. What counts against an hourly limit is stored first, so that a
// crash can only overstate it. A write that fails holds up no move but its own.
func (d *driver) commit(ctx context.Context, v *view, moves []*move) error {
	counts := map[string]int{}
	for _, m := range moves {
		for _, node := range v.staying(m) {
			counts[eligibility.PoolName(node)]++
		}
	}
	unrecorded := map[string]error{}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		pool := v.pool(name).NodePool
		if recent := eligibility.PolicyOf(pool).Record(counts[name], v.now); recent != "" {
			if err := d.world.record(ctx, pool, recent); err != nil {
				unrecorded[name] = fmt.Errorf("recording the disruptions of pool %s: %w", name, err)
			}
		}
	}
	replicas := v.replicas()
	var errs []error
	for _, m := range moves {
		var err error
		for _, node := range v.staying(m) {
			err = cmp.Or(err, unrecorded[eligibility.PoolName(node)])
		}
		if err == nil {
			err = d.world.remove(ctx, v.staying(m), removalReasons[m.method])
		}
		if err == nil {
			d.memory.commit(v, m, replicas)
			d.report.committed(v, m)
			continue
		}
		// The move still waits, and what is left of it is reviewed again.
		errs = append(errs, err)
		if m.blocked = cmp.Or(m.blocked, v.now); v.now.Sub(m.blocked) >= blockedPatience {
			errs = append(errs, d.abandon(ctx, v, m, verdict{rejected, err.Error()}))
		}
	}
	return errors.Join(errs...)
}

var removalReasons = map[eligibility.Method]string{
	eligibility.Empty:         "empty",
	eligibility.Underutilized: "underutilized",
	eligibility.Drifted:       "drifted",
	eligibility.Expiring:      "expired",
	eligibility.PoolDeleted:   "nodepool_deleted",
}

// abandon gives the move's nodes back. Replacements that have not come up are deleted; those that
// have may already run pods, and are left to the ordinary methods.
func (d *driver) abandon(ctx context.Context, v *view, m *move, why verdict) error {
	d.memory.giveUp(v, m, why)
	d.world.end(m)
	d.report.abandoned(ctx, v, m, why)
	var unused []*model.Node
	for _, name := range m.replacements {
		if node := v.node(name); !deleted(node) && !is(node, v1.ConditionInitialized) && !is(node, v1.ConditionRegistered) {
			unused = append(unused, node)
		}
	}
	return errors.Join(d.world.release(ctx, v.staying(m)), d.world.remove(ctx, unused, "abandoned"))
}

// tidy brings taints into line with memory: it frees the nodes of moves that nobody is making, as
// after a restart, and keeps the soft taint on exactly the retiring nodes.
func (d *driver) tidy(ctx context.Context, v *view, retiring sets.Set[string]) error {
	moving := sets.New[string]()
	for _, m := range d.memory.moves {
		moving.Insert(m.Remove...)
	}
	var strays, retire, restore []*model.Node
	for i := range v.snapshot.Nodes {
		node := &v.snapshot.Nodes[i]
		if deleted(node) || node.Node == nil || moving.Has(node.Name) {
			continue
		}
		if machine.HasTaint(node.Node, v1.DisruptedTaint()) || condition.Get(node.Claim, v1.ConditionDisruptionReason) != nil {
			strays = append(strays, node)
		}
		switch has, wants := machine.HasTaint(node.Node, retiringTaint), retiring.Has(node.Name); {
		case wants && !has:
			retire = append(retire, node)
		case has && !wants:
			restore = append(restore, node)
		}
	}
	return errors.Join(d.world.release(ctx, strays), d.world.retire(ctx, retire, true), d.world.retire(ctx, restore, false))
}
