// Package podtemplate makes the pod that the API server would store for a template, as far as
// scheduling is concerned. Templates lack defaults that only pods are given.
package podtemplate

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Pod returns a nameless, unbound pod that shares nothing with the template.
func Pod(namespace string, template *corev1.PodTemplateSpec) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	pod.Spec.NodeName = ""
	Default(pod)
	return pod
}

// Default applies the defaults in place. A second call changes nothing.
func Default(pod *corev1.Pod) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			defaultContainer(&containers[i], pod.Spec.HostNetwork)
		}
	}
	defaultPodResources(pod)
}

func defaultContainer(container *corev1.Container, hostNetwork bool) {
	for name, limit := range container.Resources.Limits {
		defaultRequest(&container.Resources, name, limit)
	}
	for i := range container.Ports {
		port := &container.Ports[i]
		if port.Protocol == "" {
			port.Protocol = corev1.ProtocolTCP
		}
		if hostNetwork && port.HostPort == 0 {
			port.HostPort = port.ContainerPort
		}
	}
}

// A pod-level limit stands in for a missing pod-level request, unless the containers request that
// resource themselves. Huge pages cannot be overcommitted, so there the limit always does.
func defaultPodResources(pod *corev1.Pod) {
	if pod.Spec.Resources == nil {
		return
	}
	requested := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
	for name, amount := range pod.Spec.Resources.Limits {
		if sum, ok := requested[name]; ok && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			amount = sum
		}
		defaultRequest(pod.Spec.Resources, name, amount)
	}
}

func defaultRequest(resources *corev1.ResourceRequirements, name corev1.ResourceName, amount resource.Quantity) {
	if _, set := resources.Requests[name]; set {
		return
	}
	if resources.Requests == nil {
		resources.Requests = corev1.ResourceList{}
	}
	resources.Requests[name] = amount.DeepCopy()
}
