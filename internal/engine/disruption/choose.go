package disruption

import (
	"cmp"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/rollout"
	"joiner.dev/joiner/internal/engine/solver"
)

// Reasons for keeping a node that only a running controller can know.
const (
	reasonNominated  model.ReasonCode = "PodsExpected"
	reasonZonalShift model.ReasonCode = "ZonalShift"
	reasonBackoff    model.ReasonCode = "BackingOff"
	reasonChurn      model.ReasonCode = "EvictedTooOften"
	reasonPaused     model.ReasonCode = "Paused"
)

// inheritedTimeout is how long a new leader waits for nodes that were booting when it took over. They
// may be the last leader's replacements, which it would otherwise launch a second time.
const inheritedTimeout = 5 * time.Minute

// A Method is one way to find nodes that should go.
type Method interface {
	// choose adds to c.moves the moves that may begin together. It asks c.blocker of each node, and c.allowance of each pool.
	choose(c *chooser)
	// obsolete says why a move that has yet to drain its nodes has lost its point, or returns "".
	obsolete(c *cycle.Cycle, move *Move) string
}

// methods are tried in this order. The first that finds moves ends the pass.
var methods = []Method{unhealthy{}, emptiness{sparesNew: true}, replacement{}, emptiness{}, consolidation{}}

// chooser is one pass over the methods.
type chooser struct {
	*step
	rules *eligibility.Rules
	moves []*Move
	// retiring are the nodes that should draw no new pods, because their turn to go is near. It is
	// complete only when there are no moves.
	retiring sets.Set[string]
	// urgentBy is when resting any longer would use up time that a node has to be replaced in.
	urgentBy time.Time
	// poolBlockers says why pools can replace no node.
	poolBlockers map[string]string
	// expecting are the nodes that moves under way will send pods to.
	expecting        sets.Set[string]
	successorsFailed bool
	// spared is set once emptiness has left a node for replacement to use.
	spared bool
	// settling are the pools whose drifted nodes wait for driftSettle.
	settling sets.Set[string]
	// wanted is wantedNodes, found on first use.
	wanted func() sets.Set[string]
	// refusedDaemons and nominated are by the name of a Node, and found on first use.
	refusedDaemons, nominated func() map[string][]*corev1.Pod
}

func (s *step) newChooser() *chooser {
	c := &chooser{step: s, rules: s.Rules(), retiring: sets.New[string](), expecting: sets.New[string](), settling: sets.New[string](), poolBlockers: map[string]string{}}
	c.wanted, c.successorsFailed = sync.OnceValue(c.wantedNodes), s.Backoff.Has(backoff.WorkloadSuccessor)
	c.refusedDaemons = sync.OnceValue(func() map[string][]*corev1.Pod { return refusedDaemons(s.Snapshot) })
	c.nominated = sync.OnceValue(func() map[string][]*corev1.Pod { return model.Nominated(s.Snapshot) })
	for _, move := range s.memory.moves {
		c.expecting.Insert(move.destinations()...)
	}
	if !s.report.Chose {
		s.report.Chose, s.report.Blockers, s.report.Eligible = true, map[string]*eligibility.Blocker{}, map[v1.DisruptionReason]int{}
		s.report.delays = map[string]*eligibility.Blocker{}
	}
	return c
}

// choose picks the next moves. It records in memory what it learns, but not the moves themselves.
func (s *step) choose() *chooser {
	c := s.newChooser()
	s.count(passWork)
	c.noteAllowances()
	for _, method := range methods {
		method.choose(c)
		for _, move := range c.moves {
			move.method = method
		}
		if len(c.moves) > 0 {
			return c
		}
	}
	c.reportMistakes()
	return c
}

func (c *chooser) noteAllowances() {
	c.report.Allowed = map[string]map[v1.DisruptionReason]int{}
	for _, pool := range c.Pools {
		allowed := map[v1.DisruptionReason]int{}
		for _, cause := range []eligibility.Cause{eligibility.Empty, eligibility.Underutilized, eligibility.Drifted, eligibility.Unhealthy} {
			allowed[cause.Reason()] = c.rules.Allowance(pool.NodePool.Name, cause).Limit
		}
		c.report.Allowed[pool.NodePool.Name] = allowed
	}
}

