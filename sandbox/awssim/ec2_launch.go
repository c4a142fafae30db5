package awssim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/sandbox/awssim/internal/wire"
)

const spotRequestKind = "spot-instances-request"

type interfaceSpec = types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest

// launch is a wish for instances of one type in one subnet.
type launch struct {
	data     launchData
	template *launchTemplate
	subnetID string
	tags     tagsByKind
	// systemTags are those that EC2 adds to the instance.
	systemTags  map[string]string
	clientToken string
	market      types.MarketType

	// resolve fills in the rest.
	offering
	image       *image
	subnet      *subnet
	interfaces  []interfaceSpec
	groups      [][]*securityGroup // by interface
	profile     *instanceProfile
	placement   *placementGroup
	reservation *reservation
}

// fromTemplate starts a launch from a version of a template, and adds the call's tags to the template's.
func (r *request) fromTemplate(id, name, version *string, tags tagsByKind) (launch, error) {
	t, err := r.findTemplate(id, name)
	if err != nil {
		return launch{}, err
	}
	number, err := t.versionNumber(aws.ToString(version))
	if err != nil {
		return launch{}, err
	}
	l := launch{data: t.versions[number-1], template: t}
	l.systemTags = map[string]string{"aws:ec2launchtemplate:id": t.id, "aws:ec2launchtemplate:version": toJSON(number)}
	if l.tags, err = r.checkData(l.data); err != nil {
		return l, err
	}
	for kindName, added := range tags {
		if l.tags[kindName], err = r.withTags(l.tags[kindName], added); err != nil {
			return l, err
		}
	}
	return l, nil
}

