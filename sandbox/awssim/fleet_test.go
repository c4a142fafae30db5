package awssim_test

import (
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/sandbox/awssim"
)

const recommendedImage = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id"

type templateData = types.RequestLaunchTemplateData

func filter(name string, values ...string) []types.Filter {
	return []types.Filter{{Name: &name, Values: values}}
}

// subnets are in the order of their zones.
func (a account) subnets() []string {
	var ids []string
	for _, zone := range []string{"*a", "*b", "*c"} {
		found := call(a.ec2.DescribeSubnets(a.t.Context(), &ec2.DescribeSubnetsInput{Filters: filter("availability-zone", zone)})).ok(a.t)
		ids = append(ids, *found.Subnets[0].SubnetId)
	}
	return ids
}

func (a account) parameter(name string) outcome[*ssm.GetParameterOutput] {
	return call(ssm.NewFromConfig(a.Config).GetParameter(a.t.Context(), &ssm.GetParameterInput{Name: &name}))
}

// fleet stores a template, and asks for instances of any of the types in the first zone.
func (a account) fleet(data templateData, capacityType types.DefaultTargetCapacityType, count int32, instanceTypes ...types.InstanceType) *ec2.CreateFleetInput {
	data.ImageId = a.parameter(recommendedImage).ok(a.t).Parameter.Value
	name := fmt.Sprint("template-", a.CallCounts()["ec2:CreateLaunchTemplate"])
	call(a.ec2.CreateLaunchTemplate(a.t.Context(), &ec2.CreateLaunchTemplateInput{LaunchTemplateName: &name, LaunchTemplateData: &data})).ok(a.t)
	config := types.FleetLaunchTemplateConfigRequest{
		LaunchTemplateSpecification: &types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: &name, Version: new("$Latest")},
	}
	for i, instanceType := range instanceTypes {
		config.Overrides = append(config.Overrides, types.FleetLaunchTemplateOverridesRequest{InstanceType: instanceType, SubnetId: &a.subnets()[0], Priority: new(float64(i))})
	}
	return &ec2.CreateFleetInput{
		Type: types.FleetTypeInstant, LaunchTemplateConfigs: []types.FleetLaunchTemplateConfigRequest{config},
		TargetCapacitySpecification: &types.TargetCapacitySpecificationRequest{DefaultTargetCapacityType: capacityType, TotalTargetCapacity: &count},
	}
}

func (a account) launchOne(capacityType types.DefaultTargetCapacityType) string {
	return call(a.ec2.CreateFleet(a.t.Context(), a.fleet(templateData{}, capacityType, 1, "m5.large"))).ok(a.t).Instances[0].InstanceIds[0]
}

// launches checks a fleet's errors and then its instances, written as "2 m5.large".
func launches(t *testing.T, client *ec2.Client, input *ec2.CreateFleetInput, want ...string) {
	t.Helper()
	request := *input // The SDK writes a client token into its input.
	out := call(client.CreateFleet(t.Context(), &request)).ok(t)
	var got []string
	for _, e := range out.Errors {
		got = append(got, fmt.Sprint(*e.ErrorCode, " ", e.LaunchTemplateAndOverrides.Overrides.InstanceType))
	}
	for _, group := range out.Instances {
		got = append(got, fmt.Sprint(len(group.InstanceIds), " ", group.InstanceType))
	}
	equal(t, "fleet", got, want)
}

