package awssim

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const maxSpreadPerZone = 7

// roomFor says how many instances of a resolved launch EC2 can start now, and what stops the next one.
func (r *request) roomFor(l *launch) (room int, shortage error) {
	if !slices.Contains(l.Zones, l.zone.source) || l.market == spot && !slices.Contains(l.UsageClasses, spot) {
		return 0, badRequest("Unsupported", "Your requested instance type (%s) is not supported in your requested Availability Zone (%s).", l.Name, l.zone.name)
	}
	if err := cmp.Or(r.ensureSpotRole(l), r.injectedShortage(l)); err != nil {
		return 0, err
	}
	room = math.MaxInt
	limit := func(to int, code, format string, arguments ...any) {
		if to < room {
			room, shortage = max(to, 0), badRequest(code, format, arguments...)
		}
	}
	limit(l.subnet.free()/len(l.interfaces), "InsufficientFreeAddressesInSubnet",
		"There are not enough free addresses in subnet '%s' to satisfy the requested number of instances.", l.subnet.id)
	if l.needsReservation() {
		slots := 0
		for _, candidate := range r.usableReservations(l) {
			slots += int(*candidate.AvailableInstanceCount)
		}
		limit(slots, "ReservationCapacityExceeded", "The requested reservation does not have sufficient compatible and available capacity for this request.")
	} else if quota := r.quotas.OnDemandVCPUs; quota > 0 && l.market != spot {
		limit((quota-r.onDemandVCPUs())/l.VCPUs, "VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit of %d allows.", quota)
	}
	if l.placement != nil {
		members := r.membersOf(l.placement)
		elsewhere := len(slices.DeleteFunc(slices.Clone(members), func(i *instance) bool { return i.zone == l.zone }))
		if l.placement.strategy == types.PlacementStrategySpread {
			limit(maxSpreadPerZone-len(members)+elsewhere, "InsufficientInstanceCapacity",
				"You've reached the limit of instances in this spread placement group. A spread placement group can have up to seven instances per Availability Zone.")
		}
		if l.placement.strategy == types.PlacementStrategyCluster && elsewhere > 0 {
			limit(0, "InvalidParameterValue", "Placement group %s is in use in another Availability Zone.", l.placement.name)
		}
	}
	return room, shortage
}

func (s *Sim) onDemandVCPUs() int {
	total := 0
	for _, i := range s.instances {
		if (i.state == pending || i.state == running) && i.capacityType() == onDemand {
			total += i.VCPUs
		}
	}
	return total
}

// ensureSpotRole makes the service-linked role on the first spot launch, if the caller may.
func (r *request) ensureSpotRole(l *launch) error {
	if l.market != spot || r.roles[strings.ToLower(serviceLinkedRoles[spotService])] != nil {
		return nil
	}
	if _, err := r.addServiceLinkedRole(spotService); err != nil {
		return fail(http.StatusForbidden, "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
			"The provided credentials do not have permission to create the service-linked role for EC2 Spot Instances.")
	}
	return nil
}

func (r *request) injectedShortage(l *launch) error {
	capacityType := string(l.market)
	if l.needsReservation() {
		capacityType = reserved
	}
	for _, failure := range r.launchFailures {
		if !selects(failure.InstanceType, l.Name) || !selects(failure.Zone, l.zone.name) || !selects(failure.CapacityType, capacityType) {
			continue
		}
		if !slices.Contains(r.metFailures, failure) {
			r.metFailures = append(r.metFailures, failure)
		}
		if failure.Code != "" && failure.Code != "InsufficientInstanceCapacity" {
			return badRequest(failure.Code, "%s", cmp.Or(failure.Message, "An injected error has occurred."))
		}
		return fail(http.StatusInternalServerError, "InsufficientInstanceCapacity", "%s", cmp.Or(failure.Message,
			"We currently do not have sufficient "+l.Name+" capacity in the Availability Zone you requested ("+l.zone.name+")."))
	}
	return nil
}

func (r *request) spendLaunchFailures() {
	for _, failure := range r.metFailures {
		r.launchFailures = spend(r.launchFailures, failure, &failure.Count)
	}
}

func reservationPreference(data launchData) types.CapacityReservationPreference {
	return cmp.Or(orZero(data.CapacityReservationSpecification).CapacityReservationPreference, types.CapacityReservationPreferenceOpen)
}

func (l *launch) needsReservation() bool {
	return l.reservation != nil || reservationPreference(l.data) == types.CapacityReservationPreferenceCapacityReservationsOnly
}

// usableReservations are the launch's target or, unless it declines them, every open reservation that matches.
func (s *Sim) usableReservations(l *launch) []*reservation {
	var usable []*reservation
	for _, id := range sortedKeys(s.reservations) {
		candidate := s.reservations[id]
		open := l.reservation == nil && reservationPreference(l.data) != types.CapacityReservationPreferenceNone &&
			candidate.InstanceMatchCriteria == types.InstanceMatchCriteriaOpen && candidate.suits(l)
		if (open || candidate == l.reservation) && candidate.State == types.CapacityReservationStateActive &&
			!candidate.closing && aws.ToInt32(candidate.AvailableInstanceCount) > 0 {
			usable = append(usable, candidate)
		}
	}
	return usable
}
