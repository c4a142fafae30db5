package judges

import (
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/yaml"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
	"joiner.dev/joiner/sandbox/boot"
)

// nodeTaints are a pool's taint, a startup taint, and the one that holds pods off until the node is registered.
var nodeTaints = []corev1.Taint{
	{Key: "team", Value: "true", Effect: corev1.TaintEffectNoSchedule}, {Key: "example.com/starting", Effect: corev1.TaintEffectNoExecute}, v1.UnregisteredTaint(),
}

// cluster is a simulated cluster, and the controller's AWS layer for it.
type cluster struct {
	boot.Cluster
	aws   *awssimtest.AWS
	cloud *ec2.Cloud
}

// launchedNode has the user data that EC2 was given, and the size that Joiner expects of the node.
type launchedNode struct {
	cluster     boot.Cluster
	variant     classVariant
	own         ownData
	class       *awsv1.EC2NodeClass
	userData    []byte
	machine     boot.Machine
	allocatable corev1.ResourceList
}

func startCluster(t *testing.T, serviceCIDR string) *cluster {
	ctx, c := t.Context(), &cluster{Cluster: boot.Cluster{Name: "blue", ServiceCIDR: serviceCIDR}}
	server := httptest.NewTLSServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	c.Endpoint, c.CAPEM = server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.aws = awssimtest.Start(t, awssim.Config{}, awssim.Cluster{Name: c.Name, ServiceCIDR: serviceCIDR, Endpoint: c.Endpoint, CAPEM: c.CAPEM})
	admin := infra.NewClients(c.aws.Config)
	must(admin.Apply(ctx, &infra.NodeRole{Role: roleNamed(c.Name, "nodes"), InstanceProfile: true}))
	c.cloud = must(ec2.New(ctx, c.aws.Config, ec2.Options{ClusterName: c.Name, VMMemoryOverhead: instancetype.DefaultVMMemoryOverhead}))
	return c
}

func roleNamed(cluster, name string) infra.Role {
	return infra.Role{Common: infra.Common{Cluster: cluster, Name: name}, Path: "/", MaxSessionSeconds: 3600}
}

func (c *cluster) class(t *testing.T, fields, userData string) *awsv1.EC2NodeClass {
	ctx, class := t.Context(), &awsv1.EC2NodeClass{ObjectMeta: metav1.ObjectMeta{Name: "default", UID: uuid.NewUUID()}}
	check(yaml.UnmarshalStrict([]byte(fields), &class.Spec))
	spec, discovery := &class.Spec, map[string]string{"karpenter.sh/discovery": c.Name}
	spec.AMISelectorTerms, spec.InstanceProfile, spec.UserData = []awsv1.AMISelectorTerm{{Alias: "al2023@latest"}}, "nodes", &userData
	spec.SubnetSelectorTerms, spec.SecurityGroupSelectorTerms = []awsv1.SubnetSelectorTerm{{Tags: discovery}}, []awsv1.SecurityGroupSelectorTerm{{Tags: discovery}}
	class.Status = awsv1.EC2NodeClassStatus{
		AMIs: must(c.cloud.Images.Resolve(ctx, class)), Subnets: must(c.cloud.Subnets.Resolve(ctx, class)),
		SecurityGroups: must(c.cloud.SecurityGroups.Resolve(ctx, class)), InstanceProfile: spec.InstanceProfile,
	}
	return class
}

func (c *cluster) launch(t *testing.T, variant classVariant, own ownData) launchedNode {
	class, uid := c.class(t, variant.fields, own.text), uuid.NewUUID()
	claim := &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Name: "web-" + string(uid), UID: uid, Labels: map[string]string{v1.LabelNodePool: "web", "tier": "007"}}}
	claim.Spec.Taints, claim.Spec.StartupTaints = nodeTaints[:1], nodeTaints[1:2]
	claim.Spec.Requirements = []v1.Requirement{
		{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{variant.instanceType}},
		{Key: v1.LabelCapacityType, Operator: corev1.NodeSelectorOpIn, Values: []string{v1.CapacityTypeOnDemand}},
	}
	launched, err := c.cloud.Launcher.Launch(t.Context(), ec2.LaunchRequest{
		Claim: claim, Class: class, InstanceTypes: must(c.cloud.Offerings.InstanceTypes(t.Context(), class)),
		Record: func(context.Context, string) error { return nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	instance, _ := c.aws.Instance(launched.Instance.ID)
	hardware, _ := instancetype.Builtin().Lookup(variant.instanceType)
	return launchedNode{c.Cluster, variant, own, class, instance.UserData, boot.Machine{Type: hardware}, launched.Allocatable}
}

// forEachNode launches every class with every user data. Every other class is in an IPv6 cluster.
func forEachNode(t *testing.T, judge func(*testing.T, launchedNode)) {
	clusters := []*cluster{startCluster(t, "10.100.0.0/16"), startCluster(t, "fd00:ec2::/108")}
	for i, variant := range classVariants {
		for _, own := range ownVariants {
			t.Run(variant.name+"/"+own.name, func(t *testing.T) {
				t.Parallel()
				judge(t, clusters[i%2].launch(t, variant, own))
			})
		}
	}
}
