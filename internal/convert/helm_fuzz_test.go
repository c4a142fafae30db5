package convert_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"joiner.dev/joiner/internal/convert"
)

// moduleOf converts values files, and evaluates the module's arguments. They may refer to nothing but its two variables,
// and jsonencode returns its argument. The value is nil for input that is not only values.
func moduleOf(t *testing.T, files ...convert.File) (map[string]cty.Value, error) {
	t.Helper()
	converted, err := convert.Manifests(files, convert.Options{})
	if err != nil || !converted.OnlyHelmValues() {
		return nil, err
	}
	configuration, _, err := converted.HCL("")
	if err != nil {
		return nil, err
	}
	parsed, diagnostics := hclsyntax.ParseConfig([]byte(configuration), "main.tf", hcl.InitialPos)
	if diagnostics.HasErrors() {
		t.Fatalf("%v in\n%s", diagnostics, configuration)
	}
	scope := &hcl.EvalContext{
		Variables: map[string]cty.Value{"var": cty.ObjectVal(map[string]cty.Value{"cluster_name": cty.StringVal("prod"), "node_role_arn": cty.StringVal("role")})},
		Functions: map[string]function.Function{"jsonencode": function.New(&function.Spec{
			Params: []function.Parameter{{Type: cty.DynamicPseudoType}},
			Type:   function.StaticReturnType(cty.DynamicPseudoType),
			Impl:   func(arguments []cty.Value, _ cty.Type) (cty.Value, error) { return arguments[0], nil },
		})},
	}
	blocks, arguments := parsed.Body.(*hclsyntax.Body).Blocks, map[string]cty.Value{}
	for name, attribute := range blocks[len(blocks)-1].Body.Attributes {
		if arguments[name], diagnostics = attribute.Expr.Value(scope); diagnostics.HasErrors() {
			t.Fatalf("%v in\n%s", diagnostics, configuration)
		}
	}
	return arguments, nil
}

func FuzzHelmValues(f *testing.F) {
	whole, err := os.ReadFile("testdata/helm-values.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(whole))
	for _, text := range []string{
		"karpenter: {replicas: 0x10, podLabels: {a: 1e3, b: ~, c: 2001-01-01}} # remark\n",
		"karpenter: {replicas: .inf, affinity: {a: [.nan, !!binary aGk=, 1_000, 0o7]}}\n",
		"settings:\n  aws: {clusterName: a}\n  featureGates: {nodeRepair: true}\n",
		"controller:\n  env:\n  # above\n  - {name: FEATURE_GATES, value: 'NodeRepair=true,a'}\n  - name: A\n    value: |\n      text\n",
		"controller: {}\nnodeSelector: &a {b: c}\npodLabels: {<<: *a}\ntolerations: [~, a, {name: b}]\n---\ncontroller: {}\nnodeSelector: {b: null}\n",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		once, err := moduleOf(t, file("in.yaml", text))
		if err != nil && !strings.HasPrefix(err.Error(), "in.yaml") {
			t.Fatalf("the error does not name the file: %v", err)
		}
		if once == nil {
			return
		}
		twice, err := moduleOf(t, file("in.yaml", text), file("again.yaml", text))
		if err != nil || !cty.ObjectVal(once).RawEquals(cty.ObjectVal(twice)) {
			t.Fatalf("the file gives %#v, and given twice %#v (%v)", once, twice, err)
		}
	})
}

func FuzzHelmTextStaysText(f *testing.F) {
	f.Add("for", "${file(\"x\")} %{if} $${ \\ \"é\"\nEOT\n")
	f.Add("example.com/a", "010")
	f.Add("${a}", "")
	f.Fuzz(func(t *testing.T, key, text string) {
		// Terraform composes accents, of which the conversion warns. YAML keeps "<<" for merges.
		if both := key + " " + text; !utf8.ValidString(both) || cty.NormalizeString(key) != key || cty.NormalizeString(text) != text || key == "<<" {
			t.Skip()
		}
		values, _ := json.Marshal(fields{
			"podAnnotations": fields{key: text},
			"tolerations":    []any{fields{"key": text}},
			"affinity":       fields{key: []any{text}},
			"controller":     fields{"env": []any{fields{"name": "OWN", "value": text}}},
		})
		arguments, err := moduleOf(t, file("in.json", string(values)))
		if err != nil {
			t.Fatal(err)
		}
		object := func(key string, value cty.Value) cty.Value { return cty.ObjectVal(map[string]cty.Value{key: value}) }
		value := cty.StringVal(text)
		want := cty.ObjectVal(map[string]cty.Value{
			"pod_annotations": object(key, value),
			"tolerations":     cty.TupleVal([]cty.Value{object("key", value)}),
			"affinity":        object(key, cty.TupleVal([]cty.Value{value})),
			"env":             object("OWN", value),
			"service_account": cty.StringVal("joiner"),
		})
		if got := arguments["controller"]; !got.RawEquals(want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	})
}
