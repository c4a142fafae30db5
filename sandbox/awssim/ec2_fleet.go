package awssim

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/uuid"

	"joiner.dev/joiner/sandbox/awssim/internal/wire"
)

const fleetKind = "fleet"

// pool is one override of a fleet.
type pool struct {
	launch
	override types.FleetLaunchTemplateOverridesRequest
	version  string
	// problem is an error of configuration, which a fleet reports beside its instances.
	problem error
}

func (p *pool) echo() *types.LaunchTemplateAndOverridesResponse {
	overrides := wire.Convert[types.FleetLaunchTemplateOverrides](p.override)
	if p.subnet != nil {
		overrides.AvailabilityZone, overrides.AvailabilityZoneId = &p.zone.name, &p.zone.id
	}
	return &types.LaunchTemplateAndOverridesResponse{
		LaunchTemplateSpecification: &types.FleetLaunchTemplateSpecification{LaunchTemplateId: &p.template.id, Version: &p.version},
		Overrides:                   overrides,
	}
}

func (r *request) createFleet(in *ec2.CreateFleetInput) (any, error) {
	capacity := orZero(in.TargetCapacitySpecification)
	wanted := int(aws.ToInt32(capacity.TotalTargetCapacity))
	if err := r.checkFleet(in, wanted); err != nil {
		return nil, err
	}
	tags, err := r.specifiedTags(in.TagSpecifications, fleetKind, instanceKind.name, volumeKind.name, interfaceKind.name)
	if err != nil {
		return nil, err
	}
	if err := r.authorizeNew(r.name, fleetKind, tags[fleetKind], nil); err != nil {
		return nil, err
	}
	// A replay comes before the templates are looked up: they may have gone since the first call.
	return r.once(in.ClientToken, in, func() (any, error) {
		pools, err := r.poolsOf(in, tags)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(r.authorizeFleet(pools), endDryRun(in.DryRun)); err != nil {
			return nil, err
		}
		strategy := string(orZero(in.OnDemandOptions).AllocationStrategy)
		if capacity.DefaultTargetCapacityType == spot {
			strategy = string(orZero(in.SpotOptions).AllocationStrategy)
		}
		defer r.spendLaunchFailures()
		return r.fill(pools, strategy, wanted), nil
	})
}

func (r *request) checkFleet(in *ec2.CreateFleetInput, wanted int) error {
	capacity := orZero(in.TargetCapacitySpecification)
	if in.Type != types.FleetTypeInstant {
		return notSimulated("fleets of a type other than instant")
	}
	own, other := capacity.OnDemandTargetCapacity, capacity.SpotTargetCapacity
	if capacity.DefaultTargetCapacityType == spot {
		own, other = other, own
	}
	if aws.ToInt32(other) > 0 || capacity.TargetCapacityUnitType != "" {
		return notSimulated("fleets that mix capacity types or count other units than instances")
	}
	if wanted < 1 || int(aws.ToInt32(own)) > wanted || capacity.DefaultTargetCapacityType == "" {
		return badRequest("InvalidTargetCapacitySpecification", "A fleet needs a positive TotalTargetCapacity and a DefaultTargetCapacityType.")
	}
	if len(in.LaunchTemplateConfigs) == 0 || len(in.LaunchTemplateConfigs) > 50 {
		return r.invalid("A fleet has 1 to 50 launch template configurations.")
	}
	if err := cmp.Or(
		oneOf("target capacity type", capacity.DefaultTargetCapacityType),
		oneOf("spot allocation strategy", orZero(in.SpotOptions).AllocationStrategy),
		oneOf("on-demand allocation strategy", orZero(in.OnDemandOptions).AllocationStrategy),
	); err != nil {
		return r.invalid("%v", err)
	}
	return nil
}

func (r *request) poolsOf(in *ec2.CreateFleetInput, tags tagsByKind) ([]*pool, error) {
	var pools []*pool
	seen := map[[3]string]bool{}
	for _, config := range in.LaunchTemplateConfigs {
		template := orZero(config.LaunchTemplateSpecification)
		if template.Version == nil {
			return nil, badRequest("MissingParameter", "The launch template specification must contain a version.")
		}
		base, err := r.fromTemplate(template.LaunchTemplateId, template.LaunchTemplateName, template.Version, tags)
		if err != nil {
			return nil, err
		}
		base.clientToken, base.market = aws.ToString(in.ClientToken), types.MarketType(in.TargetCapacitySpecification.DefaultTargetCapacityType)
		if in.TargetCapacitySpecification.DefaultTargetCapacityType == types.DefaultTargetCapacityTypeReservedCapacity {
			base.market = cmp.Or(orZero(base.data.InstanceMarketOptions).MarketType, onDemand)
		}
		overrides := config.Overrides
		if len(overrides) == 0 {
			overrides = make([]types.FleetLaunchTemplateOverridesRequest, 1)
		}
		for _, override := range overrides {
			if override.InstanceRequirements != nil || valueOr(override.WeightedCapacity, 1) != 1 {
				return nil, notSimulated("instance requirements and weights in fleets")
			}
			p := &pool{launch: base, override: override, version: base.systemTags["aws:ec2launchtemplate:version"]}
			p.data, p.subnetID = wire.Overlay(base.data, override), aws.ToString(override.SubnetId)
			p.data.Placement = new(wire.Overlay(orZero(base.data.Placement), override.Placement))
			p.data.Placement.AvailabilityZone = cmp.Or(override.AvailabilityZone, p.data.Placement.AvailabilityZone)
			key := [3]string{base.template.id, string(p.data.InstanceType), p.subnetID}
			if seen[key] {
				return nil, badRequest("InvalidFleetConfig", "The fleet configuration contains duplicate instance pools.")
			}
			seen[key], p.problem = true, r.resolve(&p.launch)
			pools = append(pools, p)
		}
	}
	return pools, nil
}

