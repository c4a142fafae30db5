package convert_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	"joiner.dev/joiner/internal/api/admission"
	"joiner.dev/joiner/internal/convert"
)

type fields = map[string]any

var awkwardText = rapid.Custom(func(t *rapid.T) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", " ", "\n", "\n", "\t", "\r", "#", " # ", ": ", "- ", "---", `"`, "'", `\`, "$", "%", "{", "}", "${x}", "%{if}", "$${", "~}", "EOT", "on", "010", "é", "🙂", "*a", "|",
	}), 1, 8).Draw(t, "parts"), "")
})

// some returns the fields that a coin chose.
func some(t *rapid.T, all fields) fields {
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if rapid.Bool().Draw(t, "without "+key) {
			delete(all, key)
		}
	}
	return all
}

func oneOf(t *rapid.T, values ...any) any {
	return runtime.DeepCopyJSONValue(rapid.SampledFrom(values).Draw(t, "value"))
}

var betaObjects = rapid.Custom(func(t *rapid.T) []fields {
	var objects []fields
	classes := rapid.IntRange(1, 2).Draw(t, "classes")
	for i := range classes {
		spec := some(t, fields{
			"userData": awkwardText.Draw(t, "userData"), "tags": fields{"k" + awkwardText.Draw(t, "key"): awkwardText.Draw(t, "tag")},
			"amiSelectorTerms": []any{fields{"id": "ami-1"}}, "detailedMonitoring": true,
			"metadataOptions": some(t, fields{"httpTokens": "optional", "httpPutResponseHopLimit": int64(3)}),
		})
		maps.Copy(spec, fields{
			"amiFamily": oneOf(t, "AL2", "AL2023", "Bottlerocket", "Windows2019", "Windows2022"), "role": "nodes",
			"subnetSelectorTerms": []any{fields{"id": "subnet-1"}, fields{"tags": fields{"a": "b"}}}, "securityGroupSelectorTerms": []any{fields{"name": "nodes"}},
		})
		objects = append(objects, fields{"apiVersion": "karpenter.k8s.aws/v1beta1", "kind": "EC2NodeClass", "metadata": fields{"name": fmt.Sprint("c", i)}, "spec": spec})
	}
	for i := range rapid.IntRange(1, 4).Draw(t, "pools") {
		node := some(t, fields{
			"kubelet": oneOf(t, fields{"maxPods": int64(20)}, fields{"maxPods": int64(30), "clusterDNS": []any{"10.0.0.10"}}, fields{"kubeReserved": fields{"cpu": "100m"}}),
			"taints":  []any{fields{"key": "a", "effect": "NoSchedule"}},
		})
		node["requirements"] = []any{fields{"key": "team", "operator": "In", "values": []any{"on", "1"}}}
		node["nodeClassRef"] = fields{"name": fmt.Sprint("c", rapid.IntRange(0, classes-1).Draw(t, "class"))}
		disruption := some(t, fields{"expireAfter": oneOf(t, "Never", "1h30m"), "budgets": []any{fields{"nodes": "0", "schedule": "@daily", "duration": "1h"}}})
		maps.Copy(disruption, oneOf(t, fields{}, fields{"consolidateAfter": "Never"}, fields{"consolidationPolicy": "WhenUnderutilized"},
			fields{"consolidationPolicy": "WhenEmpty", "consolidateAfter": "30s"}).(fields))
		spec := some(t, fields{"weight": int64(5), "limits": fields{"cpu": int64(10)}, "disruption": disruption})
		spec["template"] = fields{"spec": node, "metadata": fields{"annotations": fields{"a": awkwardText.Draw(t, "annotation")}}}
		objects = append(objects, fields{"apiVersion": "karpenter.sh/v1beta1", "kind": "NodePool", "metadata": fields{"name": fmt.Sprint("p", i)}, "spec": spec})
	}
	return rapid.Permutation(objects).Draw(t, "order")
})

