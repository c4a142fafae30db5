// Package cycle is the state that the parts of the engine share during one step, as kube-scheduler's plugins share a
// CycleState. Each part reads the snapshot, and records its decisions both in the Output and in the snapshot, so that
// the next part sees the claims that are about to be created or deleted.
package cycle

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// Settings are the controller's settings that bear on decisions.
type Settings struct {
	Solver model.Settings
	// BatchIdle and BatchMax say how long pending pods are gathered before they are planned.
	BatchIdle, BatchMax  time.Duration
	MinSavingPerEviction float64
	// MaxEvictionsPerReplicaHour caps how often consolidation moves a workload's pods. Zero is no cap.
	MaxEvictionsPerReplicaHour int
	// EvictionCost is the running time of an average pod that an eviction counts as, where pods come and go.
	EvictionCost time.Duration
	// SteerScaleDowns and SteerNewPods let steering write deletion costs and taints.
	SteerScaleDowns, SteerNewPods bool
	// NominatePods tells kube-scheduler where the pods of a burst were planned.
	NominatePods bool
	// RolloutWindow is how long new nodes and moved pods must stay ready before a rollout goes on.
	RolloutWindow time.Duration
	// Paused stops voluntary disruption.
	Paused bool

	SpotToSpot, NodeRepair, StaticCapacity, DrainOnRebalance bool
	// TerminateFirstDrift and TerminateFirstRepair stand for eligibility.AnnotationTerminateFirst on every pool, each for its cause.
	TerminateFirstDrift, TerminateFirstRepair bool
	// Observe decides and reports, and asks for no action.
	Observe bool
	// Immediate skips the waits that only gather changes, so that one step shows what the next moments would bring.
	Immediate bool
}

// Output is what the parts of the engine have decided.
type Output struct {
	Tasks []action.Task
	// Reread names nodes that are about to be destroyed. Step again at once, with a snapshot in which they are Live.
	Reread []string
	Events []model.Event
	// Wake is when time alone may change a decision. It is zero if it cannot.
	Wake time.Time
}

// Cycle is one step in progress.
type Cycle struct {
	*model.Snapshot
	Settings Settings
	Backoff  *backoff.Table
	Output
	// Rereading is set when some nodes are Live. Nothing slow may then come between their reading and the actions.
	Rereading bool
	// Paused says why voluntary disruption is paused, and is empty while it is not.
	Paused string
	// Unhealthy says, by name, what is wrong with the nodes that are due to be replaced for it.
	Unhealthy map[string]string

	byName  map[string]int // built on first use
	pdbs    func() *eligibility.PDBs
	volumes func() *eligibility.LocalVolumes
}

// rereadInterval is how soon a node that could not be reread is asked for again.
const rereadInterval = time.Second

// New starts a step. It leaves the snapshot as it is, and changes the table.
func New(snapshot *model.Snapshot, settings Settings, table *backoff.Table) *Cycle {
	c := &Cycle{
		Snapshot: snapshot, Settings: settings, Backoff: table,
		Rereading: slices.ContainsFunc(snapshot.Nodes, func(node model.Node) bool { return node.Live }),
		pdbs:      sync.OnceValue(func() *eligibility.PDBs { return eligibility.NewPDBs(snapshot.PDBs) }),
		volumes: sync.OnceValue(func() *eligibility.LocalVolumes {
			return eligibility.NewLocalVolumes(maps.Values(snapshot.Storage.Volumes))
		}),
	}
	c.Paused = Paused(snapshot, settings)
	return c.Fork()
}

// Paused says why voluntary disruption is paused, or returns "".
func Paused(snapshot *model.Snapshot, settings Settings) string {
	for _, pool := range snapshot.Pools {
		if why := pool.NodePool.Annotations[v1.AnnotationPaused]; why != "" {
			return "disruption is paused (" + why + "); run joiner resume to end the pause"
		}
	}
	if settings.Paused {
		return "disruption is paused by the setting pause_disruption; set that to false and apply to end the pause"
	}
	return ""
}

// Fork returns a cycle in which to ask "what if". Its nodes, pools and pending pods are its own, and so is its output.
func (c *Cycle) Fork() *Cycle {
	fork, snapshot := *c, *c.Snapshot
	snapshot.Nodes, snapshot.Pools, snapshot.Pending = slices.Clone(c.Nodes), slices.Clone(c.Pools), slices.Clone(c.Pending)
	fork.Snapshot, fork.Output, fork.byName = &snapshot, Output{}, nil
	return &fork
}

