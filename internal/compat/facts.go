package compat

import (
	"fmt"
	"slices"
	"sync"

	goversion "github.com/hashicorp/go-version"
)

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
	releases := f.karpenter
	if product == Joiner {
		releases = f.Joiner
	}
	return slices.SortedFunc(slices.Values(releases), func(a, b Release) int { return a.Version.Compare(b.Version) })
}

// known describes the releases that there are facts about.
func (f Facts) known(product Product) string {
	if product == Joiner {
		return f.Joiner.versions()
	}
	releases := f.sorted(product)
	return fmt.Sprintf("%s to %s", minorOf(releases[0].Version), minorOf(releases[len(releases)-1].Version))
}

var literals sync.Map

// literal reads a version that is written in this package. The rules ask for the same few many times over.
func literal(text string) *Version {
	version, known := literals.Load(text)
	if !known {
		version = goversion.Must(goversion.NewSemver(text))
		literals.Store(text, version)
	}
	return version.(*Version)
}

func minorOf(version *Version) string {
	segments := version.Segments64()
	return fmt.Sprintf("%d.%d", segments[0], segments[1])
}

func sameMinor(a, b *Version) bool { return slices.Equal(a.Segments64()[:2], b.Segments64()[:2]) }

// below ignores a suffix, so that a candidate or a vendor's rebuild shares the hazards of its release.
func below(version *Version, bound string) bool { return precedes(version, literal(bound)) }

func precedes(a, b *Version) bool { return slices.Compare(a.Segments64(), b.Segments64()) < 0 }
