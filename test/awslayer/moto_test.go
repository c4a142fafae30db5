package awslayer

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"

	ec2sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
	"joiner.dev/joiner/sandbox/moto"
)

// Moto has no access entries, Pod Identity, capacity reservations or Pricing, and misnames the spot service-linked
// role, so those are left out. The provider looks for the first two even so; awssim answers its EKS calls.
func TestAgainstMoto(t *testing.T) {
	config := moto.Start(t)
	clients, c := infra.NewClients(config), newCluster(t, "blue")
	image := seedMoto(t, clients, c.name)
	clients.EKS = eks.NewFromConfig(awssimtest.Start(t, awssim.Config{Account: "123456789012"}, awssim.Cluster{Name: c.name}).Config)
	for _, step := range []struct {
		name string
		run  func(*testing.T, *infra.Clients, *cluster)
	}{
		{"create", func(t *testing.T, _ *infra.Clients, _ *cluster) { c.apply(clients); wantNoDrift(t, clients, c) }},
		{"update", updateInPlace},
		{"repair", repairOutsideEdits},
		{"resolve", func(*testing.T, *infra.Clients, *cluster) {
			c.startController(config, ec2.Options{IsolatedVPC: true}, "amiFamily: AL2023, amiSelectorTerms: [{id: "+image+"}]")
		}},
		{"launch", launchAndTerminate},
		{"interruption", receiveOnlyInterruptions},
		{"destroy", destroyEverything},
	} {
		if !t.Run(step.name, func(t *testing.T) { c.t = t; step.run(t, clients, c) }) {
			return
		}
	}
}

// seedMoto makes the cluster, tags a network for it, and returns the id of an image.
func seedMoto(t *testing.T, clients *infra.Clients, name string) string {
	ctx := t.Context()
	subnets, err := clients.EC2.DescribeSubnets(ctx, nil)
	check(t, err)
	ids := []string{*subnets.Subnets[0].SubnetId, *subnets.Subnets[1].SubnetId}
	group, err := clients.EC2.CreateSecurityGroup(ctx, &ec2sdk.CreateSecurityGroupInput{GroupName: &name, Description: &name, VpcId: subnets.Subnets[0].VpcId})
	check(t, err)
	check(t, errorOf(clients.EC2.CreateTags(ctx, &ec2sdk.CreateTagsInput{
		Resources: append(slices.Clone(ids), *group.GroupId), Tags: []ec2types.Tag{{Key: new("karpenter.sh/discovery"), Value: &name}},
	})))
	check(t, errorOf(clients.EKS.CreateCluster(ctx, &eks.CreateClusterInput{
		Name: &name, Version: new("1.34"), RoleArn: new("arn:aws:iam::123456789012:role/cluster"), ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: ids},
	})))
	images, err := clients.EC2.DescribeImages(ctx, &ec2sdk.DescribeImagesInput{Filters: []ec2types.Filter{
		{Name: new("name"), Values: []string{"al2023-ami-*"}}, {Name: new("architecture"), Values: []string{"x86_64"}},
	}})
	check(t, err)
	return *images.Images[0].ImageId
}

func statusOf(t *testing.T, clients *infra.Clients, resource infra.Resource) infra.Status {
	t.Helper()
	status, err := clients.Refresh(t.Context(), resource, false)
	check(t, err)
	return status
}

func wantNoDrift(t *testing.T, clients *infra.Clients, c *cluster) {
	t.Helper()
	for _, resource := range c.resources() {
		if status := statusOf(t, clients, resource); !status.Exists || len(status.Drift) > 0 {
			t.Errorf("%s: exists %t, drift %q", resource.Base().Name, status.Exists, status.Drift)
		}
	}
}

func updateInPlace(t *testing.T, clients *infra.Clients, c *cluster) {
	for _, resource := range c.resources() {
		resource.Base().FormerTags, resource.Base().Tags = resource.Base().Tags, map[string]string{"owner": "sre"}
	}
	c.nodeRole.SSMPolicy, c.nodeRole.Description = true, "Nodes"
	c.controllerRole.Access.SSMParameterARNs = []string{"arn:aws:ssm:us-east-1:123456789012:parameter/images/*"}
	c.apply(clients)
	wantNoDrift(t, clients, c)
	if !c.nodeRole.SSMPolicy || c.nodeRole.Description != "Nodes" || c.queue.Tags["owner"] != "sre" || len(c.controllerRole.Access.SSMParameterARNs) != 1 {
		t.Errorf("a refresh read back other settings: %+v %+v %+v", c.nodeRole, c.queue, c.controllerRole)
	}
}