func TestInstanceFromLaunchToTermination(t *testing.T) {
	started, stopped := make(chan awssim.Instance, 1), make(chan awssim.Instance, 1)
	a, ctx := start(t, awssim.Config{
		OnInstanceStart: func(i awssim.Instance) { started <- i }, OnInstanceStop: func(i awssim.Instance) { stopped <- i },
	}), t.Context()
	role, group := a.profile("node"), call(a.ec2.DescribeSecurityGroups(ctx, nil)).ok(t).SecurityGroups[0].GroupId
	input := a.fleet(templateData{
		UserData:            new(base64.StdEncoding.EncodeToString([]byte("#!/bin/sh"))),
		IamInstanceProfile:  &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new("node")},
		NetworkInterfaces:   []types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{{DeviceIndex: aws.Int32(0), Groups: []string{*group}}},
		BlockDeviceMappings: []types.LaunchTemplateBlockDeviceMappingRequest{{DeviceName: new("/dev/xvda"), Ebs: &types.LaunchTemplateEbsBlockDeviceRequest{VolumeSize: aws.Int32(80)}}},
	}, "on-demand", 1, "m5.large")
	input.TagSpecifications = []types.TagSpecification{{ResourceType: "instance", Tags: []types.Tag{{Key: new("note"), Value: new(`<"&">`)}}}}
	launches(t, a.ec2, input, "1 m5.large")

	i := <-started
	equal(t, "instance", []any{string(i.UserData), i.VolumesGiB, i.RoleARN, i.Image.Family, i.Zone, i.PrivateDNSName},
		[]any{"#!/bin/sh", map[string]int{"/dev/xvda": 80}, *role, "AL2023", "us-east-1a", "ip-10-0-0-4.ec2.internal"})
	described := call(a.ec2.DescribeInstances(ctx, &ec2.DescribeInstancesInput{Filters: filter("tag:note", `<"?">`)})).ok(t).Reservations[0].Instances[0]
	equal(t, "description", []string{*described.InstanceId, string(described.State.Name), *described.SecurityGroups[0].GroupId, *described.PrivateDnsName},
		[]string{i.ID, "running", *group, i.PrivateDNSName})

	if user, err := a.AuthenticateInstance(clusterName, i.ID); err == nil {
		t.Errorf("joined as %v without an access entry", user)
	}
	call(a.eks.CreateAccessEntry(ctx, &eks.CreateAccessEntryInput{ClusterName: new(clusterName), PrincipalArn: role, Type: new("EC2_LINUX")})).ok(t)
	equal(t, "node", call(a.AuthenticateInstance(clusterName, i.ID)).ok(t).Username, "system:node:"+i.PrivateDNSName)

	leaked := call(a.AddInterface(i.ID)).ok(t)
	call(a.ec2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &leaked})).fails(t, "InvalidNetworkInterface.InUse")
	call(a.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{i.ID, "i-00000000000000000"}})).fails(t, "InvalidInstanceID.NotFound")
	equal(t, "instances after a refused batch", len(a.Instances()), 1)
	call(a.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{i.ID}})).ok(t)
	equal(t, "stopped", (<-stopped).ID, i.ID)

	left := call(a.ec2.DescribeNetworkInterfaces(ctx, nil)).ok(t).NetworkInterfaces
	equal(t, "interfaces", []any{len(left), *left[0].NetworkInterfaceId, string(left[0].Status)}, []any{1, leaked, "available"})
	call(a.ec2.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: &i.SubnetID})).fails(t, "DependencyViolation")
	byID := &ec2.DescribeInstancesInput{InstanceIds: []string{i.ID}}
	equal(t, "state", call(a.ec2.DescribeInstances(ctx, byID)).ok(t).Reservations[0].Instances[0].State.Name, "terminated")
	a.Advance(time.Hour)
	call(a.ec2.DescribeInstances(ctx, byID)).fails(t, "InvalidInstanceID.NotFound")
}

func TestFleetFollowsItsStrategyAndFallsBack(t *testing.T) {
	a := start(t, awssim.Config{})
	input := a.fleet(templateData{}, "on-demand", 2, "m5.xlarge", "m5.large")
	launches(t, a.ec2, input, "2 m5.large")

	check(t, a.FailLaunches(awssim.LaunchFailure{InstanceType: "*.large", Count: 1}))
	launches(t, a.ec2, input, "InsufficientInstanceCapacity m5.large", "2 m5.xlarge")
	launches(t, a.ec2, input, "2 m5.large")

	input.OnDemandOptions = &types.OnDemandOptionsRequest{AllocationStrategy: "prioritized"}
	a.SetQuotas(awssim.Quotas{OnDemandVCPUs: 16 + 6})
	launches(t, a.ec2, input, "VcpuLimitExceeded m5.xlarge", "1 m5.xlarge", "1 m5.large")

	launches(t, a.ec2, a.fleet(templateData{}, "spot", 1, "m6g.large", "zz9.huge"), "InvalidParameterValue m6g.large", "InvalidParameterValue zz9.huge")
}

