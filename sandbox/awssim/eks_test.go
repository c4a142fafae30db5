package awssim_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/sandbox/awssim"
)

func (a account) cluster(name string) outcome[*eks.DescribeClusterOutput] {
	return call(a.eks.DescribeCluster(a.t.Context(), &eks.DescribeClusterInput{Name: &name}))
}

func (a account) moveTo(version string) outcome[*eks.UpdateClusterVersionOutput] {
	return call(a.eks.UpdateClusterVersion(a.t.Context(), &eks.UpdateClusterVersionInput{Name: new(clusterName), Version: &version}))
}

func (a account) setPolicy(to types.SupportType) outcome[*eks.UpdateClusterConfigOutput] {
	return call(a.eks.UpdateClusterConfig(a.t.Context(), &eks.UpdateClusterConfigInput{Name: new(clusterName), UpgradePolicy: &types.UpgradePolicyRequest{SupportType: to}}))
}

func TestClusterFromCreationToDeletion(t *testing.T) {
	changes := make(chan awssim.Cluster, 3)
	a, ctx := start(t, awssim.Config{
		Delays:          awssim.Delays{ClusterSeconds: 3600},
		OnClusterChange: func(c awssim.Cluster) { changes <- c },
		ControlPlane:    func(string) (string, []byte) { return "https://127.0.0.1:6443", []byte("CA") },
	}), t.Context()
	equal(t, "seeded cluster", (<-changes).Name, clusterName)
	a.cluster("new").fails(t, "ResourceNotFoundException")

	call(a.eks.CreateCluster(ctx, &eks.CreateClusterInput{
		Name: new("new"), RoleArn: a.role("cluster", trusting("eks.amazonaws.com"), ""), ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: a.subnets()},
	})).ok(t)
	equal(t, "status", a.cluster("new").ok(t).Cluster.Status, types.ClusterStatusCreating)
	a.Advance(time.Hour)
	equal(t, "active cluster", (<-changes).Name, "new")
	cluster := a.cluster("new").ok(t).Cluster
	equal(t, "connection", []string{*cluster.Endpoint, *cluster.CertificateAuthority.Data, *cluster.KubernetesNetworkConfig.ServiceIpv4Cidr},
		[]string{"https://127.0.0.1:6443", "Q0E=", "10.100.0.0/16"})
	equal(t, "mentions zonal shift", cluster.ZonalShiftConfig != nil, false)
	call(a.eks.ListAccessEntries(ctx, &eks.ListAccessEntriesInput{ClusterName: new("new")})).fails(t, "InvalidRequestException")

	call(a.eks.TagResource(ctx, &eks.TagResourceInput{ResourceArn: cluster.Arn, Tags: map[string]string{"a": "1", "b": "2"}})).ok(t)
	call(a.eks.UntagResource(ctx, &eks.UntagResourceInput{ResourceArn: cluster.Arn, TagKeys: []string{"a"}})).ok(t)
	equal(t, "tags", a.cluster("new").ok(t).Cluster.Tags, map[string]string{"b": "2"})

	call(a.eks.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: new("new")})).ok(t)
	a.Advance(time.Hour)
	equal(t, "deleted", (<-changes).Deleted, true)
	equal(t, "inventory", a.Inventory(), []awssim.Resource{{Type: "iam:role", ID: "cluster"}})
}

