package engine

import (
	"math"
	"net/netip"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"joiner.dev/joiner/controller/engine/podtemplate"
)

// PodRequests is what kube-scheduler reserves for the pod, with one pod slot.
func PodRequests(pod *corev1.Pod) corev1.ResourceList {
	return podRequests(pod, nil)
}

// podRequests overwrites and returns reuse, unless that is nil.
func podRequests(pod *corev1.Pod, reuse corev1.ResourceList) corev1.ResourceList {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{Reuse: reuse, UseStatusResources: len(pod.Status.ContainerStatuses) > 0})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return requests
}

// Movable reports whether the pod needs a place elsewhere when its node goes. A StatefulSet's pod
// still does while it terminates, because its successor is not created until it is gone.
func Movable(pod *corev1.Pod) bool {
	if finished(pod) || ownerName(pod, "DaemonSet") != "" || ownerName(pod, "Node") != "" {
		return false
	}
	return pod.DeletionTimestamp == nil || ownerName(pod, "StatefulSet") != ""
}

// EvictionCost weighs the eviction of a pod: 1 for an ordinary one, moved between -10 and 10 by
// its deletion cost and priority.
func EvictionCost(pod *corev1.Pod) float64 {
	cost := 1.0
	if text, set := pod.Annotations[corev1.PodDeletionCost]; set {
		if deletionCost, err := strconv.ParseInt(text, 10, 32); err == nil {
			cost += float64(deletionCost) / (1 << 27)
		}
	}
	if pod.Spec.Priority != nil {
		cost += float64(*pod.Spec.Priority) / (1 << 25)
	}
	return math.Max(-10, math.Min(10, cost))
}

// DaemonPod is the pod that the DaemonSet will run on a new node. A live pod, if there is one,
// shows what admission added to the template.
func DaemonPod(set *appsv1.DaemonSet, live *corev1.Pod) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       set.Namespace,
			Name:            set.Name,
			Labels:          set.Spec.Template.Labels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))},
		},
	}
	if live != nil {
		pod.Labels, pod.Spec = live.Labels, live.Spec
		// The DaemonSet controller ties each pod to its node through the affinity.
		pod.Spec.NodeName, pod.Spec.Affinity = "", set.Spec.Template.Spec.Affinity
		return pod
	}
	pod.Spec = *set.Spec.Template.Spec.DeepCopy()
	podtemplate.Default(pod)
	return pod
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func ownerName(pod *corev1.Pod, kind string) string {
	for i := range pod.OwnerReferences {
		if pod.OwnerReferences[i].Kind == kind {
			return pod.OwnerReferences[i].Name
		}
	}
	return ""
}

func podName(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

func usesDynamicResources(pod *corev1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 }

// hostPort is a port on a node. An empty address means every address.
type hostPort struct {
	protocol corev1.Protocol
	address  string
	port     int32
}

// hostPorts lists the ports of the containers that run for the pod's whole life, as kube-scheduler does.
func hostPorts(pod *corev1.Pod) []hostPort {
	var ports []hostPort
	add := func(container *corev1.Container) {
		for _, declared := range container.Ports {
			port := hostPort{protocol: declared.Protocol, address: declared.HostIP, port: declared.HostPort}
			if port.port == 0 && pod.Spec.HostNetwork {
				port.port = declared.ContainerPort
			}
			if port.port == 0 {
				continue
			}
			if port.protocol == "" {
				port.protocol = corev1.ProtocolTCP
			}
			if address, err := netip.ParseAddr(port.address); err == nil && address.IsUnspecified() {
				port.address = ""
			}
			ports = append(ports, port)
		}
	}
	for i := range pod.Spec.InitContainers {
		if policy := pod.Spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			add(&pod.Spec.InitContainers[i])
		}
	}
	for i := range pod.Spec.Containers {
		add(&pod.Spec.Containers[i])
	}
	return ports
}

func portsClash(a, b []hostPort) bool {
	return slices.ContainsFunc(a, func(x hostPort) bool {
		return slices.ContainsFunc(b, func(y hostPort) bool {
			return x.port == y.port && x.protocol == y.protocol && (x.address == y.address || x.address == "" || y.address == "")
		})
	})
}
