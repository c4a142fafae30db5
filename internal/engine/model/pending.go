package model

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Waiting reports whether the scheduler found no node for a pod that a new node could help.
func Waiting(pod *corev1.Pod) bool {
	if !NeedsNode(pod) {
		return false
	}
	verdict := ScheduledCondition(pod)
	return verdict != nil && verdict.Reason == corev1.PodReasonUnschedulable
}

// SchedulerMessage is the scheduler's own account of why the pod waits, less that of preemption. It may be empty.
func SchedulerMessage(pod *corev1.Pod) string {
	verdict := ScheduledCondition(pod)
	if verdict == nil {
		return ""
	}
	message, _, _ := strings.Cut(verdict.Message, " preemption:")
	return message
}

// Virtual recognises the pods that an extension invents, such as a capacity buffer's. No scheduler will ever bind them.
func Virtual(pod *corev1.Pod) bool { return pod.UID == "" }

// NeedsNode reports whether the pod has no node, and is not preempting others for one.
func NeedsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && !Preempting(pod) && pod.DeletionTimestamp == nil && Movable(pod)
}

// ScheduledCondition returns the pod's PodScheduled condition, or nil.
func ScheduledCondition(pod *corev1.Pod) *corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}
