package convert_test

import (
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/google/go-cmp/cmp"
	strictjson "sigs.k8s.io/json"

	"joiner.dev/joiner/internal/convert"
	"joiner.dev/joiner/internal/manifest"
)

// tester is what tests, properties and fuzz targets have in common.
type tester interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

func file(name, text string) convert.File { return convert.File{Name: name, Text: []byte(text)} }

func mustConvert(t tester, files ...convert.File) (*convert.Converted, string) {
	t.Helper()
	converted, err := convert.Manifests(files, convert.Options{})
	if err != nil {
		t.Fatalf("converting: %v", err)
	}
	text, err := converted.YAML()
	if err != nil {
		t.Fatalf("printing: %v", err)
	}
	return converted, text
}

func checkIdempotent(t tester, output string) {
	t.Helper()
	converted, again := mustConvert(t, file("again.yaml", output))
	if diff := cmp.Diff(strings.TrimSuffix(output, "\n"), strings.TrimSuffix(again, "\n")); diff != "" {
		t.Errorf("a second run changed the text: %s", diff)
	}
	if changed, err := converted.ChangedFiles(); err != nil || len(changed) > 0 {
		t.Errorf("a second run would rewrite the file (error: %v)", err)
	}
}

// objectsIn reads a text with the reader that the other commands use, not with the converter's.
func objectsIn(t tester, text string) []map[string]any {
	t.Helper()
	documents, err := manifest.Parse("output", []byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	objects := make([]map[string]any, len(documents))
	for i, document := range documents {
		if err := strictjson.UnmarshalCaseSensitivePreserveInts(document.JSON, &objects[i]); err != nil {
			t.Fatalf("%v", err)
		}
	}
	return objects
}

func at(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	return value
}

func isRefusal(err error) bool { return errors.As(err, new(convert.Refusals)) }

func notesText(notes []convert.Note) string {
	var text strings.Builder
	for _, note := range notes {
		fmt.Fprintf(&text, "%s %s\n", map[bool]string{true: "!", false: "-"}[note.Attention], note)
	}
	return text.String()
}

const selectors = "role: nodes, subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]"

func betaClass(name, fields string) string {
	return fmt.Sprintf("---\napiVersion: karpenter.k8s.aws/v1beta1\nkind: EC2NodeClass\nmetadata: {name: %q}\nspec: {%s, %s}\n", name, selectors, fields)
}

func betaPool(name, node, fields string) string {
	return fmt.Sprintf("---\napiVersion: karpenter.sh/v1beta1\nkind: NodePool\nmetadata: {name: %q}\n"+
		"spec: {template: {spec: {requirements: [], nodeClassRef: {name: c}, %s}}, %s}\n", name, node, fields)
}

func provisioner(fields string) string {
	return "---\napiVersion: karpenter.sh/v1alpha5\nkind: Provisioner\nmetadata: {name: p}\nspec: {providerRef: {name: c}, " + fields + "}\n"
}

func nodeTemplate(fields string) string {
	return "---\napiVersion: karpenter.k8s.aws/v1alpha1\nkind: AWSNodeTemplate\nmetadata: {name: c}\nspec: {securityGroupSelector: {a: b}, " + fields + "}\n"
}

// seed makes a property repeat, unless -rapid.seed chooses other cases.
func seed(t tester) {
	if flag.Lookup("rapid.seed").Value.String() != "0" {
		return
	}
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatalf("%v", err)
	}
}
