package awssim_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/sandbox/awssim"
)

func TestSchedulerUpdatesMergeAndKeepToTheLimits(t *testing.T) {
	a := start(t, awssim.Config{Delays: awssim.Delays{ClusterSeconds: 3600}})
	set := func(strategy types.ScoringStrategyType, weights ...types.ResourceWeight) outcome[*eks.UpdateClusterConfigOutput] {
		fit := &types.NodeResourcesFitConfig{ScoringStrategy: &types.ScoringStrategy{Type: strategy, Resources: weights}}
		return call(a.eks.UpdateClusterConfig(t.Context(), &eks.UpdateClusterConfigInput{
			Name: new(clusterName), KubeSchedulerConfig: &types.KubeSchedulerConfigRequest{NodeResourcesFit: fit},
		}))
	}
	weight := func(name string, weight int32) types.ResourceWeight {
		return types.ResourceWeight{Name: &name, Weight: &weight}
	}
	shown := func() []any {
		strategy := a.cluster(clusterName).ok(t).Cluster.KubeSchedulerConfig.NodeResourcesFit.ScoringStrategy
		return []any{string(strategy.Type), len(strategy.Resources), int(*strategy.Resources[0].Weight)}
	}
	set("RequestedToCapacityRatio").fails(t, "InvalidParameterException")
	for _, bad := range []types.ResourceWeight{weight("cpu", 0), weight("cpu", 101), weight("pods", 1)} {
		set("MostAllocated", bad).fails(t, "InvalidParameterException")
	}

	equal(t, "type", set("", weight("cpu", 7)).ok(t).Update.Type, types.UpdateTypeControlPlaneComponentConfigUpdate)
	set("MostAllocated").fails(t, "ResourceInUseException")
	equal(t, "during the update", shown(), []any{"LeastAllocated", 2, 1})
	a.Advance(time.Hour)
	equal(t, "with weights alone", shown(), []any{"LeastAllocated", 1, 7})
	set("MostAllocated").ok(t)
	a.Advance(time.Hour)
	equal(t, "with a strategy alone", shown(), []any{"MostAllocated", 1, 7})

	if err := a.SetClusterVersion(clusterName, "1.30"); err != nil {
		t.Fatal(err)
	}
	set("LeastAllocated").fails(t, "InvalidParameterException")
}
