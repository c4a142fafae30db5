package takeover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "joiner.dev/joiner/internal/api/v1"
	cloud "joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/drift"
)

const (
	// clusterTag replaced formerClusterTag in 1.0. The former is left, as nothing reads it.
	clusterTag       = "eks:eks-cluster-name"
	formerClusterTag = "karpenter.sh/managed-by"
	mostTags         = 50
)

// instance is a machine that Karpenter launched for the cluster.
type instance struct {
	id   string
	tags map[string]string
	drift.Instance
}

// userTags counts the tags that EC2's limit applies to.
func (i instance) userTags() (count int) {
	for key := range i.tags {
		if !strings.HasPrefix(key, "aws:") {
			count++
		}
	}
	return count
}

func (t *Takeover) instances(ctx context.Context) ([]instance, error) {
	pages := ec2.NewDescribeInstancesPaginator(t.aws.EC2, &ec2.DescribeInstancesInput{MaxResults: new(int32(1000)), Filters: []ec2types.Filter{
		{Name: new("tag:kubernetes.io/cluster/" + t.cluster.Name), Values: []string{"owned"}},
		{Name: new("tag-key"), Values: []string{v1.LabelNodePool}},
		{Name: new("instance-state-name"), Values: []string{"pending", "running", "stopping", "stopped"}},
	}})
	var found []instance
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("listing Karpenter's instances: %w", err)
		}
		for _, reservation := range page.Reservations {
			for _, described := range reservation.Instances {
				i := instance{id: aws.ToString(described.InstanceId), tags: map[string]string{}}
				i.SubnetID = aws.ToString(described.SubnetId)
				for _, tag := range described.Tags {
					i.tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
				}
				for _, group := range described.SecurityGroups {
					i.SecurityGroupIDs = append(i.SecurityGroupIDs, aws.ToString(group.GroupId))
				}
				if cmp.Or(i.tags[clusterTag], i.tags[formerClusterTag]) == t.cluster.Name {
					found = append(found, i)
				}
			}
		}
	}
	return found, nil
}

// instanceID is empty for a claim that has not launched.
func instanceID(claim *object) string {
	id, _ := cloud.InstanceID(at[string](claim, "status.providerID"))
	return id
}

// retag gives each instance the tags by which Joiner knows it: its cluster's, and that of its claim's class. Removing
// a class terminates the instances with its tag, so the tag must follow a claim that moved to another.
func (t *Takeover) retag(ctx context.Context, claims []*object) error {
	instances, err := t.instances(ctx)
	if err != nil {
		return err
	}
	classOf := map[string]string{}
	for _, claim := range claims {
		classOf[instanceID(claim)] = at[string](claim, "spec.nodeClassRef.name")
	}
	missing := map[[2]string][]string{}
	for _, i := range instances {
		for key, value := range map[string]string{clusterTag: t.cluster.Name, v1.LabelNodeClass: classOf[i.id]} {
			if tag := [2]string{key, value}; value != "" && i.tags[key] != value {
				missing[tag] = append(missing[tag], i.id)
			}
		}
	}
	for _, tag := range slices.SortedFunc(maps.Keys(missing), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		for ids := range slices.Chunk(missing[tag], 200) {
			if _, err := t.aws.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: ids, Tags: []ec2types.Tag{{Key: &tag[0], Value: &tag[1]}}}); err != nil {
				return fmt.Errorf("setting %s, for which the provider needs ec2:CreateTags on Karpenter's instances: %w", tag[0], err)
			}
		}
	}
	return nil
}
