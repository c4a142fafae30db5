package cluster

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/controller/engine"
)

// burstWindow is how long after it refused a pod a scheduler is taken to be working through a burst.
const burstWindow = 30 * time.Second

// Waiting reports whether the scheduler found no node for a pod that a new node could help.
func Waiting(pod *corev1.Pod) bool {
	if !needsNode(pod) {
		return false
	}
	verdict := scheduled(pod)
	return verdict != nil && verdict.Reason == corev1.PodReasonUnschedulable
}

// SchedulerMessage is the scheduler's own account of why the pod waits, less that of preemption. It may be empty.
func SchedulerMessage(pod *corev1.Pod) string {
	verdict := scheduled(pod)
	if verdict == nil {
		return ""
	}
	message, _, _ := strings.Cut(verdict.Message, " preemption:")
	return message
}

// Imaginary recognises the pods that an extension invents, such as a capacity buffer's. No scheduler will ever bind them.
func Imaginary(pod *corev1.Pod) bool { return pod.UID == "" }

func needsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == "" && pod.DeletionTimestamp == nil && engine.Movable(pod)
}

func scheduled(pod *corev1.Pod) *corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}

// unscheduled returns the waiting pods and, in a burst, those still in the scheduler's queue. The scheduler
// refuses only some dozens a second, and planning for each handful would give many small nodes.
//
// A queued pod is left to the scheduler if that could place it where the engine would not: by preempting,
// or by giving up a preference. Once a pod of the same owner has been refused, neither helps.
func unscheduled(pods []*corev1.Pod, now time.Time) []*corev1.Pod {
	var found, queued []*corev1.Pod
	owners, priorities := sets.New[types.UID](), map[string]int32{}
	for _, pod := range pods {
		switch {
		case Waiting(pod):
			found = append(found, pod)
			if now.Sub(scheduled(pod).LastTransitionTime.Time) > burstWindow {
				continue
			}
			if highest, ok := priorities[pod.Spec.SchedulerName]; !ok || priority(pod) > highest {
				priorities[pod.Spec.SchedulerName] = priority(pod)
			}
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
				owners.Insert(owner.UID)
			}
		case needsNode(pod) && scheduled(pod) == nil && len(pod.Spec.SchedulingGates) == 0:
			queued = append(queued, pod)
		}
	}
	for _, pod := range queued {
		highest, busy := priorities[pod.Spec.SchedulerName]
		owner := metav1.GetControllerOfNoCopy(pod)
		if busy && (owner != nil && owners.Has(owner.UID) || priority(pod) <= highest && !engine.HasPreferences(pod)) {
			found = append(found, pod)
		}
	}
	return found
}

func priority(pod *corev1.Pod) int32 { return ptr.Deref(pod.Spec.Priority, 0) }
