package provider_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"joiner.dev/joiner/internal/convert"
	"joiner.dev/joiner/sandbox/sandboxtest"
)

// hostileText would break, or read a file, if Terraform took any of it for HCL.
const hostileText = "${file(\"/absent\")} $${a} $$${b} %{ if x } %%{c} \"\\\nEOT\n}\nresource \"a\" \"b\" {\n  \ttrailing \n"

func TestConvertFunctionAndItsHCL(t *testing.T) {
	parallel(t)
	read := func(path ...string) string {
		text, err := os.ReadFile(filepath.Join(slices.Insert(path, 0, sandboxtest.Root(t), "examples")...))
		check(t, err)
		return string(text)
	}
	quoted, _ := json.Marshal(hostileText)
	hostile := `
apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata: {name: 1st.pool} # */ ${a}
spec:
  annotations: {for: ` + string(quoted) + `}
  limits: {resources: {cpu: 10}}
  provider:
    subnetSelector: {a: b}
    securityGroupSelector: {a: b}
    tags: {` + string(quoted) + `: ` + string(quoted) + `}
    userData: ` + string(quoted) + "\n"
	converted, err := convert.Manifests([]convert.File{
		{Name: "hostile.yaml", Text: []byte(hostile)}, {Name: "example.yaml", Text: []byte(read("convert", "v1beta1.yaml"))},
	}, convert.Options{})
	check(t, err)
	env := awsOnly(t)
	configuration, _, err := converted.HCL(env.Cluster)
	check(t, err)

	w := env.workspace(t, configuration+read("functions", "convert", "function.tf")+`
locals {
  text  = file("text")
  alpha = provider::joiner::convert(file("hostile.yaml"), "my-role")
  class = joiner_node_class._1st_pool
}
output "literal" {
  value = nonsensitive(local.class.user_data) == local.text && local.class.tags[local.text] == local.text && joiner_node_pool._1st_pool.template.annotations["for"] == local.text
}
output "function" { value = "${yamldecode(local.alpha.objects[1]).spec.role} ${yamldecode(local.alpha.objects[1]).spec.userData == local.text}" }
output "warned" { value = strcontains(local.alpha.warnings[0], "drift was off") && length(local.alpha.notes) > 0 && strcontains(local.alpha.yaml, "# */") }
`)
	check(t, os.WriteFile(filepath.Join(w.dir, "text"), []byte(hostileText), 0o600))
	check(t, os.WriteFile(filepath.Join(w.dir, "hostile.yaml"), []byte(hostile), 0o600))
	w.run("validate")
	w.run("plan").says("6 to add", "literal = true", `"my-role true"`, "warned = true", `"NodePool/web"`, `consolidateAfter = "Never"`, `node_class = "default-batch"`)

	w.write(`output "refused" { value = provider::joiner::convert("{apiVersion: karpenter.sh/v1alpha5, kind: Machine, metadata: {name: m}}") }`)
	w.fail("validate").says("manifests:1: Machine m: kind:")
}
