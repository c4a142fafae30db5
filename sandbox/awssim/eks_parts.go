package awssim

import (
	"cmp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/sandbox/awssim/internal/wire"
)

// part is an add-on, a node group or a Fargate profile. These are records only: nothing runs because of them.
type part[Record any] struct {
	tagged
	record Record
	seed   bool
}

func addPart[Record any](s *Sim, c *cluster, table map[string]*part[Record], kind, name string, from any, tags map[string]string) *part[Record] {
	p := &part[Record]{tagged: tagged{s.arn("eks", kind+"/"+c.Name+"/"+name+"/"+s.newID("p")), merged(tags)}, record: *wire.Convert[Record](from)}
	table[name] = p
	return p
}

func (s *Sim) addAddon(c *cluster, in *eks.CreateAddonInput) *part[types.Addon] {
	p := addPart(s, c, c.addons, "addon", aws.ToString(in.AddonName), in, in.Tags)
	p.record.AddonArn, p.record.ClusterName, p.record.Status = &p.arn, &c.Name, types.AddonStatusActive
	p.record.AddonVersion, p.record.CreatedAt, p.record.ModifiedAt = cmp.Or(in.AddonVersion, new("v1.0.0-eksbuild.1")), new(s.now()), new(s.now())
	return p
}

func (s *Sim) addNodegroup(c *cluster, in *eks.CreateNodegroupInput) *part[types.Nodegroup] {
	p := addPart(s, c, c.nodeGroups, "nodegroup", aws.ToString(in.NodegroupName), in, in.Tags)
	p.record.NodegroupArn, p.record.ClusterName, p.record.Status = &p.arn, &c.Name, types.NodegroupStatusActive
	p.record.Version, p.record.CreatedAt = cmp.Or(in.Version, new(c.Version)), new(s.now())
	p.record.ScalingConfig = cmp.Or(in.ScalingConfig, &types.NodegroupScalingConfig{MinSize: aws.Int32(2), DesiredSize: aws.Int32(2), MaxSize: aws.Int32(2)})
	return p
}

func (s *Sim) addFargateProfile(c *cluster, in *eks.CreateFargateProfileInput) *part[types.FargateProfile] {
	p := addPart(s, c, c.fargate, "fargateprofile", aws.ToString(in.FargateProfileName), in, in.Tags)
	p.record.FargateProfileArn, p.record.ClusterName, p.record.Status, p.record.CreatedAt = &p.arn, &c.Name, types.FargateProfileStatusActive, new(s.now())
	return p
}

func (s *Sim) seedParts(c *cluster) {
	if c.Addons == nil {
		c.Addons = []string{"vpc-cni", "kube-proxy", "coredns", podIdentityAddon}
	}
	if c.NodeGroups == nil {
		c.NodeGroups = []string{"system"}
	}
	for _, name := range c.Addons {
		s.addAddon(c, &eks.CreateAddonInput{AddonName: &name}).seed = true
	}
	for _, name := range c.NodeGroups {
		s.addNodegroup(c, &eks.CreateNodegroupInput{NodegroupName: &name, Subnets: c.network.SubnetIds}).seed = true
	}
	for _, namespace := range c.FargateNamespaces {
		s.addFargateProfile(c, &eks.CreateFargateProfileInput{
			FargateProfileName: &namespace, Selectors: []types.FargateProfileSelector{{Namespace: &namespace}},
		}).seed = true
	}
}

func (c *cluster) addonTable() map[string]*part[types.Addon]            { return c.addons }
func (c *cluster) nodeGroupTable() map[string]*part[types.Nodegroup]    { return c.nodeGroups }
func (c *cluster) fargateTable() map[string]*part[types.FargateProfile] { return c.fargate }

// createPart runs a create call for a name that is not taken.
func createPart[Record any](r *request, clusterName, name, token *string, input any, tags map[string]string,
	table func(*cluster) map[string]*part[Record], create func(*cluster) any,
) (any, error) {
	c, err := r.createIn(clusterName, tags)
	if err != nil {
		return nil, err
	}
	return r.once(token, input, func() (any, error) {
		if table(c)[aws.ToString(name)] != nil {
			return nil, conflict("ResourceInUseException", "%s already exists in cluster %s.", aws.ToString(name), c.Name)
		}
		return create(c), nil
	})
}

// usePart finds a part for a describe call, and removes it too for a delete call.
func usePart[Record any](r *request, clusterName, name *string, table func(*cluster) map[string]*part[Record]) (part[Record], error) {
	c, err := r.findCluster(clusterName)
	if err != nil {
		return part[Record]{}, err
	}
	p := table(c)[aws.ToString(name)]
	if p == nil {
		kind := strings.ToLower(strings.TrimPrefix(strings.TrimPrefix(r.name, "Describe"), "Delete"))
		return part[Record]{}, cmp.Or(r.authorize(target{arn: r.arn("eks", kind+"/"+c.Name+"/"+aws.ToString(name)+"/*")}),
			eksNotFound("No %s: %s found in cluster: %s", kind, aws.ToString(name), c.Name))
	}
	if err := r.authorize(p.target()); err != nil {
		return part[Record]{}, err
	}
	if strings.HasPrefix(r.name, "Delete") {
		delete(table(c), *name)
	}
	return *p, nil
}

