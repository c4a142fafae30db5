package convert_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/internal/convert"
)

func cluster(t *testing.T, text string) []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, object := range objectsIn(t, text) {
		objects = append(objects, &unstructured.Unstructured{Object: object})
	}
	return objects
}

func betaClaim(name, pool, fields string) string {
	return fmt.Sprintf(`---
apiVersion: karpenter.sh/v1beta1
kind: NodeClaim
metadata:
  name: %[1]s
  uid: claim-uid
  labels: {karpenter.sh/nodepool: %[2]s}
  ownerReferences: [{apiVersion: karpenter.sh/v1beta1, kind: NodePool, name: %[2]s, uid: pool-uid}]
spec: {requirements: [], nodeClassRef: {name: c}, %[3]s}
status: {providerID: "aws:///a/i-1"}
`, name, pool, fields)
}

var sharedClass = strings.Replace(betaClass("c", "amiFamily: AL2"), `{name: "c"}`, `{name: c, uid: class-uid, finalizers: [karpenter.k8s.aws/termination]}`, 1) +
	betaClaim("b-1", "b", "kubelet: {maxPods: 2}") + betaClaim("orphan", "gone", "") +
	betaPool("a", "kubelet: {maxPods: 1}", "") + betaPool("b", "kubelet: {maxPods: 2}", "disruption: {expireAfter: 24h}") + betaPool("d", "kubelet: {maxPods: 2}", "")

func TestStoredObjects(t *testing.T) {
	objects := cluster(t, sharedClass)
	result, err := convert.Stored(objects)
	if err != nil || len(result.Splits) != 1 {
		t.Fatalf("splits %v, error %v", result.Splits, err)
	}
	if diff := cmp.Diff(cluster(t, sharedClass), objects); diff != "" {
		t.Errorf("the input changed: %s", diff)
	}
	class, claim, orphan, split := result.Objects[0], result.Objects[1], result.Objects[2], result.Splits[0]
	got := []any{
		at(class.Object, "spec.kubelet.maxPods"), at(class.Object, "metadata.uid"),
		split.From, split.Pools, split.Class.GetName(), at(split.Class.Object, "spec.kubelet.maxPods"), at(split.Class.Object, "metadata.uid"), len(split.Class.GetFinalizers()),
		at(claim.Object, "spec"), at(claim.Object, "status.providerID"), claim.GetOwnerReferences()[0].APIVersion,
		at(orphan.Object, "spec.expireAfter"), at(orphan.Object, "spec.nodeClassRef.name"),
	}
	want := []any{
		int64(1), "class-uid",
		"c", []string{"b", "d"}, "c-b", int64(2), nil, 0,
		map[string]any{"requirements": []any{}, "expireAfter": "24h", "nodeClassRef": map[string]any{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "c-b"}},
		"aws:///a/i-1", "karpenter.sh/v1",
		"Never", "c",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestACopyOfAClassIsAdoptedByHelmAndNotPrunedByArgoCD(t *testing.T) {
	objects := cluster(t, sharedClass)
	objects[0].SetLabels(map[string]string{"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "nodes"})
	objects[0].SetAnnotations(map[string]string{"meta.helm.sh/release-name": "nodes", "meta.helm.sh/release-namespace": "ops", "argocd.argoproj.io/tracking-id": "nodes"})
	result, err := convert.Stored(objects)
	if err != nil {
		t.Fatal(err)
	}
	want := []map[string]string{
		{"app.kubernetes.io/managed-by": "Helm"},
		{"meta.helm.sh/release-name": "nodes", "meta.helm.sh/release-namespace": "ops", convert.AnnotationSplitFrom: "c"},
	}
	if diff := cmp.Diff(want, []map[string]string{result.Splits[0].Class.GetLabels(), result.Splits[0].Class.GetAnnotations()}); diff != "" {
		t.Error(diff)
	}
}

func TestStoredObjectsComeOutTheSameAfterAnInterruption(t *testing.T) {
	objects := cluster(t, sharedClass)
	whole, _ := convert.Stored(objects)
	created := whole.Splits[0].Class
	for written := range len(objects) + 1 {
		again, err := convert.Stored(slices.Concat(whole.Objects[:written], objects[written:], []*unstructured.Unstructured{created}))
		if diff := cmp.Diff(append(slices.Clone(whole.Objects), created), again.Objects); err != nil || diff != "" || len(again.Splits) > 0 {
			t.Errorf("after %d writes: error %v, splits %v: %s", written, err, again.Splits, diff)
		}
	}
}

func TestStoredCompatibilityAnnotations(t *testing.T) {
	const text = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: p
  annotations:
    compatibility.karpenter.sh/v1beta1-kubelet-conversion: '{"maxPods":7}'
    compatibility.karpenter.sh/v1beta1-nodeclass-reference: '{"name":"c"}'
    karpenter.sh/nodepool-hash: "1"
spec: {template: {spec: {requirements: [], nodeClassRef: {name: c, group: ""}}}}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: c, annotations: {karpenter.sh/stored-version-migrated: "true"}}
spec: {amiSelectorTerms: [{alias: al2@latest}], kubelet: {podsPerCore: 3}, ` + selectors + `}
---
apiVersion: karpenter.k8s.aws/v1beta1
kind: EC2NodeClass
metadata: {name: pinned, annotations: {compatibility.karpenter.k8s.aws/v1-alias-version: v20240807}}
spec: {amiFamily: AL2023, ` + selectors + `}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: ubuntu, annotations: {compatibility.karpenter.k8s.aws/v1beta1-ubuntu: "amiFamily,incompatible"}}
spec: {amiFamily: AL2, amiSelectorTerms: [{id: ami-placeholder}], ` + selectors + `}
`
	objects := cluster(t, text)
	result, err := convert.Stored(objects)
	if !isRefusal(err) || !strings.HasPrefix(err.Error(), "EC2NodeClass ubuntu: spec.amiSelectorTerms: v1 has no Ubuntu family") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v", err)
	}
	if notes := notesText(result.Notes); !strings.Contains(notes, `{"podsPerCore":3} had no effect, because p overrode it; it is replaced by that pool's {"maxPods":7}`) {
		t.Errorf("the notes do not give the settings before and after:\n%s", notes)
	}
	pool, class, pinned := result.Objects[0].Object, result.Objects[1].Object, result.Objects[2].Object
	got := []any{
		at(pool, "metadata.annotations"), at(pool, "spec.template.spec.nodeClassRef.group"), at(class, "spec.kubelet"), at(class, "metadata.annotations"),
		at(class, "spec.metadataOptions"), at(pinned, "spec.amiSelectorTerms"), at(pinned, "metadata.annotations"), result.Objects[3],
	}
	want := []any{
		map[string]any{"karpenter.sh/nodepool-hash": "1"}, "karpenter.k8s.aws", map[string]any{"maxPods": int64(7)}, nil,
		nil, []any{map[string]any{"alias": "al2023@v20240807"}}, nil, objects[3],
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
