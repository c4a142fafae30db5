package podtemplate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"
)

func TestPodHasTheAPIServersDefaults(t *testing.T) {
	var template, want corev1.PodTemplateSpec
	for into, text := range map[*corev1.PodTemplateSpec]string{
		&template: `spec:
  nodeName: a
  hostNetwork: true
  resources: {limits: {cpu: 4, memory: 1Gi}}
  initContainers: [{resources: {limits: {cpu: 2}}}]
  containers: [{ports: [{containerPort: 80}], resources: {requests: {cpu: 0}, limits: {cpu: 1, a/gpu: 1}}}]`,
		&want: `spec:
  hostNetwork: true
  resources: {requests: {cpu: 2, memory: 1Gi}, limits: {cpu: 4, memory: 1Gi}}
  initContainers: [{resources: {requests: {cpu: 2}, limits: {cpu: 2}}}]
  containers: [{ports: [{containerPort: 80, hostPort: 80, protocol: TCP}], resources: {requests: {cpu: 0, a/gpu: 1}, limits: {cpu: 1, a/gpu: 1}}}]`,
	} {
		if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	if got := Pod("shop", &template); got.Namespace != "shop" || !equality.Semantic.DeepEqual(got.Spec, want.Spec) {
		t.Errorf("got %v", got)
	}
}
