package interruption

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"joiner.dev/joiner/internal/ec2"
)

// kind classifies a notice. The values are metric labels that dashboards know.
type kind string

const (
	kindSpotInterrupted        kind = "spot_interrupted"
	kindReservationInterrupted kind = "capacity_reservation_interrupted"
	kindStopped                kind = "instance_stopped"
	kindTerminated             kind = "instance_terminated"
	kindScheduledChange        kind = "scheduled_change"
	kindRebalance              kind = "rebalance_recommendation"
	kindNoOp                   kind = "no_op"

	kindInstanceStatus kind = ec2.CategoryInstance
	kindSystemStatus   kind = ec2.CategorySystem
	kindEventStatus    kind = ec2.CategoryEvent
)

// notice is something that AWS says about instances.
type notice struct {
	kind      kind
	instances []string
	// at is when AWS issued it. It is zero if AWS did not say.
	at time.Time
}

// envelope is an EventBridge event.
type envelope struct {
	Version    string          `json:"version"`
	Source     string          `json:"source"`
	DetailType string          `json:"detail-type"`
	Time       string          `json:"time"`
	Detail     json.RawMessage `json:"detail"`
}

// parse reads a queue message. An event that is well formed but of no concern is kindNoOp.
func parse(body string) (notice, error) {
	var event envelope
	if err := json.Unmarshal([]byte(body), &event); err != nil {
		return notice{}, fmt.Errorf("it is not an EventBridge event: %w", err)
	}
	n := notice{kind: kindNoOp}
	n.at, _ = time.Parse(time.RFC3339, event.Time)
	var err error
	switch {
	case event.Version != "0":
	case event.Source == "aws.ec2":
		err = n.readEC2(event)
	case event.Source == "aws.health" && event.DetailType == "AWS Health Event":
		err = n.readHealth(event)
	}
	if err != nil {
		return notice{}, fmt.Errorf("the detail of its %q cannot be read: %w", event.DetailType, err)
	}
	return n, nil
}

const stateChange = "EC2 Instance State-change Notification"

var (
	kindByDetailType = map[string]kind{
		"EC2 Spot Instance Interruption Warning":                 kindSpotInterrupted,
		"EC2 Capacity Reservation Instance Interruption Warning": kindReservationInterrupted,
		"EC2 Instance Rebalance Recommendation":                  kindRebalance,
	}
	kindByState = map[string]kind{
		"stopping":      kindStopped,
		"stopped":       kindStopped,
		"shutting-down": kindTerminated,
		"terminated":    kindTerminated,
	}
)

func (n *notice) readEC2(event envelope) error {
	found, known := kindByDetailType[event.DetailType]
	if !known && event.DetailType != stateChange {
		return nil
	}
	var detail struct {
		InstanceID string `json:"instance-id"`
		State      string `json:"state"`
	}
	if err := json.Unmarshal(event.Detail, &detail); err != nil {
		return err
	}
	if detail.InstanceID == "" {
		return errors.New("it names no instance")
	}
	if !known {
		found, known = kindByState[detail.State]
	}
	if known {
		n.kind, n.instances = found, []string{detail.InstanceID}
	}
	return nil
}

func (n *notice) readHealth(event envelope) error {
	var detail struct {
		Service  string `json:"service"`
		Category string `json:"eventTypeCategory"`
		Entities []struct {
			Value string `json:"entityValue"`
		} `json:"affectedEntities"`
	}
	if err := json.Unmarshal(event.Detail, &detail); err != nil {
		return err
	}
	if detail.Service != "EC2" || detail.Category != "scheduledChange" {
		return nil
	}
	n.kind = kindScheduledChange
	for _, entity := range detail.Entities {
		n.instances = append(n.instances, entity.Value)
	}
	return nil
}
