package provider

import (
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/guard"
)

// guardFacts answers the guard's questions from the releases that the provider knows.
type guardFacts struct{ joiner compat.Releases }

func (d *providerData) guardFacts() guard.Facts { return guardFacts{d.releases()} }

func (f guardFacts) Range(product guard.Product, version *compat.Version) (oldest, newest compat.Kubernetes, known bool) {
	release, known := f.joiner.Find(version)
	return release.Oldest, release.Newest, known && product == guard.Joiner
}

func (f guardFacts) Lowest(product guard.Product, kubernetes compat.Kubernetes) (lowest *compat.Version) {
	for _, release := range f.joiner {
		if product == guard.Joiner && release.Supports(kubernetes) && (lowest == nil || release.Version.LessThan(lowest)) {
			lowest = release.Version
		}
	}
	return lowest
}

func (guardFacts) Steps(guard.Product, *compat.Version, compat.Kubernetes, compat.Kubernetes) []string {
	return nil
}
