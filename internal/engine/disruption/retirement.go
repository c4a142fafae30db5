package disruption

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/rollout"
)

// retirementProgress is when a retirement last moved, and how many nodes and pods it had left then.
type retirementProgress struct {
	at   time.Time
	left int
}

// Retire finishes with the pools and classes that are annotated as retiring, and with deleted pools. The replacement
// method takes their nodes in turn; this deletes each object once nothing uses it, and enforces its drain timeout.
func Retire(c *cycle.Cycle, m *Memory) {
	if c.Paused != "" {
		m.retirements = nil
		return
	}
	var objects []model.Object
	for _, pool := range c.Pools {
		if pool.NodePool.DeletionTimestamp != nil {
			discardUnready(c, pool.NodePool)
		}
		if v1.IsRetiring(pool.NodePool) {
			objects = append(objects, pool.NodePool)
		}
	}
	for _, class := range c.Classes {
		if v1.IsRetiring(class) {
			objects = append(objects, class)
		}
	}
	earlier := m.retirements
	m.retirements = make(map[types.UID]retirementProgress, len(objects))
	for _, object := range objects {
		m.retirements[object.GetUID()] = retire(c, m, object, earlier[object.GetUID()])
	}
}

// discardUnready removes the nodes of a deleted pool that are not in service. No move would take them, or they would use
// up the budget of the others.
func discardUnready(c *cycle.Cycle, pool *v1.NodePool) {
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if eligibility.PoolName(node) == pool.Name && node.Claim.DeletionTimestamp == nil && eligibility.GoesWith(node.Claim, pool) &&
			!eligibility.Serving(node) && c.LocalVolume(node) == nil {
			c.Delete(node, RemovalReason(eligibility.PoolRemoved), poolRemoval(c, node))
		}
	}
}

func retire(c *cycle.Cycle, m *Memory, object model.Object, last retirementProgress) retirementProgress {
	named := false
	for _, pool := range c.Pools {
		if PoolUses(pool.NodePool, object) {
			if named = true; !v1.IsLeaving(pool.NodePool) {
				return retirementProgress{}
			}
		}
	}
	var nodes []*model.Node
	for i := range c.Nodes {
		if node := &c.Nodes[i]; node.Claim != nil && ClaimUses(node.Claim, object) {
			nodes = append(nodes, node)
		}
	}
	key := fmt.Sprint("retire ", object.GetUID())
	if len(nodes) == 0 && !named && object.GetDeletionTimestamp() == nil {
		c.Do(action.Task{Key: key, Actions: []action.Action{action.DeleteUnused{Object: object}}})
	}
	timeout, set := v1.DrainTimeout(object)
	if !set || len(nodes) == 0 {
		return retirementProgress{}
	}
	c.WakeAt(c.Now.Add(movePoll))
	_, wave := m.Rollouts.Allowance(eligibility.PoolName(nodes[0]))
	onTrial := wave != nil && wave.Code == rollout.ReasonWaiting && !slices.ContainsFunc(nodes, (*model.Node).Deleted)
	if left, moving := remaining(nodes, c.Now); last.at.IsZero() || left < last.left || moving || onTrial {
		last = retirementProgress{c.Now, left}
	}
	// Rereading the nodes rereads their pools and classes, which may have been taken back.
	if c.Now.Sub(last.at) <= timeout || !c.Ready(key) || !c.Confirm(nodes...) {
		return last
	}
	force(c, key, object, nodes, c.Now.Add(timeout))
	return retirementProgress{}
}

// remaining counts the nodes and their pods. They are moving while a replacement starts or a pod shuts down.
func remaining(nodes []*model.Node, now time.Time) (left int, moving bool) {
	for _, node := range nodes {
		left++
		moving = moving || node.Claim.DeletionTimestamp == nil && node.Is(v1.ConditionDisruptionReason)
		for _, pod := range node.Pods {
			if model.Movable(pod) {
				left++
			}
			moving = moving || pod.DeletionTimestamp != nil && pod.DeletionTimestamp.After(now)
		}
	}
	return left, moving
}

// ClaimUses reports whether the claim belongs to the object, which is a pool or a class.
func ClaimUses(claim *v1.NodeClaim, object model.Object) bool {
	if _, isClass := object.(*awsv1.EC2NodeClass); isClass {
		return claim.Spec.NodeClassRef == v1.EC2NodeClassRef(object.GetName())
	}
	return claim.Labels[v1.LabelNodePool] == object.GetName()
}

// PoolUses reports whether the object is the class that the pool names.
func PoolUses(pool *v1.NodePool, object model.Object) bool {
	_, isClass := object.(*awsv1.EC2NodeClass)
	return isClass && pool.Spec.Template.Spec.NodeClassRef == v1.EC2NodeClassRef(object.GetName())
}

// force first drops a pool's schedules, if they are what holds it. Otherwise it drains every node at once, to a deadline.
func force(c *cycle.Cycle, key string, object model.Object, nodes []*model.Node, deadline time.Time) {
	if pool, isPool := object.(*v1.NodePool); isPool && pool.Annotations[eligibility.AnnotationRetireAnyTime] == "" &&
		eligibility.PolicyOf(pool).Allowance(v1.DisruptionReasonDrifted, eligibility.Usage{Nodes: len(nodes)}, c.Now).Nodes == 0 {
		c.Do(action.Task{Key: key, Actions: []action.Action{action.AnnotatePool{Pool: pool, Key: eligibility.AnnotationRetireAnyTime, Value: "true"}}})
		return
	}
	for _, node := range nodes {
		if pool := c.Pool(eligibility.PoolName(node)); pool != nil && v1.HasDeletionProtection(pool.NodePool) {
			continue
		}
		c.Warn(object, "DrainTimeout", "All its nodes are drained at once and terminated, because the retirement has stalled for its drain timeout. "+
			"Pods that remain are killed, even those that do-not-disrupt or a PodDisruptionBudget protects")
		// A deadline on a claim that stays would cut short some later drain, so the deletion comes first.
		c.DeleteWith(node, action.Task{Actions: []action.Action{
			action.DeleteClaim(node.Claim, "drain_timeout", model.Because(model.CauseDrainTimeout, "the retirement of %s stalled for its drain timeout", object.GetName())),
			action.SetDeadline{Claim: node.Claim, Annotation: v1.AnnotationTerminationTimestamp, At: deadline},
		}})
	}
}
