package nodeclass

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
)

// endReservations drains the nodes of capacity blocks that are about to end, and relabels as
// on-demand those whose instance has left its reservation.
func endReservations(ctx context.Context, svc *services.Services) error {
	if !svc.Settings.Gates.ReservedCapacity {
		return nil
	}
	var errs []error
	reserved := map[string]*v1.NodeClaim{}
	for _, claim := range svc.Cluster.Claims() {
		id, err := ec2.InstanceID(claim.Status.ProviderID)
		switch {
		case err != nil || claim.DeletionTimestamp != nil || claim.Labels[v1.LabelCapacityType] != v1.CapacityTypeReserved:
		case expiring(svc.Cluster.Class(claim.Spec.NodeClassRef.Name), claim.Labels[v1.LabelCapacityReservationID]):
			svc.Events.Normal(claim, "CapacityBlockExpiring", "Draining and terminating the node, because capacity block %s is about to end", claim.Labels[v1.LabelCapacityReservationID])
			cause := model.Because(model.CauseReservationEnded, "capacity block %s was about to end", claim.Labels[v1.LabelCapacityReservationID])
			errs = append(errs, kube.DeleteClaim(ctx, svc, claim, "capacity_block_expiring", cause, false))
		default:
			reserved[id] = claim
		}
	}
	if len(reserved) == 0 {
		return errors.Join(errs...)
	}
	instances, err := svc.Cloud.Instances.List(ctx)
	for _, instance := range instances {
		// A stopped instance holds no reservation either, but it is about to be removed.
		if claim := reserved[instance.ID]; claim != nil && instance.ReservationID == "" && instance.State == "running" {
			errs = append(errs, relabelOnDemand(ctx, svc, claim))
		}
	}
	return errors.Join(append(errs, err)...)
}

func expiring(class *awsv1.EC2NodeClass, id string) bool {
	return class != nil && slices.ContainsFunc(class.Status.CapacityReservations, func(reservation awsv1.CapacityReservation) bool {
		return reservation.ID == id && reservation.State == awsv1.ReservationStateExpiring
	})
}

// relabelOnDemand does the claim last, because its label is what brings a retry.
func relabelOnDemand(ctx context.Context, svc *services.Services, claim *v1.NodeClaim) error {
	objects := []client.Object{claim}
	if node := svc.Cluster.NodeOf(claim); node != nil {
		objects = []client.Object{node, claim}
	}
	for _, before := range objects {
		after := before.DeepCopyObject().(client.Object)
		labels := map[string]string{v1.LabelCapacityType: v1.CapacityTypeOnDemand}
		for key, value := range before.GetLabels() {
			switch key {
			case v1.LabelCapacityType, v1.LabelCapacityReservationID, v1.LabelCapacityReservationType, v1.LabelCapacityReservationInterruptible:
			default:
				labels[key] = value
			}
		}
		after.SetLabels(labels)
		if err := svc.Client.Patch(ctx, after, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	log.FromContext(ctx).Info("a node has left its reservation and is now billed on demand", "claim", claim.Name, "reservation", claim.Labels[v1.LabelCapacityReservationID])
	return nil
}
