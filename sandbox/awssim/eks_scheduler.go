package awssim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// The limits of EKS's guide, "Configure advanced Kubernetes control plane parameters".
const (
	firstScoringMinor    = 31
	minWeight, maxWeight = 1, 100
)

var weighableResources = []string{"cpu", "memory", "nvidia.com/gpu", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"}

// CheckScoring refuses a Cluster.Scoring that EKS does not offer.
func CheckScoring(scoring string) error {
	return oneOf("scoring strategy", types.ScoringStrategyType(scoring))
}

func (c Cluster) describeScheduler() *types.KubeSchedulerConfigResponse {
	weights := c.ScoringWeights
	if len(weights) == 0 {
		weights = map[string]int32{"cpu": 1, "memory": 1}
	}
	return &types.KubeSchedulerConfigResponse{NodeResourcesFit: &types.NodeResourcesFitConfig{ScoringStrategy: &types.ScoringStrategy{
		Type: types.ScoringStrategyType(c.Scoring),
		Resources: each(sortedKeys(weights), func(name string) types.ResourceWeight {
			return types.ResourceWeight{Name: &name, Weight: new(weights[name])}
		}),
	}}}
}

// withScheduler merges a request into the cluster: what it leaves out keeps its value.
func (c Cluster) withScheduler(in *types.KubeSchedulerConfigRequest) (Cluster, error) {
	if in == nil {
		return c, nil
	}
	if minorOf(c.Version) < firstScoringMinor {
		return c, fmt.Errorf("kubeSchedulerConfig needs Kubernetes %s or later", versionOf(firstScoringMinor))
	}
	strategy := orZero(orZero(in.NodeResourcesFit).ScoringStrategy)
	c.Scoring = cmp.Or(string(strategy.Type), c.Scoring)
	if len(strategy.Resources) > 0 {
		c.ScoringWeights = map[string]int32{}
	}
	for _, resource := range strategy.Resources {
		name, weight := aws.ToString(resource.Name), aws.ToInt32(resource.Weight)
		if !slices.Contains(weighableResources, name) || weight < minWeight || weight > maxWeight {
			return c, fmt.Errorf("%q with weight %d: a resource must be one of %v, with a weight from %d to %d", name, weight, weighableResources, minWeight, maxWeight)
		}
		c.ScoringWeights[name] = weight
	}
	return c, CheckScoring(c.Scoring)
}

func (r *request) updateScheduler(c *cluster, in *types.KubeSchedulerConfigRequest) (*types.Update, error) {
	wanted, err := c.withScheduler(in)
	if err != nil {
		return nil, r.invalid("%v", err)
	}
	strategy := map[string]any{"type": wanted.Scoring}
	if weights := wanted.ScoringWeights; len(weights) > 0 {
		strategy["resources"] = each(sortedKeys(weights), func(name string) any { return map[string]any{"name": name, "weight": weights[name]} })
	}
	value := toJSON(map[string]any{"nodeResourcesFit": map[string]any{"scoringStrategy": strategy}})
	parameter := types.UpdateParam{Type: types.UpdateParamTypeKubeSchedulerConfig, Value: &value}
	return r.startUpdate(c, types.UpdateTypeControlPlaneComponentConfigUpdate, parameter, func() {
		c.Scoring, c.ScoringWeights = wanted.Scoring, wanted.ScoringWeights
		r.clusterChanged(c)
	}), nil
}