func TestUpgradesAndRollbacks(t *testing.T) {
	const refused = "InvalidParameterException"
	a := start(t, awssim.Config{})
	a.moveTo("1.36").fails(t, refused)
	a.moveTo("1.33").fails(t, refused)

	id := a.moveTo("1.35").ok(t).Update.Id
	update := call(a.eks.DescribeUpdate(t.Context(), &eks.DescribeUpdateInput{Name: new(clusterName), UpdateId: id})).ok(t).Update
	equal(t, "status", update.Status, types.UpdateStatusSuccessful)
	equal(t, "type", a.moveTo("1.34").ok(t).Update.Type, types.UpdateTypeVersionRollback)

	a.moveTo("1.35").ok(t)
	a.cluster(clusterName).ok(t)
	a.Advance(7 * 24 * time.Hour)
	a.moveTo("1.34").fails(t, refused)

	// An upgrade forced by the end of standard support can be undone, once extended support is chosen.
	a.setPolicy(types.SupportTypeStandard).ok(t)
	check(t, a.SetCalendar([]awssim.Support{{Version: "1.35", StandardEndsInDays: -1, ExtendedEndsInDays: 364}}))
	check(t, a.ForceUpgrade(clusterName))
	a.moveTo("1.35").fails(t, refused)
	a.setPolicy(types.SupportTypeExtended).ok(t)
	a.moveTo("1.35").ok(t)
	a.setPolicy(types.SupportTypeStandard).fails(t, refused)

	check(t, a.ForceUpgrade(clusterName))
	a.moveTo("1.35").fails(t, refused)
	equal(t, "version", *a.cluster(clusterName).ok(t).Cluster.Version, "1.36")
}

func TestCalendarIsRelativeToNow(t *testing.T) {
	a := start(t, awssim.Config{})
	versions := call(a.eks.DescribeClusterVersions(t.Context(), &eks.DescribeClusterVersionsInput{ClusterVersions: []string{"1.28", "1.30", "1.34"}})).ok(t).ClusterVersions
	equal(t, "statuses", []types.VersionStatus{versions[0].VersionStatus, versions[1].VersionStatus, versions[2].VersionStatus},
		[]types.VersionStatus{types.VersionStatusUnsupported, types.VersionStatusExtendedSupport, types.VersionStatusStandardSupport})
	equal(t, "days left", time.Until(*versions[2].EndOfStandardSupportDate).Round(24*time.Hour).Hours()/24, 300)
}

func TestClusterParts(t *testing.T) {
	a, ctx, name := start(t, awssim.Config{}), t.Context(), new("serverless")
	check(t, a.AddCluster(awssim.Cluster{Name: *name, NodeGroups: []string{}, Addons: []string{}, FargateNamespaces: []string{"kube-system"}}))
	equal(t, "node groups", call(a.eks.ListNodegroups(ctx, &eks.ListNodegroupsInput{ClusterName: name})).ok(t).Nodegroups, nil)
	profile := call(a.eks.DescribeFargateProfile(ctx, &eks.DescribeFargateProfileInput{ClusterName: name, FargateProfileName: new("kube-system")})).ok(t)
	equal(t, "namespace", *profile.FargateProfile.Selectors[0].Namespace, "kube-system")

	addon := &eks.DescribeAddonInput{ClusterName: name, AddonName: new("coredns")}
	call(a.eks.DescribeAddon(ctx, addon)).fails(t, "ResourceNotFoundException")
	call(a.eks.CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: name, AddonName: addon.AddonName})).ok(t)
	equal(t, "status", call(a.eks.DescribeAddon(ctx, addon)).ok(t).Addon.Status, types.AddonStatusActive)
	equal(t, "inventory", a.Inventory(), []awssim.Resource{{Type: "eks:addon", ID: "serverless/coredns"}})
}

func TestZonalShiftExpires(t *testing.T) {
	a := start(t, awssim.Config{})
	client, input := arczonalshift.NewFromConfig(a.Config), &arczonalshift.GetManagedResourceInput{ResourceIdentifier: a.cluster(clusterName).ok(t).Cluster.Arn}
	call(client.GetManagedResource(t.Context(), input)).fails(t, "ResourceNotFoundException")
	check(t, a.ShiftZone(awssim.ZonalShift{Cluster: clusterName, Zone: "us-east-1b", Seconds: 3600}))
	equal(t, "zone", *call(client.GetManagedResource(t.Context(), input)).ok(t).ZonalShifts[0].AwayFrom, "use1-az1")
	a.Advance(time.Hour)
	equal(t, "shifts", len(call(client.GetManagedResource(t.Context(), input)).ok(t).ZonalShifts), 0)
}
