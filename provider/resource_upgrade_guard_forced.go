package provider

import (
	"context"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/guard"
	"joiner.dev/joiner/provider/infra"
)

// The values of upgrade_policy.
const (
	standardPolicy = string(ekstypes.SupportTypeStandard)
	extendedPolicy = string(ekstypes.SupportTypeExtended)
)

// runStarted is when Terraform began this plan or apply, for which it starts the provider anew.
var runStarted = time.Now()

// planForced plans the next forced upgrade, unless the apply itself decides it. Terraform plans the guard again at apply,
// perhaps after the cluster's upgrade, and demands the same answer. So this goes by the state where there is one, and
// otherwise by the version that the cluster had when the run began.
func (r *guardResource) planForced(ctx context.Context, plan *guardModel, prior guardModel, situation guard.Situation) {
	autoUpgrade := prior.UpgradePolicy.ValueString() == standardPolicy
	version, err := compat.ParseKubernetes(prior.LiveVersion.ValueString())
	if err != nil {
		version, autoUpgrade = situation.Live, situation.Lifecycle.AutoUpgrade
		if situation.Pin == nil && r.upgradedInThisRun(ctx, situation.Cluster) {
			version.Minor--
		}
	}
	calendar := situation.Lifecycle.Calendar
	refused := plan.AutoUpgrade.ValueBool() && !autoUpgrade && calendar[version.String()].Status == ekstypes.VersionStatusExtendedSupport
	if refused || plan.AutoUpgrade.IsUnknown() || situation.Pin != nil && *situation.Pin != version {
		return
	}
	if !plan.AutoUpgrade.IsNull() {
		autoUpgrade = plan.AutoUpgrade.ValueBool()
	}
	if forced, dated := guard.NextForced(calendar, version, autoUpgrade); dated {
		plan.ForcedDate, plan.ForcedVersion = dateValue(forced.At), types.StringValue(forced.To.String())
	}
}

// upgradedInThisRun is false if EKS does not tell.
func (r *guardResource) upgradedInThisRun(ctx context.Context, cluster string) bool {
	clients, err := r.provider.clients(ctx)
	if err != nil {
		return false
	}
	history, err := clients.History(ctx, cluster)
	return err == nil && history.UpgradedAt.After(runStarted) && history.UpgradedAt.Before(time.Now())
}

// report sets the computed attributes. A lifecycle that could not be read is the zero one, and leaves them null.
func (m *guardModel) report(lifecycle infra.Lifecycle) {
	m.ID, m.StandardSupportEnd = m.ClusterName, dateValue(lifecycle.Calendar[lifecycle.Version].StandardEnds)
	m.LiveVersion, m.UpgradePolicy, m.ForcedDate, m.ForcedVersion = types.StringNull(), types.StringNull(), types.StringNull(), types.StringNull()
	live, err := compat.ParseKubernetes(lifecycle.Version)
	if err != nil {
		return
	}
	m.LiveVersion, m.UpgradePolicy = types.StringValue(lifecycle.Version), types.StringValue(extendedPolicy)
	if lifecycle.AutoUpgrade {
		m.UpgradePolicy = types.StringValue(standardPolicy)
	}
	if forced, dated := guard.NextForced(lifecycle.Calendar, live, lifecycle.AutoUpgrade); dated {
		m.ForcedDate, m.ForcedVersion = dateValue(forced.At), types.StringValue(forced.To.String())
	}
}

func dateValue(t time.Time) types.String {
	if t.IsZero() {
		return types.StringNull()
	}
	return types.StringValue(t.UTC().Format(time.RFC3339))
}
