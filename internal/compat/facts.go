package compat

import "fmt"

// Product is an autoscaler's name, as it is written in a sentence.
type Product string

// The autoscalers that there are facts about.
const (
	Joiner    Product = "Joiner"
	Karpenter Product = "Karpenter"
)

// Facts say which releases run on which versions of Kubernetes. Start from Builtin.
type Facts struct {
	Joiner Releases
	// karpenter has the first patch of each range. It stands for the later patches of its minor version too.
	karpenter Releases
}

// Builtin returns the facts that this build carries.
func Builtin() Facts { return Facts{Joiner: JoinerReleases(), karpenter: karpenterReleases()} }

// Find returns what is known of a release. One that is not found is unknown, and never counts as compatible.
func (f Facts) Find(product Product, version *Version) (Release, bool) {
	if product == Joiner {
		return f.Joiner.Find(version)
	}
	release, known := f.karpenter.newest(func(r Release) bool {
		return sameMinor(r.Version, version) && !precedes(version, r.Version)
	})
	release.Version = version
	return release, known
}

// Supports reports whether a release is known to run on a version of Kubernetes.
func (f Facts) Supports(product Product, version *Version, kubernetes Kubernetes) bool {
	release, known := f.Find(product, version)
	return known && release.Supports(kubernetes)
}

// Lowest returns the oldest release that runs on a version of Kubernetes, or nil.
func (f Facts) Lowest(product Product, kubernetes Kubernetes) *Version {
	for _, release := range f.sorted(product) {
		if release.Supports(kubernetes) {
			return release.Version
		}
	}
	return nil
}

func (f Facts) sorted(product Product) Releases {
	if product == Joiner {
		return f.Joiner.sorted()
	}
	return f.karpenter.sorted()
}

// known describes the releases that there are facts about.
func (f Facts) known(product Product) string {
	if product == Joiner {
		return f.Joiner.versions()
	}
	releases := f.sorted(product)
	return fmt.Sprintf("%s to %s", minorOf(releases[0].Version), minorOf(releases[len(releases)-1].Version))
}
