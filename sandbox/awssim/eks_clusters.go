package awssim

import (
	"cmp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/sandbox/awssim/internal/wire"
)

func (c *cluster) describe() *types.Cluster {
	network := &types.KubernetesNetworkConfigResponse{IpFamily: types.IpFamilyIpv4, ServiceIpv4Cidr: &c.ServiceCIDR}
	if strings.Contains(c.ServiceCIDR, ":") {
		network = &types.KubernetesNetworkConfigResponse{IpFamily: types.IpFamilyIpv6, ServiceIpv6Cidr: &c.ServiceCIDR}
	}
	description := &types.Cluster{
		Name: &c.Name, Arn: &c.arn, CreatedAt: &c.created, Version: new(c.Version), Status: c.status, RoleArn: &c.roleARN,
		PlatformVersion: new("eks.1"), Tags: c.tags, ResourcesVpcConfig: c.network, KubernetesNetworkConfig: network, Logging: c.logging,
		AccessConfig:         &types.AccessConfigResponse{AuthenticationMode: types.AuthenticationMode(c.AuthenticationMode)},
		UpgradePolicy:        &types.UpgradePolicyResponse{SupportType: types.SupportType(c.SupportType)},
		CertificateAuthority: &types.Certificate{},
		KubeSchedulerConfig:  c.describeScheduler(),
	}
	if c.ZonalShift || c.shiftConfigured {
		description.ZonalShiftConfig = &types.ZonalShiftConfigResponse{Enabled: new(c.ZonalShift)}
	}
	if c.status != types.ClusterStatusCreating {
		description.Endpoint = &c.Endpoint
		description.CertificateAuthority = c.describeBundle()
		description.Identity = &types.Identity{Oidc: &types.OIDC{Issuer: &c.Issuer}}
	}
	return description
}

func eksNotFound(format string, arguments ...any) error {
	return notFound("ResourceNotFoundException", format, arguments...)
}

func (r *request) findCluster(name *string) (*cluster, error) {
	c := r.clusters[aws.ToString(name)]
	if c == nil {
		return nil, cmp.Or(r.authorize(target{arn: r.arn("eks", "cluster/"+aws.ToString(name))}),
			eksNotFound("No cluster found for name: %s.", aws.ToString(name)))
	}
	return c, nil
}

func (r *request) useCluster(name *string) (*cluster, error) {
	c, err := r.findCluster(name)
	if err != nil {
		return nil, err
	}
	return c, r.authorize(c.target())
}

// createIn authorizes making something in a cluster, and checks its tags.
func (r *request) createIn(name *string, tags map[string]string) (*cluster, error) {
	c, err := r.findCluster(name)
	if err != nil {
		return nil, err
	}
	_, tagErr := r.withTags(nil, tags)
	if err := cmp.Or(r.authorizeCreate(target{arn: c.arn, resourceTags: c.tags, requestTags: tags}, "eks:TagResource"), tagErr); err != nil {
		return nil, err
	}
	if c.status == types.ClusterStatusCreating || c.status == types.ClusterStatusDeleting {
		return nil, badRequest("InvalidRequestException", "Cluster %s is in status %s.", c.Name, c.status)
	}
	return c, nil
}

func (r *request) createCluster(in *eks.CreateClusterInput) (any, error) {
	if err := r.authorizeCreate(target{arn: "*", requestTags: in.Tags}, "eks:TagResource"); err != nil {
		return nil, err
	}
	return r.once(in.ClientRequestToken, in, func() (any, error) {
		c, err := r.clusterFrom(in)
		if err != nil {
			return nil, err
		}
		if valueOr(orZero(in.AccessConfig).BootstrapClusterCreatorAdminPermissions, true) {
			r.addCreatorEntry(c, r.caller)
		}
		r.clusters[c.Name] = c
		r.after(seconds(r.delays.ClusterSeconds), func() {
			c.status = types.ClusterStatusActive
			r.clusterChanged(c)
		})
		return &eks.CreateClusterOutput{Cluster: c.describe()}, nil
	})
}

