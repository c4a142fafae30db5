package interruption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
)

const (
	healthInterval      = 10 * time.Second
	statusCheckInterval = time.Minute
	// unauthorizedRetry keeps a missing permission out of the log, yet picks up its grant unaided.
	unauthorizedRetry = 30 * time.Minute
)

var unhealthyInstances = metrics.Counter("karpenter_interruption_instance_status_unhealthy_total", "Instances removed for an EC2 status check or scheduled event.", "category")

// doctor removes machines that EC2's status checks or their own conditions show to be unhealthy.
type doctor struct {
	responder
	checks    []ec2.StatusCheck
	nextCheck time.Time
}

func (d *doctor) round(ctx context.Context) error {
	claims := d.claimsByInstance()
	now := d.svc.Clock.Now()
	fresh, err := d.refreshChecks(ctx, len(claims) > 0, now)
	errs := []error{err}

	symptoms := map[string][]symptom{}
	for _, check := range d.checks {
		claim := claims[check.InstanceID]
		switch what := kind(check.Category); {
		case claim == nil:
		case what != kindEventStatus:
			symptoms[check.InstanceID] = append(symptoms[check.InstanceID], symptom{what, check.Since.Add(statusCheckPatience), announcements[what].Message})
		case fresh && claim.DeletionTimestamp == nil:
			errs = append(errs, d.treat(ctx, verdict{claim: claim, symptom: symptom{what, now, announcements[what].Message}}, now))
		}
	}
	var patients []patient
	for id, claim := range claims {
		p := patient{claim: claim, symptoms: symptoms[id]}
		if node := d.svc.Cluster.NodeOf(claim); node != nil {
			p.symptoms = append(p.symptoms, nodeSymptoms(node)...)
		} else if len(p.symptoms) == 0 {
			continue // still booting: it vouches for nothing
		}
		// A node that is terminating looks unhealthy on its way out, and says nothing about the rest.
		if !terminating(claim) {
			patients = append(patients, p)
		}
	}
	// An old status check may have cleared since, so only a fresh one removes a machine.
	acts := func(what kind) bool {
		if what == kindUnhealthy {
			return d.svc.Settings.Gates.NodeRepair
		}
		return fresh
	}
	for _, v := range triage(patients, acts, now) {
		errs = append(errs, d.treat(ctx, v, now))
	}
	return errors.Join(errs...)
}

func terminating(claim *v1.NodeClaim) bool {
	return condition.IsTrue(claim, v1.ConditionInstanceTerminating)
}

func (d *doctor) refreshChecks(ctx context.Context, needed bool, now time.Time) (fresh bool, err error) {
	if !needed || now.Before(d.nextCheck) {
		return false, nil
	}
	d.nextCheck = now.Add(statusCheckInterval - healthInterval/2)
	earlier := d.checks
	if d.checks, err = d.cloud.StatusChecks(ctx); err == nil {
		// A failure that EC2 does not date would seem new at every look, and never be due.
		for i, check := range d.checks {
			same := func(old ec2.StatusCheck) bool {
				return old.InstanceID == check.InstanceID && old.Category == check.Category
			}
			if at := slices.IndexFunc(earlier, same); at >= 0 && !check.Since.Before(now) {
				d.checks[i].Since = earlier[at].Since
			}
		}
		return true, nil
	}
	if ec2.IsUnauthorized(err) {
		d.nextCheck = now.Add(unauthorizedRetry)
		return false, fmt.Errorf("status checks are off until the controller's role allows ec2:DescribeInstanceStatus: %w", err)
	}
	return false, fmt.Errorf("reading status checks: %w", err)
}

func (d *doctor) treat(ctx context.Context, v verdict, now time.Time) error {
	claim := v.claim
	if deadline := machine.Time(claim, v1.AnnotationTerminationTimestamp); claim.DeletionTimestamp != nil && !deadline.IsZero() && !deadline.After(now) {
		return nil
	}
	if zone := claim.Labels[corev1.LabelTopologyZone]; slices.Contains(d.cloud.ShiftedZones(), zone) {
		v.held = "the cluster is shifted away from " + zone
	}
	if v.held != "" {
		d.announceHold(claim, v.symptom.text, v.held)
		return nil
	}
	if held, err := d.heldByVolume(ctx, claim, v.symptom.text); held || err != nil {
		return err
	}
	if v.symptom.kind != kindUnhealthy {
		unhealthyInstances.WithLabelValues(string(v.symptom.kind)).Inc()
		return d.respond(ctx, claim, v.symptom.kind, now)
	}
	return client.IgnoreNotFound(d.repair(ctx, claim, v.symptom, now))
}

func (d *doctor) repair(ctx context.Context, claim *v1.NodeClaim, cause symptom, now time.Time) error {
	cached := d.svc.Cluster.NodeOf(claim)
	if cached == nil {
		return nil
	}
	// A controller cut off from the API server would otherwise act on a node that has long recovered.
	var live corev1.Node
	if err := d.svc.Reader.Get(ctx, client.ObjectKeyFromObject(cached), &live); err != nil {
		return err
	}
	if !slices.ContainsFunc(nodeSymptoms(&live), func(s symptom) bool { return !now.Before(s.due) }) {
		return nil
	}
	claim, err := machine.Advance(ctx, d.svc, claim, v1.AnnotationTerminationTimestamp, now)
	if err != nil {
		return err
	}
	machine.Announce(d.svc, claim, events.Event{Warning: true, Reason: "NodeRepair", Message: "Replacing the node: " + cause.text})
	return machine.Remove(ctx, d.svc, claim, string(kindUnhealthy))
}
