package infra

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// updateConfig changes one setting of a cluster and waits until it shows. EKS runs one update at a time, so it first
// waits for any other. needed returns the request, or nil for a cluster that has the setting.
func (c *Clients) updateConfig(ctx context.Context, name, setting string, needed func(*ekstypes.Cluster) *eks.UpdateClusterConfigInput) error {
	var update *ekstypes.Update
	return poll(ctx, func() (string, error) {
		if update != nil && update.Status == ekstypes.UpdateStatusInProgress {
			out, err := c.EKS.DescribeUpdate(ctx, &eks.DescribeUpdateInput{Name: &name, UpdateId: update.Id})
			if err != nil {
				return "still waiting for EKS to show the update", ignoreNotFound(err)
			}
			update = out.Update
		}
		if update != nil && (update.Status == ekstypes.UpdateStatusFailed || update.Status == ekstypes.UpdateStatusCancelled) {
			return "", updateFailure(update)
		}
		cluster, err := c.Cluster(ctx, name)
		if err != nil {
			return "", err
		}
		input := needed(cluster)
		switch {
		case input == nil && (update == nil || update.Status == ekstypes.UpdateStatusSuccessful):
			return "", nil
		case update != nil:
			return "still waiting for EKS to change " + setting, nil
		case cluster.Status == ekstypes.ClusterStatusCreating || cluster.Status == ekstypes.ClusterStatusUpdating:
			return fmt.Sprintf("still waiting for the cluster, which is %s", cluster.Status), nil
		}
		out, err := c.EKS.UpdateClusterConfig(ctx, input)
		if hasCode(err, "ResourceInUseException") {
			return "still waiting for another update of the cluster", nil
		} else if err != nil {
			return "", err
		}
		if update = out.Update; update == nil {
			return "", fmt.Errorf("EKS started no update for %s of %s", setting, name)
		}
		return "still waiting for EKS to change " + setting, nil
	})
}

func updateFailure(update *ekstypes.Update) error {
	var reasons []string
	for _, detail := range update.Errors {
		reasons = append(reasons, aws.ToString(detail.ErrorMessage))
	}
	return fmt.Errorf("EKS's update %s ended as %s: %s", aws.ToString(update.Id), update.Status, strings.Join(reasons, "; "))
}
