package compat

import (
	"fmt"
	"slices"
	"strings"

	goversion "github.com/hashicorp/go-version"

	"joiner.dev/joiner/internal/version"
)

// Release is a release of Joiner's controller.
type Release struct {
	Version *Version
	// Oldest and Newest bound the Kubernetes versions that it is tested on.
	Oldest, Newest Kubernetes
	// CRDs is the oldest release whose CRDs it works with.
	CRDs *Version
}

// Supports reports whether the release is tested on a version of Kubernetes.
func (r Release) Supports(kubernetes Kubernetes) bool {
	return r.Oldest.Compare(kubernetes) <= 0 && kubernetes.Compare(r.Newest) <= 0
}

// Releases is a set of known releases, in any order.
type Releases []Release

// Current is the version that this source tree builds.
func Current() *Version { return goversion.Must(goversion.NewSemver(version.Release)) }

// JoinerReleases returns the releases that this build knows. A release adds a row and removes none: a cluster keeps
// its controller when the provider is upgraded, and nothing can be said of an unknown one.
func JoinerReleases() Releases {
	return Releases{
		{Version: literal("0.1.0"), Oldest: Kubernetes{1, 30}, Newest: Kubernetes{1, 36}, CRDs: literal("0.1.0")},
		{Version: literal("0.2.0"), Oldest: Kubernetes{1, 30}, Newest: Kubernetes{1, 37}, CRDs: literal("0.2.0")},
	}
}

// Find returns the release with a version.
func (rs Releases) Find(version *Version) (Release, bool) {
	return rs.newest(func(r Release) bool { return r.Version.Equal(version) })
}

func (rs Releases) newest(wanted func(Release) bool) (best Release, found bool) {
	for _, r := range rs {
		if wanted(r) && (!found || r.Version.GreaterThan(best.Version)) {
			best, found = r, true
		}
	}
	return best, found
}

// Resolve chooses the version to run; installed is nil on a cluster without a controller. When no release that meets
// a constraint fits the cluster, it stays with the installed one or else takes the newest, and CheckKubernetes objects.
func (rs Releases) Resolve(request Request, installed *Version, kubernetes Kubernetes) (*Version, error) {
	switch {
	case request.Exact != nil:
		return request.Exact, nil
	case request.Constraint == nil && installed != nil:
		return installed, nil
	case request.Constraint == nil:
		return Current(), nil
	}
	allowed := func(r Release) bool { return request.Constraint.Check(r.Version) }
	if best, ok := rs.newest(func(r Release) bool { return allowed(r) && r.Supports(kubernetes) }); ok {
		// Losing the facts about a newer release is no reason to go back from it.
		if installed != nil && request.Constraint.Check(installed) && installed.GreaterThan(best.Version) {
			if _, known := rs.Find(installed); !known {
				return installed, nil
			}
		}
		return best.Version, nil
	}
	if installed != nil && request.Constraint.Check(installed) {
		return installed, nil
	}
	if best, ok := rs.newest(allowed); ok {
		return best.Version, nil
	}
	return nil, fmt.Errorf("no known release meets %q; the known releases are %s", request.Constraint, rs.versions())
}

func (rs Releases) sorted() Releases {
	return slices.SortedFunc(slices.Values(rs), func(a, b Release) int { return a.Version.Compare(b.Version) })
}

func (rs Releases) versions() string {
	var names []string
	for _, r := range rs.sorted() {
		names = append(names, r.Version.String())
	}
	return strings.Join(names, ", ")
}

// CheckKubernetes objects to a release that is unknown, or is not tested on the cluster's version.
func (rs Releases) CheckKubernetes(version *Version, kubernetes Kubernetes) []Finding {
	release, known := rs.Find(version)
	if !known {
		return []Finding{unknownRelease(Joiner, Pair{version, kubernetes}, rs.versions())}
	}
	if release.Supports(kubernetes) {
		return nil
	}
	remedy := fmt.Sprintf("Upgrade the provider and the controller to a release that supports Kubernetes %s.", kubernetes)
	if other, ok := rs.newest(func(r Release) bool { return r.Supports(kubernetes) }); ok {
		remedy = fmt.Sprintf("Set the controller's version to %s, which supports it.", other.Version)
	} else if kubernetes.Compare(release.Oldest) < 0 {
		remedy = fmt.Sprintf("Upgrade the cluster to Kubernetes %s or later first.", release.Oldest)
	}
	return []Finding{{
		ID: KubernetesUnsupported, Severity: Error,
		Summary: fmt.Sprintf("Joiner %s does not support Kubernetes %s", version, kubernetes),
		Detail:  fmt.Sprintf("The cluster runs Kubernetes %s, and this release is tested on %s to %s.", kubernetes, release.Oldest, release.Newest),
		Remedy:  remedy,
	}}
}

// CheckInstall is CheckKubernetes for a plan that puts a release in place of the installed one, which is nil on a first
// installation. It only warns where the plan leaves the cluster no worse supported than it is.
func (rs Releases) CheckInstall(installed, planned *Version, kubernetes Kubernetes) []Finding {
	findings := rs.CheckKubernetes(planned, kubernetes)
	if installed == nil {
		return findings
	}
	from, _ := rs.Find(installed)
	to, known := rs.Find(planned)
	catchesUp := known && planned.GreaterThan(installed) && kubernetes.Compare(to.Newest) > 0 && to.Newest.Compare(from.Newest) >= 0
	if planned.Equal(installed) || catchesUp {
		for i := range findings {
			findings[i].Severity = Warning
		}
	}
	return findings
}

// CheckCRDs objects to CRDs that are too old for a release. An unknown release is taken to need its own.
func (rs Releases) CheckCRDs(version, crds *Version) []Finding {
	needed := version
	if release, known := rs.Find(version); known {
		needed = release.CRDs
	}
	if !crds.LessThan(needed) {
		return nil
	}
	return []Finding{{
		ID: CRDsOutdated, Severity: Error,
		Summary: fmt.Sprintf("The CRDs are too old for Joiner %s", version),
		Detail:  fmt.Sprintf("The cluster's CRDs are from %s and this release needs those of %s. The API server would drop the fields that they lack.", crds, needed),
		Remedy:  fmt.Sprintf("Upgrade the provider to %s or later, and set crds_version to the version of joiner_crds so that they are upgraded first.", needed),
	}}
}
