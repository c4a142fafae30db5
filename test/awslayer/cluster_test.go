package awslayer

import (
	"context"
	"testing"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/provider/infra"
)

// cluster is one cluster's AWS resources, as the provider makes them, and its controller's AWS layer.
type cluster struct {
	t    *testing.T
	name string

	nodeRole       *infra.NodeRole
	controllerRole *infra.ControllerRole
	queue          *infra.Queue

	cloud *ec2.Cloud
	class *awsv1.EC2NodeClass
}

func newCluster(t *testing.T, name string) *cluster {
	common := func(resource string) infra.Common {
		return infra.Common{Cluster: name, Name: resource, Tags: map[string]string{"team": "platform"}}
	}
	role := func(resource string) infra.Role {
		return infra.Role{Common: common(resource), Path: "/", MaxSessionSeconds: 3600}
	}
	queue := infra.QueueName(name)
	return &cluster{
		t: t, name: name,
		nodeRole: &infra.NodeRole{Role: role(infra.NodeRoleName(name)), CNIPolicy: true, InstanceProfile: true, AccessEntryType: "EC2_LINUX"},
		controllerRole: &infra.ControllerRole{
			Role: role(infra.ControllerRoleName(name)), Access: infra.ControllerAccess{Cluster: name, Queue: queue, InstanceProfiles: true},
			Identity: infra.PodIdentity, Namespace: "kube-system", ServiceAccount: "karpenter",
		},
		queue: &infra.Queue{Common: common(queue), RulePrefix: infra.RulePrefix(queue), ManagedEncryption: true, KeyReuseSeconds: 300},
	}
}

func (c *cluster) resources() []infra.Resource {
	return []infra.Resource{c.nodeRole, c.queue, c.controllerRole}
}

func (c *cluster) apply(clients *infra.Clients) {
	c.t.Helper()
	for _, resource := range c.resources() {
		outcome, err := clients.Apply(c.t.Context(), resource)
		check(c.t, err)
		resource.Base().UniqueID = outcome.UniqueID
	}
}

// startController also resolves a node class, which has the cluster's node role and the given further fields.
func (c *cluster) startController(config awssdk.Config, options ec2.Options, classFields string) {
	c.t.Helper()
	ctx := c.t.Context()
	options.ClusterName, options.InterruptionQueue = c.name, c.queue.Name
	var err error
	c.cloud, err = ec2.New(ctx, config, options)
	check(c.t, err)

	c.class = &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default", UID: "class-uid"}}
	selector := "[{tags: {karpenter.sh/discovery: " + c.name + "}}]"
	check(c.t, yaml.UnmarshalStrict([]byte("{role: "+c.nodeRole.Name+", tags: {cost-center: web}, subnetSelectorTerms: "+selector+
		", securityGroupSelectorTerms: "+selector+", "+classFields+"}"), &c.class.Spec))
	check(c.t, c.cloud.PlacementGroups.Resolve(ctx, c.class))
	status := &c.class.Status
	status.AMIs, err = c.cloud.Images.Resolve(ctx, c.class)
	check(c.t, err)
	status.Subnets, err = c.cloud.Subnets.Resolve(ctx, c.class)
	check(c.t, err)
	status.SecurityGroups, err = c.cloud.SecurityGroups.Resolve(ctx, c.class)
	check(c.t, err)
	status.CapacityReservations, err = c.cloud.Reservations.Resolve(ctx, c.class)
	check(c.t, err)
	status.InstanceProfile, err = c.cloud.InstanceProfiles.Resolve(ctx, c.class)
	check(c.t, err)
	check(c.t, c.cloud.Validator.Validate(ctx, c.class))
}

// launch starts an m5.large, and tags it as the controller does once its node has registered.
func (c *cluster) launch(capacityType string) (*v1.NodeClaim, *ec2.Instance) {
	c.t.Helper()
	claim := &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "web-" + capacityType, Labels: map[string]string{v1.LabelNodePool: "web"}}}
	claim.UID = types.UID(c.name + claim.Name)
	claim.Spec.Requirements = []v1.Requirement{
		{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"m5.large"}},
		{Key: v1.LabelCapacityType, Operator: corev1.NodeSelectorOpIn, Values: []string{capacityType}},
	}
	instanceTypes, err := c.cloud.Offerings.InstanceTypes(c.t.Context(), c.class)
	check(c.t, err)
	launched, err := c.cloud.Launcher.Launch(c.t.Context(), ec2.LaunchRequest{
		Claim: claim, Class: c.class, InstanceTypes: instanceTypes, Record: func(context.Context, string) error { return nil },
	})
	check(c.t, err)
	claim.Status.ProviderID, claim.Status.NodeName = launched.Instance.ProviderID(), "node"
	claim.Annotations, err = c.cloud.Tagger.Sync(c.t.Context(), claim, c.class)
	check(c.t, err)
	return claim, launched.Instance
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }
