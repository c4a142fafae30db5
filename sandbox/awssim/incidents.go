package awssim

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Interruption takes an instance back: a warning now, and termination after the notice.
type Interruption struct {
	InstanceID string
	// NoticeSeconds defaults to EC2's 120.
	NoticeSeconds float64
}

// Maintenance is a scheduled event. It is announced, and never carried out.
type Maintenance struct {
	InstanceID string
	// Code is instance-retirement (default), instance-stop, instance-reboot, system-reboot or system-maintenance.
	Code string
}

// StatusFailure fails one of an instance's status checks.
type StatusFailure struct {
	InstanceID string
	// Check is instance (default), system or ebs.
	Check string
	// SinceSeconds dates the failure back.
	SinceSeconds float64
}

// InterruptSpot interrupts a spot instance.
func (s *Sim) InterruptSpot(interruption Interruption) error {
	return s.withInstance(interruption.InstanceID, func(i *instance) error {
		if i.capacityType() != spot {
			return fmt.Errorf("instance %s is %s, not spot", i.id, i.capacityType())
		}
		s.emit("aws.ec2", "EC2 Spot Instance Interruption Warning", []string{s.zonalARN(i)}, map[string]string{"instance-id": i.id, "instance-action": "terminate"})
		s.after(seconds(cmp.Or(interruption.NoticeSeconds, 120)), func() { s.terminate(i, "Server.SpotInstanceTermination: Spot instance termination") })
		return nil
	})
}

// zonalARN is the odd form in which interruption events name an instance: with its zone and no account.
func (s *Sim) zonalARN(i *instance) string {
	return "arn:" + s.partition + ":ec2:" + i.zone.name + ":instance/" + i.id
}

// RecommendRebalance warns that a spot instance is at risk.
func (s *Sim) RecommendRebalance(instanceID string) error {
	return s.withInstance(instanceID, func(i *instance) error {
		if i.market != spot {
			return fmt.Errorf("instance %s is %s, not spot", i.id, i.capacityType())
		}
		s.emit("aws.ec2", "EC2 Instance Rebalance Recommendation", []string{s.zonalARN(i)}, map[string]string{"instance-id": i.id})
		return nil
	})
}

// StopInstance stops an instance, as a shutdown from inside would.
func (s *Sim) StopInstance(id string) error {
	return s.withInstance(id, func(i *instance) error {
		err := i.checkStoppable()
		if err == nil {
			s.stop(i)
		}
		return err
	})
}

// TerminateInstance terminates an instance without warning.
func (s *Sim) TerminateInstance(id string) error {
	return s.withInstance(id, func(i *instance) error {
		s.terminate(i, userShutdown)
		return nil
	})
}

// ScheduleMaintenance adds an event to the instance's status, and has AWS Health announce it.
func (s *Sim) ScheduleMaintenance(maintenance Maintenance) error {
	code := cmp.Or(types.EventCode(maintenance.Code), types.EventCodeInstanceRetirement)
	if err := oneOf("event code", code); err != nil {
		return err
	}
	return s.withInstance(maintenance.InstanceID, func(i *instance) error {
		start, description := s.now().Add(14*day), "The instance is running on degraded hardware"
		i.events = append(i.events, types.InstanceStatusEvent{InstanceEventId: new(s.newID("instance-event")), Code: code, Description: &description, NotBefore: &start})
		typeCode := "AWS_EC2_" + strings.ToUpper(strings.ReplaceAll(string(code), "-", "_")) + "_SCHEDULED"
		s.emit("aws.health", "AWS Health Event", []string{i.id}, map[string]any{
			"eventArn": "arn:" + s.partition + ":health:" + s.region + "::event/EC2/" + typeCode + "/" + s.newID(typeCode),
			"service":  "EC2", "eventTypeCode": typeCode, "eventTypeCategory": "scheduledChange", "eventScopeCode": "ACCOUNT_SPECIFIC",
			"eventRegion": s.region, "statusCode": "upcoming", "startTime": start.UTC().Format(http.TimeFormat),
			"eventDescription": []map[string]string{{"language": "en_US", "latestDescription": description}},
			"affectedEntities": []map[string]string{{"entityValue": i.id}},
		})
		return nil
	})
}

// FailStatusCheck fails a check for the rest of the instance's life.
func (s *Sim) FailStatusCheck(failure StatusFailure) error {
	check := cmp.Or(failure.Check, "instance")
	if !slices.Contains([]string{"instance", "system", "ebs"}, check) {
		return fmt.Errorf("the check %q is not one of instance, system and ebs", check)
	}
	return s.withInstance(failure.InstanceID, func(i *instance) error {
		i.impairedSince[check] = s.now().Add(-seconds(failure.SinceSeconds))
		return nil
	})
}
