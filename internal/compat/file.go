package compat

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const fileForm = `karpenter: [{version: "1.17.0", oldest_kubernetes: "1.32", newest_kubernetes: "1.38"}]`

// With returns the facts with those of a releases file, in YAML or JSON. An entry replaces a known one of its version.
func (f Facts) With(file []byte) (Facts, error) {
	added := map[Product]Releases{}
	// Nodes keep 1.30 from becoming the number 1.3, and give errors their lines.
	for decoder := yaml.NewDecoder(bytes.NewReader(file)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = readReleases(document.Content[0], added)
		}
		if err != nil {
			return f, fmt.Errorf("%s; the form is %s", strings.TrimPrefix(err.Error(), "yaml: "), fileForm)
		}
	}
	return Facts{Joiner: f.Joiner.with(added[Joiner]), karpenter: f.karpenter.with(added[Karpenter])}, nil
}

func (rs Releases) with(added Releases) Releases {
	return append(slices.DeleteFunc(slices.Clone(rs), func(r Release) bool {
		_, replaced := added.Find(r.Version)
		return replaced
	}), added...)
}

func readReleases(document *yaml.Node, into map[Product]Releases) error {
	lists, err := fields(document, "joiner", "karpenter")
	if err != nil {
		return err
	}
	for _, product := range []Product{Joiner, Karpenter} {
		list := lists[strings.ToLower(string(product))]
		if list.IsZero() || list.ShortTag() == "!!null" {
			continue
		}
		var entries []yaml.Node
		if list.Decode(&entries) != nil {
			return fmt.Errorf("line %d: the releases of %s must be a list", list.Line, product)
		}
		for _, entry := range entries {
			release, err := readRelease(product, &entry)
			if err != nil {
				return err
			}
			if _, twice := into[product].Find(release.Version); twice {
				return fmt.Errorf("line %d: %s %s is listed twice", entry.Line, product, release.Version)
			}
			into[product] = append(into[product], release)
		}
	}
	return nil
}

func readRelease(product Product, entry *yaml.Node) (release Release, err error) {
	names := []string{"version", "oldest_kubernetes", "newest_kubernetes"}
	if product == Joiner {
		names = append(names, "crds")
	}
	values, err := fields(entry, names...)
	if err != nil {
		return release, err
	}
	for _, name := range names {
		var text string
		node, given := values[name]
		switch {
		case !given && name == "crds":
			release.CRDs = release.Version
		case !given:
			return release, fmt.Errorf("line %d: the release has no %s", entry.Line, name)
		case node.Decode(&text) != nil:
			err = errors.New("must be one version")
		case name == "version":
			release.Version, err = ParseRelease(product, text)
		case name == "crds":
			release.CRDs, err = ParseVersion(text)
		case name == "oldest_kubernetes":
			release.Oldest, err = ParseEKS(text)
		default:
			release.Newest, err = ParseEKS(text)
		}
		if err != nil {
			return release, fmt.Errorf("line %d: %s: %w", node.Line, name, err)
		}
	}
	if release.Oldest.Compare(release.Newest) > 0 {
		return release, fmt.Errorf("line %d: oldest_kubernetes %s is after newest_kubernetes %s", entry.Line, release.Oldest, release.Newest)
	}
	if product == Karpenter {
		release.Version = release.Version.Core()
	}
	return release, nil
}

// fields reads a mapping that may hold only the given keys.
func fields(node *yaml.Node, allowed ...string) (map[string]yaml.Node, error) {
	if node.Kind != yaml.MappingNode && node.Kind != yaml.AliasNode && node.ShortTag() != "!!null" {
		return nil, fmt.Errorf("line %d: expected the keys %s", node.Line, strings.Join(allowed, ", "))
	}
	var values map[string]yaml.Node
	if err := node.Decode(&values); err != nil {
		return nil, err
	}
	for key, value := range values {
		if !slices.Contains(allowed, key) {
			return nil, fmt.Errorf("line %d: unknown key %q, where %s can be", value.Line, key, strings.Join(allowed, ", "))
		}
	}
	return values, nil
}
