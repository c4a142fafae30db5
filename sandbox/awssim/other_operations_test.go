package awssim_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/sandbox/awssim"
)

// These tests make the calls that only users' own configurations and tools make. test/judges needs each operation to be called.

// send makes a call whose input is the members of a YAML flow mapping. The output's JSON must hold each wanted text,
// and lack each that starts with "!".
func send[In, Out, Options any](t *testing.T, method func(context.Context, *In, ...func(*Options)) (*Out, error), members string, wanted ...string) *Out {
	t.Helper()
	input := new(In)
	check(t, json.Unmarshal(call(yaml.YAMLToJSON([]byte("{"+members+"}"))).ok(t), input))
	output := call(method(t.Context(), input)).ok(t)
	for _, want := range wanted {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(asJSON(t, output), text) == absent {
			t.Errorf("want %s in %s", want, asJSON(t, output))
		}
	}
	return output
}

func TestOtherEC2Operations(t *testing.T) {
	a := start(t, awssim.Config{})
	c, subnet := a.ec2, "SubnetId: "+a.subnets()[0]
	send(t, c.DescribeRegions, "", "us-east-1")
	send(t, c.DescribeAvailabilityZones, "", "us-east-1a")

	vpc := "VpcId: " + *send(t, c.CreateVpc, "CidrBlock: 10.9.0.0/16, TagSpecifications: [{ResourceType: vpc, Tags: [{Key: k, Value: spare}]}]").Vpc.VpcId
	send(t, c.DescribeTags, "", "spare")
	send(t, c.ModifyVpcAttribute, vpc+", EnableDnsHostnames: {Value: true}")
	send(t, c.DescribeVpcAttribute, vpc+", Attribute: enableDnsHostnames", `"EnableDnsHostnames":{"Value":true}`)
	send(t, c.DeleteSecurityGroup, "GroupId: "+*send(t, c.CreateSecurityGroup, vpc+", GroupName: g, Description: d").GroupId)
	send(t, c.DeleteVpc, vpc)
	send(t, c.DescribeVpcs, "", "!10.9.0.0")
	send(t, c.CreateNetworkInterface, subnet, `"Status":"available"`)

	send(t, c.CreatePlacementGroup, "GroupName: apart, Strategy: spread")
	send(t, c.DeletePlacementGroup, "GroupName: apart")
	send(t, c.DescribePlacementGroups, "", "!apart")
	reservation := send(t, c.CreateCapacityReservation, "InstanceType: m5.large, InstanceCount: 1, InstancePlatform: Linux/UNIX, AvailabilityZone: us-east-1b")
	send(t, c.CancelCapacityReservation, "CapacityReservationId: "+*reservation.CapacityReservation.CapacityReservationId)
	send(t, c.DescribeCapacityReservations, "", "cancelled")
	send(t, c.DeregisterImage, "ImageId: "+*send(t, c.RegisterImage, "Name: own-image").ImageId)
	send(t, c.DescribeImages, "Owners: [self]", "!own-image")
	send(t, c.CreateLaunchTemplate, "LaunchTemplateName: own, LaunchTemplateData: {InstanceType: m5.large}")
	send(t, c.CreateLaunchTemplateVersion, "LaunchTemplateName: own, LaunchTemplateData: {InstanceType: c5.large}", `"VersionNumber":2`)

	id := *send(t, c.RunInstances, subnet+", ImageId: "+*a.parameter(recommendedImage).ok(t).Parameter.Value+", InstanceType: m5.large, "+
		"MinCount: 1, MaxCount: 1, UserData: aGk=, BlockDeviceMappings: [{DeviceName: /dev/xvdb, Ebs: {VolumeSize: 7, DeleteOnTermination: false}}]").Instances[0].InstanceId
	send(t, c.DescribeInstanceAttribute, "Attribute: userData, InstanceId: "+id, "aGk=")
	send(t, c.ModifyInstanceAttribute, "DisableApiTermination: {Value: false}, InstanceId: "+id)
	send(t, c.StopInstances, "InstanceIds: ["+id+"]", `"Name":"stop`)
	send(t, c.TerminateInstances, "InstanceIds: ["+id+"]")
	send(t, c.DeleteVolume, "VolumeId: "+*send(t, c.DescribeVolumes, "Filters: [{Name: status, Values: [available]}]", `"Size":7`).Volumes[0].VolumeId)
}

func TestOtherEKSOperations(t *testing.T) {
	a := start(t, awssim.Config{})
	c, role, in := a.eks, *a.profile("nodes"), "ClusterName: "+clusterName+", "
	send(t, c.ListTagsForResource, "ResourceArn: '"+*send(t, c.DescribeCluster, "Name: "+clusterName).Cluster.Arn+"'")
	send(t, c.CreateNodegroup, in+"NodegroupName: own, NodeRole: '"+role+"', Subnets: ["+a.subnets()[0]+"]")
	send(t, c.DescribeNodegroup, in+"NodegroupName: own", role)
	send(t, c.DeleteNodegroup, in+"NodegroupName: own", "DELETING")
	send(t, c.CreateFargateProfile, in+"FargateProfileName: own, PodExecutionRoleArn: '"+role+"'")
	send(t, c.ListFargateProfiles, in, `"own"`)
	send(t, c.DeleteFargateProfile, in+"FargateProfileName: own", "DELETING")
	send(t, c.DeleteAddon, in+"AddonName: eks-pod-identity-agent")
	send(t, c.ListAddons, in, "!eks-pod-identity-agent")

	entry := in + "PrincipalArn: '" + *a.role("viewer", trusting("ec2.amazonaws.com"), "") + "', "
	const policy = "PolicyArn: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy', "
	send(t, c.CreateAccessEntry, entry)
	send(t, c.UpdateAccessEntry, entry+"KubernetesGroups: [readers]", "readers")
	send(t, c.AssociateAccessPolicy, entry+policy+"AccessScope: {Type: cluster}")
	send(t, c.ListAssociatedAccessPolicies, entry, "ViewPolicy")
	send(t, c.DisassociateAccessPolicy, entry+policy)
	send(t, c.ListAssociatedAccessPolicies, entry, "!ViewPolicy")
}