// blocker says why the node may not go for that cause, budgets aside, and reports it.
func (c *chooser) blocker(node *model.Node, cause eligibility.Cause) *eligibility.Blocker {
	blocker := c.rules.Node(node, cause)
	if blocker == nil {
		blocker = c.circumstances(node)
	}
	if blocker == nil && cause.Consolidates() {
		blocker = awaitsSuccessor(node)
	}
	switch {
	case blocker == nil:
	case cause.Consolidates():
		c.noteBlocker(node, blocker)
	default:
		c.noteDelay(node, blocker)
	}
	return blocker
}

func (c *chooser) circumstances(node *model.Node) *eligibility.Blocker {
	if c.Paused != "" {
		return block(reasonPaused, time.Time{}, c.Paused)
	}
	if c.Shifted(node) {
		return block(reasonZonalShift, time.Time{}, "a zonal shift away from the node's zone is active")
	}
	if until := c.provisioning.NominatedUntil(node.Name); c.Now.Before(until) || c.expecting.Has(node.Name) {
		return block(reasonNominated, until, "pods are on their way to the node")
	}
	if open, merging := c.memory.merges[node.Name]; merging {
		return block(reasonNominated, open.until, "the node has room for the pods of "+strings.Join(open.later, ", "))
	}
	generation := c.Pool(eligibility.PoolName(node)).NodePool.Generation
	if entry, active := c.Backoff.Active(backoff.Key{Kind: backoff.NodeMove, Name: node.Name}, generation, c.Now); active {
		return block(reasonBackoff, entry.Until, entry.Reason)
	}
	if c.Unhealthy[node.Name] != "" {
		return nil
	}
	if node.Node != nil && len(c.nominated()[node.Node.Name]) > 0 {
		return block(reasonNominated, time.Time{}, "the scheduler has nominated the node for a pod")
	}
	return c.successorBlocker(node)
}

func block(code model.ReasonCode, until time.Time, message string) *eligibility.Blocker {
	return &eligibility.Blocker{Reason: model.Reason{Code: code, Message: message}, Until: until}
}

// noteDelay is noteBlocker for a node that is due for replacement.
func (c *chooser) noteDelay(node *model.Node, blocker *eligibility.Blocker) {
	c.report.delays[node.Name] = blocker
	c.noteBlocker(node, blocker)
}

func (c *chooser) noteBlocker(node *model.Node, blocker *eligibility.Blocker) {
	c.report.Blockers[node.Name] = blocker
	c.WakeAt(blocker.Until)
	switch blocker.Code {
	case eligibility.ReasonDoNotDisrupt, eligibility.ReasonPDB, eligibility.ReasonLocalVolume, reasonZonalShift, reasonBackoff:
		c.Announce(node, model.Event{Reason: "DisruptionBlocked", Message: blocker.Message})
	case eligibility.ReasonRollout, eligibility.ReasonNoController, reasonChurn:
		c.unconsolidatable(node, blocker.Reason)
	}
}

func (c *chooser) unconsolidatable(node *model.Node, reason model.Reason) {
	c.Announce(node, model.Event{Reason: "Unconsolidatable", Key: string(reason.Code), Every: 15 * time.Minute, Message: reason.Message})
}

// allowance is called for a pool that has a use for one, and so reports when there is none.
func (c *chooser) allowance(pool string, cause eligibility.Cause) eligibility.Allowance {
	allowance := c.rules.Allowance(pool, cause)
	if blocker := allowance.Blocker; blocker != nil {
		c.WakeAt(blocker.Until)
		if blocker.Code != eligibility.ReasonInvalidPolicy {
			c.poolBlocked(c.Pool(pool).NodePool, false, blocker.Message)
		}
	}
	return allowance
}

// wave is how many of the pool's nodes its rollout lets have their pods moved now. It reports when that is none.
func (c *chooser) wave(pool string) int {
	nodes, blocker := c.memory.Rollouts.Allowance(pool)
	if blocker != nil {
		c.poolBlocked(c.Pool(pool).NodePool, blocker.Code == rollout.ReasonHalted, blocker.Message)
	}
	return nodes
}

