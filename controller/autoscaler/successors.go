package autoscaler

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/model"
)

func (e *Executor) detachPod(ctx context.Context, a action.DetachPod) error {
	now := e.svc.Clock.Now()
	if _, err := kube.Edit(ctx, e.svc, a.Pod, func(pod *corev1.Pod) { model.Detach(pod, a.Deployment, now) }); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("taking pod %s out of its ReplicaSet: %w", model.PodName(a.Pod), err)
	}
	return nil
}

func (e *Executor) reattachPod(ctx context.Context, pod *corev1.Pod) error {
	if _, err := kube.Edit(ctx, e.svc, pod, model.Reattach); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("putting pod %s back in its ReplicaSet: %w", model.PodName(pod), err)
	}
	return nil
}

// stillBeside asks the API server whether the pod that is to carry on is ready. If the cache shows the evicted pod as
// detached, it must still be: once it is put back its ReplicaSet deletes one of the two.
func (e *Executor) stillBeside(ctx context.Context, evicted, other *corev1.Pod) bool {
	var live, liveOther corev1.Pod
	if model.Detached(evicted) && (e.svc.Reader.Get(ctx, client.ObjectKeyFromObject(evicted), &live) != nil || !model.Detached(&live)) {
		return false
	}
	if e.svc.Reader.Get(ctx, client.ObjectKeyFromObject(other), &liveOther) != nil {
		return false
	}
	ready, _ := model.PodReady(&liveOther)
	return ready && liveOther.DeletionTimestamp == nil
}
