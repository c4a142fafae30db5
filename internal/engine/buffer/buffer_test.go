package buffer

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/api/bufferv1beta1"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

// The container has only limits, which become its requests.
const template = `
metadata: {labels: {app: web}}
spec:
  containers: [{name: main, resources: {limits: {cpu: 100m, memory: 1Gi}}}]
  volumes: [{name: a, persistentVolumeClaim: {claimName: a}}, {name: b, ephemeral: {}}, {name: c, emptyDir: {}}]`

func TestSize(t *testing.T) {
	shape := Shape{Template: parse[corev1.PodTemplateSpec](t, template), Replicas: 11}
	for spec, want := range map[string]any{
		"replicas: 3":                       3,
		"replicas: 0, limits: {cpu: 1}":     0,
		"percentage: 10":                    2,
		"percentage: 200, replicas: 3":      22,
		"percentage: 10, replicas: 3":       3,
		"replicas: 9, limits: {cpu: 300m}":  3,
		"replicas: 2, limits: {a/gpu: 1}":   2,
		"limits: {cpu: 10, memory: 4500Mi}": 4,
		"limits: {cpu: 99m}":                0,
		"limits: {cpu: -1}":                 0,
		"limits: {a/gpu: 1}":                "size would be unlimited",
		"":                                  "has no size",
		"replicas: 2000000000":              "the limit is 50000",
	} {
		pods, err := Pods(parse[bufferv1beta1.CapacityBuffer](t, "spec: {scalableRef: {kind: Deployment, name: a}, "+spec+"}"), shape)
		if message, fails := want.(string); fails && (err == nil || !strings.Contains(err.Error(), message)) || !fails && (err != nil || len(pods) != want) {
			t.Errorf("%s: got %d pods, %v; want %v", spec, len(pods), err, want)
		}
	}
}

func TestPodsKeepLabelsAndLoseClaims(t *testing.T) {
	shape := Shape{Template: parse[corev1.PodTemplateSpec](t, template)}
	pods, err := Pods(parse[bufferv1beta1.CapacityBuffer](t, "{metadata: {namespace: shop, name: spare}, spec: {replicas: 2}}"), shape)
	if err != nil {
		t.Fatal(err)
	}
	pod := pods[1]
	if owner, ok := Owner(pod); !ok || owner.String() != "shop/spare" || !IsPod(pod) || pod.UID != "" || pod.Name == pods[0].Name {
		t.Errorf("pod %s with UID %q belongs to %v", pod.Name, pod.UID, owner)
	}
	if pod.Labels["app"] != "web" || len(pod.Spec.Volumes) != 1 || pod.Spec.Volumes[0].Name != "c" {
		t.Errorf("got labels %v and volumes %v", pod.Labels, pod.Spec.Volumes)
	}
	if len(shape.Template.Spec.Volumes) != 3 || shape.Template.Spec.Containers[0].Resources.Requests != nil {
		t.Error("the template was changed")
	}
}

func TestReference(t *testing.T) {
	for spec, want := range map[string]string{
		"podTemplateRef: {name: a}":                                       "PodTemplate",
		"scalableRef: {kind: StatefulSet, name: a}":                       "StatefulSet",
		"scalableRef: {apiGroup: apps, kind: DaemonSet, name: a}":         "",
		"scalableRef: {apiGroup: example.com, kind: Deployment, name: a}": "",
		"": "",
	} {
		if kind, _, err := Reference(parse[bufferv1beta1.CapacityBuffer](t, "spec: {"+spec+"}")); kind != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", spec, kind, err)
		}
	}
}