func repairOutsideEdits(t *testing.T, clients *infra.Clients, c *cluster) {
	ctx, queue := t.Context(), statusOf(t, clients, c.queue)
	check(t, errorOf(clients.IAM.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{
		RoleName: &c.nodeRole.Name, PolicyArn: new("arn:aws:iam::aws:policy/AmazonEKSWorkerNodePolicy"),
	})))
	check(t, errorOf(clients.EventBridge.DisableRule(ctx, &eventbridge.DisableRuleInput{Name: new(infra.NameInARN(queue.RuleARNs[0]))})))
	for _, copied := range []infra.Resource{new(*c.nodeRole), new(*c.queue)} {
		if len(statusOf(t, clients, copied).Drift) == 0 {
			t.Errorf("the edit of %s was not noticed", copied.Base().Name)
		}
	}
	c.apply(clients)
	wantNoDrift(t, clients, c)
}

func launchAndTerminate(t *testing.T, clients *infra.Clients, c *cluster) {
	ctx := t.Context()
	for _, capacityType := range []string{"on-demand", "spot"} {
		claim, launched := c.launch(capacityType)
		live, err := c.cloud.Instances.Get(ctx, launched.ID)
		check(t, err)
		if live.Type != "m5.large" || launched.CapacityType != capacityType || live.Tags["karpenter.sh/nodeclaim"] != claim.Name || live.Tags["cost-center"] != "web" {
			t.Errorf("launched %+v for a claim of %s m5.large, and read back %+v", launched, capacityType, live)
		}
		attribute, err := clients.EC2.DescribeInstanceAttribute(ctx, &ec2sdk.DescribeInstanceAttributeInput{InstanceId: &live.ID, Attribute: "userData"})
		check(t, err)
		userData, err := base64.StdEncoding.DecodeString(*attribute.UserData.Value)
		check(t, err)
		if !strings.Contains(string(userData), "NodeConfig") {
			t.Errorf("the user data has no NodeConfig:\n%s", userData)
		}
	}
	instances, err := c.cloud.Instances.List(ctx)
	check(t, err)
	if len(instances) != 2 {
		t.Fatalf("listed %d instances, want 2", len(instances))
	}
	check(t, errorOf(c.cloud.InstanceStatus.StatusChecks(ctx)))
	check(t, c.cloud.Instances.Terminate(ctx, instances[0].ID))
	if err := c.cloud.Instances.Terminate(ctx, instances[0].ID); !ec2.IsNotFound(err) {
		t.Errorf("terminating again: got %v, want not found", err)
	}
}

func receiveOnlyInterruptions(t *testing.T, clients *infra.Clients, c *cluster) {
	const warning = "EC2 Spot Instance Interruption Warning"
	for _, detailType := range []string{"EBS Volume Notification", warning} {
		check(t, errorOf(clients.EventBridge.PutEvents(t.Context(), &eventbridge.PutEventsInput{Entries: []eventtypes.PutEventsRequestEntry{{
			Source: new("aws.ec2"), DetailType: &detailType, Detail: new(`{"instance-id": "i-0123456789abcdef0", "instance-action": "terminate"}`),
		}}})))
	}
	messages, err := c.cloud.Queue.ReceiveMessages(t.Context())
	check(t, err)
	if len(messages) != 1 || !strings.Contains(messages[0].Body, warning) {
		t.Fatalf("got %+v, want only the spot warning", messages)
	}
	check(t, c.cloud.Queue.DeleteMessage(t.Context(), messages[0]))
}

func destroyEverything(t *testing.T, clients *infra.Clients, c *cluster) {
	ctx := t.Context()
	swept, err := clients.Sweep(ctx, infra.Scope{Cluster: c.name})
	check(t, err)
	if len(swept.Instances) != 1 || len(swept.LaunchTemplates) == 0 {
		t.Errorf("swept %+v, want the one running instance and the templates", swept)
	}
	for _, resource := range slices.Backward(c.resources()) {
		check(t, errorOf(clients.Delete(ctx, resource)))
	}
	roles, rolesErr := clients.IAM.ListRoles(ctx, nil)
	profiles, profilesErr := clients.IAM.ListInstanceProfiles(ctx, nil)
	policies, policiesErr := clients.IAM.ListPolicies(ctx, &iam.ListPoliciesInput{Scope: "Local"})
	queues, queuesErr := clients.SQS.ListQueues(ctx, &sqs.ListQueuesInput{})
	rules, rulesErr := clients.EventBridge.ListRules(ctx, nil)
	templates, templatesErr := clients.EC2.DescribeLaunchTemplates(ctx, nil)
	check(t, errors.Join(rolesErr, profilesErr, policiesErr, queuesErr, rulesErr, templatesErr))
	for kind, count := range map[string]int{
		"roles": len(roles.Roles), "profiles": len(profiles.InstanceProfiles), "policies": len(policies.Policies),
		"queues": len(queues.QueueUrls), "rules": len(rules.Rules), "launch templates": len(templates.LaunchTemplates),
	} {
		if count > 0 {
			t.Errorf("%d %s are left", count, kind)
		}
	}
}
