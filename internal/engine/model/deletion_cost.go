package model

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AnnotationDeletionCost repeats the value that Joiner gave a pod's corev1.PodDeletionCost. Any other value is its owner's.
const AnnotationDeletionCost = "joiner.dev/pod-deletion-cost"

// DeletionCost returns the pod's corev1.PodDeletionCost, or zero, and whether someone other than Joiner has set it.
func DeletionCost(pod *corev1.Pod) (cost int32, foreign bool) {
	text, set := pod.Annotations[corev1.PodDeletionCost]
	if !set {
		return 0, false
	}
	if parsed, err := strconv.ParseInt(text, 10, 32); err == nil {
		cost = int32(parsed)
	}
	return cost, text != pod.Annotations[AnnotationDeletionCost]
}

// SetDeletionCost sets the pod's cost, or with zero removes it. It leaves alone one that someone else has set.
func SetDeletionCost(pod *corev1.Pod, cost int32) {
	_, foreign := DeletionCost(pod)
	delete(pod.Annotations, AnnotationDeletionCost)
	if foreign {
		return
	}
	delete(pod.Annotations, corev1.PodDeletionCost)
	if cost != 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.PodDeletionCost, strconv.Itoa(int(cost)))
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, AnnotationDeletionCost, strconv.Itoa(int(cost)))
	}
}
