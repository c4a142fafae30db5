package autoscaler

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/model"
)

func (e *Executor) setDeletionCost(ctx context.Context, wanted action.PodCost) error {
	if _, err := kube.Edit(ctx, e.svc, wanted.Pod, func(pod *corev1.Pod) { model.SetDeletionCost(pod, wanted.Cost) }); err != nil {
		return fmt.Errorf("setting the deletion cost of pod %s: %w", model.PodName(wanted.Pod), err)
	}
	return nil
}

// nominatePods only logs a failure, since the nodes must be released either way.
func (e *Executor) nominatePods(ctx context.Context, a action.NominatePods) {
	err := each(a.Pods, func(_ int, planned model.Placement) error {
		_, err := kube.EditStatus(ctx, e.svc, planned.Pod, func(pod *corev1.Pod) { model.Nominate(pod, planned.Node) })
		return err
	})
	if err != nil {
		log.FromContext(ctx).Info("could not nominate every pod; kube-scheduler places those by itself", "error", err.Error())
	}
}
