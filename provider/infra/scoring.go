package infra

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	cloud "joiner.dev/joiner/internal/ec2"
)

// SetScoring changes the strategy of a cluster's kube-scheduler, after any update that is under way, and waits until
// it shows. EKS keeps the fields that an update leaves out, and so the resources' weights.
func (c *Clients) SetScoring(ctx context.Context, name string, strategy ekstypes.ScoringStrategyType) error {
	return c.updateConfig(ctx, name, "the scheduler's scoring", func(cluster *ekstypes.Cluster) *eks.UpdateClusterConfigInput {
		if cloud.ScoringOf(cluster).MostAllocated == (strategy == ekstypes.ScoringStrategyTypeMostAllocated) {
			return nil
		}
		fit := &ekstypes.NodeResourcesFitConfig{ScoringStrategy: &ekstypes.ScoringStrategy{Type: strategy}}
		return &eks.UpdateClusterConfigInput{Name: &name, KubeSchedulerConfig: &ekstypes.KubeSchedulerConfigRequest{NodeResourcesFit: fit}}
	})
}