func listParts[Record any](r *request, clusterName, token *string, size *int32, table func(*cluster) map[string]*part[Record]) ([]string, *string, error) {
	c, err := r.useCluster(clusterName)
	if err != nil {
		return nil, nil, err
	}
	return page(r, sortedKeys(table(c)), itself, token, size, eksPages)
}

func (r *request) createAddon(in *eks.CreateAddonInput) (any, error) {
	return createPart(r, in.ClusterName, in.AddonName, in.ClientRequestToken, in, in.Tags, (*cluster).addonTable, func(c *cluster) any {
		return &eks.CreateAddonOutput{Addon: &r.addAddon(c, in).record}
	})
}

func (r *request) describeAddon(in *eks.DescribeAddonInput) (any, error) {
	p, err := usePart(r, in.ClusterName, in.AddonName, (*cluster).addonTable)
	p.record.Tags = p.tags
	return &eks.DescribeAddonOutput{Addon: &p.record}, err
}

func (r *request) deleteAddon(in *eks.DeleteAddonInput) (any, error) {
	p, err := usePart(r, in.ClusterName, in.AddonName, (*cluster).addonTable)
	p.record.Status = types.AddonStatusDeleting
	return &eks.DeleteAddonOutput{Addon: &p.record}, err
}

func (r *request) listAddons(in *eks.ListAddonsInput) (any, error) {
	names, next, err := listParts(r, in.ClusterName, in.NextToken, in.MaxResults, (*cluster).addonTable)
	return &eks.ListAddonsOutput{Addons: names, NextToken: next}, err
}

func (r *request) createNodegroup(in *eks.CreateNodegroupInput) (any, error) {
	return createPart(r, in.ClusterName, in.NodegroupName, in.ClientRequestToken, in, in.Tags, (*cluster).nodeGroupTable, func(c *cluster) any {
		return &eks.CreateNodegroupOutput{Nodegroup: &r.addNodegroup(c, in).record}
	})
}

func (r *request) describeNodegroup(in *eks.DescribeNodegroupInput) (any, error) {
	p, err := usePart(r, in.ClusterName, in.NodegroupName, (*cluster).nodeGroupTable)
	p.record.Tags = p.tags
	return &eks.DescribeNodegroupOutput{Nodegroup: &p.record}, err
}

func (r *request) deleteNodegroup(in *eks.DeleteNodegroupInput) (any, error) {
	p, err := usePart(r, in.ClusterName, in.NodegroupName, (*cluster).nodeGroupTable)
	p.record.Status = types.NodegroupStatusDeleting
	return &eks.DeleteNodegroupOutput{Nodegroup: &p.record}, err
}

func (r *request) listNodegroups(in *eks.ListNodegroupsInput) (any, error) {
	names, next, err := listParts(r, in.ClusterName, in.NextToken, in.MaxResults, (*cluster).nodeGroupTable)
	return &eks.ListNodegroupsOutput{Nodegroups: names, NextToken: next}, err
}

func (r *request) createFargateProfile(in *eks.CreateFargateProfileInput) (any, error) {
	return createPart(r, in.ClusterName, in.FargateProfileName, in.ClientRequestToken, in, in.Tags, (*cluster).fargateTable, func(c *cluster) any {
		return &eks.CreateFargateProfileOutput{FargateProfile: &r.addFargateProfile(c, in).record}
	})
}

func (r *request) describeFargateProfile(in *eks.DescribeFargateProfileInput) (any, error) {
	p, err := usePart(r, in.ClusterName, in.FargateProfileName, (*cluster).fargateTable)
	p.record.Tags = p.tags
	return &eks.DescribeFargateProfileOutput{FargateProfile: &p.record}, err
}

func (r *request) deleteFargateProfile(in *eks.DeleteFargateProfileInput) (any, error) {
	p, err := usePart(r, in.ClusterName, in.FargateProfileName, (*cluster).fargateTable)
	p.record.Status = types.FargateProfileStatusDeleting
	return &eks.DeleteFargateProfileOutput{FargateProfile: &p.record}, err
}

func (r *request) listFargateProfiles(in *eks.ListFargateProfilesInput) (any, error) {
	names, next, err := listParts(r, in.ClusterName, in.NextToken, in.MaxResults, (*cluster).fargateTable)
	return &eks.ListFargateProfilesOutput{FargateProfileNames: names, NextToken: next}, err
}
