package main

import (
	"go/ast"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/attribute"
)

// collect gathers what pick returns for each node of the source.
func collect(t *testing.T, pick func(ast.Node) string) sets.Set[string] {
	t.Helper()
	found := sets.New[string]()
	if err := inspectSource(func(node ast.Node) { found.Insert(pick(node)) }); err != nil {
		t.Fatal(err)
	}
	if found.Delete("").Len() == 0 {
		t.Fatal("found nothing in the source")
	}
	return found
}

// compare requires a description of all that is needed, and of nothing but what exists.
func compare(t *testing.T, list string, described, needed, existing sets.Set[string]) {
	t.Helper()
	for _, name := range sets.List(needed.Difference(described)) {
		t.Errorf("%s is in the source; describe it in %s", name, list)
	}
	for _, name := range sets.List(described.Difference(existing)) {
		t.Errorf("%s is not in the source; remove it from %s", name, list)
	}
}

func names(lists ...[]term) sets.Set[string] {
	all := sets.New[string]()
	for _, t := range slices.Concat(lists...) {
		all.Insert(t.name)
	}
	return all
}

func TestEveryKeyIsDescribed(t *testing.T) {
	t.Chdir("../..")
	pattern := regexp.MustCompile(`^joiner\.dev/[a-z0-9-]+$`)
	used := collect(t, func(node ast.Node) string { return pattern.FindString(literal(node)) })
	described := sets.New[string]()
	for _, key := range userKeys {
		described.Insert(keyPrefix + key.name)
	}
	for _, key := range ownKeys {
		described.Insert(keyPrefix + key.name)
	}
	compare(t, "keys.go", described, used, used)
}

// A class that was split keeps saying so, since that never changes.
func TestWhatJoinerWritesOnPoolsAndClassesStaysOutOfConfigurations(t *testing.T) {
	onPoolOrClass := regexp.MustCompile(`(?i)annotation of (a pool|a class)`)
	for _, key := range ownKeys {
		if onPoolOrClass.MatchString(key.on) && key.name != "split-from" && !slices.Contains(attribute.Bookkeeping, keyPrefix+key.name) {
			t.Errorf("an import or a conversion would copy %s into a configuration; add it to attribute.Bookkeeping", key.name)
		}
	}
}

func TestEveryCodeIsDescribed(t *testing.T) {
	t.Chdir("../..")
	constants := func(typeName string) sets.Set[string] {
		return collect(t, func(node ast.Node) string {
			if spec, ok := node.(*ast.ValueSpec); ok && lastName(spec.Type) == typeName && len(spec.Values) == 1 {
				return literal(spec.Values[0])
			}
			return ""
		})
	}
	literals := collect(t, literal)
	compare(t, "podCodes or nodeCodes", names(podCodes, nodeCodes), constants("ReasonCode"), literals)
	compare(t, "causeCodes", names(causeCodes), constants("CauseCode"), literals)
}

// This finds the reasons that are written where an event is made, and not those that reach it through a variable.
func TestEveryEventIsDescribed(t *testing.T) {
	t.Chdir("../..")
	published := collect(t, func(node ast.Node) string {
		switch n := node.(type) {
		case *ast.CompositeLit:
			if lastName(n.Type) == "Event" || field(n, "Warning") != nil {
				return literal(field(n, "Reason"))
			}
		case *ast.CallExpr:
			if method, ok := n.Fun.(*ast.SelectorExpr); ok && (lastName(method.X) == "Events" || method.Sel.Name == "Warn") && len(n.Args) > 2 {
				return literal(n.Args[1])
			}
		}
		return ""
	})
	compare(t, "eventReasons", names(eventReasons), published, collect(t, literal))
}

func TestMetricsAreReadWithTheirHelpAndLabels(t *testing.T) {
	t.Chdir("../..")
	metrics, err := declaredMetrics()
	if err != nil {
		t.Fatal(err)
	}
	read := sets.New[string]()
	for _, m := range metrics {
		read.Insert(strings.Join(append([]string{m.name, m.kind}, m.labels...), " "))
		if m.help == "" {
			t.Errorf("%s has no help", m.name)
		}
	}
	for _, want := range []string{
		"karpenter_nodes_created_total counter nodepool zone",
		"karpenter_ec2nodeclasses_userdata_bytes gauge nodeclass",
		"joiner_price_age_seconds gauge source",
		"operator_<kind>_status_condition_transition_seconds histogram type status",
	} {
		if !read.Has(want) {
			t.Errorf("did not read %q", want)
		}
	}
}
