package convert_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"joiner.dev/joiner/internal/convert"
)

var update = flag.Bool("update", false, "rewrite the expected results in testdata")

func stories(tb testing.TB) map[string]string {
	paths, _ := filepath.Glob("testdata/*.in.*")
	texts := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			tb.Fatal(err)
		}
		texts[filepath.Base(path)] = string(text)
	}
	if len(texts) == 0 {
		tb.Fatal("testdata has no stories")
	}
	return texts
}

func checkGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func TestStories(t *testing.T) {
	for name, text := range stories(t) {
		t.Run(name, func(t *testing.T) {
			converted, output := mustConvert(t, file(name, text))
			story, _, _ := strings.Cut(name, ".")
			checkGolden(t, strings.Replace(name, ".in.", ".out.", 1), output)
			checkGolden(t, story+".notes", notesText(converted.Notes))
			checkIdempotent(t, output)
			if _, windows := mustConvert(t, file(name, "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"))); windows != output {
				t.Errorf("as Windows saves it: %s", cmp.Diff(output, windows))
			}
		})
	}
}

func TestFields(t *testing.T) {
	const subnets = "subnetSelector: {a: b}, "
	for _, c := range []struct{ input, path, want string }{
		{betaPool("p", "", "disruption: {}"), "spec.disruption", `{"consolidateAfter":"0s","consolidationPolicy":"WhenEmptyOrUnderutilized"}`},
		{betaPool("p", "", "disruption: {consolidationPolicy: WhenUnderutilized, consolidateAfter: Never}"), "spec.disruption.consolidateAfter", `"Never"`},
		{betaPool("p", "", "disruption: {consolidationPolicy: WhenEmpty}"), "spec.disruption", `{"consolidateAfter":"Never","consolidationPolicy":"WhenEmpty"}`},
		{betaPool("p", "", "disruption: {expireAfter: 90m0s}"), "spec.template.spec.expireAfter", `"90m0s"`},
		{betaPool("p", "resources: {}, kubelet: {}", ""), "spec.template.spec", `{"nodeClassRef":{"group":"karpenter.k8s.aws","kind":"EC2NodeClass","name":"c"},"requirements":[]}`},
		{betaPool("${NAME}", "", `weight: "${WEIGHT}", limits: {cpu: $CPU}`), "spec.weight", `"${WEIGHT}"`},
		{betaClass("c", "amiFamily: Windows2022, amiSelectorTerms: []"), "spec.amiSelectorTerms", `[{"alias":"windows2022@latest"}]`},
		{betaClass("c", "amiFamily: AL2"), "spec.amiFamily", `null`},
		{betaClass("c", "amiFamily: AL2, amiSelectorTerms: [{id: ami-1}]"), "spec.amiFamily", `"AL2"`},
		{betaClass("c", "amiFamily: Flatcar, amiSelectorTerms: [{id: ami-1}]"), "spec.amiFamily", `"Custom"`},
		{betaClass("c", "amiFamily: AL2"), "spec.metadataOptions", `{"httpPutResponseHopLimit":2}`},
		{betaClass("c", "amiFamily: AL2, metadataOptions: {httpPutResponseHopLimit: 1}"), "spec.metadataOptions", `{"httpPutResponseHopLimit":1}`},
		{betaClass("c", "amiFamily: Ubuntu, amiSelectorTerms: [{id: ami-1}]"), "spec.blockDeviceMappings",
			`[{"deviceName":"/dev/sda1","ebs":{"encrypted":true,"volumeSize":"20Gi","volumeType":"gp3"},"rootVolume":true}]`},
		{betaClass("c", "amiFamily: Ubuntu, amiSelectorTerms: [{id: ami-1}], blockDeviceMappings: [{deviceName: /dev/x}]"), "spec.blockDeviceMappings", `[{"deviceName":"/dev/x"}]`},
		{betaClass("c", "amiFamily: AL2") + betaPool("a", "kubelet: {kubeReserved: {cpu: 1}}", "") + betaPool("b", "kubelet: {kubeReserved: {cpu: 1000m}}", ""),
			"spec.kubelet", `{"kubeReserved":{"cpu":"1"}}`},
		{v1Class(al2023) + v1Pool("kubelet: {maxPods: 50}", ""), "spec.kubelet", `{"maxPods":50}`},
		{v1Class(al2023) + v1Pool("kubeletConfiguration: {containerRuntime: containerd, maxPods: 50}", ""), "spec.kubelet", `{"maxPods":50}`},
		{v1Pool("", "disruption: {consolidationPolicy: WhenUnderutilized, expireAfter: 1h}"), "spec.disruption", `{"consolidateAfter":"0s","consolidationPolicy":"WhenEmptyOrUnderutilized"}`},
		{v1Pool("", "disruption: {consolidateAfter: 1m, expireAfter: 1h}"), "spec.template.spec.expireAfter", `"1h"`},
		{v1Pool("", "limits: {resources: {cpu: 8}}"), "spec.limits", `{"cpu":8}`},
		{v1Class("amiFamily: Bottlerocket"), "spec.amiSelectorTerms", `[{"alias":"bottlerocket@latest"}]`},
		{v1Class("amiFamily: AL2023, amiSelector: {aws-ids: ami-1}"), "spec.amiSelectorTerms", `[{"id":"ami-1"}]`},
		{provisioner("ttlSecondsAfterEmpty: 600, ttlSecondsAfterEmpty: 45"), "spec.disruption.consolidateAfter", `"45s"`},
		{`{"apiVersion":"karpenter.sh/v1alpha5","kind":"Provisioner","metadata":{"name":"p"},"spec":{"weight":1,"providerRef":{"name":"c"},"weight":2}}`, "spec.weight", `2`},
		{provisioner(""), "spec.disruption", `{"consolidateAfter":"Never","consolidationPolicy":"WhenEmpty"}`},
		{provisioner(""), "spec.template.spec.expireAfter", `"Never"`},
		{provisioner("ttlSecondsAfterEmpty: 0, consolidation: {enabled: false}"), "spec.disruption", `{"consolidateAfter":"0s","consolidationPolicy":"WhenEmpty"}`},
		{provisioner("ttlSecondsUntilExpired: $TTL"), "spec.template.spec.expireAfter", `"${TTL}s"`},
		{provisioner("labels: {karpenter.sh/capacity-type: spot, beta.kubernetes.io/arch: arm64, node.kubernetes.io/instance-type: m6g.large}"),
			"spec.template.spec.requirements", `[{"key":"kubernetes.io/os","operator":"In","values":["linux"]}]`},
		{nodeTemplate("subnetSelector: {Name: 'a, b', tier: x}"), "spec.subnetSelectorTerms", `[{"tags":{"Name":"a","tier":"x"}},{"tags":{"Name":"b","tier":"x"}}]`},
		{nodeTemplate(subnets + "amiSelector: {'aws::name': n1, 'aws::owners': 'self,012345678901'}"), "spec.amiSelectorTerms", `[{"name":"n1","owner":"self"},{"name":"n1","owner":"012345678901"}]`},
		{nodeTemplate(subnets + "blockDeviceMappings: [{ebs: {volumeSize: 20481Mi}}]"), "spec.blockDeviceMappings", `[{"ebs":{"volumeSize":"21Gi"}}]`},
	} {
		_, output := mustConvert(t, file("in.yaml", c.input))
		if got, _ := json.Marshal(at(objectsIn(t, output)[0], c.path)); string(got) != c.want {
			t.Errorf("%s%s is %s, want %s", c.input, c.path, got, c.want)
		}
		checkIdempotent(t, output)
	}
}

