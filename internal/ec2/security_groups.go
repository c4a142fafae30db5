package ec2

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
)

// SecurityGroups resolves a class's securityGroupSelectorTerms.
type SecurityGroups struct {
	environment
	api ec2.DescribeSecurityGroupsAPIClient
}

// Resolve returns the groups that a class selects, sorted by id.
func (s *SecurityGroups) Resolve(ctx context.Context, class *awsv1.EC2NodeClass) ([]awsv1.SecurityGroup, error) {
	var groups []awsv1.SecurityGroup
	for _, term := range class.Spec.SecurityGroupSelectorTerms {
		input := &ec2.DescribeSecurityGroupsInput{Filters: termFilters(term.Tags, "group-id", term.ID, "group-name", term.Name), MaxResults: new(int32(500))}
		if len(input.Filters) == 0 {
			continue
		}
		err := discover.Pages(ctx, ec2.NewDescribeSecurityGroupsPaginator(s.api, input), func(page *ec2.DescribeSecurityGroupsOutput) {
			for _, group := range page.SecurityGroups {
				groups = append(groups, awsv1.SecurityGroup{ID: value(group.GroupId), Name: value(group.GroupName)})
			}
		})
		if err != nil {
			return nil, called("ec2:DescribeSecurityGroups", err)
		}
	}
	if len(groups) == 0 {
		return nil, failure(NotFound, "SecurityGroupsNotFound", "no security group in %s matches securityGroupSelectorTerms %s; tag the groups or change the terms", s.region, encode(class.Spec.SecurityGroupSelectorTerms))
	}
	slices.SortFunc(groups, func(a, b awsv1.SecurityGroup) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(groups), nil
}
