package compat

import (
	"slices"
	"strings"
)

// karpenterReleases is Karpenter's compatibility matrix, by the first patch of each range.
func karpenterReleases() Releases {
	var releases Releases
	for _, row := range []struct {
		oldest, newest int
		versions       []string
	}{
		{21, 24, []string{"0.21.0", "0.22.0", "0.23.0", "0.24.0"}},
		{21, 25, []string{"0.25.0", "0.26.0", "0.27.0"}},
		{23, 25, []string{"0.28.0"}}, // The matrix says 1.27, but this patch launches surplus nodes from 1.26.
		{23, 27, []string{"0.28.1", "0.29.0", "0.30.0"}},
		{23, 28, []string{"0.31.0", "0.32.0", "0.33.0"}},
		{23, 29, []string{"0.34.0", "0.35.0", "0.36.0"}},
		{23, 30, []string{"0.37.0"}},
		{25, 30, []string{"1.0.0"}},
		{25, 31, []string{"1.0.5", "1.1.0"}},
		{25, 32, []string{"1.2.0", "1.3.0", "1.4.0"}},
		{26, 33, []string{"1.5.0"}},
		{26, 34, []string{"1.6.0", "1.7.0", "1.8.0"}},
		{26, 35, []string{"1.9.0", "1.10.0", "1.11.0", "1.12.0"}},
		{26, 36, []string{"1.13.0", "1.14.0"}},
		{26, 37, []string{"1.15.0"}},
		{32, 37, []string{"1.16.0"}},
	} {
		for _, version := range row.versions {
			releases = append(releases, Release{Version: literal(version), Oldest: Kubernetes{1, row.oldest}, Newest: Kubernetes{1, row.newest}})
		}
	}
	return releases
}

// patches holds at most one version of each minor.
type patches []string

// of returns the patch that is listed for a version's minor, or nil.
func (p patches) of(version *Version) *Version {
	for _, text := range p {
		if patch := literal(text); sameMinor(patch, version) {
			return patch
		}
	}
	return nil
}

// missedBy reports whether a version is older than the patch listed for its minor.
func (p patches) missedBy(version *Version) bool {
	patch := p.of(version)
	return patch != nil && precedes(version, patch)
}

var (
	// driftFloors understand the hashes that 0.36 and later write.
	driftFloors = patches{"0.32.9", "0.33.4", "0.34.5", "0.35.4"}
	// webhookFloors are the first patches that can read what 1.0 stores.
	webhookFloors = patches{"0.33.6", "0.34.7", "0.35.6", "0.36.3", "0.37.1"}
	// steppingStones are the patches that Karpenter's later guide names as the way to 1.0 and back.
	steppingStones = patches{"0.33.12", "0.34.13", "0.35.12", "0.36.9", "0.37.7"}
	// cacheFixes stop one node class from being served another's subnets, groups or images.
	cacheFixes = patches{"0.37.8", "1.0.12", "1.1.8", "1.2.6", "1.3.6", "1.4.2", "1.5.6", "1.6.5", "1.7.3", "1.8.2"}
	// otherFixes are past every other defect of their minor.
	otherFixes = patches{"0.28.1", "0.29.2", "0.31.4", "1.8.5", "1.14.1"}
)

// soundPatch returns the patch that a path should install of a version's minor: the first that is past its known defects.
func soundPatch(version *Version) *Version {
	for _, list := range []patches{driftFloors, steppingStones, cacheFixes, otherFixes} {
		if list.missedBy(version) {
			version = list.of(version)
		}
	}
	return version
}

// stop is a range of releases that a path does not jump over, in either direction.
type stop struct {
	// reached tells whether a release is at the stop or past it, and beyond is the first release past it.
	reached func(*Version) bool
	beyond  string
	why     string
}

func atLeast(bound string) func(*Version) bool {
	return func(version *Version) bool { return !below(version, bound) }
}

var karpenterStops = []stop{
	{atLeast("0.31.4"), "0.32.0", "it is the only release that 0.32 can be rolled back to"},
	{atLeast("0.32.0"), "0.33.0", "only 0.32 serves both the alpha and the v1beta1 API, so objects are migrated there"},
	{
		func(version *Version) bool { return !below(version, "0.33.0") && !steppingStones.missedBy(version) },
		"1.0.0", "1.0 is reached from 0.33 to 0.37, and can be rolled back only to their late patches",
	},
	{atLeast("1.0.6"), "1.1.0", "only 1.0 serves both v1beta1 and v1, so stored objects and manifests are migrated there"},
}

// skippedStop returns the first stop that lies between two releases.
func skippedStop(product Product, a, b *Version) (stop, bool) {
	if b.LessThan(a) {
		a, b = b, a
	}
	i := slices.IndexFunc(karpenterStops, func(s stop) bool { return !s.reached(a) && !below(b, s.beyond) })
	if product != Karpenter || i < 0 {
		return stop{}, false
	}
	return karpenterStops[i], true
}

func (p patches) String() string { return strings.Join(p, ", ") }
