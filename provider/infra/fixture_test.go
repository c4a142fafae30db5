package infra_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/smithy-go"
	"github.com/google/go-cmp/cmp"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
)

const (
	ec2Trust   = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"ec2.amazonaws.com"},"Action":"sts:AssumeRole"}]}`
	readPolicy = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:GetObject","Resource":"*"}]}`
)

type fixture struct {
	*infra.Clients
	t       *testing.T
	sim     *awssimtest.AWS
	cluster string
}

func start(t *testing.T, config awssim.Config, clusters ...awssim.Cluster) fixture {
	t.Helper()
	if len(clusters) == 0 {
		clusters = []awssim.Cluster{{Name: "blue"}}
	}
	sim := awssimtest.Start(t, config, clusters...)
	return fixture{infra.NewClients(sim.Config), t, sim, clusters[0].Name}
}

func role(cluster, name string) infra.Role {
	return infra.Role{Common: infra.Common{Cluster: cluster, Name: name, Tags: map[string]string{"team": "platform"}}, Path: "/", MaxSessionSeconds: 3600}
}

func nodeRole(cluster string) *infra.NodeRole {
	return &infra.NodeRole{Role: role(cluster, infra.NodeRoleName(cluster)), CNIPolicy: true, SSMPolicy: true, InstanceProfile: true, AccessEntry: true, AccessEntryType: "EC2_LINUX"}
}

func controllerRole(cluster string) *infra.ControllerRole {
	return &infra.ControllerRole{
		Role:     role(cluster, infra.ControllerRoleName(cluster)),
		Access:   infra.ControllerAccess{Cluster: cluster, Queue: infra.QueueName(cluster), InstanceProfiles: true},
		Identity: infra.PodIdentity, Namespace: "kube-system", ServiceAccount: "karpenter", Association: true, SpotRole: true,
	}
}

func queue(cluster string) *infra.Queue {
	name := infra.QueueName(cluster)
	return &infra.Queue{Common: role(cluster, name).Common, RulePrefix: infra.RulePrefix(name), ManagedEncryption: true, KeyReuseSeconds: 300}
}

var kinds = map[string]func(cluster string) infra.Resource{
	"node role":       func(cluster string) infra.Resource { return nodeRole(cluster) },
	"controller role": func(cluster string) infra.Resource { return controllerRole(cluster) },
	"queue":           func(cluster string) infra.Resource { return queue(cluster) },
}

// must returns an SDK call's output. A failure panics, because a call's results cannot be passed beside t.
func must[Output any](output Output, err error) Output {
	if err != nil {
		panic(err)
	}
	return output
}

func (f fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// apply also records the id, as Terraform's state does.
func (f fixture) apply(r infra.Resource) infra.Outcome {
	f.t.Helper()
	outcome, err := f.Apply(f.t.Context(), r)
	f.check(err)
	r.Base().UniqueID = outcome.UniqueID
	return outcome
}

func (f fixture) remove(r infra.Resource) infra.Removed {
	f.t.Helper()
	removed, err := f.Delete(f.t.Context(), r)
	f.check(err)
	return removed
}

// drift changes r as a refresh does.
func (f fixture) drift(r infra.Resource) string {
	f.t.Helper()
	status, err := f.Refresh(f.t.Context(), r, false)
	f.check(err)
	return strings.Join(status.Drift, "; ")
}

func (f fixture) wantNoDrift(r infra.Resource) {
	f.t.Helper()
	if drift := f.drift(r); drift != "" {
		f.t.Fatalf("unexpected drift: %s", drift)
	}
}

func (f fixture) inventory() []awssim.Resource {
	return slices.DeleteFunc(f.sim.Inventory(), func(r awssim.Resource) bool { return r.Type == "iam:service-linked-role" })
}

func (f fixture) wantInventory(want []awssim.Resource) {
	f.t.Helper()
	if got := f.inventory(); !slices.Equal(got, want) {
		f.t.Fatalf("AWS holds other things than it should (-want +got):\n%s", cmp.Diff(want, got))
	}
}

func (f fixture) wantError(err error, phrases ...string) {
	f.t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(infra.Explain(err), phrase) {
			f.t.Fatalf("got the error %v, want one with %q", err, phrase)
		}
	}
}

