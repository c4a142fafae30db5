package infra_test

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/google/go-cmp/cmp"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
)

func TestSweepRemovesItsScopeAndNothingElse(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{PageSize: 2}, awssim.Cluster{Name: "blue"}, awssim.Cluster{Name: "blue_2"})
	ctx := t.Context()
	must(f.launch(f.EC2, "theirs", "", nodeTags("blue_2", "web", "default")))
	nodeGroup := must(f.launch(f.EC2, "group", "", map[string]string{"kubernetes.io/cluster/blue": "owned", "eks:eks-cluster-name": "blue"}))
	unproven := must(f.sim.AddInterface(nodeGroup))
	f.check(f.sim.TerminateInstance(nodeGroup))
	must(f.launch(f.EC2, "group-2", "", map[string]string{"kubernetes.io/cluster/blue": "owned"}))
	f.check(f.controllerProfile(f.IAM, "blue_2_1", "us-east-1", "blue_2", "default"))
	f.check(f.controllerProfile(f.IAM, "blue_west", "us-west-2", "blue", "default"))
	others := f.inventory()

	web := must(f.launch(f.EC2, "web", "", nodeTags("blue", "web", "default")))
	gpu := must(f.launch(f.EC2, "gpu", "", nodeTags("blue", "gpu", "gpu")))
	gone := must(f.launch(f.EC2, "gone", "", nodeTags("blue", "batch", "default")))
	webInterface, goneInterface := must(f.sim.AddInterface(web)), must(f.sim.AddInterface(gone))
	f.check(f.sim.TerminateInstance(gone))
	f.check(f.controllerProfile(f.IAM, "blue_default", "us-east-1", "blue", "default"))
	f.check(f.controllerProfile(f.IAM, "blue_gpu", "us-east-1", "blue", "gpu"))
	if got := must(f.Instances(ctx, infra.Scope{Cluster: "blue"})); !slices.Equal(got, slices.Sorted(slices.Values([]string{web, gpu}))) {
		t.Errorf("the cluster's instances are %v, want %s and %s", got, web, gpu)
	}

	f.sim.SetDelays(awssim.Delays{ShutdownSeconds: 0.3})
	for _, c := range []struct {
		scope infra.Scope
		want  infra.Swept
	}{
		{infra.Scope{Cluster: "blue", NodePool: "web"}, infra.Swept{Instances: []string{web}, Interfaces: []string{webInterface}}},
		{infra.Scope{Cluster: "blue", NodeClass: "gpu"}, infra.Swept{Instances: []string{gpu}, LaunchTemplates: []string{"gpu"}, InstanceProfiles: []string{"blue_gpu"}}},
		{infra.Scope{Cluster: "blue"}, infra.Swept{
			LaunchTemplates: []string{"gone", "web"}, InstanceProfiles: []string{"blue_default"}, Interfaces: []string{goneInterface}, ForeignInterfaces: []string{unproven},
		}},
		{infra.Scope{Cluster: "blue"}, infra.Swept{ForeignInterfaces: []string{unproven}}},
	} {
		got := must(f.Sweep(ctx, c.scope))
		slices.Sort(got.LaunchTemplates)
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("sweep of %+v (-want +got):\n%s", c.scope, diff)
		}
	}
	f.wantInventory(others)
}

func TestOneProtectedInstanceSparesNoOther(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	must(f.launch(f.EC2, "one", "", nodeTags("blue", "web", "default")))
	must(f.launch(f.EC2, "two", "", nodeTags("blue", "web", "default")))
	f.check(f.sim.Inject(awssim.Fault{Action: "ec2:TerminateInstances", Kind: awssim.Fail, Code: "OperationNotPermitted", Count: 2}))
	_, err := f.Sweep(t.Context(), infra.Scope{Cluster: "blue"})
	left := f.sim.Instances()
	if len(left) != 1 {
		t.Fatalf("%d instances are left, want the protected one", len(left))
	}
	f.wantError(err, left[0].ID+" has termination protection")
}

func TestTheNodeRoleOutlivesItsNodes(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	ctx, r := t.Context(), nodeRole(f.cluster)
	must(f.IAM.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: aws.String("theirs")}))
	theirs := f.inventory()
	f.apply(r)
	f.check(f.controllerProfile(f.IAM, "blue_1", "us-east-1", "blue", "default"))
	for _, profile := range []string{"blue_1", "theirs"} {
		must(f.IAM.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &profile, RoleName: &r.Name}))
	}
	id := must(f.launch(f.EC2, "web", "blue_1", nodeTags("blue", "web", "default")))

	_, err := f.Delete(ctx, r)
	f.wantError(err, "in use by running instances", id)
	f.wantNoDrift(r)

	f.check(f.sim.TerminateInstance(id))
	must(f.EC2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateName: aws.String("web")}))
	f.remove(r)
	f.wantInventory(theirs)
}

func TestASuppliedRolesAccessEntryOutlivesItsNodes(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	r := nodeRole(f.cluster)
	r.Name, r.ExistingARN, r.InstanceProfile = "workers", f.foreignRole("workers"), false
	f.apply(r)
	f.check(f.controllerProfile(f.IAM, "blue_1", "us-east-1", "blue", "default"))
	must(f.IAM.AddRoleToInstanceProfile(t.Context(), &iam.AddRoleToInstanceProfileInput{InstanceProfileName: aws.String("blue_1"), RoleName: &r.Name}))
	id := must(f.launch(f.EC2, "web", "blue_1", nodeTags("blue", "web", "default")))
	_, err := f.Delete(t.Context(), r)
	f.wantError(err, "in use by running instances", id)
}

func TestADeletedClusterLeavesNoInstance(t *testing.T) {
	t.Parallel()
	f := start(t, awssim.Config{})
	r := nodeRole(f.cluster)
	f.apply(r)
	id := must(f.launch(f.EC2, "web", r.Name, nodeTags("blue", "web", "default")))
	f.check(f.sim.RemoveCluster(f.cluster))
	if drift := f.drift(r); drift != "the cluster blue does not exist" {
		t.Errorf("the drift is %q", drift)
	}
	if swept := f.remove(r).Swept; !slices.Equal(swept.Instances, []string{id}) {
		t.Errorf("terminated %v, want %s", swept.Instances, id)
	}
	f.wantInventory(nil)
}
