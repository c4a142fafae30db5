package infra

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// Lifecycle is where a cluster stands in EKS's support calendar.
type Lifecycle struct {
	Version string
	Status  ekstypes.ClusterStatus
	// AutoUpgrade is the STANDARD upgrade policy: EKS upgrades the cluster when standard support ends.
	AutoUpgrade bool
	// Calendar has every minor version that EKS has released.
	Calendar map[string]Support
}

// Support is one row of the calendar.
type Support struct {
	Status                     ekstypes.VersionStatus
	StandardEnds, ExtendedEnds time.Time
}

// Lifecycle reads a cluster's version and upgrade policy, and the calendar.
func (c *Clients) Lifecycle(ctx context.Context, name string) (Lifecycle, error) {
	cluster, err := c.Cluster(ctx, name)
	if err != nil {
		return Lifecycle{}, err
	}
	versions, err := collect(ctx, eks.NewDescribeClusterVersionsPaginator(c.EKS, &eks.DescribeClusterVersionsInput{IncludeAll: aws.Bool(true)}),
		func(page *eks.DescribeClusterVersionsOutput) []ekstypes.ClusterVersionInformation {
			return page.ClusterVersions
		})
	lifecycle := Lifecycle{Version: aws.ToString(cluster.Version), Status: cluster.Status, AutoUpgrade: autoUpgrades(cluster), Calendar: map[string]Support{}}
	for _, v := range versions {
		lifecycle.Calendar[aws.ToString(v.ClusterVersion)] = Support{v.VersionStatus, aws.ToTime(v.EndOfStandardSupportDate), aws.ToTime(v.EndOfExtendedSupportDate)}
	}
	return lifecycle, err
}

// autoUpgrades is false for a cluster older than upgrade policies, which EKS treats as EXTENDED.
func autoUpgrades(cluster *ekstypes.Cluster) bool {
	return cluster.UpgradePolicy != nil && cluster.UpgradePolicy.SupportType == ekstypes.SupportTypeStandard
}

// History is what decides whether a cluster can go back a version.
type History struct {
	// UpgradedAt is when the upgrade to the current version began. It is zero if the cluster was
	// created at that version, or was rolled back to it.
	UpgradedAt time.Time
	// Blockers name the rollback readiness insights for which EKS refuses a rollback that is not forced.
	Blockers []string
}

// History takes a call for every update that the cluster has had.
func (c *Clients) History(ctx context.Context, cluster string) (History, error) {
	var history History
	ids, err := collect(ctx, eks.NewListUpdatesPaginator(c.EKS, &eks.ListUpdatesInput{Name: &cluster}),
		func(page *eks.ListUpdatesOutput) []string { return page.UpdateIds })
	if err != nil {
		return history, err
	}
	var last ekstypes.Update
	for _, id := range ids {
		out, err := c.EKS.DescribeUpdate(ctx, &eks.DescribeUpdateInput{Name: &cluster, UpdateId: &id})
		if err != nil {
			return history, err
		}
		update := *out.Update
		movesVersion := update.Type == ekstypes.UpdateTypeVersionUpdate || update.Type == ekstypes.UpdateTypeVersionRollback
		if movesVersion && update.Status == ekstypes.UpdateStatusSuccessful && !aws.ToTime(update.CreatedAt).Before(aws.ToTime(last.CreatedAt)) {
			last = update
		}
	}
	if last.Type != ekstypes.UpdateTypeVersionUpdate {
		return history, nil
	}
	history.UpgradedAt = aws.ToTime(last.CreatedAt)
	input := &eks.ListInsightsInput{ClusterName: &cluster, Filter: &ekstypes.InsightsFilter{Categories: []ekstypes.Category{ekstypes.CategoryRollbackReadiness}}}
	insights, err := collect(ctx, eks.NewListInsightsPaginator(c.EKS, input), func(page *eks.ListInsightsOutput) []ekstypes.InsightSummary { return page.Insights })
	for _, insight := range insights {
		if s := insight.InsightStatus; s != nil && (s.Status == ekstypes.InsightStatusValueError || s.Status == ekstypes.InsightStatusValueUnknown) {
			history.Blockers = append(history.Blockers, aws.ToString(insight.Name))
		}
	}
	slices.Sort(history.Blockers)
	return history, err
}

// SetAutoUpgrade changes a cluster's upgrade policy in place, after any update that is under way, and waits until it shows.
func (c *Clients) SetAutoUpgrade(ctx context.Context, name string, on bool) error {
	policy := &ekstypes.UpgradePolicyRequest{SupportType: ekstypes.SupportTypeExtended}
	if on {
		policy.SupportType = ekstypes.SupportTypeStandard
	}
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
		switch {
		case err != nil:
			return "", err
		case autoUpgrades(cluster) == on && (update == nil || update.Status == ekstypes.UpdateStatusSuccessful):
			return "", nil
		case update != nil:
			return "still waiting for EKS to change the upgrade policy", nil
		case cluster.Status == ekstypes.ClusterStatusCreating || cluster.Status == ekstypes.ClusterStatusUpdating:
			return fmt.Sprintf("still waiting for the cluster, which is %s", cluster.Status), nil
		}
		out, err := c.EKS.UpdateClusterConfig(ctx, &eks.UpdateClusterConfigInput{Name: &name, UpgradePolicy: policy})
		if hasCode(err, "ResourceInUseException") {
			return "still waiting for another update of the cluster", nil
		} else if err != nil {
			return "", err
		}
		if update = out.Update; update == nil {
			return "", fmt.Errorf("EKS started no update for the upgrade policy of %s", name)
		}
		return "still waiting for EKS to change the upgrade policy", nil
	})
}

func updateFailure(update *ekstypes.Update) error {
	var reasons []string
	for _, detail := range update.Errors {
		reasons = append(reasons, aws.ToString(detail.ErrorMessage))
	}
	return fmt.Errorf("EKS's update %s ended as %s: %s", aws.ToString(update.Id), update.Status, strings.Join(reasons, "; "))
}
