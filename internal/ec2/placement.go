package ec2

import (
	"cmp"
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/api/awsv1"
)

// placementGroup is zero for a class without one.
type placementGroup struct {
	ID, Strategy string
	Partitions   int
}

type groupLookup struct {
	group placementGroup
	err   error
	at    time.Time
}

// ResolvePlacementGroup reads a class's placement group anew.
func (c *Cloud) ResolvePlacementGroup(ctx context.Context, class *awsv1.EC2NodeClass) error {
	selector := class.Spec.PlacementGroupSelector
	if selector == nil {
		return nil
	}
	key := encode(selector)
	group, err := c.describeGroup(ctx, selector)
	if known, ok := c.groups.Get(key); err == nil || IsNotFound(err) || !ok || known.err != nil {
		c.groups.Set(key, groupLookup{group, err, c.clock.Now()})
	}
	return err
}

// PlacementGroupID returns the id of a class's placement group, or "" when it selects none.
func (c *Cloud) PlacementGroupID(ctx context.Context, class *awsv1.EC2NodeClass) (string, error) {
	group, err := c.knownGroup(ctx, class)
	return group.ID, err
}

// knownGroup answers from memory when it can.
func (c *Cloud) knownGroup(ctx context.Context, class *awsv1.EC2NodeClass) (placementGroup, error) {
	if class.Spec.PlacementGroupSelector == nil {
		return placementGroup{}, nil
	}
	key := encode(class.Spec.PlacementGroupSelector)
	known, ok := c.groups.Get(key)
	if !ok || known.err != nil && c.clock.Since(known.at) > time.Minute {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		if err := c.ResolvePlacementGroup(ctx, class); err != nil {
			return placementGroup{}, err
		}
		known, _ = c.groups.Get(key)
	}
	return known.group, known.err
}

func (c *Cloud) describeGroup(ctx context.Context, selector *awsv1.PlacementGroupSelector) (placementGroup, error) {
	input := &ec2.DescribePlacementGroupsInput{}
	if selector.ID != "" {
		input.GroupIds = []string{selector.ID}
	} else {
		input.GroupNames = []string{selector.Name}
	}
	out, err := c.ec2.DescribePlacementGroups(ctx, input)
	if err != nil && !hasCode(err, "InvalidPlacementGroup.Unknown", "InvalidPlacementGroupId.Malformed", "InvalidPlacementGroupId.NotFound") {
		return placementGroup{}, &Error{Kind: KindOf(err), Reason: "PlacementGroupResolutionFailed", Err: called("ec2:DescribePlacementGroups", err)}
	}
	for _, found := range value(out).PlacementGroups {
		if found.State == ec2types.PlacementGroupStateAvailable {
			group := placementGroup{ID: value(found.GroupId), Strategy: string(found.Strategy)}
			if found.Strategy == ec2types.PlacementStrategyPartition {
				group.Partitions = int(value(found.PartitionCount))
			}
			return group, nil
		}
	}
	return placementGroup{}, failure(NotFound, "PlacementGroupNotFound", "%s has no available placement group %q; create it or change placementGroupSelector", c.Region(), cmp.Or(selector.ID, selector.Name))
}
