package buffer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/bufferv1beta1"
	"joiner.dev/joiner/internal/api/condition"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/buffer"
	"joiner.dev/joiner/internal/engine/solver"
)

// room is how much of a buffer the nodes that have joined can hold.
type room struct {
	pods int
	// obstacle says why some of the rest cannot get a node.
	obstacle string
}

func (r *reconciler) measureRoom(resolved []resolution) map[client.ObjectKey]room {
	if !slices.ContainsFunc(resolved, func(r resolution) bool { return len(r.pods) > 0 }) {
		return nil
	}
	snapshot := engine.View(r.svc.Cluster.Snapshot(), r.svc.Cluster.Memory())
	joined := map[string]bool{}
	for _, node := range snapshot.Nodes {
		joined[node.Name] = node.Node != nil
	}
	plan := solver.Provision(snapshot, r.svc.Settings.Engine)
	rooms := map[client.ObjectKey]room{}
	for _, placement := range plan.Placements {
		if owner, ok := buffer.Owner(placement.Pod); ok && joined[placement.Node] {
			rooms[owner] = room{pods: rooms[owner].pods + 1}
		}
	}
	for _, left := range plan.Unschedulable {
		if owner, ok := buffer.Owner(left.Pod); ok {
			rooms[owner] = room{pods: rooms[owner].pods, obstacle: cmp.Or(rooms[owner].obstacle, left.Reason.Message)}
		}
	}
	return rooms
}

func (r *reconciler) report(ctx context.Context, resolved resolution, room room) error {
	updated := resolved.buffer.DeepCopy()
	setStatus(updated, resolved, room, r.svc.Clock.Now())
	if equality.Semantic.DeepEqual(updated.Status, resolved.buffer.Status) {
		return nil
	}
	if err := r.svc.Client.Status().Patch(ctx, updated, client.MergeFrom(resolved.buffer)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("updating the status of CapacityBuffer %s: %w", client.ObjectKeyFromObject(updated), err)
	}
	return nil
}

func setStatus(b *bufferv1beta1.CapacityBuffer, resolved resolution, room room, now time.Time) {
	wanted := len(resolved.pods)
	b.Status = bufferv1beta1.CapacityBufferStatus{
		Conditions:           b.Status.Conditions,
		ProvisioningStrategy: b.Spec.ProvisioningStrategy,
		Replicas:             new(int32(wanted)),
	}
	if resolved.reason != bufferv1beta1.ReasonResolved {
		condition.SetFalse(b, bufferv1beta1.ConditionReadyForProvisioning, resolved.reason, resolved.message, now)
		condition.SetFalse(b, bufferv1beta1.ConditionProvisioning, bufferv1beta1.ReasonNotReadyForProvisioning, "no room is kept, because the buffer's pod template or size is not known; the condition ReadyForProvisioning says why", now)
		return
	}
	if b.Spec.PodTemplateRef != nil {
		b.Status.PodTemplateRef, b.Status.PodTemplateGeneration = b.Spec.PodTemplateRef, &resolved.generation
	}
	condition.Set(b, bufferv1beta1.ConditionReadyForProvisioning, metav1.ConditionTrue, bufferv1beta1.ReasonResolved, "", now)
	status, reason := metav1.ConditionFalse, bufferv1beta1.ReasonRequiresNewCapacity
	message := fmt.Sprintf("nodes have room for %d of %d pods", room.pods, wanted)
	switch {
	case wanted == 0:
		reason, message = bufferv1beta1.ReasonBufferEmpty, "the buffer's size is 0"
	case room.pods >= wanted:
		status, reason = metav1.ConditionTrue, bufferv1beta1.ReasonFitsExistingCapacity
	case room.obstacle != "":
		message += "; " + room.obstacle
	}
	condition.Set(b, bufferv1beta1.ConditionProvisioning, status, reason, message, now)
}
