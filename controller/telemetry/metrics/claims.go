package metrics

import v1 "joiner.dev/joiner/internal/api/v1"

var claimsDisrupted = Counter("karpenter_nodeclaims_disrupted_total",
	"Claims that the controller deleted, by cause.", "reason", "nodepool", "capacity_type")

// ClaimDisrupted counts a claim that the controller deleted. The reason is in snake case.
func ClaimDisrupted(claim *v1.NodeClaim, reason string) {
	claimsDisrupted.WithLabelValues(reason, claim.Labels[v1.LabelNodePool], claim.Labels[v1.LabelCapacityType]).Inc()
}
