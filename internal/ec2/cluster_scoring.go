package ec2

import (
	"context"
	"maps"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// ScoringOf returns the scoring of a cluster's kube-scheduler. It is the default where EKS reports none.
func ScoringOf(cluster *ekstypes.Cluster) model.Scoring {
	strategy := value(value(value(value(cluster).KubeSchedulerConfig).NodeResourcesFit).ScoringStrategy)
	scoring := model.Scoring{MostAllocated: strategy.Type == ekstypes.ScoringStrategyTypeMostAllocated}
	weights := map[corev1.ResourceName]int64{}
	for _, resource := range strategy.Resources {
		// kube-scheduler takes a missing weight for 1.
		weights[corev1.ResourceName(awssdk.ToString(resource.Name))] = int64(max(1, awssdk.ToInt32(resource.Weight)))
	}
	// EKS may or may not spell out the default weights.
	if len(weights) > 0 && !maps.Equal(weights, map[corev1.ResourceName]int64{corev1.ResourceCPU: 1, corev1.ResourceMemory: 1}) {
		scoring.Weights = weights
	}
	return scoring
}

// Scoring returns kube-scheduler's scoring as EKS last reported it, or else the default.
func (c *Cluster) Scoring() model.Scoring { return value(c.scoring.Load()) }

func (c *Cluster) noteScoring(scoring model.Scoring) {
	if before := value(c.scoring.Swap(&scoring)); before.MostAllocated != scoring.MostAllocated || !maps.Equal(before.Weights, scoring.Weights) {
		c.log.Info("following kube-scheduler's scoring", "most-allocated", scoring.MostAllocated, "weights", scoring.Weights)
	}
}

// RefreshScoring makes the call that RefreshCABundle leaves out when the bundle is fixed, except in an isolated VPC,
// which may have no route to EKS. It never fails: a wrong scoring only makes plans dearer.
func (c *Cluster) RefreshScoring(ctx context.Context) {
	if c.fixedCABundle == "" || c.isolatedVPC {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	_, err := c.read(ctx)
	if failedBefore := c.scoringUnread.Swap(err != nil); err != nil && !failedBefore {
		c.log.Info("cannot read kube-scheduler's scoring, so the last known one or the default stays", "error", err.Error())
	}
}
