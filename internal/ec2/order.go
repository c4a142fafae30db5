package ec2

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/internal/instancetype"
)

// order is one claim's fleet request, ready to send but for its count and token.
type order struct {
	*blueprint
	request LaunchRequest
	options []model.Option
	// subnets is by zone.
	subnets   map[string]string
	templates []string
	fleet     ec2.CreateFleetInput
	// release must be called once, with the subnet that was used, if any.
	release func(subnet string)
}

func (c *Cloud) newOrder(ctx context.Context, request LaunchRequest) (*order, error) {
	claim, class := request.Claim, request.Class
	options := solver.LaunchOptions(claim, request.InstanceTypes)
	if err := checkMinValues(claim, options); err != nil {
		return nil, err
	}
	options = narrow(claim, c.launchable(claim, options))
	if len(options) == 0 {
		return nil, failure(Capacity, reasonNoCapacity, "no instance type of EC2NodeClass %s that fits the claim is available now", class.Name)
	}
	capacityType := options[0].Offering.CapacityType
	b, err := c.newBlueprint(ctx, claim, class, capacityType)
	if err != nil {
		return nil, err
	}
	short, _ := c.shortages.read()
	if options = only(options, func(o model.Option) bool { return !short.has(b.scope(o.InstanceType.Name, o.Offering.Zone)) }); len(options) == 0 {
		if b.partition == 0 {
			return nil, failure(Capacity, reasonNoCapacity, "EC2 has just refused every offering that fits the claim")
		}
		// Instance types do not show one partition's shortage, so a new claim would meet it again at once.
		return nil, failure(Transient, reasonNoCapacity, "partition %d of placement group %s has no capacity for the claim now", b.partition, b.group.ID)
	}
	names := map[string]bool{}
	for _, option := range options {
		names[option.InstanceType.Name] = true
	}
	if capacityType == v1.CapacityTypeOnDemand && len(names) < fewestFallbackTypes && allows(claim, v1.LabelCapacityType, v1.CapacityTypeSpot) {
		c.log.Error(nil, "launching on-demand although spot is allowed; allow more instance types to find spot capacity", "claim", claim.Name, "types", len(names))
	}
	o := &order{blueprint: b, request: request, options: options}
	open := slices.DeleteFunc(slices.Clone(class.Status.Subnets), func(subnet awsv1.Subnet) bool { return short.has(scope{subnet: subnet.ID}) })
	o.subnets, o.release = c.subnets.hold(open, int(options[0].InstanceType.Capacity.Pods().Value()))
	if err := c.fillFleet(ctx, o); err != nil {
		o.release("")
		return nil, err
	}
	return o, nil
}

// launchable leaves out what the engine cannot know to be impossible.
func (c *Cloud) launchable(claim *v1.NodeClaim, options []model.Option) []model.Option {
	types, enclave := c.market.Load().types, requests(claim, v1.ResourceNIPSlots)
	return only(options, func(o model.Option) bool {
		t, known := types.Lookup(o.InstanceType.Name)
		return !enclave || known && t.Enclaves
	})
}

// scope is where a shortage that this launch meets applies.
func (b *blueprint) scope(instanceType, zone string) scope {
	return scope{instanceType: instanceType, zone: zone, capacityType: b.capacityType, group: b.group.ID, partition: b.partition}
}

func (b *blueprint) machineFor(option model.Option) (machine, bool) {
	image, ok := instancetype.ImageFor(b.class, option.InstanceType.Labels)
	m := machine{image: image, reservation: option.Offering.ReservationID, market: marketOf(option.Offering)}
	if b.class.Spec.Family() != awsv1.AMIFamilyCustom {
		m.maxPods = int(option.InstanceType.Capacity.Pods().Value())
	}
	if efas := option.InstanceType.Capacity[v1.ResourceEFA]; b.efa && len(b.class.Spec.NetworkInterfaces) == 0 {
		m.efas = int(efas.Value())
	}
	return m, ok
}

func (c *Cloud) fillFleet(ctx context.Context, o *order) error {
	configs := map[machine]int{}
	overlaid := o.request.Claim.Annotations[v1.AnnotationPriceOverlayApplied] == "true"
	for _, option := range o.options {
		m, ok := o.machineFor(option)
		subnet := o.subnets[option.Offering.Zone]
		if !ok || subnet == "" {
			continue
		}
		index, made := configs[m]
		if !made {
			if len(configs) == mostFleetTemplates {
				continue
			}
			name, err := c.ensureTemplate(ctx, o.blueprint, m)
			if err != nil {
				return err
			}
			index, configs[m], o.templates = len(configs), len(configs), append(o.templates, name)
			o.fleet.LaunchTemplateConfigs = append(o.fleet.LaunchTemplateConfigs, ec2types.FleetLaunchTemplateConfigRequest{
				LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: &name, Version: new("$Latest")},
			})
		}
		config := &o.fleet.LaunchTemplateConfigs[index]
		config.Overrides = append(config.Overrides, ec2types.FleetLaunchTemplateOverridesRequest{
			InstanceType: ec2types.InstanceType(option.InstanceType.Name), SubnetId: &subnet, ImageId: &m.image,
			AvailabilityZone: new(option.Offering.Zone), Priority: new(option.Offering.Price),
		})
		overlaid = overlaid || option.Offering.PriceOverlaid
	}
	if len(configs) == 0 {
		return failure(Capacity, reasonNoCapacity, "no offering that fits the claim has both an image and a subnet with free addresses")
	}
	c.setPurchase(o, overlaid)
	return nil
}

