package provider

import (
	"context"
	"errors"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/guard"
	"joiner.dev/joiner/provider/infra"
)

// guardWriteTimeout outlasts a version upgrade, during which EKS accepts no other change.
const guardWriteTimeout = 45 * time.Minute

type guardResource struct{ configured }

var _ interface {
	resource.ResourceWithConfigure
	resource.ResourceWithModifyPlan
	resource.ResourceWithImportState
} = (*guardResource)(nil)

func newUpgradeGuardResource() resource.Resource { return &guardResource{} }

func (*guardResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_upgrade_guard"
}

func (r *guardResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan guardModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	timeout, diags := plan.Timeouts.Create(ctx, guardWriteTimeout)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	if resp.Diagnostics.Append(r.apply(ctx, timeout, &plan, guardModel{})...); !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(resp.State.Set(ctx, &plan)...)
	}
}

func (r *guardResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, prior guardModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	timeout, diags := plan.Timeouts.Update(ctx, guardWriteTimeout)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	if resp.Diagnostics.Append(r.apply(ctx, timeout, &plan, prior)...); !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(resp.State.Set(ctx, &plan)...)
	}
}

func (r *guardResource) apply(ctx context.Context, timeout time.Duration, plan *guardModel, prior guardModel) (diags diag.Diagnostics) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	name, enforced := plan.ClusterName.ValueString(), plan.Enforce.ValueBool()
	clients, err := r.provider.clients(ctx)
	if err == nil && enforced {
		var situation guard.Situation
		if situation, err = r.survey(ctx, *plan, prior); err == nil {
			// Terraform plans each change again as it applies it, so the warnings have been shown.
			diags = plan.diagnose(guard.Review(situation), true).Errors()
		}
	}
	if err != nil {
		addError(&diags, "Cannot check the cluster's upgrades", err)
	}
	if diags.HasError() {
		return diags
	}
	if !plan.AutoUpgrade.IsNull() {
		if err := clients.SetAutoUpgrade(ctx, name, plan.AutoUpgrade.ValueBool()); err != nil && plan.awaitsUpgrade(ctx, clients) {
			// The cluster's upgrade may be waiting for this resource.
			diags.AddWarning("Auto-upgrade stays off until the cluster has been upgraded",
				"EKS does not turn it on for a version in extended support, so the upgrade policy is still EXTENDED. Apply again once the cluster runs "+plan.KubernetesVersion.ValueString()+".")
		} else if err != nil {
			// Unenforced, the guard must not stand in the way. The next refresh shows the difference.
			if addErrorOrWarning(&diags, enforced, "Cannot set the cluster's upgrade policy", explained(err)); enforced {
				return diags
			}
		}
	}
	if !plan.SchedulerScoring.IsNull() {
		if err := clients.SetScoring(ctx, name, ekstypes.ScoringStrategyType(plan.SchedulerScoring.ValueString())); err != nil {
			if addErrorOrWarning(&diags, enforced, "Cannot set the scheduler's scoring", explained(err)); enforced {
				return diags
			}
		}
	}
	lifecycle, err := clients.Lifecycle(ctx, name)
	if err != nil {
		addErrorOrWarning(&diags, enforced, "Cannot read the cluster's support dates", explained(err))
	}
	planned := *plan
	plan.report(lifecycle)
	// What the plan showed must stand. If the cluster has moved since, the next refresh corrects it.
	if !planned.ForcedDate.IsUnknown() {
		plan.ForcedDate, plan.ForcedVersion = planned.ForcedDate, planned.ForcedVersion
	}
	return diags
}

// awaitsUpgrade reports whether auto-upgrade can go on only when the cluster has reached its pin.
func (m guardModel) awaitsUpgrade(ctx context.Context, clients *infra.Clients) bool {
	lifecycle, err := clients.Lifecycle(ctx, m.ClusterName.ValueString())
	live, errLive := compat.ParseKubernetes(lifecycle.Version)
	pin, errPin := compat.ParseKubernetes(m.KubernetesVersion.ValueString())
	return errors.Join(err, errLive, errPin) == nil && m.AutoUpgrade.ValueBool() && pin.Compare(live) > 0 &&
		lifecycle.Calendar[lifecycle.Version].Status == ekstypes.VersionStatusExtendedSupport
}

func (r *guardResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	if r.provider.unknown() {
		warnNotRefreshed(&resp.Diagnostics)
		return
	}
	var state guardModel
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	timeout, diags := state.Timeouts.Read(ctx, awsReadTimeout)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	importing := state.Enforce.IsNull()
	var lifecycle infra.Lifecycle
	clients, err := r.provider.clients(ctx)
	if err == nil {
		lifecycle, err = clients.Lifecycle(ctx, state.ClusterName.ValueString())
	}
	if errors.Is(err, infra.ErrClusterNotFound) && !importing {
		resp.State.RemoveResource(ctx)
		return
	} else if err != nil {
		// The plan that follows fails if it changes a guard that enforces. No other may, or a destroy could.
		addErrorOrWarning(&resp.Diagnostics, importing, "Cannot read the cluster's support dates", explained(err))
		return
	}
	// The pin is the user's intent, so a refresh leaves it be: the plan then explains a cluster that has moved.
	if importing {
		state.KubernetesVersion, state.HorizonDays, state.Enforce = types.StringValue(lifecycle.Version), types.Int32Value(defaultHorizonDays), types.BoolValue(true)
	}
	if importing || !state.AutoUpgrade.IsNull() {
		state.AutoUpgrade = types.BoolValue(lifecycle.AutoUpgrade)
	}
	if !state.SchedulerScoring.IsNull() {
		state.SchedulerScoring = types.StringValue(strategyOf(lifecycle.Scoring))
	}
	state.report(lifecycle)
	resp.Diagnostics.Append(resp.State.Set(ctx, &state)...)
}

// Delete leaves the policy: either value that it could restore starts a bill or an upgrade.
// It leaves the scoring too, which bears on pods that have nothing to do with Joiner.
func (*guardResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

func (*guardResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root("cluster_name"), req, resp)
}