// typeOut writes objects in a random layout, and returns the comments that it put in.
func typeOut(t *rapid.T, objects []fields) (text string, comments []string) {
	var out strings.Builder
	step, compact := rapid.IntRange(2, 4).Draw(t, "indent"), rapid.Bool().Draw(t, "compact lists")
	comment := func(before, after string) string {
		if rapid.IntRange(0, 5).Draw(t, "comment") != 5 {
			return ""
		}
		comments = append(comments, fmt.Sprintf("# comment %d.", len(comments)))
		return before + comments[len(comments)-1] + after
	}
	var write func(value any, indent, first string)
	entry := func(head string, value any, indent string) {
		flow, _ := json.Marshal(value)
		text, _ := value.(string)
		_, isList := value.([]any)
		switch {
		case strings.HasSuffix(text, "\n") && !strings.HasSuffix(text, "\n\n") && !strings.Contains(text, "\r") && !strings.ContainsAny(text[:1], " \t\n"):
			out.WriteString(head + " |" + comment(" ", "") + "\n")
			for line := range strings.Lines(text) {
				out.WriteString(indent + "  " + line)
			}
		case len(flow) == 2 || !strings.ContainsAny(string(flow[:1]), "[{") || rapid.IntRange(0, 5).Draw(t, "flow") == 5:
			out.WriteString(head + " " + string(flow) + comment(" ", "") + "\n")
		case strings.HasSuffix(head, "-"):
			write(value, indent+"  ", head+" ")
		default:
			out.WriteString(head + comment("  ", "") + "\n")
			if !isList || !compact {
				indent += strings.Repeat(" ", step)
			}
			write(value, indent, indent)
		}
	}
	write = func(value any, indent, first string) {
		start := func() (prefix string) {
			out.WriteString(comment("\n"+indent, "\n"))
			prefix, first = first, indent
			return prefix
		}
		items, _ := value.([]any)
		for _, item := range items {
			entry(start()+"-", item, indent)
		}
		mapping, _ := value.(fields)
		for _, key := range rapid.Permutation(slices.Sorted(maps.Keys(mapping))).Draw(t, "keys") {
			written, _ := json.Marshal(key)
			if !strings.ContainsFunc(key, func(r rune) bool { return r < 'A' || r > 'z' || r == '\\' }) {
				written = []byte(key)
			}
			entry(start()+string(written)+":", mapping[key], indent)
		}
	}
	for _, object := range objects {
		out.WriteString("---\n")
		write(object, "", "")
	}
	return out.String(), comments
}

// nodesOf gives, for each pool of a v1beta1 text, everything that decides its nodes.
func nodesOf(objects []fields) map[any]fields {
	pools := map[any]fields{}
	for _, pool := range objects {
		for _, class := range objects {
			if class["kind"] != "EC2NodeClass" || at(class, "metadata.name") != at(pool, "spec.template.spec.nodeClassRef.name") {
				continue
			}
			both := runtime.DeepCopyJSON(fields{"pool": pool["spec"], "class": class["spec"]})
			delete(at(both, "pool.template.spec").(fields), "nodeClassRef")
			pools[at(pool, "metadata.name")] = both
		}
	}
	return pools
}

// withBetaDefaults fills in what the v1beta1 CRDs did.
func withBetaDefaults(pools map[any]fields) map[any]fields {
	fill := func(parent any, key string, defaults fields) {
		given, _ := at(parent, key).(fields)
		maps.Copy(defaults, given)
		parent.(fields)[key] = defaults
	}
	for _, both := range pools {
		fill(both["pool"], "disruption", fields{"consolidationPolicy": "WhenUnderutilized", "expireAfter": "720h", "budgets": []any{fields{"nodes": "10%"}}})
		fill(both["class"], "metadataOptions", fields{"httpEndpoint": "enabled", "httpProtocolIPv6": "disabled", "httpPutResponseHopLimit": int64(2), "httpTokens": "required"})
	}
	return pools
}

// backToBeta is the conversion in reverse, written apart from it.
func backToBeta(pools map[any]fields) map[any]fields {
	for _, both := range pools {
		class, node, disruption := both["class"].(fields), at(both, "pool.template.spec").(fields), at(both, "pool.disruption").(fields)
		if kubelet, ok := class["kubelet"]; ok {
			node["kubelet"] = kubelet
			delete(class, "kubelet")
		}
		if alias, ok := at(class["amiSelectorTerms"].([]any)[0], "alias").(string); ok {
			class["amiFamily"] = map[string]string{
				"al2@latest": "AL2", "al2023@latest": "AL2023", "bottlerocket@latest": "Bottlerocket", "windows2019@latest": "Windows2019", "windows2022@latest": "Windows2022",
			}[alias]
			delete(class, "amiSelectorTerms")
		}
		disruption["expireAfter"] = node["expireAfter"]
		delete(node, "expireAfter")
		if disruption["consolidationPolicy"] == "WhenEmptyOrUnderutilized" {
			if disruption["consolidationPolicy"] = "WhenUnderutilized"; disruption["consolidateAfter"] == "0s" {
				delete(disruption, "consolidateAfter")
			}
		}
	}
	return pools
}

