package disruption

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/settings"
)

// view is the cluster at one moment.
type view struct {
	snapshot *model.Snapshot
	pdbs     []*policyv1.PodDisruptionBudget
	now      time.Time
	settings *settings.Settings
	// nominatedUntil says how long the provisioner expects pods on a node.
	nominatedUntil func(node string) time.Time
	shiftedZones   []string

	byName map[string]*model.Node // built on first use
}

func (v *view) node(name string) *model.Node {
	if v.byName == nil {
		v.byName = make(map[string]*model.Node, len(v.snapshot.Nodes))
		for i := range v.snapshot.Nodes {
			v.byName[v.snapshot.Nodes[i].Name] = &v.snapshot.Nodes[i]
		}
	}
	return v.byName[name]
}

func (v *view) pool(name string) *model.Pool { return v.snapshot.Pool(name) }

func (v *view) rules() *eligibility.Rules { return eligibility.New(v.snapshot, v.pdbs, v.now) }

func (v *view) shifted(node *model.Node) bool {
	return slices.Contains(v.shiftedZones, node.Claim.Labels[corev1.LabelTopologyZone])
}

// clone returns a view whose nodes, pools and lists can be replaced without touching this one's.
func (v *view) clone() *view {
	snapshot := *v.snapshot
	snapshot.Nodes, snapshot.Pools = slices.Clone(snapshot.Nodes), slices.Clone(snapshot.Pools)
	snapshot.Pending = slices.Clone(snapshot.Pending)
	clone := *v
	clone.snapshot, clone.byName = &snapshot, nil
	return &clone
}

// before returns the view as if the moves had not begun, which is how to ask whether they may.
func (v *view) before(moves []*move) *view {
	clone := v.clone()
	staying := sets.New[string]()
	for _, m := range moves {
		for _, name := range m.Remove {
			if node := clone.node(name); node != nil && !deleted(node) {
				node.Removing = false
				if node.Node != nil {
					staying.Insert(node.Node.Name)
				}
			}
		}
	}
	clone.snapshot.Pending = slices.DeleteFunc(clone.snapshot.Pending, func(pod *corev1.Pod) bool { return staying.Has(pod.Spec.NodeName) })
	return clone
}

// deleted reports whether the node, which is nil once gone, is past calling back.
func deleted(node *model.Node) bool {
	return node == nil || node.Claim == nil || node.Claim.DeletionTimestamp != nil || node.Node != nil && node.Node.DeletionTimestamp != nil
}

func is(node *model.Node, conditionType string) bool {
	return node.Claim != nil && condition.IsTrue(node.Claim, conditionType)
}

func serving(node *model.Node) bool {
	return is(node, v1.ConditionInitialized) && eligibility.Ready(node.Node)
}

func movablePods(node *model.Node) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, pod := range node.Pods {
		if model.Movable(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// unbound tells the pending pods that wait for the scheduler from those that still run on a leaving
// node, and from a buffer's imaginary ones.
func unbound(pod *corev1.Pod) bool { return !model.Virtual(pod) && pod.Spec.NodeName == "" }

// replicas counts the pods of each workload, placed or not.
func (v *view) replicas() map[eligibility.Workload]int {
	counts := map[eligibility.Workload]int{}
	for i := range v.snapshot.Nodes {
		for _, pod := range v.snapshot.Nodes[i].Pods {
			if model.Movable(pod) {
				counts[eligibility.WorkloadOf(pod)]++
			}
		}
	}
	for _, pod := range v.snapshot.Pending {
		if unbound(pod) {
			counts[eligibility.WorkloadOf(pod)]++
		}
	}
	return counts
}

// staying returns the move's nodes that nothing else has deleted in the meantime.
func (v *view) staying(m *move) []*model.Node {
	var nodes []*model.Node
	for _, name := range m.Remove {
		if node := v.node(name); !deleted(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
