package kubelet

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/sandbox/awssim"
)

// Pod annotations that change how a simulated container behaves. Without them it is ready at once,
// runs for ever, and stops as soon as it is asked to.
const (
	// AnnotationNeverReady, when "true", keeps the pod from becoming ready.
	AnnotationNeverReady = "sandbox.joiner.dev/never-ready"
	// AnnotationNeverTerminates, when "true", keeps a deleted pod on its node, even past its grace period.
	AnnotationNeverTerminates = "sandbox.joiner.dev/never-terminates"
	// AnnotationShutdownSeconds is how long the pod takes to stop after its preStop hooks, within its grace period.
	AnnotationShutdownSeconds = "sandbox.joiner.dev/shutdown-seconds"
	// AnnotationStartSeconds is how long after it is bound the pod becomes ready.
	AnnotationStartSeconds = "sandbox.joiner.dev/start-seconds"
	// AnnotationRunSeconds is how long the pod runs before it succeeds.
	AnnotationRunSeconds = "sandbox.joiner.dev/run-seconds"
)

const byNode = "node"

func nodeOfPod(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Spec.NodeName}, nil }

func (f *Fleet) syncPod(pod *corev1.Pod) error {
	k := f.active(pod.Spec.NodeName)
	if k == nil {
		return nil
	}
	var actual *corev1.ContainerStatus
	if f.options.Runtime.Runs(pod) {
		status, stopped := f.options.Runtime.Sync(pod, func() { f.pods.enqueue(pod) })
		if stopped {
			return f.finishDeletion(pod)
		}
		actual = &status
	} else if pod.DeletionTimestamp != nil {
		return f.shutDown(pod)
	}
	if finished(pod) {
		return nil
	}
	updated := *pod
	updated.Status = f.runningStatus(pod, k, actual)
	if duration, limited := annotatedSeconds(pod, AnnotationRunSeconds); limited && actual == nil {
		if left := time.Until(updated.Status.StartTime.Add(duration)); left > 0 {
			f.pods.enqueueAfter(pod, left)
		} else {
			succeed(&updated.Status)
		}
	}
	if equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		return nil
	}
	_, err := f.client.CoreV1().Pods(pod.Namespace).UpdateStatus(f.ctx, &updated, metav1.UpdateOptions{})
	return err
}

func (f *Fleet) shutDown(pod *corev1.Pod) error {
	if pod.Annotations[AnnotationNeverTerminates] == "true" {
		return nil
	}
	grace := time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
	needed, _ := annotatedSeconds(pod, AnnotationShutdownSeconds)
	needed += preStop(pod)
	if left := time.Until(pod.DeletionTimestamp.Add(min(needed, grace) - grace)); needed > 0 && left > 0 && !finished(pod) {
		f.pods.enqueueAfter(pod, left)
		return nil
	}
	return f.finishDeletion(pod)
}

var sleepCommand = regexp.MustCompile(`\bsleep (\d+)`)

// preStop is the longest that a container's hook sleeps, by its own action or by the command sleep.
func preStop(pod *corev1.Pod) time.Duration {
	var longest int64
	for _, container := range pod.Spec.Containers {
		hook := ptr.Deref(ptr.Deref(container.Lifecycle, corev1.Lifecycle{}).PreStop, corev1.LifecycleHandler{})
		longest = max(longest, ptr.Deref(hook.Sleep, corev1.SleepAction{}).Seconds)
		if found := sleepCommand.FindStringSubmatch(strings.Join(ptr.Deref(hook.Exec, corev1.ExecAction{}).Command, " ")); found != nil {
			seconds, _ := strconv.ParseInt(found[1], 10, 32)
			longest = max(longest, seconds)
		}
	}
	return time.Duration(longest) * time.Second
}

