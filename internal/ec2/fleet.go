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

// outcome is the final result of one client token.
type outcome struct {
	// instances are sorted by id, which is the order in which claims take them.
	instances []*Instance
	// shortfall says why there are fewer than were asked for.
	shortfall error
}

func (o *outcome) sort() *outcome {
	slices.SortFunc(o.instances, func(a, b *Instance) int { return cmp.Compare(a.ID, b.ID) })
	return o
}

// share returns the instance at a claim's place. An hour after one of a fleet's instances is terminated,
// EC2 stops listing it and the places move, so the instance there may be known to be another claim's.
func (o *outcome) share(index int, claim *v1.NodeClaim) (*Instance, error) {
	if index >= len(o.instances) {
		return nil, o.shortfall
	}
	instance := o.instances[index]
	if owner := instance.Tags[tagClaim]; owner != "" && owner != claim.Name {
		return nil, failure(Transient, reasonLaunchFailed, "instance %s of an interrupted launch is NodeClaim %s's", instance.ID, owner)
	}
	return instance, nil
}

// createFleet makes one call. After an error, instances may or may not have been launched.
func (c *Cloud) createFleet(ctx context.Context, o *order, token string, count int) (*outcome, error) {
	out, err := c.ec2.CreateFleet(ctx, o.input(token, count))
	if api, ok := errors.AsType[smithy.APIError](err); ok && IsUnavailable(err) {
		// EC2 refused the request as a whole, which is as final as a refusal of each part.
		out = &ec2.CreateFleetOutput{Errors: []ec2types.CreateFleetError{{ErrorCode: new(api.ErrorCode()), ErrorMessage: new(api.ErrorMessage())}}}
	} else if err != nil {
		return nil, called("ec2:CreateFleet", err)
	}
	result := &outcome{}
	for _, group := range out.Instances {
		option, known := o.option(group.LaunchTemplateAndOverrides, group.InstanceType, value(group.AvailabilityZone), value(group.SubnetId))
		if !known {
			return nil, failure(Transient, reasonUnsettled, "EC2's answer does not say where it launched %v", group.InstanceIds)
		}
		for _, id := range group.InstanceIds {
			result.instances = append(result.instances, c.launched(o, option, id, token))
		}
	}
	if len(result.instances) > 0 && o.capacityType == v1.CapacityTypeSpot {
		c.spotRefusal.Store(nil)
	}
	result.shortfall = c.noteRefusals(o, out.Errors)
	return result.sort(), nil
}

// launched accounts for a new instance.
func (c *Cloud) launched(o *order, option model.Option, id, token string) *Instance {
	image, _ := instancetype.ImageFor(o.class, option.InstanceType.Labels)
	instance := &Instance{
		ID: id, Type: option.InstanceType.Name, Zone: option.Offering.Zone, CapacityType: o.capacityType, ImageID: image,
		State: string(ec2types.InstanceStateNamePending), LaunchTime: c.clock.Now(),
		SubnetID: o.subnets[option.Offering.Zone], SecurityGroupIDs: o.securityGroups(), ReservationID: option.Offering.ReservationID,
		PlacementGroupID: o.group.ID, Partition: o.partition, Tenancy: o.tenancy, Tags: o.instanceTags(token),
	}
	c.fresh.Set(id, instance)
	if reservation := instance.ReservationID; reservation != "" {
		c.reservations.change(func(slots map[string]int) { slots[reservation] = max(0, slots[reservation]-1) })
	}
	return instance
}

// noteRefusals avoids what EC2 refused, each at its own scope, and returns the error for claims that
// got no instance. That is Capacity or Quota only if every refusal was.
func (c *Cloud) noteRefusals(o *order, refusals []ec2types.CreateFleetError) error {
	if len(refusals) == 0 {
		return failure(Transient, reasonLaunchFailed, "EC2 launched fewer instances than were asked for, and gave no reason")
	}
	marks, messages := map[scope]int{}, map[string]string{}
	worst := &Error{Kind: Capacity}
	severity := []Kind{Capacity, Quota, Transient, Configuration}
	for _, refusal := range refusals {
		code, message := value(refusal.ErrorCode), encodedRefusal.ReplaceAllString(value(refusal.ErrorMessage), "")
		kind, reason := classifyCode(code, message)
		if worst.Reason == "" || slices.Index(severity, kind) > slices.Index(severity, worst.Kind) {
			worst.Kind, worst.Reason = kind, reason
		}
		messages[code] = cmp.Or(messages[code], code+": "+message)
		refused := o.options
		if option, known := o.option(refusal.LaunchTemplateAndOverrides, "", "", ""); known {
			refused = []model.Option{option}
		}
		for _, option := range refused {
			c.metrics.launchFailures.WithLabelValues(option.Offering.Zone, o.capacityType, code).Inc()
			if kind == Capacity || kind == Quota {
				c.avoid(o, option, reason, marks)
			}
		}
	}
	c.shortages.add(marks)
	worst.Err = fmt.Errorf("EC2 refused the %s launch: %s", o.capacityType, strings.Join(slices.Sorted(maps.Values(messages)), "; "))
	return worst
}

func (c *Cloud) avoid(o *order, option model.Option, reason string, marks map[scope]int) {
	name, zone := option.InstanceType.Name, option.Offering.Zone
	switch {
	case reason == reasonSubnetFull:
		// The zone's other subnets can still take this offering.
		marks[scope{subnet: o.subnets[zone]}] = 0
	case reason == reasonGroupFull:
		marks[scope{zone: zone, group: o.group.ID}] = 0
	case o.capacityType == v1.CapacityTypeReserved:
		c.ReservationFull(option.Offering.ReservationID)
	case reason == reasonSpotRole:
		marks[scope{capacityType: v1.CapacityTypeSpot}] = 0
		c.spotRefusal.Store(new("the account lacks the service-linked role for spot instances, so pools use on-demand where they allow it; " +
			"apply joiner_controller_role, or run: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"))
	case reason == reasonSpotQuota || reason == reasonVCPUQuota:
		marks[o.scope(name, zone)] = 0
		if t, known := c.market.Load().types.Lookup(name); known {
			quota := scope{capacityType: o.capacityType, quota: quotaOf(name)}
			marks[quota] = min(t.VCPUs, cmp.Or(marks[quota], t.VCPUs))
		}
	default:
		marks[o.scope(name, zone)] = 0
	}
}
