package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
)

func listInstanceTypes(stdin string, args ...string) (string, error) {
	var out, notes strings.Builder
	root := newRootCommand()
	root.SetArgs(append([]string{"instance-types"}, args...))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&notes)
	err := root.Execute()
	return out.String(), err
}

func nodeClassManifest(name, fields string) string {
	return `---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: ` + name + `}
spec:
  role: nodes
  amiSelectorTerms: [{alias: bottlerocket@latest}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
  ` + fields + "\n"
}

func TestInstanceTypesTable(t *testing.T) {
	out, err := listInstanceTypes("")
	if row := regexp.MustCompile(`(?m)^g5\.xlarge +amd64 +4 +16384Mi +3920m +14162Mi +58 +1 x a10g +\d\.\d{4}$`); err != nil || !row.MatchString(out) {
		t.Errorf("no row matches %s (error: %v)", row, err)
	}
}

func TestInstanceTypesOfAClassAsJSONLines(t *testing.T) {
	out, err := listInstanceTypes(nodeClassManifest("small", "")+nodeClassManifest("dense", "kubelet: {maxPods: 110}"), "-f", "-", "--class", "dense", "-o", "json")
	if err != nil {
		t.Fatal(err)
	}
	memory := map[string]string{}
	for line := range strings.Lines(out) {
		var node struct {
			Name                          string
			Labels, Capacity, Allocatable map[string]string
		}
		if err := json.Unmarshal([]byte(line), &node); err != nil || node.Capacity["pods"] != "110" || node.Labels["node.kubernetes.io/instance-type"] != node.Name {
			t.Fatalf("%v: %s", err, line)
		}
		memory[node.Name] = node.Allocatable["memory"]
	}
	if memory["m5.large"] != "6012Mi" {
		t.Errorf("m5.large has %q of memory", memory["m5.large"])
	}
}

func TestInstanceTypesRefusals(t *testing.T) {
	two := nodeClassManifest("a", "") + nodeClassManifest("b", "")
	for _, c := range []struct{ stdin, args, want string }{
		{"", "-o yaml", "use table or json"},
		{"", "--vm-memory-overhead-percent 7.5", "a fraction"},
		{"", "--catalog missing.json", "missing.json"},
		{"", "--class a", "with -f"},
		{"{apiVersion: v1, kind: Namespace, metadata: {name: a}}", "-f -", "no object of kind EC2NodeClass"},
		{two, "-f -", "(a, b); pick one with --class"},
		{two, "-f - --class c", `named "c", only a, b`},
		{nodeClassManifest("a", "kubelet: {maxPod: 1}"), "-f -", "maxPod"},
		{nodeClassManifest("a", "kubelet: {kubeReserved: {memory: 1GB}}"), "-f -", "kubeReserved"},
	} {
		if out, err := listInstanceTypes(c.stdin, strings.Fields(c.args)...); err == nil || !strings.Contains(err.Error(), c.want) || out != "" {
			t.Errorf("%s: got %v, want an error with %q and no output", c.args, err, c.want)
		}
	}
}
