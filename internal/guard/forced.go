package guard

import (
	"fmt"
	"slices"
	"strings"

	"joiner.dev/joiner/internal/compat"
)

// reviewForced looks at the upgrade that EKS will make unasked, with everything as the apply leaves it.
func (s Situation) reviewForced() []compat.Finding {
	forced, dated := NextForced(s.Lifecycle.Calendar, s.base(), s.autoUpgrade())
	if !dated {
		return nil
	}
	// A plan that takes one of several steps must go through even if more remains to be done, unless it also adds to the problem.
	improves, harms := s.Revised, false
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
		remedy := s.wayTo(controller, forced.To)
		if !managed {
			remedy += "\n\nIf this configuration upgrades the controller, tell the guard with " + versionArgument(running.Product) + "."
		}
		report(problem, remedy)
	}
	for _, next := range s.arrivals() {
		if problem := s.controllerProblem(next.Controller, forced.To); problem != "" && next.replaces == nil {
			report(problem, s.lowest(next.Product, forced.To))
		}
	}
	for _, class := range s.Classes {
		wasBroken := class.Former != nil && class.Former.problem(s.Live, forced.To) != ""
		if problem := class.problem(s.Live, forced.To); problem != "" {
			harms = harms || (class.Changed && !wasBroken)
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
		ID: ForcedUpgradeBreaks, Severity: severity(s.Horizon > 0 && forced.At.Sub(s.Now) <= s.Horizon && !helps),
		Summary: fmt.Sprintf("EKS's forced upgrade to Kubernetes %s would break autoscaling", forced.To),
		Detail: fmt.Sprintf("EKS upgrades %s without notice from %s, the end of %s support for %s. %s",
			s.Cluster, day(forced.At), period, s.base(), strings.Join(problems, " ")),
		Remedy: strings.Join(remedies, "\n\n"),
	}}
}

func versionArgument(product compat.Product) string {
	if product == compat.Karpenter {
		return "karpenter_version"
	}
	return "controller_version"
}
