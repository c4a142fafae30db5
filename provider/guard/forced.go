package guard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"joiner.dev/joiner/internal/compat"
)

// forcedNotice is how far ahead a forced upgrade is warned of. Kubernetes makes a release in about that time, so the
// release of a controller that an earlier warning asked for might not exist yet.
const forcedNotice = 120 * 24 * time.Hour

// reviewForced looks at the upgrade that EKS will make unasked, with everything as the apply leaves it.
func (s Situation) reviewForced() []compat.Finding {
	forced, dated := NextForced(s.Lifecycle.Calendar, s.base(), s.autoUpgrade())
	if !dated || forced.At.Sub(s.Now) > max(forcedNotice, s.Horizon) {
		return nil
	}
	// A plan that takes one of several steps must go through even if more remains to be done, unless it also adds to the problem.
	improves, harms := s.Revised, false
	// What is merely newer than the facts fails only a plan that brings the upgrade nearer, or adds to the problem.
	certain := s.autoUpgrade() && !s.Lifecycle.AutoUpgrade
	var problems, remedies []string
	report := func(problem, remedy string) {
		if !slices.Contains(problems, problem) {
			problems, remedies = append(problems, problem), append(remedies, remedy)
		}
	}
	for _, running := range s.Controllers {
		controller := s.planned(running)
		before, problem := s.controllerProblem(running, forced.To), s.controllerProblem(controller, forced.To)
		if problem == "" {
			improves = improves || before != ""
			continue
		}
		release, managed := s.Releases[s.successor(running.Product)]
		improves = improves || (managed && (release == nil || running.Version == nil || controller.Product != running.Product || release.GreaterThan(running.Version)))
		harms = harms || before == ""
		certain = certain || before == "" || !s.pastTheFacts(controller, forced.To)
		remedy := s.wayTo(controller, forced.To)
		if !managed {
			remedy += "\n\nIf this configuration upgrades the controller, tell the guard with " + versionArgument(running.Product) + "."
		}
		report(problem, remedy)
	}
	for _, next := range s.arrivals() {
		if problem := s.controllerProblem(next.Controller, forced.To); problem != "" && next.replaces == nil {
			certain = certain || !s.pastTheFacts(next.Controller, forced.To)
			report(problem, s.lowest(next.Product, forced.To))
		}
	}
	for _, class := range s.Classes {
		wasBroken := class.Former != nil && class.Former.problem(s.Live, forced.To) != ""
		if problem := class.problem(s.Live, forced.To); problem != "" {
			harms, certain = harms || (class.Changed && !wasBroken), true
			report(problem, fmt.Sprintf("Give the node class %s an image that also exists for %s.", class.Name, forced.To))
		} else {
			improves = improves || wasBroken
		}
	}
	helps := (improves && !harms) || (s.Lifecycle.AutoUpgrade && !s.autoUpgrade()) || s.base() != s.Live
	if len(problems) == 0 {
		return nil
	}
	period := "extended"
	if s.autoUpgrade() {
		period = "standard"
		if later, ok := NextForced(s.Lifecycle.Calendar, s.base(), false); ok {
			remedies = append(remedies, fmt.Sprintf("Or set auto_upgrade = false, which postpones the upgrade until %s.", day(later.At)))
		}
	}
	return []compat.Finding{{
		ID: ForcedUpgradeBreaks, Severity: severity(s.Horizon > 0 && forced.At.Sub(s.Now) <= s.Horizon && certain && !helps),
		Summary: fmt.Sprintf("EKS's forced upgrade to Kubernetes %s would break autoscaling", forced.To),
		Detail: fmt.Sprintf("EKS upgrades %s without notice from %s, the end of %s support for %s. %s",
			s.Cluster, day(forced.At), period, s.base(), strings.Join(problems, " ")),
		Remedy: strings.Join(remedies, "\n\n"),
	}}
}

// pastTheFacts reports whether the controller's release, or the version of Kubernetes, is one that the facts lack.
func (s Situation) pastTheFacts(controller Controller, kubernetes compat.Kubernetes) bool {
	if controller.Version == nil {
		return false
	}
	_, _, known := s.Facts.Range(controller.Product, controller.Version)
	return !known || s.Facts.Lowest(controller.Product, kubernetes) == nil
}

func versionArgument(product compat.Product) string {
	if product == compat.Karpenter {
		return "karpenter_version"
	}
	return "controller_version"
}