// Node returns the named node, or nil. The pointer is good until the next Assume.
func (c *Cycle) Node(name string) *model.Node {
	if c.byName == nil {
		c.byName = make(map[string]int, len(c.Nodes))
		for i := range c.Nodes {
			c.byName[c.Nodes[i].Name] = i
		}
	}
	if i, found := c.byName[name]; found {
		return &c.Nodes[i]
	}
	return nil
}

// NodeOf returns the node that the pod is bound to, or nil.
func (c *Cycle) NodeOf(pod *corev1.Pod) *model.Node {
	for i := range c.Nodes {
		if node := &c.Nodes[i]; node.Node != nil && node.Node.Name == pod.Spec.NodeName {
			return node
		}
	}
	return nil
}

// Report adds an outcome that this step has found itself, for the parts of the engine that follow.
func (c *Cycle) Report(outcome model.Outcome) { c.Outcomes = append(slices.Clip(c.Outcomes), outcome) }

// Rules says which nodes may be disrupted, as the snapshot now stands.
func (c *Cycle) Rules() *eligibility.Rules { return eligibility.NewIndexed(c.Snapshot, c.pdbs) }

// IndexedPDBs finds the PodDisruptionBudgets of pods.
func (c *Cycle) IndexedPDBs() *eligibility.PDBs { return c.pdbs() }

// LocalVolume returns a blocker if the node holds a local volume.
func (c *Cycle) LocalVolume(node *model.Node) *eligibility.Blocker {
	return c.volumes().Holds(node.Node, node.Pods)
}

// Shifted reports whether the cluster is shifted away from the node's zone.
func (c *Cycle) Shifted(node *model.Node) bool {
	return len(c.ShiftedZones) > 0 && slices.Contains(c.ShiftedZones, node.Subject().GetLabels()[corev1.LabelTopologyZone])
}

// Assume adds a claim that is about to be created.
func (c *Cycle) Assume(claim *v1.NodeClaim) {
	assumed := *claim
	assumed.CreationTimestamp = metav1.NewTime(c.Now)
	c.Nodes = append(c.Nodes, model.Node{Name: claim.Name, Claim: &assumed})
	if c.byName != nil {
		c.byName[claim.Name] = len(c.Nodes) - 1
	}
}

// MarkRemoving treats a node as leaving, which makes its pods pending.
func (c *Cycle) MarkRemoving(node *model.Node) {
	if !node.Removing {
		node.Removing = true
		c.Pending = append(c.Pending, c.pdbs().Displaced(node, c.Now)...)
	}
}

// Keep undoes MarkRemoving.
func (c *Cycle) Keep(nodes ...*model.Node) {
	kept := sets.New[string]()
	for _, node := range nodes {
		if node.Removing = false; node.Node != nil {
			kept.Insert(node.Node.Name)
		}
	}
	c.Pending = slices.DeleteFunc(c.Pending, func(pod *corev1.Pod) bool { return kept.Has(pod.Spec.NodeName) })
}

// WakeAt asks for another step at a time, unless that has passed or is zero.
func (c *Cycle) WakeAt(at time.Time) {
	if at.After(c.Now) {
		c.Wake = model.Earliest(c.Wake, at)
	}
}

// PassInterval is how often work that visits every pod may be done, which keeps it under a hundredth of a core.
func (c *Cycle) PassInterval(least time.Duration) time.Duration {
	return max(least, time.Duration(c.Size())*time.Millisecond)
}

// WakeSoon asks for another step as soon as the caller can.
func (c *Cycle) WakeSoon() { c.Wake = c.Now }

// Due reports whether a time has come, and otherwise asks for a step then.
func (c *Cycle) Due(at time.Time) bool {
	c.WakeAt(at)
	return !c.Now.Before(at)
}

// Announce publishes an event on a node's claim and its Node.
func (c *Cycle) Announce(node *model.Node, event model.Event) {
	c.Events = append(c.Events, node.Events(event)...)
}

// Warn publishes a warning.
func (c *Cycle) Warn(object model.Object, reason, format string, args ...any) {
	c.Events = append(c.Events, model.Event{Object: object, Warning: true, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// TerminatesFirst reports whether a node of the pool may go before its replacement exists, when there is no room for both.
func (c *Cycle) TerminatesFirst(pool *v1.NodePool, cause eligibility.Cause) bool {
	return cause == eligibility.Drifted && c.Settings.TerminateFirstDrift || cause == eligibility.Unhealthy && c.Settings.TerminateFirstRepair ||
		eligibility.PolicyOf(pool).TerminateFirst
}