// resolve finds what a launch names, and reports errors of configuration.
func (r *request) resolve(l *launch) error {
	for _, step := range []func(*launch) error{r.resolveMachine, r.resolveNetwork, r.resolveProfile, r.resolvePlacement, r.checkDisks} {
		if err := step(l); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) resolveMachine(l *launch) (err error) {
	if l.data.ImageId == nil {
		return badRequest("MissingParameter", "The request must contain the parameter ImageId")
	}
	if l.image, err = find(imageKind, r.images, *l.data.ImageId); err != nil {
		return err
	}
	var known bool
	switch l.Type, known = r.catalog.Lookup(string(cmp.Or(l.data.InstanceType, types.InstanceTypeM1Small))); {
	case !known:
		return r.invalid("Invalid value '%s' for InstanceType.", l.data.InstanceType)
	case l.Architecture != l.image.architecture:
		return r.invalid("The architecture '%s' of the specified instance type does not match the architecture '%s' of the specified AMI.", l.Architecture, l.image.architecture)
	case !l.image.allows(l.Name):
		return badRequest("InvalidParameterCombination", "The instance type %s is not compatible with the image %s.", l.Name, l.image.id)
	case aws.ToBool(orZero(l.data.EnclaveOptions).Enabled) && !l.Enclaves:
		return r.invalid("You cannot enable Nitro Enclaves for %s instance types.", l.Name)
	case orZero(l.data.CpuOptions).NestedVirtualization == "enabled" && !l.NestedVirtualization:
		return badRequest("InvalidParameterCombination", "The instance type %s does not support nested virtualization.", l.Name)
	}
	return nil
}

func (r *request) resolveNetwork(l *launch) (err error) {
	l.interfaces = l.data.NetworkInterfaces
	if len(l.interfaces) == 0 {
		l.interfaces = []interfaceSpec{{Groups: l.data.SecurityGroupIds}}
	} else if len(l.data.SecurityGroupIds) > 0 {
		return badRequest("InvalidParameterCombination", "Network interfaces and an instance-level security groups may not be specified on the same request")
	}
	position := func(n interfaceSpec) [2]int32 {
		return [2]int32{aws.ToInt32(n.NetworkCardIndex), aws.ToInt32(n.DeviceIndex)}
	}
	l.interfaces = slices.SortedFunc(slices.Values(l.interfaces), func(a, b interfaceSpec) int {
		return cmp.Or(cmp.Compare(position(a)[0], position(b)[0]), cmp.Compare(position(a)[1], position(b)[1]))
	})
	if position(l.interfaces[0]) != [2]int32{} || aws.ToString(l.interfaces[0].InterfaceType) == "efa-only" {
		return r.invalid("When specifying network interfaces, you must include a device at index 0 that is not efa-only.")
	}
	subnetID := cmp.Or(l.subnetID, aws.ToString(l.interfaces[0].SubnetId))
	if subnetID == "" || len(l.data.SecurityGroups) > 0 {
		return errNoDefaultVPC
	}
	if l.subnet, err = find(subnetKind, r.subnets, subnetID); err != nil {
		return err
	}
	l.zone = l.subnet.zone
	if wanted := valueOr(orZero(l.data.Placement).AvailabilityZone, l.zone.name); wanted != l.zone.name {
		return r.invalid("Value (%s) for parameter availabilityZone is invalid. Subnet '%s' is in the availability zone %s", wanted, subnetID, l.zone.name)
	}
	onCard, fabrics := map[int32]int{}, 0
	l.groups = make([][]*securityGroup, len(l.interfaces))
	for i, n := range l.interfaces {
		card := position(n)[0]
		onCard[card]++
		if strings.HasPrefix(aws.ToString(n.InterfaceType), "efa") {
			fabrics++
		}
		switch {
		case i > 0 && position(n) == position(l.interfaces[i-1]):
			return r.invalid("Each network interface requires a unique device index.")
		case int(card) >= len(l.NetworkCards) || onCard[card] > l.NetworkCards[card]:
			return badRequest("AttachmentLimitExceeded", "The interfaces on network card %d exceed the limit for %s", card, l.Name)
		case !listed(l.CardInterfaceTypes[int(card)], valueOr(n.InterfaceType, "interface")):
			return r.invalid("Network card %d of %s does not support the interface type %s.", card, l.Name, valueOr(n.InterfaceType, "interface"))
		case fabrics > l.EFAInterfaces:
			return badRequest("AttachmentLimitExceeded", "EFA interface count %d exceeds allowed limit for %s", fabrics, l.Name)
		case aws.ToBool(n.AssociatePublicIpAddress) && len(l.interfaces) > 1:
			return badRequest("InvalidParameterCombination", "The associatePublicIPAddress parameter cannot be specified when launching with multiple network interfaces.")
		case aws.ToInt32(n.Ipv6AddressCount)+aws.ToInt32(n.Ipv6PrefixCount) > 0 && !l.subnet.ipv6.IsValid():
			return r.invalid("Subnet %s does not contain any IPv6 CIDR block ranges", subnetID)
		}
		if l.groups[i], err = r.groupsFor(l.subnet, n.Groups); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sim) groupsFor(n *subnet, ids []string) ([]*securityGroup, error) {
	groups, err := findAll(groupKind, s.groups, ids)
	for _, group := range groups {
		if group.vpc != n.vpc {
			return nil, badRequest("InvalidParameter", "Security group %s and subnet %s belong to different networks.", group.id, n.id)
		}
	}
	if len(groups) > 5 {
		return nil, badRequest("SecurityGroupsPerInterfaceLimitExceeded", "The maximum number of security groups per interface has been reached.")
	}
	return groups, err
}

func (r *request) resolveProfile(l *launch) error {
	specification := l.data.IamInstanceProfile
	if specification == nil {
		return nil
	}
	name := cmp.Or(aws.ToString(specification.Name), aws.ToString(specification.Arn))
	l.profile = r.profiles[strings.ToLower(name[strings.LastIndex(name, "/")+1:])]
	if l.profile == nil || r.now().Before(l.profile.known) || specification.Name != nil && strings.Contains(name, "/") {
		return r.invalid("Value (%s) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name", name)
	}
	return nil
}

func (r *request) resolvePlacement(l *launch) (err error) {
	if id := orZero(orZero(l.data.CapacityReservationSpecification).CapacityReservationTarget).CapacityReservationId; id != nil {
		if l.reservation, err = find(reservationKind, r.reservations, *id); err != nil {
			return err
		}
		if !l.reservation.suits(l) {
			return r.invalid("The attributes of Capacity Reservation %s do not match the instance's type, zone, tenancy or market type.", *id)
		}
	} else if l.market != spot && l.market != onDemand {
		return r.invalid("The market type %s needs a targeted Capacity Reservation.", l.market)
	}
	placement := orZero(l.data.Placement)
	if placement.GroupId == nil && placement.GroupName == nil {
		return nil
	}
	if placement.GroupId != nil && placement.GroupName != nil {
		return badRequest("InvalidParameterCombination", "A placement group is named by GroupId or by GroupName, not both.")
	}
	if l.placement, err = r.findPlacementGroup(*cmp.Or(placement.GroupId, placement.GroupName)); err != nil {
		return err
	}
	if !l.placement.takes(l.Type) {
		return badRequest("InvalidParameterCombination", "The placement strategy %s is not supported for instance type %s.", l.placement.strategy, l.Name)
	}
	if number := placement.PartitionNumber; number != nil && (*number < 1 || *number > l.placement.partitions) {
		return r.invalid("Placement group %s has no partition %d.", l.placement.name, *number)
	}
	return nil
}

func (r *request) checkDisks(l *launch) error {
	seen := map[string]bool{}
	for _, mapping := range l.data.BlockDeviceMappings {
		device, ebs := aws.ToString(mapping.DeviceName), orZero(mapping.Ebs)
		inImage := slices.IndexFunc(l.image.disks, func(d disk) bool { return d.device == device })
		switch {
		case device == "" || seen[device]:
			return badRequest("InvalidBlockDeviceMapping", "The device name '%s' is missing or used in more than one block-device mapping", device)
		case mapping.Ebs != nil && inImage < 0 && ebs.VolumeSize == nil && ebs.SnapshotId == nil:
			return badRequest("MissingParameter", "The request must contain the parameter size or snapshotId")
		case inImage == 0 && ebs.VolumeSize != nil && *ebs.VolumeSize < l.image.disks[0].sizeGiB:
			return badRequest("InvalidBlockDeviceMapping", "Volume of size %dGB is smaller than snapshot, expect size >= %dGB", *ebs.VolumeSize, l.image.disks[0].sizeGiB)
		case ebs.KmsKeyId != nil && !aws.ToBool(ebs.Encrypted):
			return badRequest("InvalidParameterDependency", "The parameter KmsKeyId requires the parameter Encrypted to be set.")
		case ebs.Throughput != nil && ebs.VolumeType != "" && ebs.VolumeType != types.VolumeTypeGp3:
			return badRequest("InvalidParameterCombination", "The parameter throughput is not supported for %s volumes.", ebs.VolumeType)
		}
		seen[device] = true
	}
	return nil
}

// authorizeRun checks RunInstances on everything that a resolved launch reads or makes. A fleet needs this too.
func (r *request) authorizeRun(l *launch) error {
	const action = "RunInstances"
	keys := map[string]string{}
	inputs := []target{l.image.target(), l.subnet.target()}
	if l.template != nil {
		keys["ec2:LaunchTemplate"] = l.template.arn
		inputs = append(inputs, l.template.target())
	}
	for _, group := range slices.Concat(l.groups...) {
		inputs = append(inputs, group.target())
	}
	for _, mapping := range l.data.BlockDeviceMappings {
		if id := orZero(mapping.Ebs).SnapshotId; id != nil {
			inputs = append(inputs, target{arn: "arn:" + r.partition + ":ec2:" + r.region + "::snapshot/" + *id})
		}
	}
	if l.placement != nil {
		inputs = append(inputs, l.placement.target())
	}
	if l.reservation != nil {
		inputs = append(inputs, l.reservation.target())
	}
	for _, t := range inputs {
		t.keys = keys
		if err := r.authorizeAction("ec2:"+action, t); err != nil {
			return err
		}
	}
	instanceKeys := merged(keys, map[string]string{
		"ec2:InstanceType": l.Name, "ec2:AvailabilityZone": l.zone.name, "ec2:InstanceMarketType": string(l.market),
		"ec2:Tenancy": string(l.tenancy()), "ec2:MetadataHttpTokens": string(cmp.Or(orZero(l.data.MetadataOptions).HttpTokens, "optional")),
	})
	err := cmp.Or(
		r.authorizeNew(action, instanceKind.name, l.tags[instanceKind.name], instanceKeys),
		r.authorizeNew(action, volumeKind.name, l.tags[volumeKind.name], keys),
		r.authorizeNew(action, interfaceKind.name, l.tags[interfaceKind.name], keys),
	)
	// EC2 evaluates the spot request only when it is tagged.
	if tags := l.tags[spotRequestKind]; err == nil && l.market == spot && len(tags) > 0 {
		err = r.authorizeNew(action, spotRequestKind, tags, nil)
	}
	if err == nil && l.profile != nil && l.profile.role != nil {
		err = r.authorizePassRole(l.profile.role, ec2Service)
	}
	return err
}

func (l *launch) tenancy() types.Tenancy {
	return cmp.Or(orZero(l.data.Placement).Tenancy, types.TenancyDefault)
}

func (r *request) runInstances(in *ec2.RunInstancesInput) (any, error) {
	l, err := r.launchOf(in)
	if err != nil {
		return nil, err
	}
	least, most := int(aws.ToInt32(in.MinCount)), int(aws.ToInt32(in.MaxCount))
	if least < 1 || most < least {
		return nil, r.invalid("MinCount must be at least 1, and MaxCount at least MinCount.")
	}
	if err := cmp.Or(r.authorizeRun(&l), endDryRun(in.DryRun)); err != nil {
		return nil, err
	}
	return r.once(in.ClientToken, in, func() (any, error) {
		defer r.spendLaunchFailures()
		room, shortage := r.roomFor(&l)
		if room < least {
			return nil, shortage
		}
		out := &ec2.RunInstancesOutput{ReservationId: new(r.newID("r")), OwnerId: &r.account}
		for range min(room, most) {
			out.Instances = append(out.Instances, r.describeInstance(r.start(&l, *out.ReservationId)))
		}
		return out, nil
	})
}

// launchOf lays a call's parameters over those of its template, and resolves them.
func (r *request) launchOf(in *ec2.RunInstancesInput) (launch, error) {
	if in.SubnetId != nil && len(in.NetworkInterfaces) > 0 {
		return launch{}, badRequest("InvalidParameterCombination", "Network interfaces and an instance-level subnet ID may not be specified on the same request")
	}
	tags, err := r.checkData(*wire.Convert[launchData](in))
	l := launch{tags: tags}
	if t := in.LaunchTemplate; t != nil && err == nil {
		l, err = r.fromTemplate(t.LaunchTemplateId, t.LaunchTemplateName, t.Version, tags)
	}
	if err != nil {
		return l, err
	}
	l.data, l.subnetID, l.clientToken = wire.Overlay(l.data, in), aws.ToString(in.SubnetId), aws.ToString(in.ClientToken)
	l.market = cmp.Or(orZero(l.data.InstanceMarketOptions).MarketType, onDemand)
	err = r.resolve(&l)
	return l, err
}
