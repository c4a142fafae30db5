package provisioning

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestABurstIsPlannedAheadOfTheScheduler(t *testing.T) {
	refused := time.Now()
	type edit = func(*corev1.Pod)
	newPod := func(name string, edits ...edit) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
		for _, edit := range edits {
			edit(pod)
		}
		return pod
	}
	queued := func(name string, edits ...edit) *corev1.Pod {
		return newPod(name, append([]edit{func(pod *corev1.Pod) { pod.Status.Conditions = nil }}, edits...)...)
	}
	owned := func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", UID: "web", Controller: new(true)}}
	}
	choosy := func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.ScheduleAnyway}}
	}
	pods := []*corev1.Pod{
		newPod("refused", owned, choosy, func(pod *corev1.Pod) { pod.Status.Conditions[0].LastTransitionTime.Time = refused }),
		queued("plain"),
		queued("sibling", owned, choosy),
		queued("choosy", choosy),
		queued("preemptor", func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(1)) }),
		queued("gated", func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }),
		queued("elsewhere", func(pod *corev1.Pod) { pod.Spec.SchedulerName = "batch" }),
	}
	for name, test := range map[string]struct {
		pods []*corev1.Pod
		now  time.Time
		want []string
	}{
		"during it":               {pods, refused.Add(10 * time.Second), []string{"refused", "plain", "sibling"}},
		"beside a pod long stuck": {pods, refused.Add(time.Minute), []string{"refused"}},
		"before any refusal":      {pods[1:], refused, nil},
	} {
		var got []string
		for _, pod := range Unscheduled(test.pods, test.now) {
			got = append(got, pod.Name)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: planning for %v, want %v", name, got, test.want)
		}
	}
}
