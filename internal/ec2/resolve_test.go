package ec2_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ec2sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/sandbox/awssim"
)

func TestNetworkSelectors(t *testing.T) {
	a := start(t)
	all := a.class("")
	vpc := must(a.ec2.DescribeSubnets(a.ctx, &ec2sdk.DescribeSubnetsInput{})).Subnets[0].VpcId
	var ids []string
	for i := range 7 {
		ids = append(ids, *must(a.ec2.CreateSecurityGroup(a.ctx, &ec2sdk.CreateSecurityGroupInput{
			VpcId: vpc, GroupName: new(fmt.Sprint("extra-", i)), Description: new("extra"), TagSpecifications: tagged("security-group", "tier", fmt.Sprint("web-", i%2)),
		})).GroupId)
	}
	for terms, want := range map[string]int{
		"[{tags: {tier: '*'}}]":                                       7,
		"[{tags: {tier: '*-0'}}]":                                     4,
		"[{name: extra-1}, {id: " + ids[1] + "}, {id: sg-0a1b2c}]":    1,
		"[{name: 'extra-*'}, {tags: {karpenter.sh/discovery: test}}]": 8,
	} {
		equal(t, terms, len(a.class("securityGroupSelectorTerms: "+terms).Status.SecurityGroups), want)
	}
	_, err := a.cloud.SecurityGroups.Resolve(a.ctx, classOf("securityGroupSelectorTerms: [{tags: {tier: '*', karpenter.sh/discovery: test}}]"))
	a.expectError(err, ec2.NotFound, "SecurityGroupsNotFound", `"tier":"*"`)
	_, err = a.cloud.Subnets.Resolve(a.ctx, classOf("subnetSelectorTerms: [{id: subnet-0a1b2c}]"))
	a.expectError(err, ec2.NotFound, "SubnetsNotFound", "subnet-0a1b2c")

	one := a.class("subnetSelectorTerms: [{id: " + all.Status.Subnets[0].ID + "}]")
	for _, offering := range must(a.cloud.Offerings.InstanceTypes(a.ctx, one))[0].Offerings {
		equal(t, "zone", offering.Zone, all.Status.Subnets[0].Zone)
	}
}

