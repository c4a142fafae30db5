package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
)

type fleetAPI interface {
	CreateFleet(context.Context, *ec2.CreateFleetInput, ...func(*ec2.Options)) (*ec2.CreateFleetOutput, error)
}

// fleets turns a claim into a CreateFleet request, sends it, and accounts for what EC2 launched or could not launch.
type fleets struct {
	environment
	api          fleetAPI
	metrics      *metrics
	types        *instanceTypes
	prices       *Prices
	templates    *LaunchTemplates
	subnets      *Subnets
	reservations *Reservations
	unavailable  *UnavailableOfferings
	instances    *Instances
}

// fleetResult is the final result of one client token.
type fleetResult struct {
	// instances are sorted by id, which is the order in which claims take them.
	instances []*Instance
	// shortfall says why there are fewer than were asked for.
	shortfall error
}

func (o *fleetResult) sort() *fleetResult {
	slices.SortFunc(o.instances, func(a, b *Instance) int { return cmp.Compare(a.ID, b.ID) })
	return o
}

// instanceAt returns the instance at a claim's index. An hour after one of a fleet's instances is terminated,
// EC2 stops listing it and the indexes move, so the instance there may be known to be another claim's.
func (o *fleetResult) instanceAt(index int, claim *v1.NodeClaim) (*Instance, error) {
	if index >= len(o.instances) {
		return nil, o.shortfall
	}
	instance := o.instances[index]
	if owner := instance.Tags[tagClaim]; owner != "" && owner != claim.Name {
		return nil, failure(Transient, reasonLaunchFailed, "instance %s of an interrupted launch is NodeClaim %s's", instance.ID, owner)
	}
	return instance, nil
}

// create makes one call. After an error, instances may or may not have been launched.
func (f *fleets) create(ctx context.Context, r *fleetRequest, token string, count int) (*fleetResult, error) {
	out, err := f.api.CreateFleet(ctx, r.input(token, count))
	if api, ok := errors.AsType[smithy.APIError](err); ok && IsUnavailable(err) {
		// EC2 refused the request as a whole, which is as final as a refusal of each part.
		out = &ec2.CreateFleetOutput{Errors: []ec2types.CreateFleetError{{ErrorCode: new(api.ErrorCode()), ErrorMessage: new(api.ErrorMessage())}}}
	} else if err != nil {
		return nil, called("ec2:CreateFleet", err)
	}
	result := &fleetResult{}
	for _, group := range out.Instances {
		option, known := r.option(group.LaunchTemplateAndOverrides, group.InstanceType, value(group.AvailabilityZone), value(group.SubnetId))
		if !known {
			return nil, failure(Transient, reasonUnsettled, "EC2's answer does not say where it launched %v", group.InstanceIds)
		}
		for _, id := range group.InstanceIds {
			result.instances = append(result.instances, f.launched(r, option, id, token))
		}
	}
	if len(result.instances) > 0 && r.capacityType == v1.CapacityTypeSpot {
		f.unavailable.clearSpotError()
	}
	result.shortfall = f.recordErrors(r, out.Errors)
	return result.sort(), nil
}

// launched accounts for a new instance.
func (f *fleets) launched(r *fleetRequest, option model.Option, id, token string) *Instance {
	image, _ := instancetype.ImageFor(r.class, option.InstanceType.Labels)
	instance := &Instance{
		ID: id, Type: option.InstanceType.Name, Zone: option.Offering.Zone, CapacityType: r.capacityType, ImageID: image,
		State: string(ec2types.InstanceStateNamePending), LaunchTime: f.clock.Now(),
		SubnetID: r.subnets[option.Offering.Zone], SecurityGroupIDs: r.securityGroups(), ReservationID: option.Offering.ReservationID,
		PlacementGroupID: r.group.ID, Partition: r.partition, Tenancy: r.tenancy, Tags: r.instanceTags(token),
	}
	f.instances.expect(instance)
	if instance.ReservationID != "" {
		f.reservations.take(instance.ReservationID)
	}
	return instance
}

// recordErrors avoids what EC2 refused, each error as widely as it applies, and returns the error for claims that
// got no instance. That is Capacity or Quota only if every error was.
func (f *fleets) recordErrors(r *fleetRequest, fleetErrors []ec2types.CreateFleetError) error {
	if len(fleetErrors) == 0 {
		return failure(Transient, reasonLaunchFailed, "EC2 launched fewer instances than were asked for, and gave no reason")
	}
	marks, messages := map[offeringKey]int{}, map[string]string{}
	worst := &Error{Kind: Capacity}
	severity := []Kind{Capacity, Quota, Transient, Configuration}
	for _, fleetError := range fleetErrors {
		code, message := value(fleetError.ErrorCode), encodedRefusal.ReplaceAllString(value(fleetError.ErrorMessage), "")
		kind, reason := classifyCode(code, message)
		if worst.Reason == "" || slices.Index(severity, kind) > slices.Index(severity, worst.Kind) {
			worst.Kind, worst.Reason = kind, reason
		}
		messages[code] = cmp.Or(messages[code], code+": "+message)
		refused := r.options
		if option, known := r.option(fleetError.LaunchTemplateAndOverrides, "", "", ""); known {
			refused = []model.Option{option}
		}
		for _, option := range refused {
			f.metrics.launchFailures.WithLabelValues(option.Offering.Zone, r.capacityType, code).Inc()
			if kind == Capacity || kind == Quota {
				f.unavailable.avoid(r, option, reason, marks)
			}
		}
	}
	f.unavailable.add(marks)
	worst.Err = fmt.Errorf("EC2 refused the %s launch: %s", r.capacityType, strings.Join(slices.Sorted(maps.Values(messages)), "; "))
	return worst
}