const twoTags, oneKey = ", Tags: [{Key: kept, Value: a}, {Key: removed, Value: b}]", ", TagKeys: [removed]"

func TestOtherIAMOperations(t *testing.T) {
	a := start(t, awssim.Config{})
	c, text := a.iam, fmt.Sprintf(", PolicyDocument: %q", *document(`{"Effect": "Allow", "Action": "ec2:Describe*", "Resource": "*"}`))
	a.profile("own")
	send(t, c.UpdateRoleDescription, "RoleName: own, Description: changed")
	send(t, c.ListRoles, "", "changed")
	send(t, c.TagRole, "RoleName: own"+twoTags)
	send(t, c.ListRoleTags, "RoleName: own", "kept")
	send(t, c.TagInstanceProfile, "InstanceProfileName: own"+twoTags)
	send(t, c.UntagInstanceProfile, "InstanceProfileName: own"+oneKey)
	send(t, c.ListInstanceProfileTags, "InstanceProfileName: own", "kept", "!removed")

	policy := "PolicyArn: '" + *send(t, c.CreatePolicy, "PolicyName: own"+text+twoTags).Policy.Arn + "'"
	send(t, c.UntagPolicy, policy+oneKey)
	send(t, c.ListPolicyTags, policy, "kept", "!removed")
	send(t, c.CreatePolicyVersion, policy+text)
	send(t, c.SetDefaultPolicyVersion, policy+", VersionId: v2")
	send(t, c.GetPolicy, policy, `"DefaultVersionId":"v2"`)
	send(t, c.AttachRolePolicy, policy+", RoleName: own")
	send(t, c.ListEntitiesForPolicy, policy, `"RoleName":"own"`)
	provider := send(t, c.CreateOpenIDConnectProvider, "Url: 'https://issuer.example', ClientIDList: [own]"+twoTags)
	send(t, c.DeleteOpenIDConnectProvider, "OpenIDConnectProviderArn: '"+*provider.OpenIDConnectProviderArn+"'")
}

func TestOtherQueueAndEventOperations(t *testing.T) {
	a := start(t, awssim.Config{})
	queues, events := sqs.NewFromConfig(a.Config), eventbridge.NewFromConfig(a.Config)
	queue := "QueueUrl: '" + *send(t, queues.CreateQueue, "QueueName: own, Tags: {kept: a, removed: b}").QueueUrl + "'"
	send(t, queues.ListQueues, "", "/own")
	send(t, queues.UntagQueue, queue+oneKey)
	send(t, queues.ListQueueTags, queue, "kept", "!removed")
	send(t, queues.SendMessage, queue+", MessageBody: first")
	receipt := func() string {
		return "ReceiptHandle: '" + *send(t, queues.ReceiveMessage, queue, "first").Messages[0].ReceiptHandle + "'"
	}
	send(t, queues.ChangeMessageVisibility, queue+", VisibilityTimeout: 0, "+receipt())
	send(t, queues.DeleteMessageBatch, queue+", Entries: [{Id: a, "+receipt()+"}]", `"Successful":[{"Id":"a"}]`)
	send(t, queues.SendMessage, queue+", MessageBody: second")
	send(t, queues.PurgeQueue, queue)
	send(t, queues.ReceiveMessage, queue, "!second")

	rule := "ResourceARN: '" + *send(t, events.PutRule, `Name: own, EventPattern: '{"source": ["own"]}'`+twoTags).RuleArn + "'"
	send(t, events.UntagResource, rule+oneKey)
	send(t, events.ListTagsForResource, rule, "kept", "!removed")
	send(t, events.DisableRule, "Name: own")
	send(t, events.ListRules, "", "DISABLED")
	send(t, events.EnableRule, "Name: own")
	send(t, events.ListRules, "", "ENABLED")
	target := "'arn:aws:sqs:us-east-1:" + a.Account() + ":own'"
	send(t, events.PutTargets, "Rule: own, Targets: [{Id: a, Arn: "+target+"}]")
	send(t, events.ListRuleNamesByTarget, "TargetArn: "+target, `"own"`)
	send(t, events.PutEvents, "Entries: [{Source: own, DetailType: test, Detail: '{}'}]", `"FailedEntryCount":0`)
}

func TestOtherParameterQuotaAndRepositoryOperations(t *testing.T) {
	a := start(t, awssim.Config{})
	parameters, registry := ssm.NewFromConfig(a.Config), ecr.NewFromConfig(a.Config)
	send(t, parameters.PutParameter, "Name: /own/image, Value: ami-1, Type: String")
	send(t, parameters.GetParameters, "Names: [/own/image]", "ami-1")
	send(t, parameters.GetParametersByPath, "Path: /own", "ami-1")
	send(t, parameters.DeleteParameter, "Name: /own/image")
	a.parameter("/own/image").fails(t, "ParameterNotFound")
	send(t, servicequotas.NewFromConfig(a.Config).GetServiceQuota, "ServiceCode: ec2, QuotaCode: L-1216C47A", `"Adjustable":true`)
	repository := "ResourceArn: '" + *send(t, registry.CreateRepository, "RepositoryName: own"+twoTags).Repository.RepositoryArn + "'"
	send(t, registry.UntagResource, repository+oneKey)
	send(t, registry.ListTagsForResource, repository, "kept", "!removed")
}
