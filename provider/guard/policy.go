package guard

import (
	"fmt"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/internal/compat"
)

const extendedSupportPrice = "At AWS's list price, extended support costs $0.60 an hour for the cluster instead of $0.10: about $365 more a month."

func (s Situation) reviewPolicy() []compat.Finding {
	support, released := s.support(s.base())
	extended := support.Status == ekstypes.VersionStatusExtendedSupport
	switch {
	case !released:
	case s.autoUpgrade() && !s.Lifecycle.AutoUpgrade && extended:
		return []compat.Finding{{
			ID: AutoUpgradeRefused, Severity: compat.Error,
			Summary: "EKS does not let a cluster leave extended support",
			Detail:  fmt.Sprintf("Standard support for Kubernetes %s ended on %s, so the upgrade policy of %s cannot become STANDARD.", s.base(), day(support.StandardEnds), s.Cluster),
			Remedy:  "Keep auto_upgrade = false until the cluster is on a version in standard support.",
		}}
	case s.autoUpgrade():
	case s.NewPolicy:
		detail := fmt.Sprintf("The cluster %s may stay on Kubernetes %s until %s, and then EKS upgrades it all the same. It is in extended support from %s. %s",
			s.Cluster, s.base(), day(support.ExtendedEnds), day(support.StandardEnds), extendedSupportPrice)
		if extended && s.Lifecycle.AutoUpgrade {
			detail += " Standard support has ended already, so an upgrade that EKS has begun may go ahead."
		}
		return []compat.Finding{{
			ID: UpgradePostponed, Severity: compat.Warning,
			Summary: "auto_upgrade = false postpones the forced upgrade, and does not prevent it",
			Detail:  detail, Remedy: "To avoid the charge, upgrade the cluster to a version in standard support.",
		}}
	case extended || (!support.StandardEnds.IsZero() && support.StandardEnds.Sub(s.Now) <= s.Horizon):
		return []compat.Finding{{
			ID: ExtendedSupportBilled, Severity: compat.Warning,
			Summary: fmt.Sprintf("Kubernetes %s is billed as extended support from %s", s.base(), day(support.StandardEnds)),
			Detail:  fmt.Sprintf("%s EKS upgrades %s by itself from %s.", extendedSupportPrice, s.Cluster, day(support.ExtendedEnds)),
			Remedy:  "To avoid the charge, upgrade the cluster to a version in standard support.",
		}}
	}
	return nil
}
