package disruption

import (
	"slices"
	"strings"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// removalCause says why a move takes one of its nodes.
func removalCause(c *cycle.Cycle, move *Move, node *model.Node) model.Cause {
	switch move.Cause {
	case eligibility.Empty:
		return model.Because(model.CauseEmpty, "no pod needed the node")
	case eligibility.Drifted:
		if drifted := condition.Get(node.Claim, v1.ConditionDrifted); drifted != nil {
			return model.Because(model.CauseDrifted, "%s", strings.TrimSuffix(drifted.Reason+": "+drifted.Message, ": "))
		}
		return model.Because(model.CauseDrifted, "the node had drifted")
	case eligibility.Expiring:
		return model.Because(model.CauseExpired, "the node was replaced ahead of its expireAfter of %s", node.Claim.Spec.ExpireAfter)
	case eligibility.Undersized:
		return model.Because(model.CauseUndersized, "a DaemonSet's pod had no room on the node")
	case eligibility.PoolRemoved:
		return poolRemoval(c, node)
	case eligibility.Unhealthy:
		return model.Because(model.CauseUnhealthy, "%s", c.Unhealthy[node.Name])
	}
	if len(move.Replacements) > 0 {
		return model.Because(model.CauseUnderutilized, "its pods fitted on cheaper capacity")
	}
	return model.Because(model.CauseUnderutilized, "its pods fitted on the other nodes")
}

func poolRemoval(c *cycle.Cycle, node *model.Node) model.Cause {
	name := eligibility.PoolName(node)
	if pool := c.Pool(name); pool != nil && v1.IsRetiring(pool.NodePool) {
		return model.Because(model.CausePoolRemoved, "pool %s was retired", name)
	}
	return model.Because(model.CausePoolRemoved, "pool %s was deleted", name)
}

// summarize prices a move whose replacements are up, as its nodes are about to be deleted.
func summarize(c *cycle.Cycle, move *Move) *model.MoveSummary {
	summary := &model.MoveSummary{Launched: move.Replacements, Later: move.Later}
	for _, node := range staying(c, move) {
		summary.Removed = append(summary.Removed, node.Name)
	}
	summary.ID = move.Remove[0] + "@" + move.Started.UTC().Format("20060102T150405Z")
	if move.regardless {
		return summary
	}
	summary.Saving = &model.Saving{}
	went, priced := model.AddedBy(c.Snapshot, summary.Removed, summary.Launched)
	if !priced || move.Plan.Estimated() {
		return summary
	}
	if summary.Saving.Predicted = new(went - move.Plan.HourlyCost()); move.Cause.Consolidates() {
		summary.Saving.Predicted = new(move.HourlySaving)
	}
	if came, priced := model.AddedBy(c.Snapshot, summary.Launched, summary.Removed); priced {
		summary.Saving.Realized = new(went - came)
	}
	return summary
}

// charge takes a share of an unplanned node's price off the move's summary. Earlier tasks keep the summary that they had.
func (m *Move) charge(c *cycle.Cycle, name string, share float64) {
	summary := *m.Summary
	summary.Unplanned = append(slices.Clone(summary.Unplanned), name)
	if before := summary.Saving; before != nil {
		summary.Saving = &model.Saving{Predicted: before.Predicted}
		if price, priced := model.AddedBy(c.Snapshot, []string{name}, summary.Removed); priced && before.Realized != nil {
			summary.Saving.Realized = new(*before.Realized - share*price)
		}
	}
	m.Summary = &summary
}
