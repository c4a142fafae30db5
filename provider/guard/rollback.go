package guard

import (
	"fmt"
	"strings"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/internal/compat"
)

// rollbackWindow runs from the end of an upgrade. EKS reports only the start, so the deadline given is a little early.
const rollbackWindow = 7 * 24 * time.Hour

// reviewDowngrade covers a pin that was lowered and a cluster that moved past its pin. They are one case:
// the resource that shares the pin will ask EKS to go back. moves says that EKS would.
func (s Situation) reviewDowngrade() (findings []compat.Finding, moves bool) {
	target := s.Target()
	summary := fmt.Sprintf("The cluster runs Kubernetes %s, ahead of its pin at %s", s.Live, target)
	accept := fmt.Sprintf("Stay on %s: set the version in the configuration to it.", s.Live)
	for _, controller := range s.Controllers {
		if s.controllerProblem(s.planned(controller), s.Live) != "" {
			accept += fmt.Sprintf(" %s must then be upgraded. %s Until then, enforce = false on the guard lets a plan pass. "+
				"So does enable_karpenter = false in the module, but that terminates every node that Joiner launched.",
				controller, s.lowest(controller.Product, s.Live))
		}
	}
	deadline, refusal := s.rollback(target)
	if refusal != "" {
		options := "\n  - " + accept
		if deadline != "" {
			options += fmt.Sprintf("\n  - Remove that obstacle: the rollback is still open until %s.", deadline)
		} else {
			options += fmt.Sprintf("\n  - Move the workloads to a new cluster, if they need %s and EKS still offers it.", target)
		}
		return []compat.Finding{{
			ID: DowngradeRefused, Severity: compat.Error, Summary: summary,
			Detail: fmt.Sprintf("%s EKS would refuse to go back: %s.", s.whatHappened(), refusal),
			Remedy: "The options:\n" + options,
		}}, false
	}
	detail := fmt.Sprintf("%s A rollback is still open until %s.", s.whatHappened(), deadline)
	if support, _ := s.support(target); support.Status == ekstypes.VersionStatusExtendedSupport {
		detail += fmt.Sprintf(" %s is in extended support, until %s. %s", target, day(support.ExtendedEnds), extendedSupportPrice)
	}
	return append([]compat.Finding{{
		ID: RollbackOpen, Severity: compat.Warning, Summary: summary,
		Detail: detail,
		Remedy: fmt.Sprintf("The options:\n\n  - %s\n  - Roll back: first replace any node that runs %s, then have the resource that manages the cluster ask for %s. "+
			"The guard does not roll the cluster back itself, and EKS leaves add-ons as they are.", accept, s.Live, target),
	}}, s.reviewMove()...), true
}

func (s Situation) whatHappened() string {
	at, previous := s.History.UpgradedAt, shifted(s.Live, -1)
	support, _ := s.support(previous)
	reached := func(end time.Time) bool { return !end.IsZero() && !at.Before(end) }
	switch {
	case at.IsZero():
		return fmt.Sprintf("EKS has no record of an upgrade that brought %s to %s.", s.Cluster, s.Live)
	case reached(support.ExtendedEnds):
		return fmt.Sprintf("%s was upgraded on %s, after extended support for %s ended, which is when EKS upgrades every cluster.", s.Cluster, day(at), previous)
	case reached(support.StandardEnds) && s.Lifecycle.AutoUpgrade:
		return fmt.Sprintf("%s was upgraded on %s, after standard support for %s ended, which is when EKS upgrades a cluster that has auto-upgrade on.", s.Cluster, day(at), previous)
	}
	return fmt.Sprintf("%s was upgraded to %s on %s.", s.Cluster, s.Live, day(at))
}

// rollback applies EKS's conditions. deadline is set while the window is open, and refusal is empty if every condition holds.
func (s Situation) rollback(target compat.Kubernetes) (deadline, refusal string) {
	support, released := s.support(target)
	closes := s.History.UpgradedAt.Add(rollbackWindow)
	switch {
	case target != shifted(s.Live, -1):
		return "", "it rolls back one minor version only"
	case s.History.UpgradedAt.IsZero():
		return "", "it rolls back only an upgrade that was made in place"
	case !released || support.Status == ekstypes.VersionStatusUnsupported:
		return "", fmt.Sprintf("it no longer supports %s", target)
	case !s.Now.Before(closes):
		return "", fmt.Sprintf("the seven days for a rollback ended on %s", day(closes))
	}
	deadline = closes.UTC().Format("2006-01-02 15:04 MST")
	switch {
	case support.Status == ekstypes.VersionStatusExtendedSupport && s.autoUpgrade():
		return deadline, fmt.Sprintf("%s is in extended support, which needs auto_upgrade = false", target)
	case s.Lifecycle.Status != ekstypes.ClusterStatusActive:
		return deadline, fmt.Sprintf("the cluster is %s, and must be ACTIVE", s.Lifecycle.Status)
	case len(s.History.Blockers) > 0:
		return deadline, "these rollback readiness insights do not pass: " + strings.Join(s.History.Blockers, ", ")
	}
	return deadline, ""
}
