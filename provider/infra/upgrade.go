package infra

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	cloud "joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
)

// Lifecycle is where a cluster stands in EKS's support calendar.
type Lifecycle struct {
	Version string
	Status  ekstypes.ClusterStatus
	// AutoUpgrade is the STANDARD upgrade policy: EKS upgrades the cluster when standard support ends.
	AutoUpgrade bool
	Scoring     model.Scoring
	// Calendar has every minor version that EKS has released.
	Calendar map[string]Support
}

// Support is one row of the calendar.
type Support struct {
	Status                     ekstypes.VersionStatus
	StandardEnds, ExtendedEnds time.Time
}

// Lifecycle reads a cluster's version, upgrade policy and scoring, and the calendar.
func (c *Clients) Lifecycle(ctx context.Context, name string) (Lifecycle, error) {
	cluster, err := c.Cluster(ctx, name)
	if err != nil {
		return Lifecycle{}, err
	}
	versions, err := collect(ctx, eks.NewDescribeClusterVersionsPaginator(c.EKS, &eks.DescribeClusterVersionsInput{IncludeAll: aws.Bool(true)}),
		func(page *eks.DescribeClusterVersionsOutput) []ekstypes.ClusterVersionInformation {
			return page.ClusterVersions
		})
	lifecycle := Lifecycle{Version: aws.ToString(cluster.Version), Status: cluster.Status, AutoUpgrade: autoUpgrades(cluster), Scoring: cloud.ScoringOf(cluster), Calendar: map[string]Support{}}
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
	return c.updateConfig(ctx, name, "the upgrade policy", func(cluster *ekstypes.Cluster) *eks.UpdateClusterConfigInput {
		if autoUpgrades(cluster) == on {
			return nil
		}
		return &eks.UpdateClusterConfigInput{Name: &name, UpgradePolicy: policy}
	})
}
