package ec2

import (
	"cmp"
	"strings"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// ScopeOf says how far the cause of a failed launch reaches.
func ScopeOf(err error) model.Scope {
	switch ReasonOf(err) {
	case reasonImageRefused, reasonImageInvalid, reasonImageNotFound, reasonNetworkMismatch, reasonAccountPending:
		return model.ClassScope
	case reasonProfileInvalid:
		return model.ClassScopeIfLasting
	}
	return model.PoolScope
}

// ReportBootFailure takes an instance that died before its node registered. If the cause is EC2's, its offering is
// avoided. If it may be the class's, such as an unusable disk key, it is returned.
func (c *Cloud) ReportBootFailure(instance *Instance) (classFault string) {
	switch code := instance.stateCode; {
	case code == "Client.UserInitiatedShutdown":
	case strings.HasPrefix(code, "Server.") && instance.CapacityType != v1.CapacityTypeReserved:
		c.shortages.add(map[scope]int{{instanceType: instance.Type, zone: instance.Zone, capacityType: instance.CapacityType}: 0})
	case strings.HasPrefix(code, "Server."):
		c.ReservationFull(instance.ReservationID)
	default:
		classFault = cmp.Or(instance.StateReason, "EC2 gives no reason")
		if code == "Client.InternalError" || strings.Contains(code, "KMS") {
			classFault += "; check that the key which encrypts its volumes is enabled, and that its policy admits the controller's role"
		}
	}
	return classFault
}

// SpotRefusal says why the account cannot launch spot instances. It is empty unless the last try
// showed that.
func (c *Cloud) SpotRefusal() string { return value(c.spotRefusal.Load()) }
