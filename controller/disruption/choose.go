package disruption

import (
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/telemetry/events"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// Reasons for keeping a node that only a running controller can know.
const (
	reasonNominated  model.ReasonCode = "PodsExpected"
	reasonZonalShift model.ReasonCode = "ZonalShift"
	reasonBackoff    model.ReasonCode = "BackingOff"
	reasonChurn      model.ReasonCode = "EvictedTooOften"
)

// inheritedPatience is how long a new leader waits for nodes that were booting when it took over. They
// may be the last leader's replacements, which it would otherwise launch a second time.
const inheritedPatience = 5 * time.Minute

// choice is the outcome of one pass over the methods.
type choice struct {
	// moves are those of the first method that found any. Choose again once they have begun.
	moves []*move
	// retiring are the nodes that should draw no new pods, because their turn to go is near. It is
	// complete only when there are no moves.
	retiring sets.Set[string]
	// eligible counts the nodes that each method that ran could have taken, budgets aside.
	eligible map[eligibility.Method]int
	events   []events.Event
	// wake is when time alone may change the choice.
	wake time.Time
	// pressing is when resting any longer would use up time that a node has to be replaced in.
	pressing time.Time
}

type chooser struct {
	*view
	choice
	memory *memory
	rules  *eligibility.Rules
	// expecting are the nodes that moves under way will send pods to.
	expecting sets.Set[string]
	// wanted is wantedNodes, found on first use.
	wanted func() sets.Set[string]
}

func newChooser(v *view, m *memory) *chooser {
	c := &chooser{view: v, memory: m, rules: v.rules(), expecting: sets.New[string]()}
	c.retiring, c.eligible = sets.New[string](), map[eligibility.Method]int{}
	c.wanted = sync.OnceValue(c.wantedNodes)
	for _, mv := range m.moves {
		c.expecting.Insert(mv.destinations()...)
	}
	return c
}

// choose picks the next moves. It records in memory what it learns, but not the moves themselves.
func choose(v *view, m *memory) choice {
	c := newChooser(v, m)
	for _, method := range []func(){c.empty, c.replace, c.consolidate} {
		if method(); len(c.moves) > 0 {
			return c.choice
		}
	}
	c.reportMistakes()
	return c.choice
}

func (c *chooser) wakeAt(at time.Time) {
	if at.After(c.now) {
		c.wake = eligibility.Earliest(c.wake, at)
	}
}

// blocker says why the method may not take the node, budgets aside, and reports it.
func (c *chooser) refusal(node *model.Node, method eligibility.Method) *eligibility.Blocker {
	blocker := c.rules.Node(node, method)
	if blocker == nil {
		blocker = c.circumstances(node)
	}
	if blocker != nil {
		c.report(node, blocker)
	}
	return blocker
}

func (c *chooser) circumstances(node *model.Node) *eligibility.Blocker {
	if c.shifted(node) {
		return refuse(reasonZonalShift, time.Time{}, "the cluster is shifted away from the node's zone")
	}
	if until := c.nominatedUntil(node.Name); c.now.Before(until) || c.expecting.Has(node.Name) {
		return refuse(reasonNominated, until, "pods are on their way to the node")
	}
	if open, merging := c.memory.merges[node.Name]; merging {
		return refuse(reasonNominated, open.until, "the node has room for the pods of "+strings.Join(open.later, ", "))
	}
	if h, held := c.memory.failedNodes.active(node.Name, c.pool(eligibility.PoolName(node)).NodePool.Generation, c.now); held {
		return refuse(reasonBackoff, h.until, h.reason)
	}
	return nil
}

func refuse(code model.ReasonCode, until time.Time, message string) *eligibility.Blocker {
	return &eligibility.Blocker{Reason: model.Reason{Code: code, Message: message}, Until: until}
}

func (c *chooser) report(node *model.Node, blocker *eligibility.Blocker) {
	c.wakeAt(blocker.Until)
	switch blocker.Code {
	case eligibility.ReasonDoNotDisrupt, eligibility.ReasonPDB, eligibility.ReasonLocalVolume, reasonZonalShift, reasonBackoff:
		c.events = append(c.events, onMachine(node, events.Event{Reason: "DisruptionBlocked", Message: blocker.Message})...)
	case eligibility.ReasonRollout, eligibility.ReasonNoController, reasonChurn:
		c.unconsolidatable(node, blocker.Reason)
	}
}

func (c *chooser) unconsolidatable(node *model.Node, reason model.Reason) {
	c.events = append(c.events, onMachine(node, events.Event{Reason: "Unconsolidatable", Key: string(reason.Code), Every: 15 * time.Minute, Message: reason.Message})...)
}

func onMachine(node *model.Node, event events.Event) []events.Event {
	return machine.Address(node.Claim, node.Node, event)
}

// allowance is called for a pool that has a use for one, and so reports when there is none.
func (c *chooser) allowance(pool string, method eligibility.Method) eligibility.Allowance {
	allowance := c.rules.Allowance(pool, method)
	if blocker := allowance.Blocker; blocker != nil {
		c.wakeAt(blocker.Until)
		if blocker.Code != eligibility.ReasonInvalidPolicy {
			c.poolBlocked(c.pool(pool).NodePool, false, blocker.Message)
		}
	}
	return allowance
}

func (c *chooser) poolBlocked(pool *v1.NodePool, warning bool, message string) {
	c.events = append(c.events, events.Event{Object: pool, Warning: warning, Reason: "DisruptionBlocked", Every: time.Minute, Message: message})
}

// mayLaunch reports whether moves that need a new node may be planned for the pool's nodes.
func (c *chooser) mayLaunch(pool *model.Pool) bool {
	if h, held := c.memory.failedPools.active(pool.NodePool.Name, pool.NodePool.Generation, c.now); held {
		c.wakeAt(h.until)
		c.poolBlocked(pool.NodePool, true, "Backing off: "+h.reason)
		return false
	}
	if until := c.memory.began.Add(inheritedPatience); c.now.Before(until) {
		for i := range c.snapshot.Nodes {
			node := &c.snapshot.Nodes[i]
			if eligibility.PoolName(node) == pool.NodePool.Name && !node.Removing && !is(node, v1.ConditionInitialized) &&
				node.Claim.CreationTimestamp.Time.Before(c.memory.began.Truncate(time.Second)) {
				c.wakeAt(until)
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
	for _, pod := range c.snapshot.Pending {
		node := c.snapshot.Hints[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}].Node
		wanted.Insert(node)
		unplanned = unplanned || node == "" && model.Virtual(pod)
	}
	if unplanned {
		// The provisioner has yet to speak, as after a restart.
		for _, placement := range solver.Provision(c.snapshot, c.settings.Engine).Placements {
			wanted.Insert(placement.Node)
		}
	}
	return wanted
}

// reportMistakes points out settings that do not do what their authors meant.
func (c *chooser) reportMistakes() {
	for _, pool := range c.snapshot.Pools {
		if name := pool.NodePool.Name; c.rules.Policy(name).Err != nil {
			c.poolBlocked(pool.NodePool, true, c.rules.Allowance(name, eligibility.Empty).Blocker.Message)
		}
	}
	for i := range c.snapshot.Nodes {
		for _, pod := range c.snapshot.Nodes[i].Pods {
			if err := eligibility.CheckDoNotDisrupt(pod); err != nil && c.snapshot.Nodes[i].Claim != nil {
				c.events = append(c.events, events.Event{Object: pod, Warning: true, Reason: "InvalidDoNotDisruptAnnotation", Every: time.Hour, Message: err.Error()})
			}
		}
	}
}

// passing reports whether the blocker is none, or of a kind that comes and goes while pods move.
func passing(blocker *eligibility.Blocker) bool {
	return blocker == nil || blocker.Code == eligibility.ReasonPDB || blocker.Code == reasonNominated
}

// destinations returns the view with the nodes marked that should be given no pods.
func (c *chooser) destinations() *view {
	v := c.clone()
	for i := range v.snapshot.Nodes {
		node := &v.snapshot.Nodes[i]
		blocker := c.rules.Destination(node)
		if blocker != nil {
			c.wakeAt(blocker.Until)
		}
		node.Unsettled = blocker != nil || c.retiring.Has(node.Name)
	}
	return v
}