func (f fixture) foreignRole(name string) string {
	return *must(f.IAM.CreateRole(f.t.Context(), &iam.CreateRoleInput{RoleName: &name, AssumeRolePolicyDocument: aws.String(ec2Trust)})).Role.Arn
}

func (f fixture) foreignPolicy(name, document string) string {
	return *must(f.IAM.CreatePolicy(f.t.Context(), &iam.CreatePolicyInput{PolicyName: &name, PolicyDocument: &document})).Policy.Arn
}

func (f fixture) attached(role string) (arns []string) {
	for _, policy := range must(f.IAM.ListAttachedRolePolicies(f.t.Context(), &iam.ListAttachedRolePoliciesInput{RoleName: &role})).AttachedPolicies {
		arns = append(arns, *policy.PolicyArn)
	}
	return arns
}

// nodeTags are those that the controller gives an instance.
func nodeTags(cluster, pool, class string) map[string]string {
	return map[string]string{
		"kubernetes.io/cluster/" + cluster: "owned", "eks:eks-cluster-name": cluster,
		"karpenter.sh/nodepool": pool, "karpenter.k8s.aws/ec2nodeclass": class,
	}
}

func ec2Tags(tags map[string]string) (list []ec2types.Tag) {
	for key, value := range tags {
		list = append(list, ec2types.Tag{Key: &key, Value: &value})
	}
	return list
}

// launch starts an instance as the controller does, from a template of its own with the same tags.
func (f fixture) launch(client *ec2.Client, template, profile string, tags map[string]string) (string, error) {
	ctx := f.t.Context()
	tagged := func(kind ec2types.ResourceType) ec2types.TagSpecification {
		return ec2types.TagSpecification{ResourceType: kind, Tags: ec2Tags(tags)}
	}
	image := must(f.SSM.GetParameter(ctx, &ssm.GetParameterInput{Name: aws.String("/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id")}))
	data := &ec2types.RequestLaunchTemplateData{ImageId: image.Parameter.Value, TagSpecifications: []ec2types.LaunchTemplateTagSpecificationRequest{
		{ResourceType: ec2types.ResourceTypeNetworkInterface, Tags: ec2Tags(tags)},
	}}
	if profile != "" {
		data.IamInstanceProfile = &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &profile}
	}
	if _, err := client.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &template, LaunchTemplateData: data, TagSpecifications: []ec2types.TagSpecification{tagged(ec2types.ResourceTypeLaunchTemplate)},
	}); err != nil {
		return "", err
	}
	fleet, err := client.CreateFleet(ctx, &ec2.CreateFleetInput{
		Type:                        ec2types.FleetTypeInstant,
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{TotalTargetCapacity: aws.Int32(1), DefaultTargetCapacityType: ec2types.DefaultTargetCapacityTypeOnDemand},
		LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
			LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: &template, Version: aws.String("$Latest")},
			Overrides: []ec2types.FleetLaunchTemplateOverridesRequest{{
				InstanceType: ec2types.InstanceTypeM5Large, SubnetId: must(f.EC2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{})).Subnets[0].SubnetId,
			}},
		}},
		TagSpecifications: []ec2types.TagSpecification{tagged(ec2types.ResourceTypeFleet), tagged(ec2types.ResourceTypeInstance), tagged(ec2types.ResourceTypeVolume)},
	})
	if err != nil {
		return "", err
	}
	if len(fleet.Instances) == 0 {
		return "", &smithy.GenericAPIError{Code: *fleet.Errors[0].ErrorCode, Message: aws.ToString(fleet.Errors[0].ErrorMessage)}
	}
	return fleet.Instances[0].InstanceIds[0], nil
}

// controllerProfile makes an instance profile as a controller in the region does.
func (f fixture) controllerProfile(client *iam.Client, name, region, cluster, class string) error {
	input := &iam.CreateInstanceProfileInput{InstanceProfileName: &name, Path: aws.String("/karpenter/" + region + "/" + cluster + "/uid/")}
	for key, value := range map[string]string{
		"kubernetes.io/cluster/" + cluster: "owned", "eks:eks-cluster-name": cluster,
		"karpenter.k8s.aws/ec2nodeclass": class, "topology.kubernetes.io/region": region,
	} {
		input.Tags = append(input.Tags, iamtypes.Tag{Key: &key, Value: &value})
	}
	_, err := client.CreateInstanceProfile(f.t.Context(), input)
	return err
}
