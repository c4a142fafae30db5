package guard

import "joiner.dev/joiner/internal/compat"

// Facts say which releases run on which versions of Kubernetes.
type Facts interface {
	// Range bounds what a release supports. known is false for a release that the facts lack.
	Range(product compat.Product, release *compat.Version) (oldest, newest compat.Kubernetes, known bool)
	// Lowest returns the oldest sound release that supports a version, or nil.
	Lowest(product compat.Product, kubernetes compat.Kubernetes) *compat.Version
	// Steps lists in order the upgrades that take a release and its cluster to another version, or nothing if none do.
	Steps(product compat.Product, release *compat.Version, from, to compat.Kubernetes) []string
	// Obstacles describes what makes a change of release fail in any cluster, its range of Kubernetes aside.
	Obstacles(product compat.Product, from, to *compat.Version, kubernetes compat.Kubernetes) []string
}

// FactsOf answers the guard's questions from the known releases.
func FactsOf(facts compat.Facts) Facts { return knownFacts{facts} }

type knownFacts struct{ facts compat.Facts }

func (f knownFacts) Range(product compat.Product, version *compat.Version) (oldest, newest compat.Kubernetes, known bool) {
	release, known := f.facts.Find(product, version)
	return release.Oldest, release.Newest, known
}

func (f knownFacts) Lowest(product compat.Product, kubernetes compat.Kubernetes) *compat.Version {
	return f.facts.Lowest(product, kubernetes)
}

func (f knownFacts) Steps(product compat.Product, version *compat.Version, from, to compat.Kubernetes) []string {
	// Without a path, the guard names the lowest release and no more.
	steps, _ := f.facts.Path(product, compat.Pair{Version: version, Kubernetes: from}, compat.Pair{Kubernetes: to})
	var sentences []string
	for _, step := range steps {
		sentences = append(sentences, step.String())
	}
	return sentences
}

func (f knownFacts) Obstacles(product compat.Product, from, to *compat.Version, kubernetes compat.Kubernetes) []string {
	change := compat.Change{Product: product, From: compat.Pair{Version: from, Kubernetes: kubernetes}, To: compat.Pair{Version: to, Kubernetes: kubernetes}}
	var obstacles []string
	for _, finding := range f.facts.Review(change, nil) {
		if finding.Severity == compat.Error && finding.ID != compat.KubernetesUnsupported && finding.ID != compat.ReleaseUnknown {
			obstacles = append(obstacles, finding.Summary+" ("+finding.ID+"). "+finding.Remedy)
		}
	}
	return obstacles
}
