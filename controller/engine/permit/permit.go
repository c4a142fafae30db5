// Package permit says whether a node may be disrupted voluntarily, and how many of a pool's nodes may
// go at once. It is pure, and every refusal names its cause and the way out.
package permit

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/controller/api/condition"
	v1 "joiner.dev/joiner/controller/api/v1"
	"joiner.dev/joiner/controller/engine"
)

// Method is a ground for voluntary disruption.
type Method string

// The voluntary methods.
const (
	Empty         Method = "Empty"
	Underutilized Method = "Underutilized"
	Drifted       Method = "Drifted"
	// Expiring replaces a node ahead of its expireAfter.
	Expiring Method = "Expiring"
	// PoolDeleted moves the pods of a deleted or retiring pool's node to other pools.
	PoolDeleted Method = "PoolDeleted"
)

// Reason is the budget reason that the method counts under.
func (m Method) Reason() v1.DisruptionReason {
	if m == Expiring || m == PoolDeleted {
		return v1.DisruptionReasonDrifted
	}
	return v1.DisruptionReason(m)
}

// Consolidates tells the methods that save money from those that replace a node at any price.
func (m Method) Consolidates() bool { return m == Empty || m == Underutilized }

// Why a node may not be disrupted.
const (
	ReasonUnmanaged        engine.ReasonCode = "Unmanaged"
	ReasonNotInitialized   engine.ReasonCode = "NotInitialized"
	ReasonRemoving         engine.ReasonCode = "AlreadyRemoving"
	ReasonDoNotDisrupt     engine.ReasonCode = "DoNotDisrupt"
	ReasonPDB              engine.ReasonCode = "PodDisruptionBudget"
	ReasonLocalVolume      engine.ReasonCode = "LocalVolume"
	ReasonNoController     engine.ReasonCode = "PodWithoutController"
	ReasonConsolidationOff engine.ReasonCode = "ConsolidationOff"
	ReasonNotEmpty         engine.ReasonCode = "NotEmpty"
	ReasonRecentPods       engine.ReasonCode = "RecentPodActivity"
	ReasonRollout          engine.ReasonCode = "RolloutInProgress"
	ReasonInvalidPolicy    engine.ReasonCode = "InvalidDisruptionPolicy"
)

// Refusal is a "no".
type Refusal struct {
	engine.Reason
	// Until is the first moment at which time alone may lift the refusal. It is zero if time cannot.
	Until time.Time
}

func refuse(code engine.ReasonCode, until time.Time, format string, args ...any) *Refusal {
	return &Refusal{Reason: engine.Reason{Code: code, Message: fmt.Sprintf(format, args...)}, Until: until}
}

// Rules answers for one snapshot at one moment. It is not safe for concurrent use.
type Rules struct {
	snapshot *engine.Snapshot
	pdbs     *PDBs
	now      time.Time
	policies map[string]*Policy
	usage    map[string]Usage

	rollouts map[Workload]time.Time // found on first use
	outlooks map[string][]Span      // by pool, found on first use
	toll     *Toll                  // found on first use
	volumes  *LocalVolumes          // found on first use
}

// New prepares the rules for a snapshot.
func New(snapshot *engine.Snapshot, pdbs []*policyv1.PodDisruptionBudget, now time.Time) *Rules {
	r := &Rules{
		snapshot: snapshot,
		pdbs:     NewPDBs(pdbs),
		now:      now,
		policies: make(map[string]*Policy, len(snapshot.Pools)),
		usage:    make(map[string]Usage, len(snapshot.Pools)),
		outlooks: map[string][]Span{},
	}
	for _, pool := range snapshot.Pools {
		r.policies[pool.NodePool.Name] = PolicyOf(pool.NodePool)
	}
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		if !initialized(node) || condition.IsTrue(node.Claim, v1.ConditionInstanceTerminating) {
			continue
		}
		usage := r.usage[PoolName(node)]
		usage.Nodes++
		if leaving(node) || !Ready(node.Node) {
			usage.Unavailable++
		}
		if node.Removing && node.Claim.DeletionTimestamp == nil {
			usage.Planned++
		}
		r.usage[PoolName(node)] = usage
	}
	return r
}

// Policy returns the named pool's policy, or nil if the snapshot has no such pool.
func (r *Rules) Policy(pool string) *Policy { return r.policies[pool] }

// Usage counts the named pool's nodes as its budgets see them.
func (r *Rules) Usage(pool string) Usage { return r.usage[pool] }

// Allowance says how many more of the pool's nodes the method may take now.
func (r *Rules) Allowance(pool string, method Method) Allowance {
	policy := r.policies[pool]
	if policy == nil {
		return Allowance{Refusal: refuse(ReasonUnmanaged, time.Time{}, "pool %q does not exist", pool)}
	}
	return policy.Allowance(method.Reason(), r.usage[pool], r.now)
}