func (r *request) clusterFrom(in *eks.CreateClusterInput) (*cluster, error) {
	spec := Cluster{
		Name: aws.ToString(in.Name), Version: valueOr(in.Version, defaultKubernetesVersion),
		ServiceCIDR:        aws.ToString(orZero(in.KubernetesNetworkConfig).ServiceIpv4Cidr),
		SupportType:        string(orZero(in.UpgradePolicy).SupportType),
		AuthenticationMode: string(cmp.Or(orZero(in.AccessConfig).AuthenticationMode, types.AuthenticationModeConfigMap)),
		ZonalShift:         aws.ToBool(orZero(in.ZonalShiftConfig).Enabled),
	}
	if orZero(in.KubernetesNetworkConfig).IpFamily == types.IpFamilyIpv6 {
		spec.ServiceCIDR = "fd00:10:100::/108"
	}
	if r.clusters[spec.Name] != nil {
		return nil, conflict("ResourceInUseException", "Cluster already exists with name: %s", spec.Name)
	}
	if err := r.checkOffered(spec.Version, spec.SupportType); err != nil {
		return nil, err
	}
	spec, err := spec.withScheduler(in.KubeSchedulerConfig)
	if err != nil {
		return nil, r.invalid("%v", err)
	}
	ro := r.roleByARN(aws.ToString(in.RoleArn))
	if ro == nil || !r.trusts(ro, "eks.amazonaws.com") {
		return nil, r.invalid("Role with arn: %s, could not be assumed because it does not exist or the trusted entity is not correct", aws.ToString(in.RoleArn))
	}
	if err := r.authorizePassRole(ro, "eks.amazonaws.com"); err != nil {
		return nil, err
	}
	requested := orZero(in.ResourcesVpcConfig)
	network, zones := wire.Convert[types.VpcConfigResponse](requested), map[zone]bool{}
	network.EndpointPublicAccess = valueOr(requested.EndpointPublicAccess, true)
	if len(network.PublicAccessCidrs) == 0 {
		network.PublicAccessCidrs = []string{"0.0.0.0/0"}
	}
	for _, id := range network.SubnetIds {
		subnet := r.subnets[id]
		if subnet == nil {
			return nil, r.invalid("The subnet ID '%s' does not exist", id)
		}
		zones[subnet.zone], network.VpcId = true, &subnet.vpc.id
	}
	if len(zones) < 2 {
		return nil, r.invalid("Subnets specified must be in at least two different AZs")
	}
	c, err := r.newCluster(spec)
	if err != nil {
		return nil, r.invalid("%v", err)
	}
	if c.tags, err = r.withTags(nil, in.Tags); err != nil {
		return nil, err
	}
	group := r.addGroup(r.vpcs[*network.VpcId], "eks-cluster-sg-"+c.Name, map[string]string{
		"kubernetes.io/cluster/" + c.Name: "owned", "aws:eks:cluster-name": c.Name,
	})
	c.shiftConfigured = in.ZonalShiftConfig != nil
	network.ClusterSecurityGroupId, c.ownGroupID = &group.id, group.id
	c.status, c.roleARN, c.network, c.logging = types.ClusterStatusCreating, ro.arn, network, in.Logging
	return c, nil
}

func (r *request) describeCluster(in *eks.DescribeClusterInput) (any, error) {
	c, err := r.useCluster(in.Name)
	if err != nil {
		return nil, err
	}
	return &eks.DescribeClusterOutput{Cluster: c.describe()}, nil
}

func (r *request) listClusters(in *eks.ListClustersInput) (any, error) {
	names, next, err := page(r, sortedKeys(r.clusters), itself, in.NextToken, in.MaxResults, eksPages)
	return &eks.ListClustersOutput{Clusters: names, NextToken: next}, cmp.Or(r.authorize(anyResource), err)
}

func (r *request) deleteCluster(in *eks.DeleteClusterInput) (any, error) {
	c, err := r.useCluster(in.Name)
	if err != nil {
		return nil, err
	}
	if c.status != types.ClusterStatusActive && c.status != types.ClusterStatusDeleting {
		return nil, conflict("ResourceInUseException", "Cannot delete because cluster %s currently has an update in progress", c.Name)
	}
	if !c.seed && len(c.nodeGroups)+len(c.fargate) > 0 {
		return nil, conflict("ResourceInUseException", "Cluster has nodegroups or Fargate profiles attached")
	}
	c.status = types.ClusterStatusDeleting
	r.after(seconds(r.delays.ClusterSeconds), func() { r.removeCluster(c) })
	return &eks.DeleteClusterOutput{Cluster: c.describe()}, nil
}
