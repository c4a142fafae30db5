// Package interruption brings AWS's news of instances to the engine: the notices in the interruption queue, EC2's status
// checks, and zonal shifts.
package interruption

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"joiner.dev/joiner/controller/autoscaler"
	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/metrics"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/repair"
)

// statusCheckPoll is how soon after a first node the status checks are read.
const statusCheckPoll = 10 * time.Second

// cloud is what this package needs of AWS.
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
	metrics.ExposeStatusChecks()
	parts := struct {
		*ec2.Queue
		*ec2.InstanceStatus
		*ec2.UnavailableOfferings
		*ec2.Reservations
		*ec2.ZonalShift
	}{svc.Cloud.Queue, svc.Cloud.InstanceStatus, svc.Cloud.UnavailableOfferings, svc.Cloud.Reservations, svc.Cloud.ZonalShift}
	r := responder{svc: svc, cloud: parts, executor: autoscaler.NewExecutor(svc, autoscaler.InstancesOf(svc.Cloud))}
	checks := &statusChecks{responder: r}
	svc.Cluster.Extend(checks.extend)
	errs := []error{svc.Every(mgr, "node.health", statusCheckPoll, checks.round)}
	if svc.Settings.InterruptionQueue != "" {
		errs = append(errs, svc.Every(mgr, "interruption", 10*time.Millisecond, (&queue{responder: r}).round))
	}
	if svc.Settings.EnableZonalShift {
		errs = append(errs, svc.Every(mgr, "zonalshift", 5*time.Second, (&shifts{responder: r}).round))
	}
	return errors.Join(errs...)
}

type responder struct {
	svc      *services.Services
	cloud    cloud
	executor *autoscaler.Executor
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

// respond acts on a notice about one claim.
func (r responder) respond(ctx context.Context, claim *v1.NodeClaim, notice repair.Notice) error {
	node := &model.Node{Name: claim.Name, Claim: claim, Node: r.svc.Cluster.NodeOf(claim)}
	response := repair.Respond(node, notice, nil, r.svc.Settings.ForEngine())
	// Looking for a local volume lists them all, so only a removal that one could stop does it.
	if notice.Uncertain() && len(response.Task.Actions) > 0 && claim.DeletionTimestamp == nil {
		volume, err := kube.LocalVolume(ctx, r.svc, node.Node)
		if err != nil {
			return err
		}
		response = repair.Respond(node, notice, volume, r.svc.Settings.ForEngine())
	}
	for _, event := range response.Events {
		r.svc.Events.Publish(event)
	}
	switch reservation := claim.Labels[v1.LabelCapacityReservationID]; {
	case !response.AvoidOffering:
	case notice.Kind != repair.ReservationInterrupted:
		r.cloud.AvoidSpot(claim.Labels[corev1.LabelInstanceTypeStable], claim.Labels[corev1.LabelTopologyZone])
	case reservation != "":
		r.cloud.ReservationFull(reservation)
	}
	return r.executor.Run(ctx, response.Task)
}
