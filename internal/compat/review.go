package compat

import (
	"fmt"
	"slices"
	"strings"
)

// Change is a move from one pair to another. With both the same, it is a review of what runs.
type Change struct {
	Product  Product
	From, To Pair
}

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

func (f Facts) reviewPair(product Product, pair Pair) []Finding {
	if product == Joiner {
		return f.Joiner.CheckKubernetes(pair.Version, pair.Kubernetes)
	}
	release, known := f.Find(product, pair.Version)
	if !known {
		return []Finding{unknownRelease(product, pair, f.known(product))}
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
			Summary: fmt.Sprintf("The breaking changes of Karpenter %s are not known", pair.Version),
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
			Summary: fmt.Sprintf("EKS may refuse to roll Kubernetes back from %s to %s", from, to),
			Detail:  "EKS rolls a cluster back within seven days of an in-place upgrade.", Remedy: "Let joiner_upgrade_guard check the conditions.",
		}}
	}
	return nil
}