func TestRefusalsNameFileObjectAndField(t *testing.T) {
	const subnets = "subnetSelector: {a: b}, "
	for input, want := range map[string]string{
		betaClass("c", "amiFamily: Ubuntu"):                                                                      "in.yaml:5: EC2NodeClass c: spec.amiFamily: v1 has no Ubuntu family",
		betaClass("c", "amiFamily: Custom"):                                                                      `EC2NodeClass c: spec.amiFamily: "Custom" has no images`,
		betaClass("c", "amiFamily: $FAMILY"):                                                                     "spec.amiFamily: the v1 form depends on the family",
		betaClass("c", "tags: {}"):                                                                               "spec.amiFamily: v1beta1 needs one of",
		betaClass("c", "amiFamily: AL2, userDatta: x"):                                                           "spec.userDatta: unknown field",
		betaClass("${N}", "amiFamily: AL2, instanceProfile: x"):                                                  "spec: set either role or instanceProfile",
		betaPool("p", "kubelet: {maxPods: 1}", ""):                                                               "NodePool p: spec.template.spec.kubelet: these settings belong on the class",
		betaPool("p", "resources: {requests: {cpu: 1}}", ""):                                                     "spec.template.spec.resources: a v1 pool has no resource requests",
		betaPool("p", "", "disruption: {expireAfter: 30d}"):                                                      `NodePool p: spec.disruption.expireAfter: Invalid value: "30d"`,
		betaPool("p", "", "disruption: [a]"):                                                                     "spec.disruption: expected a mapping",
		betaPool("p", "", "disruption: {consolidationPolicy: x}"):                                                "spec.disruption.consolidationPolicy: write WhenEmpty or",
		betaPool("p", "kubelet: {maxPod: 1}", "") + betaClass("c", "amiFamily: AL2"):                             "in.yaml:5: NodePool p: spec.template.spec.kubelet.maxPod: unknown field",
		provisioner("kubeletConfiguration: {containerRuntime: dockerd}"):                                         "Provisioner p: spec.kubeletConfiguration.containerRuntime: v1 runs containerd only",
		provisioner("ttlSecondsAfterEmpty: 1, consolidation: {enabled: true}"):                                   "spec.ttlSecondsAfterEmpty: consolidation is enabled too",
		provisioner("ttlSecondsAfterEmty: 1"):                                                                    "did you mean ttlSecondsAfterEmpty?",
		provisioner("ttlSecondsUntilExpired: -1"):                                                                "spec.ttlSecondsUntilExpired: expected a whole number",
		provisioner("limits: {cpu: 1}"):                                                                          "spec.limits.cpu: unknown field",
		provisioner("requirements: [{key: karpenter.k8s.aws/instance-pods, operator: Exists}]"):                  "Provisioner p: spec.requirements[0].key",
		nodeTemplate(subnets + "launchTemplate: mine"):                                                           "AWSNodeTemplate c: spec.launchTemplate: v1 cannot use",
		nodeTemplate(subnets + "amiSelector: {aws-ids: 'ami-1,ami2'}"):                                           `spec.amiSelector.aws-ids: Invalid value: "ami2"`,
		nodeTemplate("subnetSelector: {aws-ids: subnet-1, tier: x}"):                                             "spec.subnetSelector.aws-ids: a v1 term selects by id or",
		nodeTemplate("subnetSelector: {a: '1,2,3,4,5,6', b: '1,2,3,4,5,6'}"):                                     "more than the 30 terms",
		v1Pool("kubelet: {maxPods: 1}", ""):                                                                      "spec.template.spec.kubelet: these settings belong on the class",
		v1Pool("kubelet: {maxPods: 1}", "") + v1Class(al2023+", kubelet: {maxPods: 2}"):                          "its class c has other settings",
		v1Pool("", "ttlSecondsAfterEmpty: 30"):                                                                   "spec.ttlSecondsAfterEmpty: v1 has no such field; write spec.disruption.consolidateAfter",
		v1Class(al2023 + ", subnetSelector: {a: b}"):                                                             "spec.subnetSelector: v1 has only subnetSelectorTerms",
		v1Class("amiFamily: Ubuntu"):                                                                             "v1 has no Ubuntu family",
		"{apiVersion: karpenter.sh/v1, kind: NodePool, spec: {disruption: {expireAfter: 1h}}}":                   "this pool is only a patch",
		"{apiVersion: eks.amazonaws.com/v1, kind: NodeClass, metadata: {name: c}, spec: {rol: a}}":               "NodeClass c: spec.rol: unknown field",
		"{apiVersion: eks.amazonaws.com/v1, kind: NodeClass, metadata: {name: c}, spec: {}}\n" + v1Class(al2023): "an EC2NodeClass has this name too",
		"{apiVersion: eks.amazonaws.com/v1, kind: Nodeclass}":                                                    "did you mean NodeClass?",
		nodeTemplate(""): "spec.subnetSelector: missing",
		"{apiVersion: karpenter.sh/v1alpha5, kind: Machine, metadata: {name: m}}": "Machine m: kind: a Machine stands for a running node",
		"{apiVersion: karpenter.sh/v1beta2, kind: NodePool, metadata: {name: p}}": `NodePool p: apiVersion: "karpenter.sh/v1beta2" is not a version`,
		"{apiVersion: karpenter.sh/v1beta1, kind: Nodepool, metadata: {name: p}}": `kind: "Nodepool" is not a kind`,
		"{apiVersion: karpenter.sh/v1beta1, kind: Pool, metadata: {name: p}}":     `kind: "Pool" is not a kind`,
		"{kind: Provisioner, metadata: {name: p}}":                                `Provisioner p: apiVersion: "" is not a version`,
		"{apiVersion: karpenter.sh/v1beta1, kind: NodePool, metadata: {name: p}}": "NodePool p: spec: missing",
	} {
		_, err := convert.Manifests([]convert.File{file("in.yaml", input)}, convert.Options{})
		if !isRefusal(err) || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "in.yaml:") {
			t.Errorf("%s\ngot %v\nwant %s", input, err, want)
		}
	}
}