func (c *chooser) poolBlocked(pool *v1.NodePool, warning bool, message string) {
	c.poolBlockers[pool.Name] = message
	c.Events = append(c.Events, model.Event{Object: pool, Warning: warning, Reason: "DisruptionBlocked", Every: time.Minute, Message: message})
}

// mayLaunch reports whether moves that need a new node may be planned for the pool's nodes.
func (c *chooser) mayLaunch(pool *model.Pool) bool {
	if entry, active := c.Backoff.Active(backoff.Key{Kind: backoff.PoolReplacement, Name: pool.NodePool.Name}, pool.NodePool.Generation, c.Now); active {
		c.WakeAt(entry.Until)
		c.poolBlocked(pool.NodePool, true, "No node is replaced until a back-off ends: "+entry.Reason)
		return false
	}
	if until := c.memory.began.Add(inheritedTimeout); c.Now.Before(until) && !c.Settings.Immediate {
		for i := range c.Nodes {
			node := &c.Nodes[i]
			// A replacement may be in any pool.
			if node.Claim != nil && !node.Removing && !node.Is(v1.ConditionInitialized) &&
				node.Claim.CreationTimestamp.Time.Before(c.memory.began.Truncate(time.Second)) {
				c.WakeAt(until)
				return false
			}
		}
	}
	return true
}

// wantedNodes are those whose room is held for pods that are not on them, a capacity buffer's above all.
func (c *chooser) wantedNodes() sets.Set[string] {
	wanted := sets.New[string]()
	unplanned := false
	for _, pod := range c.Pending {
		node := c.Hints[model.PodName(pod)].Node
		wanted.Insert(node)
		unplanned = unplanned || node == "" && model.Virtual(pod)
	}
	if unplanned {
		// The provisioner has yet to speak, as after a restart.
		for _, placement := range solver.Provision(c.Snapshot, c.Settings.Solver).Placements {
			wanted.Insert(placement.Node)
		}
	}
	return wanted
}

// reportMistakes points out settings that do not do what their authors meant.
func (c *chooser) reportMistakes() {
	for _, pool := range c.Pools {
		if name := pool.NodePool.Name; c.rules.Policy(name).Err != nil {
			c.poolBlocked(pool.NodePool, true, c.rules.Allowance(name, eligibility.Empty).Blocker.Message)
		}
	}
	for i := range c.Nodes {
		for _, pod := range c.Nodes[i].Pods {
			if err := eligibility.CheckSuccessorFirst(pod); err != nil && c.Nodes[i].Claim != nil {
				c.Events = append(c.Events, model.Event{Object: pod, Warning: true, Reason: "InvalidSuccessorFirstAnnotation", Every: time.Hour, Message: err.Error()})
			}
			if err := eligibility.CheckDoNotDisrupt(pod); err != nil && c.Nodes[i].Claim != nil {
				c.Events = append(c.Events, model.Event{Object: pod, Warning: true, Reason: "InvalidDoNotDisruptAnnotation", Every: time.Hour, Message: err.Error()})
			}
		}
	}
}

// passing reports whether the blocker is none, or of a kind that comes and goes while pods move.
func passing(blocker *eligibility.Blocker) bool {
	return blocker == nil || blocker.Code == eligibility.ReasonPDB || blocker.Code == reasonNominated
}

// destinations returns the snapshot with the nodes marked that should be given no pods.
func (c *chooser) destinations() *model.Snapshot {
	snapshot := c.Fork().Snapshot
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		blocker := c.rules.Destination(node)
		if blocker != nil {
			c.WakeAt(blocker.Until)
		}
		node.Unsettled = blocker != nil || c.retiring.Has(node.Name) || c.memory.Rollouts.Halted(eligibility.PoolName(node)) && !node.Is(v1.ConditionDrifted)
	}
	for i := range snapshot.Pools {
		if pool := &snapshot.Pools[i]; c.memory.Rollouts.Halted(pool.NodePool.Name) && len(c.Unhealthy) == 0 {
			pool.Unusable = cmp.Or(pool.Unusable, "its rollout has halted")
		}
	}
	return snapshot
}
