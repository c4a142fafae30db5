package explain

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/allocation"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/disruption"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/internal/history"
)

// What lies ahead of a node.
const (
	NodeStays     = "Stays"
	NodeGoes      = "Goes"
	NodeStarting  = "Starting"
	NodeLeaving   = "Leaving"
	NodeUnmanaged = "Unmanaged"
	NodeGone      = "Gone"
)

// NodeSummary is a node and its verdict.
type NodeSummary struct {
	Name      string `json:"name"`
	NodeClaim string `json:"nodeClaim,omitempty"`
	Machine
	Load
	Verdict string `json:"verdict"`
	// Method is the ground on which the node goes, or would: Empty, Underutilized, Drifted, Expiring, PoolRemoved or Unhealthy.
	Method string `json:"method,omitempty"`
	// Forced says why a node is deleted whatever the budgets say. Its Method is then a model.CauseCode.
	Forced   string    `json:"forced,omitempty"`
	Blockers []Reason  `json:"blockers"`
	Steering *Steering `json:"steering,omitempty"`
}

// Node says why a node stays or goes.
type Node struct {
	NodeSummary
	// Drift is how the node differs from its pool or class.
	Drift string `json:"drift,omitempty"`
	// RotatesAt is when its replacement begins, and ExpiresAt when it is drained whatever the budgets say.
	RotatesAt time.Time `json:"rotatesAt,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Move      *Move     `json:"move,omitempty"`
	// Stranded says why there is no Move even if the node is deleted by hand.
	Stranded string `json:"stranded,omitempty"`
	// History is set for a node that has gone.
	History *history.Record `json:"history,omitempty"`
	Context
}

// When a move is made.
const (
	MoveNow       = "Now"
	MoveUnblocked = "IfUnblocked"
	MoveDeleted   = "IfDeleted"
)

// Move removes nodes and gives their pods other places.
type Move struct {
	When   string   `json:"when"`
	Remove []string `json:"remove"`
	// Later are nodes that follow one by one, as budgets allow. HourlySaving counts them.
	Later     []string  `json:"removeLater,omitempty"`
	Arrivals  []Arrival `json:"destinations"`
	Evictions int       `json:"evictions"`
	// HourlySaving is nil if the price of a node that goes or comes is not known.
	HourlySaving *float64 `json:"hourlySaving"`
}

// Arrival is the pods that a move sends to one node.
type Arrival struct {
	Destination
	Pods []string `json:"pods"`
}

// Node explains the node that has the name, as a Node, a claim or an instance. For one that has gone it gives what events remain.
func (c *Cluster) Node(name string) (*Node, error) {
	node := c.find(name)
	if node == nil {
		return c.GoneNode(name, nil, nil)
	}
	prospect := c.forecast().Examine(node.Name)
	report := &Node{NodeSummary: c.summarize(node, prospect), Context: c.context(aboutNode(node.Name, nameOf(node)))}
	if report.Verdict != NodeStays && report.Verdict != NodeGoes {
		return report, nil
	}
	report.RotatesAt, report.ExpiresAt = c.rules.Rotation(node).UTC().Truncate(time.Second), c.rules.Deadline(node).UTC()
	if condition.IsTrue(node.Claim, v1.ConditionDrifted) {
		drifted := condition.Get(node.Claim, v1.ConditionDrifted)
		report.Drift = strings.TrimSuffix(drifted.Reason+": "+drifted.Message, ": ")
	}
	switch {
	case prospect.Forced != nil:
		// Its pods are planned for like any that wait.
	case report.Verdict == NodeGoes:
		report.Move = c.move(MoveNow, *prospect.Move)
	case prospect.Move != nil:
		report.Move = c.move(MoveUnblocked, *prospect.Move)
	case c.snapshot.Pool(report.NodePool).NodePool.IsStatic():
		// A static pool would launch the same node again.
	default:
		if move, reason := solver.Replace(c.snapshot, c.survey.Settings.Engine, []string{node.Name}); reason == nil {
			report.Move = c.move(MoveDeleted, move)
		} else {
			report.Stranded = reason.Message
		}
	}
	return report, nil
}

// HasNode reports whether the cluster has a Node, a claim or an instance of that name.
func (c *Cluster) HasNode(name string) bool { return c.find(name) != nil }

func (c *Cluster) find(name string) *model.Node {
	if node := c.nodes[name]; node != nil {
		return node
	}
	for i, node := range c.snapshot.Nodes {
		if node.Claim != nil && strings.HasSuffix(node.Claim.Status.ProviderID, "/"+name) || node.Node != nil && strings.HasSuffix(node.Node.Spec.ProviderID, "/"+name) {
			return &c.snapshot.Nodes[i]
		}
	}
	return nil
}

// aboutNode passes over the ordinary steps of a node's life, which would crowd out the reasons.
func aboutNode(names ...string) func(*corev1.Event) bool {
	routine := []string{
		v1.ConditionLaunched, v1.ConditionRegistered, v1.ConditionInitialized, v1.ConditionReady, v1.ConditionConsistentStateFound,
		v1.ConditionConsolidatable, v1.ConditionDrained, v1.ConditionVolumesDetached, "Finalized", "MemoryPressure", "DiskPressure", "PIDPressure",
	}
	return func(event *corev1.Event) bool {
		object := event.InvolvedObject
		return (object.Kind == "Node" || object.Kind == "NodeClaim") && slices.Contains(names, object.Name) && !slices.Contains(routine, event.Reason)
	}
}

func (c *Cluster) summarize(node *model.Node, prospect disruption.Prospect) NodeSummary {
	s := NodeSummary{Name: nameOf(node), Machine: c.machine(node), Verdict: NodeGoes, Method: string(prospect.Cause), Blockers: []Reason{}}
	s.add(node)
	s.Steering = steeringOf(node)
	if node.Claim != nil {
		s.NodeClaim = node.Name
	}
	if forced := prospect.Forced; forced != nil {
		s.Method, s.Forced = string(forced.Code), forced.Message
	}
	for _, blocker := range prospect.Blockers {
		s.Verdict, s.Blockers = NodeStays, append(s.Blockers, reasonOf(blocker))
	}
	if s.Verdict == NodeGoes {
		return s
	}
	switch prospect.Blockers[0].Code {
	case eligibility.ReasonUnmanaged:
		s.Verdict, s.Method = NodeUnmanaged, ""
	case eligibility.ReasonRemoving:
		s.Verdict, s.Method = NodeLeaving, ""
	case eligibility.ReasonNotInitialized:
		s.Verdict, s.Method, s.Blockers[0].Message = NodeStarting, "", startingStep(node.Claim)
	}
	return s
}

// startingStep names the first condition that a claim still waits for.
func startingStep(claim *v1.NodeClaim) string {
	for _, step := range []string{v1.ConditionLaunched, v1.ConditionRegistered, v1.ConditionInitialized} {
		if found := condition.Get(claim, step); found == nil {
			return "its claim is not " + step + " yet"
		} else if found.Status != metav1.ConditionTrue {
			return strings.TrimSuffix("its claim is not "+step+" yet: "+found.Message, ": ")
		}
	}
	return "its claim has no Node"
}

func (c *Cluster) machine(node *model.Node) Machine {
	labels := map[string]string{}
	if node.Claim != nil {
		maps.Copy(labels, node.Claim.Labels)
	}
	if node.Node != nil {
		maps.Copy(labels, node.Node.Labels)
	}
	m := Machine{
		NodePool: eligibility.PoolName(node), InstanceType: labels[corev1.LabelInstanceTypeStable],
		Zone: labels[corev1.LabelTopologyZone], CapacityType: labels[v1.LabelCapacityType],
	}
	if price, known := allocation.Price(c.snapshot, node); known {
		m.HourlyCost = new(rounded(price))
	}
	return m
}

// destinationName allows for a node that only the forecast has launched, for pending pods or for an earlier move.
func (c *Cluster) destinationName(name string) string {
	if node := c.nodes[name]; node != nil {
		return nameOf(node)
	}
	return "a node that is about to be launched"
}

func (c *Cluster) move(when string, planned model.Move) *Move {
	m := &Move{When: when, Evictions: planned.Evictions, Arrivals: []Arrival{}}
	if !slices.ContainsFunc(slices.Concat(planned.Remove, planned.Later), func(name string) bool { return c.machine(c.nodes[name]).HourlyCost == nil }) {
		m.HourlySaving = new(rounded(planned.HourlySaving + planned.LaterSaving))
	}
	for _, name := range planned.Remove {
		m.Remove = append(m.Remove, nameOf(c.nodes[name]))
	}
	for _, name := range planned.Later {
		m.Later = append(m.Later, nameOf(c.nodes[name]))
	}
	byNode := map[string][]string{}
	for _, placement := range planned.Plan.Placements {
		if c.inScope(placement.Pod) {
			name := c.destinationName(placement.Node)
			byNode[name] = append(byNode[name], podName(placement.Pod))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		m.Arrivals = append(m.Arrivals, Arrival{Destination{Node: name}, byNode[name]})
	}
	for _, node := range planned.Plan.NewNodes {
		arrival := Arrival{newDestination(node), []string{}}
		if arrival.New.HourlyCost == nil {
			m.HourlySaving = nil
		}
		for _, pod := range node.Pods {
			if c.inScope(pod) {
				arrival.Pods = append(arrival.Pods, podName(pod))
			}
		}
		m.Arrivals = append(m.Arrivals, arrival)
	}
	return m
}