func v1Pool(node, fields string) string {
	return strings.Replace(betaPool("p", node, fields), "v1beta1", "v1", 1)
}

func v1Class(fields string) string {
	return strings.Replace(betaClass("c", fields), "v1beta1", "v1", 1)
}

const al2023 = "amiSelectorTerms: [{alias: al2023@latest}]"

func TestWarnings(t *testing.T) {
	const endOfAL2 = "AL2 has no images after Kubernetes 1.32"
	for _, c := range []struct {
		input, text string
		warned      bool
	}{
		{nodeTemplate("subnetSelector: {a: b}"), endOfAL2, true},
		{betaClass("c", "amiFamily: AL2, amiSelectorTerms: [{name: amazon-eks-node-*}]"), endOfAL2, true},
		{v1Class("amiSelectorTerms: [{alias: al2@v20250101}]"), endOfAL2, true},
		{v1Class(al2023), endOfAL2, false},
		{betaClass("c", "amiFamily: Ubuntu, amiSelectorTerms: [{id: ami-1}]"), endOfAL2, false},
		{provisioner("weight: 1, weight: 2"), "in.yaml:5: weight is given twice", true},
		{provisioner("weight: 1, weight: 1"), "given twice", false},
		{`{"kind": "A", "a": 1, "a": 2}`, "in.yaml:1: a is given twice", true},
	} {
		converted, _ := mustConvert(t, file("in.yaml", c.input))
		if warned := slices.ContainsFunc(converted.Notes, func(n convert.Note) bool { return n.Attention && strings.Contains(n.String(), c.text) }); warned != c.warned {
			t.Errorf("%s: want %t for %q, got\n%s", c.input, c.warned, c.text, notesText(converted.Notes))
		}
	}
}

