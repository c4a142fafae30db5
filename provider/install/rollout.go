package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// ErrNotReady is a controller whose pods did not become ready.
var ErrNotReady = errors.New("the controller did not become ready")

const (
	// With the kubelet's back-off, this many crashes take over a minute: longer than a new IAM role needs to work.
	crashesTolerated = 4
	// stuckTolerated is how long an image may fail to pull, or a pod to be created, before the wait ends early.
	stuckTolerated = 90 * time.Second
	// roomTolerated is how long spare replicas may wait for a node while another is ready.
	roomTolerated = 30 * time.Second
)

// rollout is one look at a Deployment.
type rollout struct {
	deployment *appsv1.Deployment
	// current are the pods of the newest template.
	current []corev1.Pod
}

func (c *Cluster) awaitRollout(ctx context.Context, controller Controller) (shortfall string, err error) {
	started, restarted := time.Now(), false
	injection := injectionWatch{cluster: c, controller: controller}
	err = c.await(ctx, func() (string, error) {
		r, err := c.lookAtRollout(ctx, controller.Namespace)
		if err != nil || r.deployment.Status.ObservedGeneration < r.deployment.Generation {
			return "Kubernetes to notice the Deployment", err
		}
		if !restarted {
			restarted = true
			if deleted, err := c.restartCrashing(ctx, r.current); deleted || err != nil {
				return "new pods", err
			}
		}
		if waitingFor, err := injection.recreate(ctx, r.current); waitingFor != "" || err != nil {
			return waitingFor, err
		}
		waited := time.Since(started)
		if r.complete() {
			return "", nil
		}
		reason, hopeless := r.trouble(waited)
		switch {
		case hopeless:
			return "", fmt.Errorf("%w: %s", ErrNotReady, reason)
		case r.onlyLacksRoom() && waited > roomTolerated:
			shortfall = reason
			return "", nil
		}
		return "its pods: " + reason, nil
	})
	if errors.Is(err, errTimeout) {
		err = fmt.Errorf("%w: %w", ErrNotReady, err)
	}
	return shortfall, err
}

func (c *Cluster) lookAtRollout(ctx context.Context, namespace string) (rollout, error) {
	ours := metav1.ListOptions{LabelSelector: ourSelector}
	deployment, err := c.Typed.AppsV1().Deployments(namespace).Get(ctx, appName, metav1.GetOptions{})
	if err != nil {
		return rollout{}, err
	}
	sets, err := c.Typed.AppsV1().ReplicaSets(namespace).List(ctx, ours)
	if err != nil {
		return rollout{}, err
	}
	pods, err := c.Typed.CoreV1().Pods(namespace).List(ctx, ours)
	if err != nil {
		return rollout{}, err
	}
	const revision = "deployment.kubernetes.io/revision"
	r := rollout{deployment: deployment}
	for _, set := range sets.Items {
		if !metav1.IsControlledBy(&set, deployment) || set.Annotations[revision] != deployment.Annotations[revision] {
			continue
		}
		for _, pod := range pods.Items {
			if metav1.IsControlledBy(&pod, &set) && pod.DeletionTimestamp == nil {
				r.current = append(r.current, pod)
			}
		}
	}
	return r, nil
}

// restartCrashing gives a fresh start to pods left by an earlier attempt. They are deep in back-off.
func (c *Cluster) restartCrashing(ctx context.Context, pods []corev1.Pod) (deleted bool, err error) {
	for _, pod := range pods {
		if status := controllerStatus(&pod); !status.Ready && status.RestartCount > 0 {
			deleted = true
			if err := c.Typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
				return deleted, err
			}
		}
	}
	return deleted, nil
}

func (r rollout) updated() bool {
	status, wanted := r.deployment.Status, ptr.Deref(r.deployment.Spec.Replicas, 1)
	return status.UpdatedReplicas == wanted && status.Replicas == wanted
}

func (r rollout) complete() bool {
	// The Deployment's status may still count a pod that was deleted a moment ago.
	ready := !slices.ContainsFunc(r.current, func(pod corev1.Pod) bool {
		return !controllerStatus(&pod).Ready && pod.Status.Phase != corev1.PodFailed
	})
	status := r.deployment.Status
	return r.updated() && status.AvailableReplicas == status.Replicas && ready && len(r.current) >= int(status.Replicas)
}

// onlyLacksRoom is true when the new controller works and its other replicas have no node.
func (r rollout) onlyLacksRoom() bool {
	return r.updated() && r.deployment.Status.AvailableReplicas > 0 &&
		!slices.ContainsFunc(r.current, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" && !controllerStatus(&pod).Ready })
}

// trouble gives the most telling reason why the rollout is not complete, and whether waiting longer is pointless.
func (r rollout) trouble(waited time.Duration) (reason string, hopeless bool) {
	if r.deployment.Spec.Paused {
		return fmt.Sprintf("its rollout is paused; run kubectl rollout resume -n %s deployment/%s", r.deployment.Namespace, appName), true
	}
	for _, condition := range r.deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return "its pods cannot be created: " + condition.Message, waited > stuckTolerated
		}
	}
	unscheduled := ""
	for _, pod := range r.current {
		status := controllerStatus(&pod)
		waiting := ptr.Deref(status.State.Waiting, corev1.ContainerStateWaiting{})
		exit := status.State.Terminated
		if exit == nil {
			exit = status.LastTerminationState.Terminated
		}
		switch {
		case status.Ready:
		case exit != nil:
			return fmt.Sprintf("pod %s exited with status %d (%s): %s", pod.Name, exit.ExitCode, exit.Reason, strings.TrimSpace(exit.Message)),
				status.RestartCount+1 >= crashesTolerated
		case waiting.Reason != "" && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return fmt.Sprintf("pod %s cannot start (%s): %s", pod.Name, waiting.Reason, waiting.Message), waited > stuckTolerated
		case pod.Spec.NodeName == "":
			unscheduled = fmt.Sprintf("pod %s has no node to run on: %s", pod.Name, conditionMessage(&pod, corev1.PodScheduled))
		default:
			reason = fmt.Sprintf("pod %s on node %s is %s and not ready; see kubectl logs -n %s %[1]s", pod.Name, pod.Spec.NodeName, pod.Status.Phase, pod.Namespace)
		}
	}
	status := r.deployment.Status
	return cmp.Or(reason, unscheduled, fmt.Sprintf("%d of %d are updated and %d available", status.UpdatedReplicas, status.Replicas, status.AvailableReplicas)), false
}

func controllerStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == containerName {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func conditionMessage(pod *corev1.Pod, kind corev1.PodConditionType) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition.Message
		}
	}
	return "the scheduler has not seen it"
}
