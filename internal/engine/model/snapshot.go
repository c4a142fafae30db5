package model

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "joiner.dev/joiner/internal/api/v1"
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