func TestInputThatWouldBeLostOrIsPastALimitIsRefused(t *testing.T) {
	for want, input := range map[string]string{
		"put --- between the two objects": betaPool("a", "", "") + strings.TrimPrefix(betaPool("b", "", ""), "---\n"),
		"limit of 32 MiB":                 "a: " + strings.Repeat("x", convert.MaxBytes),
		"1000000 values":                  strings.Repeat("- a\n", convert.MaxValues),
		"10000 pools, classes and claims": strings.Repeat("---\n{apiVersion: karpenter.sh/v1, kind: NodePool}\n", convert.MaxObjects+1),
		"200 levels":                      strings.Repeat("[", 300) + strings.Repeat("]", 300),
		"aliases expand":                  "a: &a [*a]",
	} {
		if _, err := convert.Manifests([]convert.File{file("in.yaml", input)}, convert.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}

func TestHelmValuesBecomeTheModule(t *testing.T) {
	values, err := os.ReadFile("testdata/helm-values.yaml")
	if err != nil {
		t.Fatal(err)
	}
	converted, _ := mustConvert(t, file("values.yaml", string(values)), file("prod.yaml", "karpenter: {replicas: 3, settings: {batchMaxDuration: 30s}}"))
	text, notes, err := converted.HCL("")
	if err != nil || !converted.OnlyHelmValues() {
		t.Fatal(converted.OnlyHelmValues(), err)
	}
	checkGolden(t, "helm-values.hcl", text)
	checkGolden(t, "helm-values.notes", notesText(notes))
	checkModuleFields(t, text)
	if other, _ := mustConvert(t, file("values.yaml", "controller: {replicaCount: 2}\ndefaultBackend: {}")); other.OnlyHelmValues() {
		t.Error("another chart's values were taken for Karpenter's")
	}
}

func TestOtherDocumentsPassThroughByteForByte(t *testing.T) {
	const text = `# heading
apiVersion:   container.cnrm.cloud.google.com/v1beta1
kind: NodePool


metadata: { name: 'another',labels: {a: 010} }
...
---
values: &v
    - >
      folded  
      text
again: *v
---
{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
spec: {amiFamily: AL2}  # a patch
`
	if converted, output := mustConvert(t, file("in.yaml", text)); output != text || len(converted.Notes) > 0 {
		t.Errorf("notes %v: %s", converted.Notes, cmp.Diff(text, output))
	}
}

func TestAPoolFindsTheNearestClassOfItsName(t *testing.T) {
	class := betaClass("c", "amiFamily: AL2")
	east, west := file("east/class.yaml", class), file("west/class.yaml", class)
	converted, output := mustConvert(t,
		file("east/pools/a.yaml", betaPool("a", "kubelet: {maxPods: 1}", "")), east,
		file("west/pools/a.yaml", betaPool("a", "kubelet: {maxPods: 2}", "")), west)
	if objects := objectsIn(t, output); len(objects) != 4 || at(objects[1], "spec.kubelet.maxPods") != int64(1) || at(objects[3], "spec.kubelet.maxPods") != int64(2) {
		t.Errorf("got\n%s", output)
	}
	if changed, _ := converted.ChangedFiles(); len(changed) != 4 || changed[0].Name != east.Name || changed[1].Name != west.Name {
		t.Error("the files with classes should be written first")
	}
	_, err := convert.Manifests([]convert.File{file("base/a.yaml", betaPool("a", "kubelet: {maxPods: 1}", "")), east, west}, convert.Options{})
	if err == nil || !strings.Contains(err.Error(), "both east/class.yaml and west/class.yaml define c") {
		t.Errorf("got %v", err)
	}
}

func TestACopyOfAClassGetsAFreeNameThatFitsALabel(t *testing.T) {
	long := strings.Repeat("x", 63)
	_, output := mustConvert(t, file("in.yaml", betaPool("a", "", "")+betaPool("b", "kubelet: {maxPods: 1}", "")+betaPool(long, "kubelet: {maxPods: 2}", "")+
		betaClass("c", "amiFamily: AL2")+betaClass("c-b", "amiFamily: AL2")))
	objects := objectsIn(t, output)
	const reference = "spec.template.spec.nodeClassRef.name"
	if len(objects) != 7 || at(objects[1], reference) != "c-b-2" || len(at(objects[2], reference).(string)) != 63 || at(objects[5], "metadata.name") != at(objects[2], reference) {
		t.Errorf("got\n%s", output)
	}
}

func TestRewrittenFilesKeepTheirForm(t *testing.T) {
	class := betaClass("c", "amiFamily: AL2")
	asJSON, _ := json.MarshalIndent(objectsIn(t, class)[0], "", "\t")
	converted, output := mustConvert(t, file("a.json", string(asJSON)), file("b.yaml", "\uFEFF"+strings.ReplaceAll(class, "\n", "\r\n")), file("c.yaml", "a: b"))
	changed, err := converted.ChangedFiles()
	if err != nil || len(changed) != 2 {
		t.Fatalf("%d files, error %v", len(changed), err)
	}
	if !json.Valid(changed[0].Text) || !strings.HasPrefix(string(changed[0].Text), "{\n\t\"apiVersion\": \"karpenter.k8s.aws/v1\",") {
		t.Errorf("JSON became\n%s", changed[0].Text)
	}
	if text := string(changed[1].Text); !strings.HasPrefix(text, "\uFEFF---\r\n") || strings.Count(text, "\n") != strings.Count(text, "\r\n") {
		t.Errorf("Windows text became %q", text)
	}
	if !strings.HasPrefix(output, "apiVersion: karpenter.k8s.aws/v1\n") {
		t.Errorf("the stream is not YAML:\n%s", output)
	}
}

func TestEmptyInputGetsAWarning(t *testing.T) {
	if converted, _ := mustConvert(t, file("in.yaml", "# nothing\n")); notesText(converted.Notes) != "! in.yaml: has no documents\n" {
		t.Errorf("got %v", converted.Notes)
	}
}
