// Package buffer turns CapacityBuffers into imaginary pods. These are never created: they join the
// pending pods of every decision, so that nodes are launched and kept for them.
package buffer

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/api/bufferv1beta1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/podtemplate"
)

// MaxPods is the size of the largest buffer. It keeps a slip of the finger from exhausting the
// controller's memory.
const MaxPods = 50_000

// KindPodTemplate is the kind that a podTemplateRef refers to.
const KindPodTemplate = "PodTemplate"

// A pod's name is the buffer's, this, and a number. No real pod can have a colon in its name.
const nameInfix = ":buffer-"

// Shape is what a buffer refers to.
type Shape struct {
	Template *corev1.PodTemplateSpec
	// Replicas is the workload's size. A PodTemplate has none.
	Replicas int32
}

// Reference returns the kind and name of the object, in the buffer's namespace, that gives it its shape.
func Reference(buffer *bufferv1beta1.CapacityBuffer) (kind, name string, err error) {
	if template := buffer.Spec.PodTemplateRef; template != nil {
		return KindPodTemplate, template.Name, nil
	}
	workload := buffer.Spec.ScalableRef
	if workload == nil {
		return "", "", errors.New("the buffer has no pod template; set podTemplateRef or scalableRef")
	}
	if workload.APIGroup != "" && workload.APIGroup != "apps" || !slices.Contains([]string{"Deployment", "StatefulSet", "ReplicaSet"}, workload.Kind) {
		return "", "", fmt.Errorf("scalableRef is a %s of the API group %q; refer to a Deployment, StatefulSet or ReplicaSet of the group apps, or use podTemplateRef", workload.Kind, workload.APIGroup)
	}
	return workload.Kind, workload.Name, nil
}

// Pods returns the buffer's pods. They have no UID, and share one spec and one set of labels.
func Pods(buffer *bufferv1beta1.CapacityBuffer, shape Shape) ([]*corev1.Pod, error) {
	prototype := podtemplate.Pod(buffer.Namespace, shape.Template)
	prototype.Annotations = nil
	prototype.Spec.Volumes = slices.DeleteFunc(prototype.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
	})
	count, err := size(&buffer.Spec, shape.Replicas, model.PodRequests(prototype))
	if err != nil {
		return nil, err
	}
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pod := *prototype
		pod.Name = buffer.Name + nameInfix + strconv.Itoa(i)
		pods[i] = &pod
	}
	return pods, nil
}

func size(spec *bufferv1beta1.CapacityBufferSpec, workloadReplicas int32, requests corev1.ResourceList) (int64, error) {
	count, bounded := fitWithin(spec.Limits, requests)
	switch {
	case spec.Replicas != nil || spec.Percentage != nil && spec.ScalableRef != nil:
		share := (int64(ptr.Deref(spec.Percentage, 0))*int64(workloadReplicas) + 99) / 100
		count = min(count, max(share, int64(ptr.Deref(spec.Replicas, 0))))
	case len(spec.Limits) == 0:
		return 0, errors.New("the buffer has no size; set replicas, percentage or limits")
	case !bounded:
		return 0, fmt.Errorf("the pods request none of the limited resources %v, so the buffer's size would be unlimited; set replicas, or limit a resource that they request", slices.Sorted(maps.Keys(spec.Limits)))
	}
	if count > MaxPods {
		return 0, fmt.Errorf("the buffer would hold %d pods, and the limit is %d; use fewer, larger ones", count, MaxPods)
	}
	return count, nil
}

// fitWithin counts the pods that the limits hold, and reports whether any limit applies to them.
func fitWithin(limits, requests corev1.ResourceList) (count int64, bounded bool) {
	count = math.MaxInt64
	for name, limit := range limits {
		request := requests[name]
		if request.Sign() <= 0 {
			continue
		}
		bounded = true
		// The nudge keeps 0.3/0.1 from rounding down to 2.
		quotient := limit.AsApproximateFloat64() / request.AsApproximateFloat64() * (1 + 1e-14)
		count = min(count, int64(max(0, min(quotient, math.MaxInt32))))
	}
	return count, bounded
}

// IsPod reports whether a pod is a buffer's.
func IsPod(pod *corev1.Pod) bool { return strings.Contains(pod.Name, nameInfix) }

// Owner returns the buffer that a pod belongs to, if it belongs to one.
func Owner(pod *corev1.Pod) (types.NamespacedName, bool) {
	name, _, ok := strings.Cut(pod.Name, nameInfix)
	return types.NamespacedName{Namespace: pod.Namespace, Name: name}, ok
}
