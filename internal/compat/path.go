package compat

import (
	"fmt"
	"slices"
)

// Pair is a release of a controller on a version of Kubernetes.
type Pair struct {
	Version    *Version
	Kubernetes Kubernetes
}

// Step changes either the controller or the cluster.
type Step struct {
	Product  Product
	From, To Pair
	// Supported says whether To is a supported pair. It is false only on the way out of an unsupported start.
	Supported bool
	// why explains a stop on the way.
	why string
}

// MovesController reports whether the step changes the controller rather than the cluster.
func (s Step) MovesController() bool { return s.From.Kubernetes == s.To.Kubernetes }

func (s Step) String() string {
	text := fmt.Sprintf("Upgrade the cluster from Kubernetes %s to %s", s.From.Kubernetes, s.To.Kubernetes)
	switch {
	case !s.MovesController():
	case s.To.Version.LessThan(s.From.Version):
		text = fmt.Sprintf("Roll %s back from %s to %s", s.Product, s.From.Version, s.To.Version)
	default:
		text = fmt.Sprintf("Upgrade %s from %s to %s, CRDs and IAM policy first", s.Product, s.From.Version, s.To.Version)
	}
	if s.why != "" {
		text += ": " + s.why
	}
	if !s.Supported {
		text += fmt.Sprintf(". %s %s does not support Kubernetes %s either, so go straight on", s.Product, s.To.Version, s.To.Kubernetes)
	}
	return text + "."
}

// Change returns the step for Review.
func (s Step) Change() Change { return Change{s.Product, s.From, s.To} }

// Path orders the steps from one pair to another. With no version in the goal, the controller stays if it can,
// and otherwise moves to the lowest minor that runs there. The error says why there is no path.
func (f Facts) Path(product Product, from, goal Pair) ([]Step, error) {
	goal, err := f.settle(product, from, goal)
	if err != nil {
		return nil, err
	}
	var steps []Step
	for at := from; !at.Version.Equal(goal.Version) || at.Kubernetes != goal.Kubernetes; {
		next, found := f.next(product, at, goal)
		if !found {
			return nil, fmt.Errorf("no supported step leads from %s %s on Kubernetes %s towards %s on %s",
				product, at.Version, at.Kubernetes, goal.Version, goal.Kubernetes)
		}
		step := Step{Product: product, From: at, To: next, Supported: f.Supports(product, next.Version, next.Kubernetes)}
		if skipped, ok := skippedStop(product, at.Version, goal.Version); ok && at.Version.LessThan(next.Version) && skipped.reached(next.Version) {
			step.why = skipped.why
		}
		steps, at = append(steps, step), next
	}
	return steps, nil
}

// settle chooses the goal's version, if it has none, and checks that the goal is a supported pair.
func (f Facts) settle(product Product, from, goal Pair) (Pair, error) {
	for _, version := range []*Version{from.Version, goal.Version} {
		if version == nil {
			continue
		}
		if _, known := f.Find(product, version); !known {
			return goal, fmt.Errorf("%s %s is unknown: there are facts on %s, and a releases file can add more", product, version, f.known(product))
		}
	}
	if goal.Kubernetes.Major != from.Kubernetes.Major || goal.Kubernetes.Minor < from.Kubernetes.Minor {
		return goal, fmt.Errorf("no upgrade leads from Kubernetes %s to %s; joiner_upgrade_guard tells whether EKS would roll a cluster back", from.Kubernetes, goal.Kubernetes)
	}
	if goal.Version != nil {
		if release, _ := f.Find(product, goal.Version); !release.Supports(goal.Kubernetes) {
			return goal, fmt.Errorf("%s %s supports Kubernetes %s to %s, not %s", product, goal.Version, release.Oldest, release.Newest, goal.Kubernetes)
		}
		return goal, nil
	}
	for _, version := range append([]*Version{from.Version}, f.landings(product)...) {
		if !version.LessThan(from.Version) && f.Supports(product, version, goal.Kubernetes) {
			return Pair{version, goal.Kubernetes}, nil
		}
	}
	return goal, fmt.Errorf("no known release of %s from %s on supports Kubernetes %s: there are facts on %s, and a releases file can add more",
		product, from.Version, goal.Kubernetes, f.known(product))
}

// landings lists, oldest first, the releases that a path may install.
func (f Facts) landings(product Product) []*Version {
	var versions []*Version
	for _, release := range f.sorted(product) {
		if product == Karpenter {
			release.Version = soundPatch(release.Version)
		}
		versions = append(versions, release.Version)
	}
	return versions
}

// next moves the controller as far as it can go, and the cluster only when the controller cannot.
func (f Facts) next(product Product, at, goal Pair) (Pair, bool) {
	direction := goal.Version.Compare(at.Version)
	reachable := slices.DeleteFunc(append(f.landings(product), goal.Version), func(version *Version) bool {
		_, skips := skippedStop(product, at.Version, version)
		return skips || direction == 0 || version.Compare(at.Version) != direction || version.Compare(goal.Version) == direction
	})
	slices.SortFunc(reachable, func(a, b *Version) int { return direction * b.Compare(a) })
	for _, version := range reachable {
		if f.Supports(product, version, at.Kubernetes) {
			return Pair{version, at.Kubernetes}, true
		}
	}
	release, _ := f.Find(product, at.Version)
	newer := Kubernetes{at.Kubernetes.Major, at.Kubernetes.Minor + 1}
	if at.Kubernetes != goal.Kubernetes && newer.Compare(release.Newest) <= 0 {
		return Pair{at.Version, newer}, true
	}
	// The cluster has left the controller behind, and a required stop lies between it and one that fits.
	if at.Kubernetes.Compare(release.Newest) > 0 && direction > 0 && len(reachable) > 0 {
		return Pair{reachable[0], at.Kubernetes}, true
	}
	return at, false
}
