package virtual

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// As measured on the sandbox: from a claim's creation to its instance, and the spread of nodes that boot together.
const (
	launchDelay = 300 * time.Millisecond
	joinSpread  = 300 * time.Millisecond
)

// node is a claim with its instance and, once that has joined, its Node.
type node struct {
	claim  *v1.NodeClaim
	object *corev1.Node
	// bought is empty until the launch, and price is its list price.
	bought model.Option
	price  float64
	// ended is set once the instance has, and unreachable while no kubelet runs.
	ended, unreachable bool
	// breaksPods keeps its pods from becoming ready.
	breaksPods bool

	pods                   []*pod
	allocatable, requested resources
	// nominated is the room that is kept for pods still in the queue. It counts in filters, and not in scores.
	nominated resources
	// scored is requested with the scheduler's defaults for containers that ask for nothing.
	scored struct{ milliCPU, memory int64 }
}

func (n *node) add(p *pod) {
	n.pods = append(n.pods, p)
	n.account(p.group, 1)
}

func (n *node) remove(p *pod) {
	n.pods = slices.DeleteFunc(n.pods, func(other *pod) bool { return other == p })
	n.account(p.group, -1)
}

func (n *node) account(g *podGroup, sign int64) {
	n.requested.add(g.requests, sign)
	n.scored.milliCPU += sign * g.scored.milliCPU
	n.scored.memory += sign * g.scored.memory
}

func (c *Cluster) node(claim string) *node {
	if i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.claim.Name == claim }); i >= 0 {
		return c.nodes[i]
	}
	return nil
}

func (c *Cluster) createClaim(wanted *v1.NodeClaim) {
	n := &node{claim: wanted.DeepCopy()}
	c.create(n.claim)
	c.nodes = append(c.nodes, n)
	c.after(launchDelay, func() { c.launch(n) })
}

// cheapest takes bare metal or an accelerator only if nothing else fits.
func cheapest(_ *v1.NodeClaim, options []model.Option) (model.Option, bool) {
	if len(options) == 0 {
		return model.Option{}, false
	}
	return options[max(0, slices.IndexFunc(options, func(option model.Option) bool { return !option.InstanceType.Exotic() }))], true
}

func (c *Cluster) launch(n *node) {
	claim := n.claim
	if claim.DeletionTimestamp != nil {
		return
	}
	c.changed()
	class := c.classes[claim.Spec.NodeClassRef.Name]
	var options []model.Option
	if class != nil {
		options = solver.LaunchOptions(claim, c.launchable(claim.Labels[v1.LabelNodePool], class).InstanceTypes)
	}
	bought, sold := c.hooks.purchase(claim, options)
	if !sold {
		c.report(model.Outcome{Kind: model.NoCapacity, Claim: claim, Reason: "InsufficientCapacityError", Message: "no offering that the claim allows is available"})
		c.deleteClaim(n)
		return
	}
	c.totals.Launches++
	c.startInstance(n, class, bought)
	c.after(c.BootTime+time.Duration(c.random.Int64N(int64(joinSpread))), func() { c.join(n) })
}

func (c *Cluster) startInstance(n *node, class *class, bought model.Option) {
	claim := n.claim
	labels := bought.NodeLabels()
	maps.Copy(labels, claim.Labels)
	claim.Labels = labels
	maps.Copy(claim.Annotations, drift.ClassStamp(class.EC2NodeClass))
	claim.Status.ProviderID, claim.Status.ImageID = "aws:///"+bought.Offering.Zone+"/i-"+string(claim.UID), class.image()
	claim.Status.Capacity, claim.Status.Allocatable = bought.InstanceType.Capacity, bought.InstanceType.Allocatable
	condition.SetTrue(claim, v1.ConditionLaunched, c.stamp().Time)
	condition.SetUnknown(claim, v1.ConditionRegistered, v1.ReasonNodeNotFound, "the instance has not joined the cluster", c.stamp().Time)
	n.bought, n.price = bought, bought.Offering.List
}

