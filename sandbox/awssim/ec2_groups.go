package awssim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

type securityGroup struct {
	resource
	vpc               *vpc
	name, description string
}

func (s *Sim) addGroup(in *vpc, name string, tags map[string]string) *securityGroup {
	group := &securityGroup{resource: s.newResource(groupKind, tags), vpc: in, name: name, description: name}
	s.groups[group.id] = group
	return group
}

func (r *request) createSecurityGroup(in *ec2.CreateSecurityGroupInput) (any, error) {
	res, err := r.create(groupKind, in.TagSpecifications, in.DryRun)
	v, vpcErr := find(vpcKind, r.vpcs, aws.ToString(in.VpcId))
	if err := cmp.Or(err, vpcErr); err != nil {
		return nil, err
	}
	name := aws.ToString(in.GroupName)
	if name == "" || len(name) > 255 || strings.HasPrefix(name, "sg-") {
		return nil, r.invalid("A group's name has 1 to 255 characters, and may not start with sg-.")
	}
	if anyIn(r.groups, func(other *securityGroup) bool { return other.vpc == v && strings.EqualFold(other.name, name) }) {
		return nil, badRequest("InvalidGroup.Duplicate", "The security group '%s' already exists for VPC '%s'", name, v.id)
	}
	group := &securityGroup{res, v, name, aws.ToString(in.Description)}
	r.groups[group.id] = group
	return &ec2.CreateSecurityGroupOutput{GroupId: &group.id, SecurityGroupArn: &group.arn, Tags: group.tagList()}, nil
}

var groupFields = fields[*securityGroup]{
	"group-id":   func(g *securityGroup) []string { return one(g.id) },
	"group-name": func(g *securityGroup) []string { return one(g.name) },
	"vpc-id":     func(g *securityGroup) []string { return one(g.vpc.id) },
}

func (r *request) describeSecurityGroups(in *ec2.DescribeSecurityGroupsInput) (any, error) {
	if len(in.GroupNames) > 0 {
		return nil, errNoDefaultVPC
	}
	groups, next, err := describe(r, groupKind, r.groups, groupFields, query{in.GroupIds, in.Filters, in.NextToken, in.MaxResults, in.DryRun}, nil)
	return &ec2.DescribeSecurityGroupsOutput{NextToken: next, SecurityGroups: each(groups, func(g *securityGroup) types.SecurityGroup {
		return types.SecurityGroup{
			GroupId: &g.id, GroupName: &g.name, Description: &g.description, VpcId: &g.vpc.id, OwnerId: &r.account,
			SecurityGroupArn: &g.arn, Tags: g.tagList(),
		}
	})}, err
}

var errNoDefaultVPC = badRequest("VPCIdNotSpecified", "No default VPC for this user")

func (s *Sim) groupInUse(group *securityGroup) bool {
	return anyIn(s.interfaces, func(n *networkInterface) bool { return slices.Contains(n.groups, group) })
}

func (r *request) deleteSecurityGroup(in *ec2.DeleteSecurityGroupInput) (any, error) {
	group, err := use(r, groupKind, r.groups, in.GroupId, in.DryRun)
	if err != nil {
		return nil, err
	}
	if r.groupInUse(group) {
		return nil, group.dependencyViolation()
	}
	delete(r.groups, group.id)
	return returned, nil
}

func groupIDs(groups []*securityGroup) []string {
	return each(groups, func(g *securityGroup) string { return g.id })
}

func groupIdentifiers(groups []*securityGroup) []types.GroupIdentifier {
	return each(groups, func(g *securityGroup) types.GroupIdentifier {
		return types.GroupIdentifier{GroupId: &g.id, GroupName: &g.name}
	})
}
