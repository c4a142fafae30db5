// Package interruption removes nodes that are about to fail or already have: those named in AWS's
// notices, those that fail EC2's status checks, and those that Kubernetes has long seen as unhealthy.
// No disruption budget applies to any of them. It also reports zonal shifts.
package interruption

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/events"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
)

// noticePeriod is how long after a spot or reservation warning EC2 takes the instance.
const noticePeriod = 2 * time.Minute

// cloud is the part of ec2.Cloud that this package uses.
type cloud interface {
	ReceiveMessages(ctx context.Context) ([]ec2.Message, error)
	DeleteMessage(ctx context.Context, message ec2.Message) error
	StatusChecks(ctx context.Context) ([]ec2.StatusCheck, error)
	AvoidSpot(instanceType, zone string)
	ReservationFull(id string)
	ShiftedZones() []string
}

// Setup adds the package's loops to the manager. In observe mode there are none: even reading the
// queue would take its messages from the controller that acts.
func Setup(mgr manager.Manager, svc *services.Services) error {
	if svc.Settings.Observe {
		return nil
	}
	// A counter that first appears at 1 shows no increase.
	for _, category := range []string{ec2.CategoryInstance, ec2.CategorySystem, ec2.CategoryEvent} {
		unhealthyInstances.WithLabelValues(category)
	}
	r := responder{svc: svc, cloud: svc.Cloud}
	errs := []error{svc.Every(mgr, "node.health", healthInterval, (&doctor{responder: r}).round)}
	if svc.Settings.InterruptionQueue != "" {
		errs = append(errs, svc.Every(mgr, "interruption", 10*time.Millisecond, (&queue{responder: r}).round))
	}
	if svc.Settings.EnableZonalShift {
		errs = append(errs, svc.Every(mgr, "zonalshift", 5*time.Second, (&shifts{responder: r}).round))
	}
	return errors.Join(errs...)
}

type responder struct {
	svc   *services.Services
	cloud cloud
}

// claimsByInstance returns the claims that have launched.
func (r responder) claimsByInstance() map[string]*v1.NodeClaim {
	claims := map[string]*v1.NodeClaim{}
	for _, claim := range r.svc.Cluster.Claims() {
		if id, err := ec2.InstanceID(claim.Status.ProviderID); err == nil && claim.Spec.NodeClassRef.IsEC2NodeClass() {
			claims[id] = claim
		}
	}
	return claims
}

var announcements = map[kind]events.Event{
	kindSpotInterrupted:        {Warning: true, Reason: "SpotInterrupted", Message: "EC2 is taking this spot instance back"},
	kindReservationInterrupted: {Warning: true, Reason: "CapacityReservationInstanceInterrupted", Message: "The owner of this instance's capacity reservation is taking it back"},
	kindRebalance:              {Reason: "SpotRebalanceRecommendation", Message: "EC2 says that this spot instance is at raised risk of interruption"},
	kindStopped:                {Warning: true, Reason: "InstanceStopping", Message: "The instance is stopping"},
	kindTerminated:             {Warning: true, Reason: "InstanceTerminating", Message: "The instance is terminating"},
	kindScheduledChange:        {Warning: true, Reason: "InstanceUnhealthy", Message: "AWS has scheduled maintenance for the instance"},
	kindEventStatus:            {Warning: true, Reason: "InstanceUnhealthy", Message: "AWS has scheduled maintenance for the instance"},
	kindInstanceStatus:         {Warning: true, Reason: "InstanceUnhealthy", Message: "The instance fails its EC2 instance status check"},
	kindSystemStatus:           {Warning: true, Reason: "InstanceUnhealthy", Message: "The instance fails its EC2 system status check"},
}

// heldByVolume reports whether a local volume keeps a machine that the cause would remove, and says so in an event.
func (r responder) heldByVolume(ctx context.Context, claim *v1.NodeClaim, cause string) (bool, error) {
	if claim.DeletionTimestamp != nil {
		return false, nil
	}
	refusal, err := machine.LocalVolume(ctx, r.svc, r.svc.Cluster.NodeOf(claim))
	if refusal != nil {
		r.announceHold(claim, cause, refusal.Message)
	}
	return refusal != nil, err
}

func (r responder) announceHold(claim *v1.NodeClaim, cause, hold string) {
	machine.Announce(r.svc, claim, events.Event{Warning: true, Reason: "NodeRepairBlocked", Key: "held", Every: 15 * time.Minute, Message: cause + ", but " + hold})
}

// respond acts on a notice about one claim. Doing so twice, or in another order, ends the same way.
func (r responder) respond(ctx context.Context, claim *v1.NodeClaim, what kind, at time.Time) (err error) {
	if what == kindTerminated && claim.DeletionTimestamp != nil {
		return nil // the echo of our own termination
	}
	machine.Announce(r.svc, claim, announcements[what])
	if what == kindRebalance && !r.svc.Settings.DrainOnRebalance {
		return nil
	}
	// These may come to nothing, and removing the node would be sure to lose its data.
	if what == kindRebalance || what == kindScheduledChange {
		if held, err := r.heldByVolume(ctx, claim, announcements[what].Message); held || err != nil {
			return err
		}
	}
	// The capacity is ruled out first, or the replacement would be launched into it.
	switch what {
	case kindSpotInterrupted, kindRebalance:
		r.cloud.AvoidSpot(claim.Labels[corev1.LabelInstanceTypeStable], claim.Labels[corev1.LabelTopologyZone])
	case kindReservationInterrupted:
		if id := claim.Labels[v1.LabelCapacityReservationID]; id != "" {
			r.cloud.ReservationFull(id)
		}
	}
	switch what {
	case kindSpotInterrupted, kindReservationInterrupted, kindRebalance:
		claim, err = machine.Advance(ctx, r.svc, claim, model.AnnotationReclaimTime, at.Add(noticePeriod))
	case kindStopped, kindTerminated:
		if !machine.Time(claim, model.AnnotationReclaimTime).IsZero() {
			claim, err = machine.Advance(ctx, r.svc, claim, model.AnnotationReclaimTime, at)
		}
	case kindInstanceStatus, kindSystemStatus:
		claim, err = machine.Advance(ctx, r.svc, claim, v1.AnnotationTerminationTimestamp, at)
	}
	if err != nil || claim.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	if err := machine.Remove(ctx, r.svc, claim, string(what)); err != nil {
		return err
	}
	machine.Announce(r.svc, claim, events.Event{Warning: true, Reason: "TerminatingOnInterruption", Message: "Draining and terminating the node: " + string(what)})
	return nil
}
