package ec2

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// A class whose launches or boots fail rests, so that pods try the next pool instead.
const (
	shortestRest = 30 * time.Second
	longestRest  = 5 * time.Minute
	// profilePatience is how long EC2 may fail to see an instance profile before that is a fault.
	profilePatience = time.Minute
)

type trouble struct {
	since, until time.Time
	rest         time.Duration
	message      string
}

// troubleKey changes when the class is edited, which gives it a fresh start.
func troubleKey(class *awsv1.EC2NodeClass, stage string) string {
	return fmt.Sprint(class.Name, "/", class.UID, "/", class.Generation, "/", stage)
}

func (c *Cloud) strike(class *awsv1.EC2NodeClass, stage, message string, patience time.Duration) {
	key, now := troubleKey(class, stage), c.clock.Now()
	t, known := c.troubles.Get(key)
	if !known {
		t.since = now
	}
	// The failures of one burst count once.
	if !now.Before(t.until) && now.Sub(t.since) >= patience {
		t.rest = min(max(2*t.rest, shortestRest), longestRest)
		t.until = now.Add(t.rest)
	}
	t.message = message
	c.troubles.Set(key, t)
}

// noteLaunch rests a class for faults that every pool of it would meet. Others, such as a policy that
// forbids some instance types, may be one pool's alone, and pools have a back-off of their own.
func (c *Cloud) noteLaunch(class *awsv1.EC2NodeClass, err error) {
	if err == nil {
		c.troubles.Delete(troubleKey(class, "launch"))
		return
	}
	switch ReasonOf(err) {
	case reasonImageRefused, reasonImageInvalid, reasonImageNotFound, reasonNetworkMismatch, reasonAccountPending:
		c.strike(class, "launch", "launches fail: "+err.Error(), 0)
	case reasonProfileInvalid:
		c.strike(class, "launch", "launches fail: "+err.Error(), profilePatience)
	}
}

// ReportBootFailure takes an instance that died before its node registered. If the cause is EC2's,
// its offering is avoided; if it may be the class's, such as an unusable disk key, the class rests.
func (c *Cloud) ReportBootFailure(class *awsv1.EC2NodeClass, instance *Instance) {
	switch code := instance.stateCode; {
	case code == "Client.UserInitiatedShutdown":
	case strings.HasPrefix(code, "Server.") && instance.CapacityType != v1.CapacityTypeReserved:
		c.shortages.add(map[scope]int{{instanceType: instance.Type, zone: instance.Zone, capacityType: instance.CapacityType}: 0})
	case strings.HasPrefix(code, "Server."):
		c.ReservationFull(instance.ReservationID)
	default:
		message := fmt.Sprintf("instance %s died before it joined: %s", instance.ID, cmp.Or(instance.StateReason, "EC2 gives no reason"))
		if code == "Client.InternalError" || strings.Contains(code, "KMS") {
			message += "; check that the key which encrypts its volumes is enabled, and that its policy admits the controller's role"
		}
		c.strike(class, "boot", message, 0)
	}
}

// Unusable says why a class is resting, and is empty when it may launch.
func (c *Cloud) Unusable(class *awsv1.EC2NodeClass) string {
	for _, stage := range []string{"launch", "boot"} {
		if t, _ := c.troubles.Get(troubleKey(class, stage)); c.clock.Now().Before(t.until) {
			return fmt.Sprintf("EC2NodeClass %s rests until %s because %s", class.Name, t.until.UTC().Format("15:04:05 MST"), t.message)
		}
	}
	return ""
}

// SpotRefusal says why the account cannot launch spot instances. It is empty unless the last try
// showed that.
func (c *Cloud) SpotRefusal() string { return value(c.spotRefusal.Load()) }