func TestLostReplyLaunchesOnce(t *testing.T) {
	a := start(t, awssim.Config{})
	input := a.fleet(templateData{}, "on-demand", 1, "m5.large")
	input.ClientToken = new("claim")
	check(t, a.Inject(awssim.Fault{Action: "ec2:CreateFleet", Kind: awssim.LoseReply, Count: 1}))
	launches(t, a.ec2, input, "1 m5.large")
	equal(t, "calls and instances", []int{a.CallCounts()["ec2:CreateFleet"], len(a.Instances())}, []int{2, 1})

	input.TargetCapacitySpecification.TotalTargetCapacity = aws.Int32(2)
	call(a.ec2.CreateFleet(t.Context(), input)).fails(t, "IdempotentParameterMismatch")
}

func TestLaunchNeedsEveryPermission(t *testing.T) {
	a := start(t, awssim.Config{})
	a.profile("node")
	input := a.fleet(templateData{IamInstanceProfile: &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new("node")}}, "spot", 1, "m5.large")
	input.TagSpecifications = []types.TagSpecification{{ResourceType: "instance", Tags: []types.Tag{{Key: new("team"), Value: new("web")}}}}
	without := func(name, action, resource string) *ec2.Client {
		a.role(name, trusting("ec2.amazonaws.com"),
			fmt.Sprintf(`{"Effect": "Allow", "Action": "*", "Resource": "*"}, {"Effect": "Deny", "Action": %q, "Resource": %q}`, action, resource))
		return ec2.NewFromConfig(a.AsRole(t, name))
	}
	for _, kind := range []string{"instance", "volume", "network-interface", "subnet", "image", "launch-template"} {
		launches(t, without(kind, "ec2:RunInstances", "arn:aws:ec2:*:*:"+kind+"/*"), input, "UnauthorizedOperation m5.large")
	}
	launches(t, without("pass", "iam:PassRole", "*"), input, "UnauthorizedOperation m5.large")
	launches(t, without("link", "iam:CreateServiceLinkedRole", "*"), input, "AuthFailure.ServiceLinkedRoleCreationNotPermitted m5.large")
	call(without("tag", "ec2:CreateTags", "*").CreateFleet(t.Context(), input)).fails(t, "UnauthorizedOperation")
	equal(t, "instances", len(a.Instances()), 0)

	allowed := without("allowed", "s3:*", "*")
	run := &ec2.RunInstancesInput{
		DryRun: new(true), MinCount: aws.Int32(1), MaxCount: aws.Int32(1), InstanceType: "m5.large", SubnetId: &a.subnets()[0],
		LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateName: new("template-0")},
	}
	call(allowed.RunInstances(t.Context(), run)).fails(t, "DryRunOperation")
	call(ec2.NewFromConfig(a.AsRole(t, "pass")).RunInstances(t.Context(), run)).fails(t, "UnauthorizedOperation")
	launches(t, allowed, input, "1 m5.large")
}

func TestEventualConsistencyAndDeathAtBoot(t *testing.T) {
	a := start(t, awssim.Config{Delays: awssim.Delays{ProfileSeconds: 3600, InstanceSeconds: 600}})
	a.profile("node")
	input := a.fleet(templateData{IamInstanceProfile: &types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new("node")}}, "on-demand", 1, "m5.large")
	launches(t, a.ec2, input, "InvalidParameterValue m5.large")
	a.Advance(time.Hour)

	check(t, a.FailBoots(awssim.BootFailure{Count: 1}))
	byID := &ec2.DescribeInstancesInput{InstanceIds: call(a.ec2.CreateFleet(t.Context(), input)).ok(t).Instances[0].InstanceIds}
	call(a.ec2.DescribeInstances(t.Context(), byID)).fails(t, "InvalidInstanceID.NotFound")
	a.Advance(10 * time.Minute)
	i := call(a.ec2.DescribeInstances(t.Context(), byID)).ok(t).Reservations[0].Instances[0]
	equal(t, "end", []string{string(i.State.Name), *i.StateReason.Code}, []string{"terminated", "Client.InvalidKMSKey.InvalidState"})
}

func targeting(id *string) templateData {
	return templateData{CapacityReservationSpecification: &types.LaunchTemplateCapacityReservationSpecificationRequest{
		CapacityReservationPreference: "capacity-reservations-only", CapacityReservationTarget: &types.CapacityReservationTarget{CapacityReservationId: id},
	}}
}