func TestRoundTrip(t *testing.T) {
	seed(t)
	rapid.Check(t, func(t *rapid.T) {
		objects := betaObjects.Draw(t, "objects")
		input, comments := typeOut(t, objects)
		t.Log(input)
		converted, output := mustConvert(t, file("in.yaml", input))
		results := objectsIn(t, output)
		for _, object := range results {
			if faults := admission.Admit(object); len(faults) > 0 {
				t.Fatalf("%v in\n%s", faults, output)
			}
		}
		if diff := cmp.Diff(withBetaDefaults(nodesOf(objects)), backToBeta(nodesOf(results))); diff != "" {
			t.Fatalf("the meaning changed: %s\n%s", diff, output)
		}
		checkIdempotent(t, output)

		var before, after []any
		for _, object := range objects {
			before = append(before, at(object, "metadata.name"))
		}
		for _, object := range results {
			if name := at(object, "metadata.name"); slices.Contains(before, name) {
				after = append(after, name)
			}
		}
		if !slices.Equal(before, after) {
			t.Fatalf("the order %v became %v", before, after)
		}

		configuration, _, err := converted.HCL("prod")
		if err != nil {
			t.Fatal(err)
		}
		for _, comment := range comments {
			if !strings.Contains(output, comment) || !strings.Contains(configuration, comment) {
				t.Fatalf("%q is lost from\n%s\nor from\n%s", comment, output, configuration)
			}
		}
		checkTextStaysText(t, results, configuration)
	})
}

// checkTextStaysText evaluates the free text of each class with no variable or function in scope.
func checkTextStaysText(t tester, objects []fields, configuration string) {
	parsed, diagnostics := hclsyntax.ParseConfig([]byte(configuration), "main.tf", hcl.InitialPos)
	if diagnostics.HasErrors() {
		t.Fatalf("%v in\n%s", diagnostics, configuration)
	}
	blocks := parsed.Body.(*hclsyntax.Body).Blocks
	if len(blocks) != len(objects) {
		t.Fatalf("%d objects became\n%s", len(objects), configuration)
	}
	for _, block := range blocks {
		name, _ := block.Body.Attributes["name"].Expr.Value(nil)
		object := objects[slices.IndexFunc(objects, func(o fields) bool { return at(o, "metadata.name") == name.AsString() })]
		want := map[string]cty.Value{}
		if text, ok := at(object, "spec.userData").(string); ok {
			want["user_data"] = cty.StringVal(text)
		}
		tags, _ := at(object, "spec.tags").(fields)
		for key, value := range tags {
			want["tags"] = cty.ObjectVal(map[string]cty.Value{key: cty.StringVal(value.(string))})
		}
		for attribute, value := range want {
			if got, diagnostics := block.Body.Attributes[attribute].Expr.Value(nil); diagnostics.HasErrors() || !got.RawEquals(value) {
				t.Fatalf("%s is %#v (%v), want %#v, in\n%s", attribute, got, diagnostics, value, configuration)
			}
		}
	}
}

func FuzzManifests(f *testing.F) {
	for _, text := range stories(f) {
		for document := range strings.SplitSeq(text, "\n---\n") {
			f.Add(document)
		}
		f.Add(text)
	}
	f.Add(sharedClass)
	f.Add(provisioner("ttlSecondsAfterEmpty: 30") + nodeTemplate("subnetSelector: {a: 'b,c'}"))
	f.Fuzz(func(t *testing.T, text string) {
		converted, err := convert.Manifests([]convert.File{file("in.yaml", text)}, convert.Options{})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "in.yaml") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		output, err := converted.YAML()
		if err != nil {
			t.Fatal(err)
		}
		checkIdempotent(t, output)
		if configuration, _, err := converted.HCL(""); err == nil {
			if _, diagnostics := hclsyntax.ParseConfig([]byte(configuration), "main.tf", hcl.InitialPos); diagnostics.HasErrors() {
				t.Fatalf("%v in\n%s", diagnostics, configuration)
			}
		}
	})
}
