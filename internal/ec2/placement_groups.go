package ec2

import (
	"cmp"
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/ec2/internal/memo"
)

type placementGroupAPI interface {
	DescribePlacementGroups(context.Context, *ec2.DescribePlacementGroupsInput, ...func(*ec2.Options)) (*ec2.DescribePlacementGroupsOutput, error)
}

// PlacementGroups resolves a class's placementGroupSelector. A class's status has no field for the result, so it is kept here.
type PlacementGroups struct {
	environment
	api placementGroupAPI
	// groups is by selector.
	groups *memo.Map[groupLookup]
}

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

// Resolve reads a class's placement group anew.
func (p *PlacementGroups) Resolve(ctx context.Context, class *awsv1.EC2NodeClass) error {
	selector := class.Spec.PlacementGroupSelector
	if selector == nil {
		return nil
	}
	key := encode(selector)
	group, err := p.describe(ctx, selector)
	if known, ok := p.groups.Get(key); err == nil || IsNotFound(err) || !ok || known.err != nil {
		p.groups.Set(key, groupLookup{group, err, p.clock.Now()})
	}
	return err
}

// ID returns the id of a class's placement group, or "" when it selects none.
func (p *PlacementGroups) ID(ctx context.Context, class *awsv1.EC2NodeClass) (string, error) {
	group, err := p.get(ctx, class)
	return group.ID, err
}

// get answers from memory when it can.
func (p *PlacementGroups) get(ctx context.Context, class *awsv1.EC2NodeClass) (placementGroup, error) {
	if class.Spec.PlacementGroupSelector == nil {
		return placementGroup{}, nil
	}
	key := encode(class.Spec.PlacementGroupSelector)
	known, ok := p.groups.Get(key)
	if !ok || known.err != nil && p.clock.Since(known.at) > time.Minute {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		if err := p.Resolve(ctx, class); err != nil {
			return placementGroup{}, err
		}
		known, _ = p.groups.Get(key)
	}
	return known.group, known.err
}

func (p *PlacementGroups) describe(ctx context.Context, selector *awsv1.PlacementGroupSelector) (placementGroup, error) {
	input := &ec2.DescribePlacementGroupsInput{}
	if selector.ID != "" {
		input.GroupIds = []string{selector.ID}
	} else {
		input.GroupNames = []string{selector.Name}
	}
	out, err := p.api.DescribePlacementGroups(ctx, input)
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
	return placementGroup{}, failure(NotFound, "PlacementGroupNotFound", "%s has no available placement group %q; create it or change placementGroupSelector", p.region, cmp.Or(selector.ID, selector.Name))
}
