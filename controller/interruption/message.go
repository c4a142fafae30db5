package interruption

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"joiner.dev/joiner/internal/engine/repair"
)

// noOp is the kind of an event that is of no concern.
const noOp repair.Kind = "no_op"

// notice is something that AWS says about instances.
type notice struct {
	kind      repair.Kind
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

// parse reads a queue message. An event that is well formed but of no concern is noOp.
func parse(body string) (notice, error) {
	var event envelope
	if err := json.Unmarshal([]byte(body), &event); err != nil {
		return notice{}, fmt.Errorf("it is not an EventBridge event: %w", err)
	}
	n := notice{kind: noOp}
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
	kindByDetailType = map[string]repair.Kind{
		"EC2 Spot Instance Interruption Warning":                 repair.SpotInterrupted,
		"EC2 Capacity Reservation Instance Interruption Warning": repair.ReservationInterrupted,
		"EC2 Instance Rebalance Recommendation":                  repair.Rebalance,
	}
	kindByState = map[string]repair.Kind{
		"stopping":      repair.Stopped,
		"stopped":       repair.Stopped,
		"shutting-down": repair.Terminated,
		"terminated":    repair.Terminated,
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
	n.kind = repair.ScheduledChange
	for _, entity := range detail.Entities {
		n.instances = append(n.instances, entity.Value)
	}
	return nil
}
