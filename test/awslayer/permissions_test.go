package awslayer

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/google/go-cmp/cmp"

	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
)

const latestImage = "amiSelectorTerms: [{alias: al2023@latest}]"

// tenant is a cluster whose controller has made one of each thing that it can make.
type tenant struct {
	*cluster
	config                                    awssdk.Config
	instance                                  *ec2.Instance
	template, volume, primaryNIC, leftoverNIC string
}

func newTenant(t *testing.T, sim *awssimtest.AWS, name string) tenant {
	ctx, admin := t.Context(), infra.NewClients(sim.Config)
	c := newCluster(t, name)
	c.apply(admin)
	own := tenant{cluster: c, config: sim.AsRole(t, c.controllerRole.Name)}
	c.startController(own.config, ec2.Options{}, latestImage)
	_, own.instance = c.launch("on-demand")

	described, err := admin.EC2.DescribeInstances(ctx, &ec2sdk.DescribeInstancesInput{InstanceIds: []string{own.instance.ID}})
	check(t, err)
	record := described.Reservations[0].Instances[0]
	own.volume, own.primaryNIC = *record.BlockDeviceMappings[0].Ebs.VolumeId, *record.NetworkInterfaces[0].NetworkInterfaceId
	live, _ := sim.Instance(own.instance.ID)
	own.template = live.Tags["aws:ec2launchtemplate:id"]
	own.leftoverNIC, err = sim.AddInterface(own.instance.ID)
	check(t, err)
	return own
}

// run tries a launch from one cluster's template, with another's tags and a third's instance profile.
func run(t *testing.T, as, template, tags, profile tenant) error {
	var list []ec2types.Tag
	for key, value := range map[string]string{"kubernetes.io/cluster/" + tags.name: "owned", "eks:eks-cluster-name": tags.name, "karpenter.sh/nodepool": "web"} {
		list = append(list, ec2types.Tag{Key: &key, Value: &value})
	}
	return errorOf(ec2sdk.NewFromConfig(as.config).RunInstances(t.Context(), &ec2sdk.RunInstancesInput{
		DryRun: new(true), MinCount: new(int32(1)), MaxCount: new(int32(1)), InstanceType: "m5.large", ImageId: &as.instance.ImageID, SubnetId: &as.instance.SubnetID,
		LaunchTemplate:     &ec2types.LaunchTemplateSpecification{LaunchTemplateId: &template.template},
		IamInstanceProfile: &ec2types.IamInstanceProfileSpecification{Name: &profile.class.Status.InstanceProfile},
		TagSpecifications: []ec2types.TagSpecification{
			{ResourceType: "instance", Tags: list}, {ResourceType: "volume", Tags: list}, {ResourceType: "network-interface", Tags: list},
		},
	}))
}

// Each call is made on the other cluster's resource, where it must be denied, and on the caller's own, where it must
// not be. One cluster's name is a prefix of the other's, which a stray wildcard would let through.
func TestControllerCannotTouchAnotherCluster(t *testing.T) {
	t.Parallel()
	sim := awssimtest.Start(t, awssim.Config{}, awssim.Cluster{Name: "blue"}, awssim.Cluster{Name: "blue-2"})
	ctx, dryRun, own, other := t.Context(), new(true), newTenant(t, sim, "blue"), newTenant(t, sim, "blue-2")
	client, note := infra.NewClients(own.config), []ec2types.Tag{{Key: new("note"), Value: new("x")}}
	tag := func(id string, tags []ec2types.Tag) error {
		return errorOf(client.EC2.CreateTags(ctx, &ec2sdk.CreateTagsInput{Resources: []string{id}, Tags: tags, DryRun: dryRun}))
	}
	attempts := []struct {
		what string
		on   func(tenant) error
	}{
		{"terminate an instance", func(x tenant) error {
			return errorOf(client.EC2.TerminateInstances(ctx, &ec2sdk.TerminateInstancesInput{InstanceIds: []string{own.instance.ID, x.instance.ID}, DryRun: dryRun}))
		}},
		{"tag an instance", func(x tenant) error { return tag(x.instance.ID, note) }},
		{"tag a volume", func(x tenant) error { return tag(x.volume, note) }},
		{"tag an interface", func(x tenant) error { return tag(x.primaryNIC, note) }},
		{"untag an instance", func(x tenant) error {
			return errorOf(client.EC2.DeleteTags(ctx, &ec2sdk.DeleteTagsInput{Resources: []string{x.instance.ID}, Tags: note, DryRun: dryRun}))
		}},
		{"delete a launch template", func(x tenant) error {
			return errorOf(client.EC2.DeleteLaunchTemplate(ctx, &ec2sdk.DeleteLaunchTemplateInput{LaunchTemplateId: &x.template, DryRun: dryRun}))
		}},
		{"delete a leftover interface", func(x tenant) error {
			return errorOf(client.EC2.DeleteNetworkInterface(ctx, &ec2sdk.DeleteNetworkInterfaceInput{NetworkInterfaceId: &x.leftoverNIC, DryRun: dryRun}))
		}},
		{"launch from a template", func(x tenant) error { return run(t, own, x, own, own) }},
		{"launch under a cluster's tags", func(x tenant) error { return run(t, own, own, x, own) }},
		{"pass a node role to an instance", func(x tenant) error { return run(t, own, own, own, x) }},
		{"empty a profile", func(x tenant) error {
			return errorOf(client.IAM.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &x.class.Status.InstanceProfile, RoleName: &x.nodeRole.Name}))
		}},
		{"pass a node role to a profile", func(x tenant) error {
			return errorOf(client.IAM.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &own.class.Status.InstanceProfile, RoleName: &x.nodeRole.Name}))
		}},
		{"claim a profile by tagging it", func(x tenant) error {
			mine, err := client.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &own.class.Status.InstanceProfile})
			check(t, err)
			tags := append(mine.InstanceProfile.Tags, iamtypes.Tag{Key: new("note"), Value: new("x")})
			return errorOf(client.IAM.TagInstanceProfile(ctx, &iam.TagInstanceProfileInput{InstanceProfileName: &x.class.Status.InstanceProfile, Tags: tags}))
		}},
		{"read a queue", func(x tenant) error {
			return errorOf(client.SQS.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: new(sim.URL + "/" + sim.Account() + "/" + x.queue.Name)}))
		}},
		{"describe a cluster", func(x tenant) error {
			return errorOf(client.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &x.name}))
		}},
	}
	for _, attempt := range attempts {
		if err := attempt.on(other); !infra.Denied(err) {
			t.Errorf("%s of the other cluster: got %v, want a denial", attempt.what, err)
		}
		if err := attempt.on(own); err != nil && !strings.Contains(err.Error(), "DryRunOperation") {
			t.Errorf("%s of its own cluster: %v", attempt.what, err)
		}
	}

	owner := func(x tenant) []ec2types.Tag {
		return []ec2types.Tag{{Key: new("kubernetes.io/cluster/" + x.name), Value: new("owned")}}
	}
	for what, err := range map[string]error{
		"claim the other's instance":     tag(other.instance.ID, owner(own)),
		"give its instance to the other": tag(own.instance.ID, owner(other)),
		"tag the other's subnet":         tag(other.instance.SubnetID, note),
	} {
		if !infra.Denied(err) {
			t.Errorf("%s: got %v, want a denial", what, err)
		}
	}
}