// authorizeFleet checks CreateFleet itself. The caller's right to run instances is checked pool by pool, which a
// dry run never reaches.
func (r *request) authorizeFleet(pools []*pool) error {
	seen := map[string]bool{}
	for _, p := range pools {
		inputs := []*resource{&p.template.resource}
		if !seen[p.template.id] {
			if err := cmp.Or(
				r.authorizeNew(r.name, instanceKind.name, p.tags[instanceKind.name], nil),
				r.authorizeNew(r.name, volumeKind.name, p.tags[volumeKind.name], nil),
			); err != nil {
				return err
			}
		}
		if p.image != nil {
			inputs = append(inputs, &p.image.resource)
		}
		if p.subnet != nil {
			inputs = append(inputs, &p.subnet.resource)
		}
		if p.placement != nil {
			inputs = append(inputs, &p.placement.resource)
		}
		for _, input := range inputs {
			if !seen[input.id] {
				if err := r.authorize(input.target()); err != nil {
					return err
				}
				seen[input.id] = true
			}
		}
	}
	return nil
}

// rank orders pools by an allocation strategy. Broken ones come first, so that they are always reported.
func (p *pool) rank(strategy string) float64 {
	switch {
	case p.problem != nil:
		return math.Inf(-1)
	case strategy == "prioritized" || strategy == "capacity-optimized-prioritized":
		return valueOr(p.override.Priority, math.Inf(1))
	case strategy == "capacity-optimized":
		return p.spotShare()
	}
	return cmp.Or(p.price(string(p.market)), math.Inf(1))
}

// fill takes instances from each pool in turn until it has enough.
func (r *request) fill(pools []*pool, strategy string, wanted int) *ec2.CreateFleetOutput {
	slices.SortStableFunc(pools, func(a, b *pool) int { return cmp.Compare(a.rank(strategy), b.rank(strategy)) })
	out := &ec2.CreateFleetOutput{FleetId: new("fleet-" + uuid.NewString()), Instances: []types.CreateFleetInstance{}, Errors: []types.CreateFleetError{}}
	for at := 0; at < len(pools) && wanted > 0; at++ {
		p, share := pools[at], wanted
		if left := len(pools) - at; strategy == "diversified" {
			share = (wanted + left - 1) / left
		}
		room, shortage := r.roomInPool(p)
		if room < share {
			e := asAPIError(shortage)
			out.Errors = append(out.Errors, types.CreateFleetError{
				ErrorCode: &e.code, ErrorMessage: &e.message, Lifecycle: types.InstanceLifecycle(p.market), LaunchTemplateAndOverrides: p.echo(),
			})
		}
		if room == 0 {
			continue
		}
		group := types.CreateFleetInstance{
			InstanceType: types.InstanceType(p.Name), Lifecycle: types.InstanceLifecycle(p.market), Platform: p.image.platform(),
			AvailabilityZone: &p.zone.name, AvailabilityZoneId: &p.zone.id, SubnetId: &p.subnet.id, LaunchTemplateAndOverrides: p.echo(),
		}
		p.systemTags["aws:ec2:fleet-id"] = *out.FleetId
		reservationID := r.newID("r")
		for range min(room, share) {
			group.InstanceIds = append(group.InstanceIds, r.start(&p.launch, reservationID).id)
			wanted--
		}
		out.Instances = append(out.Instances, group)
	}
	return out
}

func (r *request) roomInPool(p *pool) (int, error) {
	if p.problem != nil {
		return 0, p.problem
	}
	if err := r.authorizeRun(&p.launch); err != nil {
		return 0, err
	}
	if ceiling, err := strconv.ParseFloat(aws.ToString(p.override.MaxPrice), 64); err == nil && p.market == spot && ceiling < p.price(spot) {
		return 0, badRequest("SpotMaxPriceTooLow", "Your Spot request price of %v is lower than the minimum required Spot request fulfillment price of %v.", ceiling, p.price(spot))
	}
	return r.roomFor(&p.launch)
}