func (f *Fleet) finishDeletion(pod *corev1.Pod) error {
	pods := f.client.CoreV1().Pods(pod.Namespace)
	// Only the owner of a finalizer, such as the Job controller, waits to see the last phase.
	if len(pod.Finalizers) > 0 && !finished(pod) {
		pod = pod.DeepCopy()
		succeed(&pod.Status)
		pod.Status.Phase = corev1.PodFailed
		_, err := pods.UpdateStatus(f.ctx, pod, metav1.UpdateOptions{})
		return err
	}
	return pods.Delete(f.ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func annotatedSeconds(pod *corev1.Pod, annotation string) (time.Duration, bool) {
	seconds, err := strconv.ParseFloat(pod.Annotations[annotation], 64)
	return time.Duration(seconds * float64(time.Second)), err == nil
}

// runningStatus returns the pod's status with every container started. actual replaces the first container's.
func (f *Fleet) runningStatus(pod *corev1.Pod, k *kubelet, actual *corev1.ContainerStatus) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	if status.StartTime == nil {
		status.StartTime = ptr.To(metav1.Now().Rfc3339Copy())
	}
	if status.PodIP == "" {
		// Loopback addresses, so that nothing can be led to dial another machine.
		n := 1<<16 + f.lastPod.Add(1)
		status.PodIP = netip.AddrFrom4([4]byte{127, byte(n >> 16), byte(n >> 8), byte(n)}).String()
		status.PodIPs, status.HostIP = []corev1.PodIP{{IP: status.PodIP}}, k.ip
	}
	ready := pod.Annotations[AnnotationNeverReady] != "true" && k.fault != awssim.BreaksPods
	if needed, slow := annotatedSeconds(pod, AnnotationStartSeconds); slow {
		// The start time is in whole seconds, and rounding it up keeps the pod from being early.
		if left := time.Until(status.StartTime.Add(needed + time.Second)); needed > 0 && left > 0 {
			f.pods.enqueueAfter(pod, left)
			ready = false
		}
	}
	running := func(container corev1.Container) corev1.ContainerStatus {
		return corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: ready, Started: ptr.To(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *status.StartTime}},
		}
	}
	status.Phase, status.InitContainerStatuses, status.ContainerStatuses = corev1.PodRunning, nil, nil
	for _, container := range pod.Spec.InitContainers {
		initial := running(container)
		if container.RestartPolicy == nil {
			complete(&initial, *status.StartTime)
			initial.Ready = true
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, initial)
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, running(container))
	}
	if actual != nil {
		status.ContainerStatuses[0], ready = *actual, ready && actual.Ready
		if actual.State.Waiting != nil && actual.LastTerminationState.Terminated == nil {
			status.Phase = corev1.PodPending
		}
	}
	setPodCondition(&status, corev1.PodScheduled, true, "")
	setPodCondition(&status, corev1.PodInitialized, true, "")
	setPodCondition(&status, corev1.ContainersReady, ready, "ContainersNotReady")
	if ready && !gatesOpen(pod) {
		setPodCondition(&status, corev1.PodReady, false, "ReadinessGatesNotReady")
	} else {
		setPodCondition(&status, corev1.PodReady, ready && f.reportsReady(k), "ContainersNotReady")
	}
	return status
}

// reportsReady keeps the kubelet from fighting the controller manager, which marks the pods of an unready node unready.
func (f *Fleet) reportsReady(k *kubelet) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return k.conditions[corev1.NodeReady].Status == corev1.ConditionTrue
}

func gatesOpen(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		})
	})
}

func succeed(status *corev1.PodStatus) {
	status.Phase = corev1.PodSucceeded
	for _, containers := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range containers {
			complete(&containers[i], metav1.Now())
		}
	}
	setPodCondition(status, corev1.ContainersReady, false, "PodCompleted")
	setPodCondition(status, corev1.PodReady, false, "PodCompleted")
}

func complete(container *corev1.ContainerStatus, at metav1.Time) {
	if running := container.State.Running; running != nil {
		container.Ready, container.Started = false, ptr.To(false)
		container.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: running.StartedAt, FinishedAt: at}}
	}
}

func setPodCondition(status *corev1.PodStatus, name corev1.PodConditionType, holds bool, reasonIfNot string) {
	wanted := corev1.PodCondition{Type: name, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if !holds {
		wanted.Status, wanted.Reason = corev1.ConditionFalse, reasonIfNot
	}
	at := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == name })
	if at < 0 {
		status.Conditions = append(status.Conditions, wanted)
	} else if status.Conditions[at].Status != wanted.Status {
		status.Conditions[at] = wanted
	}
}
