package engine

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "joiner.dev/joiner/controller/api/v1"
)

// Snapshot is everything that a decision depends on. The engine only reads it, so it may share
// objects with an informer's cache.
type Snapshot struct {
	Pools []Pool
	Nodes []Node
	// Pending are the pods that need a place, including those that must leave a Removing node.
	Pending []*corev1.Pod
	// Daemons holds one pod for each DaemonSet; see DaemonPod.
	Daemons []*corev1.Pod
	// NamespaceLabels serves namespace selectors. A namespace that is missing has only its name label.
	NamespaceLabels map[string]map[string]string
	Storage         Storage
	// Hints carries what earlier rounds learned about pending pods.
	Hints map[types.NamespacedName]Hint
}

// Pool returns the named pool, or nil. The result points into the snapshot.
func (s *Snapshot) Pool(name string) *Pool {
	for i := range s.Pools {
		if s.Pools[i].NodePool.Name == name {
			return &s.Pools[i]
		}
	}
	return nil
}

// Pool is a NodePool with the machines that its class can launch.
type Pool struct {
	NodePool *v1.NodePool
	// InstanceTypes are those of the pool's class, after overlays and before the pool's requirements.
	InstanceTypes []*InstanceType
	// Choices are labels that a launch picks freely, such as tenancy. The first value is the default.
	Choices map[string][]string
	// Unusable says why the pool cannot launch now, and is empty when it can.
	Unusable string
}

// HasOptions reports whether any available offering meets the pool's own requirements.
func (p *Pool) HasOptions() bool {
	anything := &v1.NodeClaim{Spec: v1.NodeClaimSpec{Requirements: p.NodePool.Spec.Template.Spec.Requirements}}
	return len(LaunchOptions(anything, p.InstanceTypes)) > 0
}

// InstanceType is one machine shape as one node class would boot it.
type InstanceType struct {
	Name string
	// Labels are those that every node of the type has, wherever and however it is bought.
	Labels      map[string]string
	Capacity    corev1.ResourceList
	Allocatable corev1.ResourceList
	// VolumeLimits predicts the attachments that each CSI driver will allow.
	VolumeLimits map[string]int
	Offerings    []Offering
	// CapacityOverlaid is set when a NodeOverlay added resources.
	CapacityOverlaid bool
}

// Exotic reports whether the type is bare metal or has accelerators. Such a type launches only when no other fits.
func (t *InstanceType) Exotic() bool {
	return strings.Contains(t.Name, ".metal") || t.Labels[v1.LabelInstanceGPUCount] != "" || t.Labels[v1.LabelInstanceAcceleratorCount] != ""
}

// Offering is one way to buy an instance type.
type Offering struct {
	Zone         string
	CapacityType string
	// Labels are further labels that come with the offering, such as the zone's or a reservation's id.
	Labels map[string]string
	// Price is in dollars an hour.
	Price float64
	// Available is false while the offering cannot be launched. It still prices running nodes.
	Available bool
	// Unpriced marks an offering that is unavailable only for want of a price, which an overlay can give.
	Unpriced bool
	// ReservationID and ReservationFree describe reserved capacity. Pools share a reservation's slots.
	ReservationID   string
	ReservationFree int
	// PriceOverlaid is set when a NodeOverlay changed the price.
	PriceOverlaid bool
}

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

// Storage holds the objects behind pods' volumes.
type Storage struct {
	Claims  map[types.NamespacedName]*corev1.PersistentVolumeClaim
	Volumes map[string]*corev1.PersistentVolume
	Classes map[string]*storagev1.StorageClass
}

// Hint is the provisioner's memory of one pending pod.
type Hint struct {
	// Node is where the last plan put the pod. It is tried first, so that nodes still booting are
	// filled as they were planned.
	Node string
	// AvoidNodes are nodes that seemed to fit but that the scheduler did not use.
	AvoidNodes []string
	// AvoidInstanceTypes are types that were launched for the pod and turned out not to hold it.
	AvoidInstanceTypes []string
}

// Settings are the choices that apply to every decision. The zero value is the default.
type Settings struct {
	// IgnorePreferences disregards preferred affinities and ScheduleAnyway spreads.
	IgnorePreferences bool
	// BestEffortMinValues lowers a pool's minValues to what exists instead of refusing the pool.
	BestEffortMinValues bool
}