func TestReservations(t *testing.T) {
	a, ctx := start(t, awssim.Config{}), t.Context()
	capacityTypes := func() (all []string) {
		for _, i := range a.Instances() {
			all = append(all, i.CapacityType)
		}
		return all
	}
	id := call(a.ec2.CreateCapacityReservation(ctx, &ec2.CreateCapacityReservationInput{
		InstanceType: new("m5.large"), InstanceCount: aws.Int32(2), InstancePlatform: "Linux/UNIX", AvailabilityZone: new("us-east-1a"), EndDate: new(time.Now().Add(time.Hour)),
	})).ok(t).CapacityReservation.CapacityReservationId
	declining := templateData{CapacityReservationSpecification: &types.LaunchTemplateCapacityReservationSpecificationRequest{CapacityReservationPreference: "none"}}
	launches(t, a.ec2, a.fleet(declining, "on-demand", 1, "m5.large"), "1 m5.large")
	a.launchOne("on-demand")
	launches(t, a.ec2, a.fleet(targeting(id), "on-demand", 2, "m5.large"), "ReservationCapacityExceeded m5.large", "1 m5.large")
	equal(t, "while it lasts", capacityTypes(), []string{"on-demand", "reserved", "reserved"})

	offer := call(a.ec2.DescribeCapacityBlockOfferings(ctx, &ec2.DescribeCapacityBlockOfferingsInput{
		InstanceType: new("m5.large"), InstanceCount: aws.Int32(1), CapacityDurationHours: aws.Int32(2),
	})).ok(t).CapacityBlockOfferings[0]
	block := call(a.ec2.PurchaseCapacityBlock(ctx, &ec2.PurchaseCapacityBlockInput{CapacityBlockOfferingId: offer.CapacityBlockOfferingId, InstancePlatform: "Linux/UNIX"})).ok(t)
	launches(t, a.ec2, a.fleet(targeting(block.CapacityReservation.CapacityReservationId), "capacity-block", 1, "m5.large"), "1 m5.large")
	a.Advance(time.Hour)
	equal(t, "after the reservation", capacityTypes(), []string{"on-demand", "on-demand", "on-demand", "reserved"})
	a.Advance(31 * time.Minute)
	equal(t, "near the block's end", capacityTypes(), []string{"on-demand", "on-demand", "on-demand"})
}

func TestPlacementGroupsAndFullSubnets(t *testing.T) {
	a, ctx := start(t, awssim.Config{}), t.Context()
	call(a.ec2.CreatePlacementGroup(ctx, &ec2.CreatePlacementGroupInput{GroupName: new("apart"), Strategy: "spread"})).ok(t)
	spread := templateData{Placement: &types.LaunchTemplatePlacementRequest{GroupName: new("apart")}}
	launches(t, a.ec2, a.fleet(spread, "on-demand", 8, "m5.large"), "InsufficientInstanceCapacity m5.large", "7 m5.large")

	input := a.fleet(templateData{}, "on-demand", 12, "m5.large")
	input.LaunchTemplateConfigs[0].Overrides[0].SubnetId = call(a.ec2.CreateSubnet(ctx, &ec2.CreateSubnetInput{
		VpcId: call(a.ec2.DescribeVpcs(ctx, nil)).ok(t).Vpcs[0].VpcId, CidrBlock: new("10.0.128.0/28"),
	})).ok(t).Subnet.SubnetId
	launches(t, a.ec2, input, "InsufficientFreeAddressesInSubnet m5.large", "11 m5.large")
}

// The limit of 300 overrides is for the other types of fleet. Sixty types in six zones pass it.
func TestInstantFleetTakesOverThreeHundredOverrides(t *testing.T) {
	a := start(t, awssim.Config{})
	input := a.fleet(templateData{}, "on-demand", 1)
	config, subnets := &input.LaunchTemplateConfigs[0], a.subnets()
	for _, offered := range instancetype.Builtin().Types {
		for _, subnet := range subnets {
			if offered.Architecture == "x86_64" && len(config.Overrides) < 360 {
				config.Overrides = append(config.Overrides, types.FleetLaunchTemplateOverridesRequest{InstanceType: types.InstanceType(offered.Name), SubnetId: &subnet})
			}
		}
	}
	equal(t, "groups launched", len(call(a.ec2.CreateFleet(t.Context(), input)).ok(t).Instances), 1)
}
