package guard

import (
	"fmt"
	"slices"
	"strings"

	"joiner.dev/joiner/internal/compat"
)

const inThisPlan = "which this configuration installs"

// planned returns a controller as the apply leaves it.
func (s Situation) planned(controller Controller) Controller {
	product := s.successor(controller.Product)
	release := s.Releases[product]
	if release == nil || controller.is(product, release) {
		return controller
	}
	return Controller{Product: product, Version: release, Where: inThisPlan}
}

func (s Situation) successor(product compat.Product) compat.Product {
	if s.Takeover {
		return compat.Joiner
	}
	return product
}

func (c Controller) is(product compat.Product, release *compat.Version) bool {
	return c.Product == product && c.Version != nil && c.Version.Equal(release)
}

// arrival is a release that the configuration installs and that does not run yet.
type arrival struct {
	Controller
	// replaces is nil on a first installation.
	replaces *Controller
}

func (s Situation) arrivals() []arrival {
	var arrivals []arrival
	for _, product := range []compat.Product{compat.Joiner, compat.Karpenter} {
		release := s.Releases[product]
		if release == nil || s.successor(product) != product || slices.ContainsFunc(s.Controllers, func(c Controller) bool { return c.is(product, release) }) {
			continue
		}
		next := arrival{Controller: Controller{Product: product, Version: release, Where: inThisPlan}}
		if i := slices.IndexFunc(s.Controllers, func(c Controller) bool { return s.successor(c.Product) == product }); i >= 0 {
			next.replaces = &s.Controllers[i]
		}
		arrivals = append(arrivals, next)
	}
	return arrivals
}

// reviewArrivals judges the releases that the configuration installs, on the version that the cluster will have.
func (s Situation) reviewArrivals(kubernetes compat.Kubernetes) []compat.Finding {
	var findings []compat.Finding
	for _, next := range s.arrivals() {
		problem := s.controllerProblem(next.Controller, kubernetes)
		switch {
		case problem == "":
		case next.Product == compat.Joiner && kubernetes == s.Live: // joiner_controller reports it, and has its own override.
		case next.replaces != nil && s.controllerProblem(*next.replaces, kubernetes) != "": // It may be a step on the way out.
		default:
			findings = append(findings, s.unfit(next.Controller, kubernetes, problem))
		}

		from := next.Version
		if next.replaces != nil && next.replaces.Product == next.Product && next.replaces.Version != nil {
			from = next.replaces.Version
		}
		if obstacles := s.Facts.Obstacles(next.Product, from, next.Version, s.Live); len(obstacles) > 0 {
			findings = append(findings, compat.Finding{
				ID: ReleaseHazard, Severity: compat.Error,
				Summary: fmt.Sprintf("Installing %s is known to go wrong", next.Controller),
				Detail:  strings.Join(obstacles, "\n\n"),
				Remedy:  "The data source joiner_compatibility gives an order of upgrades that works, and checks the cluster's objects for further problems.",
			})
		}
	}
	return findings
}

// ReviewBeforeCreation does what can be done for a cluster that does not exist yet: it holds the releases against the pin.
func ReviewBeforeCreation(intent Intent, facts Facts) []compat.Finding {
	if intent.Pin == nil {
		return nil
	}
	var findings []compat.Finding
	s := Situation{Intent: intent, Facts: facts, Live: *intent.Pin}
	for _, next := range s.arrivals() {
		if problem := s.controllerProblem(next.Controller, s.Live); problem != "" {
			findings = append(findings, s.unfit(next.Controller, s.Live, problem))
		}
	}
	return findings
}

func (s Situation) unfit(controller Controller, kubernetes compat.Kubernetes, problem string) compat.Finding {
	return compat.Finding{
		ID: PlannedUnsupported, Severity: compat.Error,
		Summary: fmt.Sprintf("%s is not known to run on Kubernetes %s", controller, kubernetes),
		Detail:  problem,
		Remedy:  s.lowest(controller.Product, kubernetes),
	}
}
