package disruption

import (
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// Expire enforces expireAfter on the nodes that rotation has not replaced in time.
func Expire(c *cycle.Cycle) {
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if node.Claim == nil || node.Claim.DeletionTimestamp != nil {
			continue
		}
		if deadline := eligibility.Expiry(node.Claim); deadline.IsZero() || !c.Due(deadline) {
			continue
		}
		if blocker := c.LocalVolume(node); blocker != nil && eligibility.ExpirySparesVolumes(node.Claim) {
			c.Announce(node, model.Event{Reason: "DisruptionBlocked", Message: "The node is past its expireAfter, but " + blocker.Message})
			continue
		}
		c.Delete(node, RemovalReason(eligibility.Expiring), node.Events(model.Event{
			Reason: "DisruptionTerminating", Message: "Draining and terminating the node: it has reached its expireAfter of " + string(node.Claim.Spec.ExpireAfter),
		})...)
	}
}
