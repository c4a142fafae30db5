package disruption

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// Phase is how far a move has got.
type Phase string

// The phases, in order. A move in the first three has evicted nothing, and can be abandoned.
const (
	// PhaseLaunching waits for the replacements to be Ready, and for the scheduler to see the taint.
	PhaseLaunching Phase = "Launching"
	// PhaseBlocked waits for something that may not pass, such as a PodDisruptionBudget.
	PhaseBlocked Phase = "Blocked"
	// PhaseSurging waits for the successors of the pods that need one.
	PhaseSurging Phase = "Surging"
	// PhaseDraining has deleted its claims.
	PhaseDraining Phase = "Draining"
	// PhaseRescheduling has let its instances go, and waits for the evicted pods to land.
	PhaseRescheduling Phase = "Rescheduling"
)

// Move is a removal of nodes, from its choice to its result.
type Move struct {
	model.Move
	Cause eligibility.Cause
	Phase Phase
	// Replacements name the claims of Plan.NewNodes.
	Replacements []string
	Started      time.Time
	// Abandonment says why an abandoned move was, and Result how a finished one turned out.
	Abandonment string
	Result      Result
	// Claims are those that the move deleted, and Summary is what the history says of it. Both are set from PhaseDraining on.
	Claims  []*v1.NodeClaim
	Summary *model.MoveSummary

	method Method
	// key names the move's tasks.
	key string
	// regardless is set when the node goes whether or not its pods have a place.
	regardless bool
	// tainted is the first step after its taints were written, which may be long after the step that chose it began.
	tainted time.Time
	// blocked is when the move was first held up, and drained when it entered PhaseRescheduling.
	blocked, drained time.Time
	// commit is what stood when its claims were deleted.
	commit *commit
}

// commit holds what a move's result is measured against.
type commit struct {
	at time.Time
	// firstSuccessor is when the first pod was asked for that stands in for one of the move's.
	firstSuccessor time.Time
	pools          []string
	// saving is HourlySaving at the prices of what was really launched.
	saving float64
	// replicas holds the size of each workload that lost pods.
	replicas map[eligibility.Workload]int
}

func (m *Move) waiting() bool {
	return m.Phase == PhaseLaunching || m.Phase == PhaseBlocked || m.Phase == PhaseSurging
}

func (m *Move) block(now time.Time) {
	m.Phase, m.blocked = PhaseBlocked, cmp.Or(m.blocked, now)
}

// destinations names the nodes that the move's pods are meant for.
func (m *Move) destinations() []string {
	names := sets.New(m.Replacements...)
	for _, placement := range m.Plan.Placements {
		names.Insert(placement.Node)
	}
	return sets.List(names)
}

func (m *Move) String() string {
	text := "remove " + strings.Join(m.Remove, ", ")
	if len(m.Plan.NewNodes) > 0 {
		var types []string
		for _, node := range m.Plan.NewNodes {
			types = append(types, node.Options[0].InstanceType.Name)
		}
		text += " after launching " + strings.Join(types, ", ")
	}
	if m.Evictions == 1 {
		text += ", moving 1 pod"
	} else if m.Evictions > 1 {
		text += fmt.Sprintf(", moving %d pods", m.Evictions)
	}
	if len(m.Later) > 0 {
		text += fmt.Sprintf(", to save $%.4f an hour once %s can follow", m.HourlySaving+m.LaterSaving, strings.Join(m.Later, ", "))
	} else if m.Cause.Consolidates() {
		text += fmt.Sprintf(", to save $%.4f an hour", m.HourlySaving)
	}
	return text
}

// RemovalReason is the metric label under which a cause's removals are counted.
func RemovalReason(cause eligibility.Cause) string {
	switch cause {
	case eligibility.Expiring:
		return "expired"
	case eligibility.PoolRemoved:
		return "nodepool_deleted"
	}
	return strings.ToLower(string(cause))
}

// staying returns the move's nodes that nothing has deleted yet.
func staying(c *cycle.Cycle, move *Move) []*model.Node {
	var nodes []*model.Node
	for _, name := range move.Remove {
		if node := c.Node(name); !node.Deleted() {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// before returns the cycle as if the moves had not begun, which is how to ask whether they may.
func before(c *cycle.Cycle, moves []*Move) *cycle.Cycle {
	fork := c.Fork()
	for _, move := range moves {
		fork.Keep(staying(fork, move)...)
	}
	return fork
}

// unbound tells the pending pods that wait for the scheduler from those that still run on a leaving
// node, and from a buffer's virtual ones.
func unbound(pod *corev1.Pod) bool { return !model.Virtual(pod) && pod.Spec.NodeName == "" }

// countReplicas counts the pods of each workload, placed or not.
func countReplicas(snapshot *model.Snapshot) map[eligibility.Workload]int {
	counts := map[eligibility.Workload]int{}
	for i := range snapshot.Nodes {
		for _, pod := range snapshot.Nodes[i].Pods {
			if model.Movable(pod) {
				counts[eligibility.WorkloadOf(pod)]++
			}
		}
	}
	for _, pod := range snapshot.Pending {
		if unbound(pod) {
			counts[eligibility.WorkloadOf(pod)]++
		}
	}
	return counts
}
