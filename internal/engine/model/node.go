package model

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// RetiringTaintKey marks, with the effect PreferNoSchedule, a node that will be removed once its
// budget allows. It steers evicted pods elsewhere and restricts nothing.
const RetiringTaintKey = "joiner.dev/retiring"

// Node is a machine that exists or is on its way. At least one of Node and Claim is set.
type Node struct {
	// Name is the claim's name when there is a claim, and otherwise the Node's.
	Name string
	// Node is nil until the machine joins.
	Node *corev1.Node
	// Claim is nil for a node that Joiner does not manage.
	Claim *v1.NodeClaim
	// Pods are those bound to the node, in any phase.
	Pods []*corev1.Pod
	// VolumeLimits are the attachments that the node's CSINode reports, by driver.
	VolumeLimits map[string]int
	// Removing marks a node that is being deleted or is part of a move. It takes no pods, counts
	// against no limit, and its pods do not count in topology rules.
	Removing bool
	// Unsettled keeps consolidation from moving pods to the node.
	Unsettled bool
}

func (n *Node) Initialized() bool {
	return n.Node != nil && (n.Claim == nil || n.Node.Labels[v1.LabelInitialized] == "true")
}

func (n *Node) Label(key string) string {
	if n.Node != nil {
		if value, present := n.Node.Labels[key]; present {
			return value
		}
	}
	if n.Claim != nil {
		return n.Claim.Labels[key]
	}
	return ""
}

// TransientTaint reports whether Kubernetes or Joiner removes the taint in the course of a normal boot.
func TransientTaint(taint corev1.Taint) bool {
	switch taint.Key {
	case corev1.TaintNodeNotReady, "node.cloudprovider.kubernetes.io/uninitialized", v1.TaintKeyUnregistered:
		return true
	case corev1.TaintNodeUnreachable:
		return taint.Effect == corev1.TaintEffectNoSchedule
	}
	return strings.HasPrefix(taint.Key, "readiness.k8s.io/")
}

func InstanceTypeOf(n *Node, p *Pool) *InstanceType {
	if p == nil {
		return nil
	}
	name := n.Label(corev1.LabelInstanceTypeStable)
	if i := slices.IndexFunc(p.InstanceTypes, func(kind *InstanceType) bool { return kind.Name == name }); i >= 0 {
		return p.InstanceTypes[i]
	}
	return nil
}

// NodePrice is what a node costs an hour. It is unknown for a node without a pool, and for one
// whose offering is no longer listed.
func NodePrice(s *Snapshot, n *Node) (float64, bool) {
	kind := InstanceTypeOf(n, s.Pool(n.Label(v1.LabelNodePool)))
	if kind == nil {
		return 0, false
	}
	zone, capacityType, reservation := n.Label(corev1.LabelTopologyZone), n.Label(v1.LabelCapacityType), n.Label(v1.LabelCapacityReservationID)
	for _, offering := range kind.Offerings {
		if offering.Zone == zone && offering.CapacityType == capacityType && (offering.ReservationID == "" || offering.ReservationID == reservation) {
			return offering.Price, true
		}
	}
	return 0, false
}

// AnnotationReclaimTime says on a claim when EC2 will take its instance back.
const AnnotationReclaimTime = "joiner.dev/reclaim-time"