// setPurchase says in which market the fleet buys, and how EC2 chooses among its offerings.
func (c *Cloud) setPurchase(o *order, overlaid bool) {
	o.fleet.Type = ec2types.FleetTypeInstant
	if o.request.Claim.Annotations[v1.AnnotationMinValuesRelaxed] != "true" {
		o.fleet.Context = optional(o.class.Spec.Context)
	}
	target := ec2types.DefaultTargetCapacityTypeOnDemand
	switch market := marketOf(o.options[0].Offering); {
	case market == ec2types.MarketTypeCapacityBlock:
		target = ec2types.DefaultTargetCapacityTypeCapacityBlock
	case market == ec2types.MarketTypeInterruptibleCapacityReservation:
		target = ec2types.DefaultTargetCapacityTypeReservedCapacity
		o.fleet.ReservedCapacityOptions = &ec2types.ReservedCapacityOptionsRequest{ReservationTypes: []ec2types.FleetReservationType{ec2types.FleetReservationTypeInterruptibleCapacityReservation}}
	case o.capacityType == v1.CapacityTypeSpot:
		target = ec2types.DefaultTargetCapacityTypeSpot
		o.fleet.SpotOptions = &ec2types.SpotOptionsRequest{AllocationStrategy: ec2types.SpotAllocationStrategyPriceCapacityOptimized}
		if overlaid {
			o.fleet.SpotOptions.AllocationStrategy = ec2types.SpotAllocationStrategyCapacityOptimizedPrioritized
		}
	default:
		o.fleet.OnDemandOptions = &ec2types.OnDemandOptionsRequest{AllocationStrategy: ec2types.FleetOnDemandAllocationStrategyLowestPrice}
		// EC2 knows only its list prices.
		if overlaid || len(c.market.Load().prices.User.OnDemand) > 0 {
			o.fleet.OnDemandOptions.AllocationStrategy = ec2types.FleetOnDemandAllocationStrategyPrioritized
		}
	}
	o.fleet.TargetCapacitySpecification = &ec2types.TargetCapacitySpecificationRequest{DefaultTargetCapacityType: target}
}

// batchKey is the same for orders that can take each other's instances. That must still hold when one
// of them repeats the call for all with other offerings, so the claims' own demands are in it too.
func (o *order) batchKey() string {
	spec := &o.request.Claim.Spec
	requested := spec.Resources.Requests
	if slices.ContainsFunc(spec.Requirements, func(r v1.Requirement) bool {
		return r.Key == corev1.LabelInstanceTypeStable && r.Operator == corev1.NodeSelectorOpIn && len(o.request.Claim.OwnerReferences) > 0
	}) {
		// A planned claim lists only types that hold its pods.
		requested = nil
	}
	return digest(o.templates, o.fleet, spec.Requirements, requested)
}

// input returns the request for count instances.
func (o *order) input(token string, count int) *ec2.CreateFleetInput {
	input := o.fleet
	input.ClientToken = &token
	input.TargetCapacitySpecification = &ec2types.TargetCapacitySpecificationRequest{
		DefaultTargetCapacityType: o.fleet.TargetCapacitySpecification.DefaultTargetCapacityType,
		TotalTargetCapacity:       new(int32(count)),
	}
	input.TagSpecifications = []ec2types.TagSpecification{
		{ResourceType: ec2types.ResourceTypeInstance, Tags: ec2Tags(o.instanceTags(token))},
		{ResourceType: ec2types.ResourceTypeVolume, Tags: ec2Tags(o.tags)},
		{ResourceType: ec2types.ResourceTypeFleet, Tags: ec2Tags(o.tags)},
	}
	return &input
}

func (o *order) instanceTags(token string) map[string]string {
	tags := maps.Clone(o.tags)
	tags[tagLaunch] = token
	return tags
}

// option finds the offering behind one of the fleet's results, which may name only the subnet.
func (o *order) option(overrides *ec2types.LaunchTemplateAndOverridesResponse, instanceType ec2types.InstanceType, zone, subnet string) (model.Option, bool) {
	override := value(value(overrides).Overrides)
	name := string(cmp.Or(instanceType, override.InstanceType))
	zone, subnet = cmp.Or(zone, value(override.AvailabilityZone)), cmp.Or(subnet, value(override.SubnetId))
	for _, option := range o.options {
		if at := option.Offering.Zone; option.InstanceType.Name == name && (at == zone || subnet != "" && o.subnets[at] == subnet) {
			return option, true
		}
	}
	return model.Option{}, false
}