func TestImageSelectors(t *testing.T) {
	a := start(t)
	register := func(name string, architecture ec2types.ArchitectureValues) string {
		a.pass(time.Minute)
		return *must(a.ec2.RegisterImage(a.ctx, &ec2sdk.RegisterImageInput{
			Name: &name, Architecture: architecture, RootDeviceName: new("/dev/xvda"), VirtualizationType: new("hvm"), TagSpecifications: tagged("image", "golden", "yes"),
		})).ImageId
	}
	old, arm, newest := register("mine-3", "x86_64"), register("mine-2", "arm64"), register("mine-1", "x86_64")
	register("mine-0", "i386")
	for name, value := range map[string]string{"/images/pinned": old, "/images/junk": "not an image"} {
		must(ssm.NewFromConfig(a.Config).PutParameter(a.ctx, &ssm.PutParameterInput{Name: &name, Value: &value, Type: "String"}))
	}
	expect := func(terms string, want ...string) {
		t.Helper()
		var got []string
		for _, image := range must(a.cloud.Images.Resolve(a.ctx, classOf("amiSelectorTerms: "+terms))) {
			got = append(got, image.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s selects %v, want %v", terms, got, want)
		}
	}
	expect("[{name: 'mine-*'}]", newest, arm)
	expect("[{tags: {golden: 'yes'}, owner: self}]", newest, arm)
	expect("[{ssmParameter: /images/pinned}, {ssmParameter: /images/junk}, {ssmParameter: /images/absent}]", old)
	must(a.ec2.EnableImageDeprecation(a.ctx, &ec2sdk.EnableImageDeprecationInput{ImageId: &newest, DeprecateAt: new(a.clock.Now().Add(time.Hour))}))
	a.pass(2 * time.Hour)
	expect("[{name: 'mine-*'}]", arm, old)
	expect("[{id: "+newest+"}]", newest)

	class := a.class("{amiFamily: AL2023, amiSelectorTerms: [{id: " + arm + "}]}")
	a.expectAvailable(class, true, "m6g.large a on-demand")
	a.expectAvailable(class, false, "m5.large a on-demand")

	for terms, want := range map[string]ec2.Error{
		"[{name: 'mine-*', owner: amazon}]": {Kind: ec2.NotFound, Reason: "AMINotFound"},
		"[{alias: al2023@v20240807}]":       {Kind: ec2.NotFound, Reason: "AMINotFound"},
		"[{alias: al2@latest}]":             {Kind: ec2.Configuration, Reason: "UnsupportedAlias"},
		"[{alias: windows2025@latest}]":     {Kind: ec2.Configuration, Reason: "UnsupportedAlias"},
	} {
		_, err := a.cloud.Images.Resolve(a.ctx, classOf("amiSelectorTerms: "+terms))
		a.expectError(err, want.Kind, want.Reason, "")
	}
	pinned := &classOf("amiSelectorTerms: [{alias: al2023@v20251103}]").Spec
	equal(t, "images of a pin on 1.34", len(must(ec2.ResolveImages(a.ctx, a.Config, pinned, "v1.34.3-eks-1"))), 5)
	equal(t, "images of it on 1.35", len(must(ec2.ResolveImages(a.ctx, a.Config, pinned, "1.35"))), 0)
}

func TestLatestAliasFollowsReleases(t *testing.T) {
	a := start(t)
	current := func() string {
		id, _ := instancetype.ImageFor(a.class(""), map[string]string{corev1.LabelArchStable: "amd64"})
		return id
	}
	first := current()
	a.ReleaseImages()
	equal(t, "at once", current(), first)
	a.clock.Step(5 * time.Minute)
	equal(t, "has moved after five minutes", current() != first, true)
}

func TestManagedProfiles(t *testing.T) {
	a := start(t)
	profiles := func() int {
		return len(must(a.iam.ListInstanceProfiles(a.ctx, &iam.ListInstanceProfilesInput{PathPrefix: new("/karpenter/us-east-1/test/class-uid/")})).InstanceProfiles)
	}
	check(a.Inject(awssim.Fault{Action: "iam:AddRoleToInstanceProfile", Kind: awssim.Deny}))
	for range 3 {
		a.restart()
		_, err := a.cloud.InstanceProfiles.Resolve(a.ctx, classOf("role: nodes"))
		a.expectError(err, ec2.Configuration, "Unauthorized", "iam:AddRoleToInstanceProfile")
	}
	a.ClearFaults()
	class := a.class("role: nodes")
	equal(t, "profiles after retries", profiles(), 1)
	first := class.Status.InstanceProfile

	a.SetDelays(awssim.Delays{ProfileSeconds: 600})
	class.Spec.Role = "other-nodes"
	class.Status.InstanceProfile = must(a.cloud.InstanceProfiles.Resolve(a.ctx, class))
	claim := claimFor("m5.large", onDemand)
	_, err := a.launch(claim, class)
	a.expectError(err, ec2.Transient, "InstanceProfileNameInvalid", "")
	equal(t, "a profile that EC2 does not see yet", ec2.ScopeOf(err), model.ClassScopeIfLasting)
	a.Advance(11 * time.Minute)
	actual, _ := a.Instance(a.mustLaunch(claim, class).Instance.ID)
	equal(t, "has the new role", strings.HasSuffix(actual.RoleARN, "/other-nodes"), true)

	inUse := map[string]bool{class.Status.InstanceProfile: true}
	check(a.cloud.InstanceProfiles.GarbageCollect(a.ctx, inUse))
	equal(t, "profiles within the hour", profiles(), 2)
	a.clock.Step(2 * time.Hour)
	check(a.cloud.InstanceProfiles.GarbageCollect(a.ctx, map[string]bool{first: true, class.Status.InstanceProfile: true}))
	equal(t, "profiles while a claim has the old one", profiles(), 2)
	check(a.cloud.InstanceProfiles.GarbageCollect(a.ctx, inUse))
	equal(t, "profiles afterwards", profiles(), 1)
	check(a.cloud.InstanceProfiles.Delete(a.ctx, class, nil))
	equal(t, "profiles of a deleted class", profiles(), 0)

	class.Status.InstanceProfile = "nodes"
	check(a.cloud.InstanceProfiles.Delete(a.ctx, class, nil))
	equal(t, "the user's own profile", a.count("iam:instance-profile"), 1)
}

func TestReservations(t *testing.T) {
	a := start(t)
	a.allowSpot()
	reserve := func(instanceType, owner string) string {
		return *must(a.ec2.CreateCapacityReservation(a.ctx, &ec2sdk.CreateCapacityReservationInput{
			InstanceType: &instanceType, AvailabilityZone: new("us-east-1a"), InstanceCount: new(int32(2)), InstancePlatform: "Linux/UNIX",
			TagSpecifications: tagged("capacity-reservation", "owner", owner),
		})).CapacityReservation.CapacityReservationId
	}
	ours := reserve("m5.xlarge", "us")
	reserve("c5.large", "them")
	class := a.class("capacityReservationSelectorTerms: [{tags: {owner: us}, instanceMatchCriteria: open}, {id: cr-0123456789abcdef0}]")
	a.restart()
	equal(t, "free slots after a restart", a.offering(class, "m5.xlarge", "a", "reserved").ReservationFree, 2)

	unreserved := a.mustLaunch(claimFor("c5.large", onDemand, inZoneA), class)
	equal(t, "another team's open reservation", must(a.cloud.Instances.Get(a.ctx, unreserved.Instance.ID)).ReservationID, "")
	for range 2 {
		launched := a.mustLaunch(claimFor("m5.large,m5.xlarge"), class)
		labels := launched.Labels
		equal(t, "labels", labels[v1.LabelCapacityType]+" "+labels[v1.LabelCapacityReservationID]+" "+labels[v1.LabelCapacityReservationType], "reserved "+ours+" default")
		equal(t, "reservation", must(a.cloud.Instances.Get(a.ctx, launched.Instance.ID)).ReservationID, ours)
	}
	a.expectAvailable(class, false, "m5.xlarge a reserved")
	equal(t, "once it is full", a.mustLaunch(claimFor("m5.large,m5.xlarge"), class).Instance.CapacityType, "spot")
}

func TestBlocksAndInterruptibleReservations(t *testing.T) {
	a := start(t)
	offers := must(a.ec2.DescribeCapacityBlockOfferings(a.ctx, &ec2sdk.DescribeCapacityBlockOfferingsInput{
		InstanceType: new("p5.48xlarge"), InstanceCount: new(int32(2)), CapacityDurationHours: new(int32(24)),
	}))
	block := *must(a.ec2.PurchaseCapacityBlock(a.ctx, &ec2sdk.PurchaseCapacityBlockInput{
		CapacityBlockOfferingId: offers.CapacityBlockOfferings[0].CapacityBlockOfferingId, InstancePlatform: "Linux/UNIX",
	})).CapacityReservation.CapacityReservationId
	source := must(a.ec2.CreateCapacityReservation(a.ctx, &ec2sdk.CreateCapacityReservationInput{
		InstanceType: new("m5.large"), AvailabilityZone: new("us-east-1a"), InstanceCount: new(int32(2)), InstancePlatform: "Linux/UNIX",
	})).CapacityReservation
	must(a.ec2.CreateInterruptibleCapacityReservationAllocation(a.ctx, &ec2sdk.CreateInterruptibleCapacityReservationAllocationInput{
		CapacityReservationId: source.CapacityReservationId, InstanceCount: new(int32(1)), TagSpecifications: tagged("capacity-reservation", "lent", "yes"),
	}))
	terms := "capacityReservationSelectorTerms: [{id: " + block + "}, {tags: {lent: 'yes'}}]"
	for instanceType, want := range map[string]string{"p5.48xlarge": "capacity-block false capacity-block", "m5.large": "default true reserved-capacity"} {
		launched := a.mustLaunch(claimFor(instanceType), a.class(terms))
		target := lastRequest[ec2sdk.CreateFleetInput](a).TargetCapacitySpecification.DefaultTargetCapacityType
		equal(t, instanceType, fmt.Sprint(launched.Labels[v1.LabelCapacityReservationType], " ", launched.Labels[v1.LabelCapacityReservationInterruptible], " ", target), want)
		equal(t, "reservation", must(a.cloud.Instances.Get(a.ctx, launched.Instance.ID)).ReservationID, launched.Labels[v1.LabelCapacityReservationID])
	}
	a.pass(23 * time.Hour)
	a.expectAvailable(a.class(terms), true, "p5.48xlarge a reserved")
	a.pass(25 * time.Minute)
	a.expectAvailable(a.class(terms), false, "p5.48xlarge a reserved")
}

func TestPlacementGroups(t *testing.T) {
	a := start(t)
	create := func(name string, strategy ec2types.PlacementStrategy, partitions *int32) string {
		return *must(a.ec2.CreatePlacementGroup(a.ctx, &ec2sdk.CreatePlacementGroupInput{GroupName: &name, Strategy: strategy, PartitionCount: partitions})).PlacementGroup.GroupId
	}
	create("close", "cluster", nil)
	create("apart", "spread", nil)
	id := create("racks", "partition", new(int32(3)))
	a.expectError(a.cloud.PlacementGroups.Resolve(a.ctx, classOf("placementGroupSelector: {name: absent}")), ec2.NotFound, "PlacementGroupNotFound", `"absent"`)
	a.expectAvailable(a.class("placementGroupSelector: {name: close}"), false, "t2.micro a on-demand")

	racks := a.class("placementGroupSelector: {id: " + id + "}")
	equal(t, "partitions", strings.Join(a.cloud.Offerings.Choices(a.ctx, racks)[v1.LabelPlacementGroupPartition], ","), "1,2,3")
	launched := a.mustLaunch(claimFor("m5.large", onDemand, v1.LabelPlacementGroupPartition+"=2"), racks)
	equal(t, "labels", launched.Labels[v1.LabelPlacementGroupID]+" "+launched.Labels[v1.LabelPlacementGroupPartition], id+" 2")
	equal(t, "partition", must(a.cloud.Instances.Get(a.ctx, launched.Instance.ID)).Partition, 2)
	open := a.mustLaunch(claimFor("m5.large", onDemand), racks).Instance
	equal(t, "left to EC2", open.Partition, 0)
	equal(t, "EC2's pick", must(a.cloud.Instances.Get(a.ctx, open.ID)).Partition, 1)

	apart := a.class("placementGroupSelector: {name: apart}")
	if results := a.launchAll(claimsFor(8, "m5.large", onDemand, inZoneA), apart); !slices.Contains(results, "PlacementGroupFull") {
		t.Errorf("eight launches into seven places gave %v", results)
	}
	a.expectAvailable(apart, false, "c5.large a on-demand")
	a.expectAvailable(apart, true, "m5.large b on-demand")
	a.expectAvailable(racks, true, "m5.large a on-demand")
}

func TestAPrecisionTimeGroupTakesTheFamiliesThatSupportIt(t *testing.T) {
	m7i, _ := instancetype.Builtin().Lookup("m7i.large")
	a := start(t, func(s *setup) { s.moreTypes = []instancetype.Type{*m7i} })
	must(a.ec2.CreatePlacementGroup(a.ctx, &ec2sdk.CreatePlacementGroupInput{GroupName: new("clocks"), Strategy: "precision-time"}))
	launched, _ := a.Instance(a.mustLaunch(claimFor("m5.large,m7i.large", onDemand), a.class("placementGroupSelector: {name: clocks}")).Instance.ID)
	equal(t, "the type", launched.Type, "m7i.large")
}

func TestProfileFromBeforeKarpenter17GoesWithItsClass(t *testing.T) {
	a := start(t)
	// The number is the 64-bit FNV-1 hash of the region and the class's name.
	name := "test_15843455441266977890"
	input := &iam.CreateInstanceProfileInput{InstanceProfileName: &name}
	for key, text := range map[string]string{"kubernetes.io/cluster/test": "owned", v1.LabelNodeClass: "default", "topology.kubernetes.io/region": "us-east-1"} {
		input.Tags = append(input.Tags, iamtypes.Tag{Key: &key, Value: &text})
	}
	must(a.iam.CreateInstanceProfile(a.ctx, input))
	must(a.iam.AddRoleToInstanceProfile(a.ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: new("nodes")}))
	class := classOf("role: nodes")
	class.Status.InstanceProfile = name
	equal(t, "profile while the role stays", must(a.cloud.InstanceProfiles.Resolve(a.ctx, class)), name)

	class.Status.InstanceProfile = ""
	check(a.cloud.InstanceProfiles.Delete(a.ctx, class, map[string]bool{name: true}))
	equal(t, "profiles while a claim has it", a.count("iam:instance-profile"), 2)
	check(a.cloud.InstanceProfiles.Delete(a.ctx, class, nil))
	equal(t, "profiles afterwards", a.count("iam:instance-profile"), 1)
}
