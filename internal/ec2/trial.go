package ec2

import (
	"context"
	"slices"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// trialHistory lets validation find its way around a policy that allows only some instance types.
type trialHistory struct {
	passedType        string
	refusedCategories []string
}

// mostRefusedCategories starts the round again before it reaches types that fail for reasons of their own.
const mostRefusedCategories = 4

func (c *Cloud) noteTrial(class *awsv1.EC2NodeClass, tried *model.InstanceType, err error) {
	history, _ := c.trials.Get(string(class.UID))
	switch {
	case err == nil:
		history = trialHistory{passedType: tried.Name}
	case KindOf(err) != Configuration:
	case len(history.refusedCategories) >= mostRefusedCategories:
		history = trialHistory{}
	default:
		history = trialHistory{refusedCategories: append(slices.Clone(history.refusedCategories), tried.Labels[v1.LabelInstanceCategory])}
	}
	c.trials.Set(string(class.UID), history)
}

// trialOption picks a type that the class is likely to launch and be allowed to. It takes no notice
// of shortages, which say nothing about the class.
func (c *Cloud) trialOption(ctx context.Context, class *awsv1.EC2NodeClass, pools []*v1.NodePool) (best model.Option, err error) {
	group, err := c.knownGroup(ctx, class)
	if err != nil {
		return best, err
	}
	trial := c.resolver(c.market.Load(), class, group)
	types, err := trial.Estimates()
	if err != nil {
		return best, &Error{Kind: Configuration, Reason: reasonKubeletInvalid, Err: err}
	}
	wanted := map[string]bool{}
	for _, pool := range pools {
		for _, option := range solver.LaunchOptions(claimLike(pool), types) {
			wanted[option.InstanceType.Name] = true
		}
	}
	history, _ := c.trials.Get(string(class.UID))
	bestRank := -1
	for _, t := range types {
		i := slices.IndexFunc(t.Offerings, func(o model.Offering) bool { return o.Available && o.CapacityType == v1.CapacityTypeOnDemand })
		if i < 0 {
			continue
		}
		option, category, rank := model.Option{InstanceType: t, Offering: &t.Offerings[i]}, t.Labels[v1.LabelInstanceCategory], 0
		// Each merit outweighs all that follow it.
		for _, merit := range []bool{
			t.Name == history.passedType, wanted[t.Name], !slices.Contains(history.refusedCategories, category), isOrdinary(option),
			category == "m", t.Labels[v1.LabelInstanceSize] == "large", t.Labels[v1.LabelInstanceHypervisor] == "nitro", len(t.Offerings) >= 2*len(trial.Zones),
		} {
			if rank *= 2; merit {
				rank++
			}
		}
		if rank > bestRank || rank == bestRank && option.Offering.Price < best.Offering.Price {
			best, bestRank = option, rank
		}
	}
	if bestRank < 0 {
		return best, failure(Configuration, "NoCompatibleInstanceTypes", "no instance type in the subnets' zones suits the class; check its images, kubelet reservations, networkInterfaces, cpuOptions, connectionTracking and placement group")
	}
	return best, nil
}

// claimLike returns what every claim of a pool has in common.
func claimLike(pool *v1.NodePool) *v1.NodeClaim {
	claim := &v1.NodeClaim{Spec: v1.NodeClaimSpec{Requirements: pool.Spec.Template.Spec.Requirements}}
	claim.Labels = pool.Spec.Template.Metadata.Labels
	return claim
}