// Node returns nil if nothing but a budget could keep the method from taking the node.
func (r *Rules) Node(node *engine.Node, method Method) *Refusal {
	policy := r.policies[PoolName(node)]
	switch {
	case policy == nil:
		return refuse(ReasonUnmanaged, time.Time{}, "the node belongs to no pool")
	case method == PoolDeleted && !r.Doomed(node):
		return refuse(ReasonUnmanaged, time.Time{}, "the node does not go with a deleted pool")
	case method != PoolDeleted && v1.IsLeaving(policy.pool) || leaving(node):
		return refuse(ReasonRemoving, time.Time{}, "the node is already being removed")
	case !initialized(node):
		return refuse(ReasonNotInitialized, time.Time{}, "the node is not initialized yet; its claim's conditions say what it waits for")
	case r.mustGo(node, method):
		return r.localVolume(node) // What protects its pods holds the drain instead.
	}
	if method.Consolidates() {
		if refusal := policy.consolidates(node, method); refusal != nil {
			return refusal
		}
	}
	if refusal := r.Protection(node, method); refusal != nil {
		return refusal
	}
	if !method.Consolidates() {
		return nil
	}
	if refusal := policy.settled(node, r.now); refusal != nil {
		return refusal
	}
	if method == Underutilized {
		return r.rollout(node)
	}
	return nil
}

// Protection is the part of Node that users rely on for safety: local volumes, do-not-disrupt in both forms,
// PodDisruptionBudgets and, against consolidation, pods with no controller. A claim's terminationGracePeriod lets
// drift, and only drift, pass what protects pods.
func (r *Rules) Protection(node *engine.Node, method Method) *Refusal {
	if refusal := r.localVolume(node); refusal != nil {
		return refusal
	}
	if !r.mustGo(node, method) && node.Node != nil && node.Node.Annotations[v1.AnnotationDoNotDisrupt] == "true" {
		return refuse(ReasonDoNotDisrupt, time.Time{}, "the node is annotated %s=true; remove the annotation to let it go", v1.AnnotationDoNotDisrupt)
	}
	if r.overridesPods(node, method) {
		return nil
	}
	for _, pod := range node.Pods {
		if refusal := DoNotDisrupt(pod, r.now); refusal != nil {
			return refusal
		}
	}
	if method.Consolidates() {
		for _, pod := range node.Pods {
			if refusal := NoController(pod); refusal != nil {
				return refusal
			}
		}
	}
	for _, pod := range node.Pods {
		if refusal := r.pdbs.Blocks(pod); refusal != nil {
			return refusal
		}
	}
	_, refusal := r.currentToll().with(method, node)
	return refusal
}

// overridesPods is false while the pool names another class than the claim, so that renaming a class ends no protected pod.
func (r *Rules) overridesPods(node *engine.Node, method Method) bool {
	if method != Drifted || node.Claim == nil || node.Claim.Spec.TerminationGracePeriod == "" {
		return false
	}
	policy := r.policies[PoolName(node)]
	return policy == nil || policy.pool.Spec.Template.Spec.NodeClassRef.Name == node.Claim.Spec.NodeClassRef.Name
}

// mustGo is true for a deleted pool's node. That of a retiring pool keeps every protection.
func (r *Rules) mustGo(node *engine.Node, method Method) bool {
	policy := r.policies[PoolName(node)]
	return method == PoolDeleted && policy != nil && policy.pool.DeletionTimestamp != nil
}

// Doomed reports whether the node goes with its deleted or retiring pool.
func (r *Rules) Doomed(node *engine.Node) bool {
	policy := r.policies[PoolName(node)]
	return policy != nil && GoesWith(node.Claim, policy.pool)
}

// GoesWith reports whether the pool takes one of its claims with it: it is retiring, or deleted without orphaning them.
func GoesWith(claim *v1.NodeClaim, pool *v1.NodePool) bool {
	return v1.IsRetiring(pool) || pool.DeletionTimestamp != nil && !slices.Contains(pool.Finalizers, metav1.FinalizerOrphanDependents) &&
		slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == pool.UID })
}

// IsEmpty reports whether the node runs no pod that is worth keeping it for.
func IsEmpty(node *engine.Node) bool { return firstTenant(node) == nil }

func firstTenant(node *engine.Node) *corev1.Pod {
	for _, pod := range node.Pods {
		if engine.Movable(pod) && engine.EvictionCost(pod) > 0 {
			return pod
		}
	}
	return nil
}

// PoolName is the name of the node's pool, or empty.
func PoolName(node *engine.Node) string {
	if node.Claim == nil {
		return ""
	}
	return node.Claim.Labels[v1.LabelNodePool]
}

// Ready reports whether the node's kubelet says that it is.
func Ready(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status == corev1.ConditionTrue
		}
	}
	return false
}

func initialized(node *engine.Node) bool {
	return node.Claim != nil && node.Node != nil && condition.IsTrue(node.Claim, v1.ConditionInitialized)
}

func leaving(node *engine.Node) bool {
	return node.Removing || node.Claim.DeletionTimestamp != nil || node.Node != nil && node.Node.DeletionTimestamp != nil
}

// Earliest returns the earlier of two times, where zero means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
