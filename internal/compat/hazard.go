package compat

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Change is a move from one pair to another. With both the same, it is a review of what runs.
type Change struct {
	Product  Product
	From, To Pair
}

// hazard is something that can go wrong in a change of Karpenter's release.
type hazard struct {
	id       string
	severity Severity
	when     trigger
	fact     string
	remedy   string
	// probe is nil where the versions alone decide.
	probe probe
}

// trigger picks changes by their versions.
type trigger struct {
	text    string
	applies func(Change) bool
}

func upgradeTo(version string) trigger {
	return trigger{"Upgrade to " + strings.TrimSuffix(version, ".0"), func(c Change) bool {
		return below(c.From.Version, version) && !below(c.To.Version, version)
	}}
}

func rollbackBelow(version string) trigger {
	return trigger{"Rollback below " + strings.TrimSuffix(version, ".0"), func(c Change) bool {
		return !below(c.From.Version, version) && below(c.To.Version, version)
	}}
}

// running picks the changes that end on a release from first up to, but without, fixed.
func running(text, first, fixed string) trigger {
	return trigger{text, func(c Change) bool { return !below(c.To.Version, first) && below(c.To.Version, fixed) }}
}

func (t trigger) and(text string, also func(Change) bool) trigger {
	return trigger{t.text + " " + text, func(c Change) bool { return t.applies(c) && also(c) }}
}

func (t trigger) or(other trigger) trigger {
	return trigger{t.text + "; " + other.text, func(c Change) bool { return t.applies(c) || other.applies(c) }}
}

func (t trigger) fromBelow(version string) trigger {
	return t.and("from below "+strings.TrimSuffix(version, ".0"), func(c Change) bool { return below(c.From.Version, version) })
}

func (t trigger) toBelow(floors patches) trigger {
	return t.and("to a patch below "+floors.String(), func(c Change) bool { return floors.missedBy(c.To.Version) })
}

func (p patches) String() string { return strings.Join(p, ", ") }

var karpenterHazards = sync.OnceValue(func() []hazard {
	return slices.Concat(routeHazards(), v1Hazards(), crdHazards(), earlyHazards())
})

// Review returns the findings about a change, errors first. With nil evidence, or where a source cannot be read,
// a hazard that depends on the cluster is a warning that is not confirmed.
func (f Facts) Review(change Change, evidence Evidence) []Finding {
	if evidence == nil {
		evidence = func(Source) ([]Object, bool) { return nil, false }
	}
	findings := f.reviewPair(change.Product, change.To)
	if from, to := change.From.Kubernetes, change.To.Kubernetes; from != to {
		findings = append(findings, reviewClusterMove(from, to)...)
	}
	if change.Product == Karpenter {
		for _, h := range karpenterHazards() {
			if finding, found := h.review(change, evidence); found {
				findings = append(findings, finding)
			}
		}
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return strings.Compare(string(a.Severity), string(b.Severity)) })
	return findings
}

func (h hazard) review(change Change, evidence Evidence) (Finding, bool) {
	if !h.when.applies(change) {
		return Finding{}, false
	}
	finding := Finding{ID: h.id, Severity: h.severity, Summary: strings.TrimSuffix(h.fact, "."), Detail: h.when.text + ".", Remedy: h.remedy}
	if h.probe == nil {
		return finding, true
	}
	affected, checked := h.probe(change, evidence)
	const shown = 10
	switch {
	case len(affected) > shown:
		finding.Detail += fmt.Sprintf(" It concerns %s and %d more.", strings.Join(affected[:shown], ", "), len(affected)-shown)
	case len(affected) > 0:
		finding.Detail += fmt.Sprintf(" It concerns %s.", strings.Join(affected, ", "))
	case checked:
		return Finding{}, false
	default:
		finding.Severity, finding.Unconfirmed = Warning, true
		finding.Detail += " Whether it concerns the cluster was not checked."
	}
	return finding, true
}

func (f Facts) reviewPair(product Product, pair Pair) []Finding {
	if product == Joiner {
		return f.Joiner.CheckKubernetes(pair.Version, pair.Kubernetes)
	}
	release, known := f.Find(product, pair.Version)
	if !known {
		return []Finding{{
			ID: ReleaseUnknown, Severity: Error,
			Summary: fmt.Sprintf("Karpenter %s is not a known release", pair.Version),
			Detail:  fmt.Sprintf("This provider cannot tell whether it runs on Kubernetes %s. It knows %s.", pair.Kubernetes, f.known(product)),
			Remedy:  "Choose a known release, upgrade the provider, or describe the release in its releases_file.",
		}}
	}
	var findings []Finding
	if !release.Supports(pair.Kubernetes) {
		remedy := fmt.Sprintf("No known release runs on %s; the provider's releases_file can add one.", pair.Kubernetes)
		if lowest := f.Lowest(product, pair.Kubernetes); lowest != nil {
			remedy = fmt.Sprintf("The lowest release that runs on %s is Karpenter %s.", pair.Kubernetes, lowest)
		}
		if pair.Kubernetes.Compare(release.Oldest) < 0 {
			remedy = fmt.Sprintf("Upgrade the cluster to Kubernetes %s or later first.", release.Oldest)
		}
		findings = append(findings, Finding{
			ID: KubernetesUnsupported, Severity: Error,
			Summary: fmt.Sprintf("Karpenter %s does not support Kubernetes %s", pair.Version, pair.Kubernetes),
			Detail:  fmt.Sprintf("It supports %s to %s.", release.Oldest, release.Newest),
			Remedy:  remedy,
		})
	}
	if _, builtin := Builtin().Find(product, pair.Version); !builtin {
		findings = append(findings, Finding{
			ID: hazardsUnknown, Severity: Warning, Unconfirmed: true,
			Summary: fmt.Sprintf("The hazards of Karpenter %s are not known", pair.Version),
			Detail:  "The releases file gives its range of Kubernetes versions and nothing else.",
			Remedy:  "Read Karpenter's upgrade guide for it.",
		})
	}
	return findings
}

func reviewClusterMove(from, to Kubernetes) []Finding {
	summary := fmt.Sprintf("Kubernetes cannot go from %s to %s in one step", from, to)
	switch distance := to.Minor - from.Minor; {
	case from.Major != to.Major || distance > 1 || distance < -1:
		return []Finding{{
			ID: kubernetesLeap, Severity: Error, Summary: summary,
			Detail: "EKS moves a cluster by one minor version at a time, and back by one at most.", Remedy: "Follow the upgrade path.",
		}}
	case distance < 0:
		return []Finding{{
			ID: kubernetesRollback, Severity: Warning, Unconfirmed: true,
			Summary: fmt.Sprintf("Kubernetes goes back from %s to %s only on conditions", from, to),
			Detail:  "EKS rolls a cluster back within seven days of an in-place upgrade.", Remedy: "Let joiner_upgrade_guard check the conditions.",
		}}
	}
	return nil
}
