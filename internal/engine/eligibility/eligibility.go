// Package eligibility says whether a node may be disrupted voluntarily, and how many of a pool's nodes may go at once.
//
// Rules answers both for one snapshot. What keeps a node is a Blocker: a local volume, do-not-disrupt, a
// PodDisruptionBudget, consolidateAfter or a rollout. A pool's budgets, parsed into a Policy, give an Allowance. Every
// blocker names its cause and the way out, and says when time alone may lift it.
package eligibility

import (
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// Cause is a ground for voluntary disruption.
type Cause string

// The voluntary causes.
const (
	Empty         Cause = "Empty"
	Underutilized Cause = "Underutilized"
	Drifted       Cause = "Drifted"
	// Expiring replaces a node ahead of its expireAfter.
	Expiring Cause = "Expiring"
	// Undersized replaces a node on which a DaemonSet's pod has no room.
	Undersized Cause = "Undersized"
	// PoolRemoved moves the pods of a deleted or retiring pool's node to other pools.
	PoolRemoved Cause = "PoolRemoved"
	// Unhealthy repairs a node. Nothing that protects pods holds against it.
	Unhealthy Cause = "Unhealthy"
)

// Reason is the budget reason that the cause counts under.
func (c Cause) Reason() v1.DisruptionReason {
	if c == Expiring || c == Undersized || c == PoolRemoved {
		return v1.DisruptionReasonDrifted
	}
	return v1.DisruptionReason(c)
}

// Consolidates tells the causes that save money from those that replace a node at any price.
func (c Cause) Consolidates() bool { return c == Empty || c == Underutilized }

// Why a node may not be disrupted.
const (
	ReasonUnmanaged        model.ReasonCode = "Unmanaged"
	ReasonNotInitialized   model.ReasonCode = "NotInitialized"
	ReasonRemoving         model.ReasonCode = "AlreadyRemoving"
	ReasonDoNotDisrupt     model.ReasonCode = "DoNotDisrupt"
	ReasonPDB              model.ReasonCode = "PodDisruptionBudget"
	ReasonLocalVolume      model.ReasonCode = "LocalVolume"
	ReasonNoController     model.ReasonCode = "PodWithoutController"
	ReasonConsolidationOff model.ReasonCode = "ConsolidationOff"
	ReasonNotEmpty         model.ReasonCode = "NotEmpty"
	ReasonRecentPods       model.ReasonCode = "RecentPodActivity"
	ReasonRollout          model.ReasonCode = "RolloutInProgress"
	ReasonInvalidPolicy    model.ReasonCode = "InvalidDisruptionPolicy"
)

// Blocker is a "no".
type Blocker struct {
	model.Reason
	// Until is the first moment at which time alone may lift the blocker. It is zero if time cannot.
	Until time.Time
}

func block(code model.ReasonCode, until time.Time, format string, args ...any) *Blocker {
	return &Blocker{Reason: model.Reason{Code: code, Message: fmt.Sprintf(format, args...)}, Until: until}
}

// Rules answers for one snapshot at one moment. It is not safe for concurrent use.
type Rules struct {
	snapshot *model.Snapshot
	pdbs     func() *PDBs
	now      time.Time
	policies map[string]*Policy
	usage    map[string]Usage

	rollouts    map[Workload]time.Time          // found on first use
	outlooks    map[string][]Span               // by pool, found on first use
	account     *PDBAccount                     // found on first use
	volumes     *LocalVolumes                   // found on first use
	deployments map[Workload]*appsv1.Deployment // found on first use
}

// New prepares the rules for a snapshot.
func New(snapshot *model.Snapshot, pdbs []*policyv1.PodDisruptionBudget, now time.Time) *Rules {
	r := NewIndexed(snapshot, sync.OnceValue(func() *PDBs { return NewPDBs(pdbs) }))
	r.now = now
	return r
}

// NewIndexed is New at the snapshot's time, for a caller that shares one index of the PodDisruptionBudgets.
func NewIndexed(snapshot *model.Snapshot, pdbs func() *PDBs) *Rules {
	r := &Rules{
		snapshot: snapshot,
		pdbs:     pdbs,
		now:      snapshot.Now,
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
		if leaving(node) {
			usage.Leaving++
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

// Allowance says how many more of the pool's nodes may go now for the cause.
func (r *Rules) Allowance(pool string, cause Cause) Allowance {
	policy := r.policies[pool]
	if policy == nil {
		return Allowance{Blocker: block(ReasonUnmanaged, time.Time{}, "pool %q does not exist", pool)}
	}
	return policy.Allowance(cause.Reason(), r.usage[pool], r.now)
}

// Node returns nil if nothing but a budget could keep the node from going for that cause.
func (r *Rules) Node(node *model.Node, cause Cause) *Blocker {
	policy := r.policies[PoolName(node)]
	switch {
	case policy == nil:
		return block(ReasonUnmanaged, time.Time{}, "the node belongs to no pool")
	case cause == PoolRemoved && !r.GoesWithPool(node):
		return block(ReasonUnmanaged, time.Time{}, "the node is not being removed with its pool")
	case cause != PoolRemoved && cause != Unhealthy && v1.IsLeaving(policy.pool) || leaving(node):
		return block(ReasonRemoving, time.Time{}, "the node is already being removed")
	case !initialized(node):
		return block(ReasonNotInitialized, time.Time{}, "the node is not initialized yet; its claim's conditions say what it waits for")
	case r.mustGo(node, cause), cause == Unhealthy:
		return r.localVolume(node) // What protects its pods holds the drain instead.
	}
	if cause.Consolidates() {
		if blocker := policy.consolidates(node, cause); blocker != nil {
			return blocker
		}
	}
	if blocker := r.Protection(node, cause); blocker != nil {
		return blocker
	}
	if !cause.Consolidates() {
		return nil
	}
	if blocker := policy.settled(node, r.now); blocker != nil {
		return blocker
	}
	if cause == Underutilized {
		return r.rollout(node)
	}
	return nil
}

// Protection is the part of Node that users rely on for safety: local volumes, do-not-disrupt in both forms,
// PodDisruptionBudgets and, against consolidation, pods with no controller. A claim's terminationGracePeriod lets
// drift, and only drift, pass what protects pods.
func (r *Rules) Protection(node *model.Node, cause Cause) *Blocker {
	if blocker := r.localVolume(node); blocker != nil {
		return blocker
	}
	if !r.mustGo(node, cause) && node.Node != nil && node.Node.Annotations[v1.AnnotationDoNotDisrupt] == "true" {
		return block(ReasonDoNotDisrupt, time.Time{}, "the node is annotated %s=true; remove the annotation to let it go", v1.AnnotationDoNotDisrupt)
	}
	if r.overridesPods(node, cause) {
		return nil
	}
	for _, pod := range node.Pods {
		if blocker := DoNotDisrupt(pod, r.now); blocker != nil {
			return blocker
		}
	}
	if cause.Consolidates() {
		for _, pod := range node.Pods {
			if blocker := NoController(pod); blocker != nil {
				return blocker
			}
		}
	}
	for _, pod := range node.Pods {
		if blocker := r.PDBBlocks(pod, cause); blocker != nil {
			return blocker
		}
	}
	_, blocker := r.currentAccount().with(cause, node)
	return blocker
}

// overridesPods is false while the pool names another class than the claim, so that renaming a class ends no protected pod.
func (r *Rules) overridesPods(node *model.Node, cause Cause) bool {
	if cause != Drifted || node.Claim == nil || node.Claim.Spec.TerminationGracePeriod == "" {
		return cause == Unhealthy
	}
	policy := r.policies[PoolName(node)]
	return policy == nil || policy.pool.Spec.Template.Spec.NodeClassRef.Name == node.Claim.Spec.NodeClassRef.Name
}

// mustGo is true for a deleted pool's node. That of a retiring pool keeps every protection.
func (r *Rules) mustGo(node *model.Node, cause Cause) bool {
	policy := r.policies[PoolName(node)]
	return cause == PoolRemoved && policy != nil && policy.pool.DeletionTimestamp != nil
}

// GoesWithPool reports whether the node goes with its deleted or retiring pool.
func (r *Rules) GoesWithPool(node *model.Node) bool {
	policy := r.policies[PoolName(node)]
	return policy != nil && GoesWith(node.Claim, policy.pool)
}

// GoesWith reports whether the pool takes one of its claims with it: it is retiring, or deleted without orphaning them.
func GoesWith(claim *v1.NodeClaim, pool *v1.NodePool) bool {
	return v1.IsRetiring(pool) || pool.DeletionTimestamp != nil && !slices.Contains(pool.Finalizers, metav1.FinalizerOrphanDependents) &&
		slices.ContainsFunc(claim.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == pool.UID })
}

// IsEmpty reports whether the node runs no pod that is worth keeping it for.
func IsEmpty(node *model.Node) bool { return firstTenant(node) == nil }

func firstTenant(node *model.Node) *corev1.Pod {
	for _, pod := range node.Pods {
		if model.Movable(pod) && model.EvictionCost(pod) > 0 {
			return pod
		}
	}
	return nil
}

// Serving reports whether the node is initialized and Ready.
func Serving(node *model.Node) bool { return node.Is(v1.ConditionInitialized) && Ready(node.Node) }

// PoolName is the name of the node's pool, or empty.
func PoolName(node *model.Node) string {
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

// ReadySince is when the Node, which may be nil, last became Ready or stopped being so.
func ReadySince(node *corev1.Node) time.Time {
	if node == nil {
		return time.Time{}
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.LastTransitionTime.Time
		}
	}
	return node.CreationTimestamp.Time
}

// Awaited says what a launched node that is not initialized still lacks.
func Awaited(node *model.Node) string {
	for _, step := range []string{v1.ConditionRegistered, v1.ConditionInitialized} {
		if c := condition.Get(node.Claim, step); c != nil && c.Status != metav1.ConditionTrue {
			return c.Message
		}
	}
	return "it is still booting"
}

func initialized(node *model.Node) bool {
	return node.Claim != nil && node.Node != nil && condition.IsTrue(node.Claim, v1.ConditionInitialized)
}

func leaving(node *model.Node) bool {
	return node.Removing || node.Claim.DeletionTimestamp != nil || node.Node != nil && node.Node.DeletionTimestamp != nil
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