// grantedActions reads back the policies that IAM holds for a role.
func grantedActions(t *testing.T, client *iam.Client, role string) map[string]bool {
	attached, err := client.ListAttachedRolePolicies(t.Context(), &iam.ListAttachedRolePoliciesInput{RoleName: &role})
	check(t, err)
	granted := map[string]bool{}
	for _, policy := range attached.AttachedPolicies {
		version, err := client.GetPolicyVersion(t.Context(), &iam.GetPolicyVersionInput{PolicyArn: policy.PolicyArn, VersionId: new("v1")})
		check(t, err)
		text, err := url.PathUnescape(*version.PolicyVersion.Document)
		check(t, err)
		var document struct {
			Statement []struct{ Action json.RawMessage }
		}
		check(t, json.Unmarshal([]byte(text), &document))
		for _, statement := range document.Statement {
			for action := range strings.SplitSeq(string(statement.Action), ",") {
				granted[strings.Trim(action, "[]\" \n")] = true
			}
		}
	}
	return granted
}

func TestControllerUsesEveryActionItIsGranted(t *testing.T) {
	t.Parallel()
	sim := awssimtest.Start(t, awssim.Config{}, awssim.Cluster{Name: "blue", ZonalShift: true})
	ctx, admin, c := t.Context(), infra.NewClients(sim.Config), newCluster(t, "blue")
	key := "arn:aws:kms:us-east-1:" + sim.Account() + ":key/interruptions"
	c.queue.ManagedEncryption, c.queue.KeyARN, c.controllerRole.Access.QueueKeyARN = false, key, key
	c.controllerRole.SpotRole = true
	c.apply(admin)
	check(t, errorOf(admin.EC2.CreatePlacementGroup(ctx, &ec2sdk.CreatePlacementGroupInput{GroupName: new("apart"), Strategy: "spread"})))
	sim.ResetCalls()

	c.startController(sim.AsRole(t, c.controllerRole.Name), ec2.Options{ReservedCapacity: true, ZonalShift: true},
		latestImage+", placementGroupSelector: {name: apart}, capacityReservationSelectorTerms: [{tags: {team: web}}]")
	claim, instance := c.launch("spot")
	c.class.Spec.Tags = nil
	check(t, errorOf(c.cloud.Tagger.Sync(ctx, claim, c.class)))
	check(t, errorOf(c.cloud.InstanceStatus.StatusChecks(ctx)))

	check(t, sim.SendMessage(c.queue.Name, "{}"))
	messages, err := c.cloud.Queue.ReceiveMessages(ctx)
	check(t, err)
	check(t, c.cloud.Queue.DeleteMessage(ctx, messages[0]))

	check(t, errorOf(sim.AddInterface(instance.ID)))
	check(t, c.cloud.Instances.Terminate(ctx, instance.ID))
	check(t, c.cloud.NetworkInterfaces.GarbageCollect(ctx))
	check(t, c.cloud.LaunchTemplates.Delete(ctx, c.class))
	check(t, c.cloud.InstanceProfiles.Delete(ctx, c.class, nil))

	used := map[string]bool{}
	for _, call := range sim.Calls() {
		if strings.Contains(call.Message, "not authorized") {
			t.Errorf("denied: %s", call.Message)
		}
		for _, action := range call.Authorized {
			used[action] = true
		}
	}
	granted := grantedActions(t, admin.IAM, c.controllerRole.Name)
	if diff := cmp.Diff(slices.Sorted(maps.Keys(granted)), slices.Sorted(maps.Keys(used))); diff != "" {
		t.Errorf("the policy is not what the controller needs (-granted +used):\n%s", diff)
	}
}