// join makes the node Ready at once, and initialized unless it waits for nominations. Its startup taints count as removed within the boot time.
func (c *Cluster) join(n *node) {
	claim := n.claim
	if claim.DeletionTimestamp != nil || n.ended {
		return
	}
	n.object = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Name, Labels: maps.Clone(claim.Labels), Annotations: maps.Clone(claim.Annotations), Finalizers: []string{v1.FinalizerTermination}},
		Spec:       corev1.NodeSpec{ProviderID: claim.Status.ProviderID, Taints: slices.Clone(claim.Spec.Taints)},
		Status: corev1.NodeStatus{
			Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable,
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: c.stamp()}},
		},
	}
	c.create(n.object)
	n.object.Labels[corev1.LabelHostname], n.allocatable = claim.Name, newResources(claim.Status.Allocatable)
	model.SetTaint(n.object, v1.UnregisteredTaint(), true)
	if held, _ := model.AwaitsNominations(claim, n.object, c.now); !held {
		c.register(n)
		return
	}
	condition.SetUnknown(claim, v1.ConditionRegistered, model.ReasonNominating, "", c.stamp().Time)
	c.after(model.NominationTimeout, func() { c.register(n) })
	c.syncDaemons(n)
	c.retryOn(n)
	c.changed()
}

func (c *Cluster) register(n *node) {
	if n == nil || n.claim.DeletionTimestamp != nil || n.ended || !model.HasTaint(n.object, v1.UnregisteredTaint()) {
		return
	}
	claim := n.claim
	model.SetTaint(n.object, v1.UnregisteredTaint(), false)
	n.object.Labels[v1.LabelRegistered], n.object.Labels[v1.LabelInitialized], claim.Status.NodeName = "true", "true", claim.Name
	condition.SetTrue(claim, v1.ConditionRegistered, c.stamp().Time)
	condition.SetTrue(claim, v1.ConditionInitialized, c.stamp().Time)
	c.report(model.Outcome{Kind: model.Registered, Claim: claim})
	c.checkDrift(n)
	if c.hooks.joined != nil {
		c.hooks.joined(n)
	}
	c.syncDaemons(n)
	c.retryOn(n)
}

func (c *Cluster) syncDaemons(n *node) {
	for _, set := range c.daemonSets {
		if !n.unreachable {
			set.syncNode(c, n)
		}
	}
}

func (c *Cluster) setTaint(n *node, taint corev1.Taint, present bool) {
	if n != nil && n.object != nil {
		model.SetTaint(n.object, taint, present)
		c.retryOn(n)
	}
}

func (c *Cluster) deleteClaim(n *node) {
	if n != nil && n.claim.DeletionTimestamp == nil {
		n.claim.DeletionTimestamp = new(c.stamp())
		c.releasePools()
	}
}

// stopKubelet leaves the node not Ready, and its pods neither ready nor able to end.
func (c *Cluster) stopKubelet(n *node) {
	if n.unreachable = true; n.object == nil {
		return
	}
	n.object.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: c.stamp()}
	c.setTaint(n, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule}, true)
	for _, p := range n.pods {
		c.setReady(p, false)
	}
	c.changed()
}

// terminate ends the instance. The next call finds it gone, and removes the claim, the Node and what pods are left.
func (c *Cluster) terminate(n *node) {
	if n.claim.Status.ProviderID != "" && !n.ended {
		n.ended = true
		c.stopKubelet(n)
		condition.SetTrue(n.claim, v1.ConditionInstanceTerminating, c.stamp().Time)
		return
	}
	n.unreachable = true
	for _, p := range slices.Clone(n.pods) {
		c.disrupt(p)
		c.removePod(p)
	}
	c.nodes = slices.DeleteFunc(c.nodes, func(other *node) bool { return other == n })
	c.retryOn(n)
}

func (c *Cluster) markDrift() {
	for _, n := range c.nodes {
		c.checkDrift(n)
	}
}

// checkDrift makes the edits that need no new node, and keeps the condition Drifted, as the controller does.
func (c *Cluster) checkDrift(n *node) {
	subject := drift.Subject{Pool: c.pools[n.claim.Labels[v1.LabelNodePool]]}
	if subject.Pool == nil {
		return
	}
	if class := c.classes[n.claim.Spec.NodeClassRef.Name]; class != nil {
		subject.Class, subject.ImageID = class.EC2NodeClass, class.image()
	}
	var pods []*corev1.Pod
	for _, p := range n.pods {
		pods = append(pods, &p.Pod)
	}
	if edit := drift.InPlace(n.claim, subject.Pool, pods); edit != nil && n.object != nil {
		n.claim.ObjectMeta = edit.Applied(n.claim).ObjectMeta
		n.object.ObjectMeta = edit.Applied(&v1.NodeClaim{ObjectMeta: n.object.ObjectMeta}).ObjectMeta
		c.retryOn(n)
	}
	if found := drift.Check(n.claim, subject, c.now); found != nil {
		condition.Set(n.claim, v1.ConditionDrifted, metav1.ConditionTrue, found.Reason, found.Message, c.stamp().Time)
	} else {
		condition.Remove(n.claim, v1.ConditionDrifted)
	}
}
