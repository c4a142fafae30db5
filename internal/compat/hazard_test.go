package compat

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/test/reference"
)

// fakeCluster has objects by the first word of their source. An object's "label" is its Label.
type fakeCluster map[string][]map[string]any

func (c fakeCluster) evidence(source Source) (objects []Object, read bool) {
	name, _, _ := strings.Cut(string(source), ".")
	for _, fields := range c[name] {
		object := Object{Fields: fields}
		object.Label = cmp.Or(object.text("label"), name)
		if source != DeniedActions || slices.Contains(ProbedActions(), object.Label) {
			objects = append(objects, object)
		}
	}
	return objects, true
}

// change reads "FROM TO [KUBERNETES [TARGET]]".
func change(t *testing.T, text string) Change {
	t.Helper()
	words := append(strings.Fields(text), "", "")
	pair := func(version, kubernetes string) Pair {
		parsed, err := ParseKubernetes(kubernetes)
		if err != nil {
			t.Fatal(err)
		}
		return Pair{mustVersion(t, strings.Trim(version, "-")), parsed}
	}
	return Change{Karpenter, pair(words[0], cmp.Or(words[2], "1.28")), pair(words[1], cmp.Or(words[3], words[2], "1.28"))}
}

func named(findings []Finding, id string) *Finding {
	if i := slices.IndexFunc(findings, func(f Finding) bool { return f.ID == id }); i >= 0 {
		return &findings[i]
	}
	return nil
}

func readYAML(t *testing.T, path string, into any) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = yaml.UnmarshalStrict(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachHazardTripsAndSpares(t *testing.T) {
	var cases map[string]struct {
		Trips, Spares string
		Unseen        bool
		With, Clean   fakeCluster
	}
	readYAML(t, "testdata/hazards.yaml", &cases)
	facts := Builtin()
	for _, entry := range KarpenterCatalog() {
		c, found := cases[entry.ID]
		if !found {
			t.Errorf("%s has no case, or is listed twice", entry.ID)
			continue
		}
		delete(cases, entry.ID)
		trips := change(t, c.Trips)
		if f := named(facts.Review(trips, c.With.evidence), entry.ID); f == nil || f.Remedy == "" {
			t.Errorf("%s: %s gave %+v", entry.ID, c.Trips, f)
		} else if c.With != nil && (f.Unconfirmed || f.Severity != entry.Severity || !strings.Contains(f.Detail, "It concerns")) {
			t.Errorf("%s: got %+v; want it confirmed, with its objects", entry.ID, f)
		}
		spares := Change{Karpenter, trips.To, trips.To}
		if c.Spares != "" {
			spares = change(t, c.Spares)
		}
		if f := named(facts.Review(spares, c.With.evidence), entry.ID); f != nil {
			t.Errorf("%s: %+v gave %+v", entry.ID, spares, f)
		}
		if c.With == nil {
			continue
		}
		if f := named(facts.Review(trips, c.Clean.evidence), entry.ID); (f != nil) != c.Unseen || f != nil && !f.Unconfirmed {
			t.Errorf("%s: a clean cluster gave %+v", entry.ID, f)
		}
		if f := named(facts.Review(trips, nil), entry.ID); f == nil || !f.Unconfirmed || f.Severity != Warning {
			t.Errorf("%s: with no cluster, got %+v; want an unconfirmed warning", entry.ID, f)
		}
	}
	for id := range cases {
		t.Errorf("the released id %s is gone", id)
	}
}

func TestFindingsAboutVersionsAlone(t *testing.T) {
	added, err := Builtin().With([]byte(`karpenter: [{version: 1.18.0, oldest_kubernetes: 1.26, newest_kubernetes: 1.37}]`))
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"1.14.1 1.14.1 1.36":      "",
		"1.14.1 1.14.9 1.35 1.36": "",
		"1.14.1 1.14.1 1.36 1.37": KubernetesUnsupported,
		"1.14.1 1.14.1 1.25":      KubernetesUnsupported,
		"1.15.0 1.15.0 1.26":      "",
		"1.16.0 1.16.0 1.32":      "",
		"1.16.0 1.16.0 1.31":      KubernetesUnsupported,
		"1.17.0 1.17.0 1.36":      ReleaseUnknown,
		"0.20.0 0.20.0 1.21":      ReleaseUnknown,
		"1.18.2 1.18.2 1.36":      hazardsUnknown,
		"1.14.1 1.14.1 1.33 1.35": kubernetesLeap,
		"1.14.1 1.14.1 1.35 1.33": kubernetesLeap,
		"1.14.1 1.14.1 1.35 1.34": kubernetesRollback,
	} {
		var ids []string
		for _, f := range added.Review(change(t, text), nil) {
			ids = append(ids, f.ID)
		}
		if got := strings.Join(ids, " "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestCRDHazardsAgreeWithKarpentersCRDs(t *testing.T) {
	// 0.37.7 already serves v1, and 1.1.1 already has the one field of 1.2.
	for release, newest := range map[string]string{"v0.37.7": "1.1.0", "v1.1.1": "1.2.0", "v1.14.1": "1.14.0"} {
		files, err := filepath.Glob(filepath.Join(reference.Path(t, "karpenter", "crds", release), "*.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		cluster := fakeCluster{}
		for _, file := range files {
			var crd map[string]any
			readYAML(t, file, &crd)
			cluster["crds"] = append(cluster["crds"], crd)
		}
		findings := Builtin().Review(change(t, "0.31.4 1.15.0"), cluster.evidence)
		for _, c := range crdChanges() {
			id := "crds-" + strings.TrimSuffix(c.version, ".0")
			if f, lacking := named(findings, id), below(literal(newest), c.version); (f != nil) != lacking {
				t.Errorf("%s on the CRDs of %s: got %+v", id, release, f)
			}
		}
	}
}
