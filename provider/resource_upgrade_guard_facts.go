package provider

import (
	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/internal/guard"
)

// guardFacts answers the guard's questions from the releases that the provider knows.
type guardFacts struct{ facts compat.Facts }

func (d *providerData) guardFacts() guard.Facts { return guardFacts{d.facts()} }

func (f guardFacts) Range(product compat.Product, version *compat.Version) (oldest, newest compat.Kubernetes, known bool) {
	release, known := f.facts.Find(product, version)
	return release.Oldest, release.Newest, known
}

func (f guardFacts) Lowest(product compat.Product, kubernetes compat.Kubernetes) *compat.Version {
	return f.facts.Lowest(product, kubernetes)
}

func (f guardFacts) Steps(product compat.Product, version *compat.Version, from, to compat.Kubernetes) []string {
	// Without a path, the guard names the lowest release and no more.
	steps, _ := f.facts.Path(product, compat.Pair{Version: version, Kubernetes: from}, compat.Pair{Kubernetes: to})
	var sentences []string
	for _, step := range steps {
		sentences = append(sentences, step.String())
	}
	return sentences
}

func (f guardFacts) Obstacles(product compat.Product, from, to *compat.Version, kubernetes compat.Kubernetes) []string {
	change := compat.Change{Product: product, From: compat.Pair{Version: from, Kubernetes: kubernetes}, To: compat.Pair{Version: to, Kubernetes: kubernetes}}
	var obstacles []string
	for _, finding := range f.facts.Review(change, nil) {
		if finding.Severity == compat.Error && finding.ID != compat.KubernetesUnsupported && finding.ID != compat.ReleaseUnknown {
			obstacles = append(obstacles, finding.Summary+" ("+finding.ID+"). "+finding.Remedy)
		}
	}
	return obstacles
}

func parseKarpenter(text string) (*compat.Version, error) {
	return compat.ParseRelease(compat.Karpenter, text)
}
