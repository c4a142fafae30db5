package drain

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// deregistrationMargin is for a load balancer's controller to see the node's label, and for the change to spread.
const deregistrationMargin = 15 * time.Second

// deregistered reports whether load balancers have had their time to let go of the node, which must be Live. Even with
// no pods it forwards connections to other nodes until then.
func (d *drain) deregistered() bool {
	if !eligibility.Ready(d.node.Node) || !model.WasBalanced(d.node.Node) {
		return true
	}
	var slowest *model.LoadBalancer
	for i, balancer := range d.LoadBalancers {
		if balancer.Nodes.Matches(labels.Set(d.node.Node.Labels)) && (slowest == nil || balancer.Delay > slowest.Delay) {
			slowest = &d.LoadBalancers[i]
		}
	}
	if slowest == nil {
		return true
	}
	delay := slowest.Delay + deregistrationMargin
	if pool := d.Pool(eligibility.PoolName(d.node)); pool != nil {
		delay = ptr.Deref(eligibility.PolicyOf(pool.NodePool).DeregistrationDelay, delay)
	}
	d.deregisteredAt = model.Earliest(d.cordonedAt.Add(delay), d.deadline)
	if d.Due(d.deregisteredAt) {
		return true
	}
	d.Announce(d.node, model.Event{Reason: "AwaitingDeregistration", Message: fmt.Sprintf(
		"The instance is a target of %s, and is terminated at %s", slowest.Name, d.deregisteredAt.UTC().Format(time.RFC3339))})
	return false
}
