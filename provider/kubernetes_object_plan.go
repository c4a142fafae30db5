package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"joiner.dev/joiner/internal/install"
)

func (r *objectResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	prior, planned := req.State.Raw, req.Plan.Raw
	if r.kind == nodePoolKind && !planned.IsNull() {
		r.advisePool(ctx, prior, planned, &resp.Diagnostics)
	}
	if prior.IsNull() {
		r.noteClass(prior, planned)
		r.planCreation(ctx, req, resp)
		return
	}
	action := "Removing "
	if !planned.IsNull() {
		action = "Replacing "
		if mode := r.kind.modeAttribute; mode != "" && rawAttribute(planned, mode).IsKnown() &&
			rawAttribute(planned, mode).IsNull() != rawAttribute(prior, mode).IsNull() {
			resp.RequiresReplace.Append(path.Root(mode))
		} else if r.kind.id(planned) == r.kind.id(prior) {
			resp.Plan.Raw = r.kind.shape().Settle(planned, prior)
			r.previewEdit(ctx, prior, resp.Plan.Raw, &resp.Diagnostics)
			return
		}
	}
	if r.kind == nodePoolKind {
		r.previewRemoval(ctx, action, prior, planned, &resp.Diagnostics)
	} else if r.kind.fleet != nil {
		r.previewClassRemoval(ctx, action, prior, planned, &resp.Diagnostics)
	}
}

// planCreation warns of an object that exists already. That is all a provider sees of a tainted resource.
func (r *objectResource) planCreation(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	object, name := r.kind.object(req.Plan.Raw), stringAttribute(req.Plan.Raw, "cluster_name")
	if r.kind.fleet == nil || name == "" || object.GetName() == "" {
		return
	}
	cluster, err := r.provider.cluster(ctx, name)
	if err != nil {
		return
	}
	if live, err := cluster.Get(ctx, object); err == nil && live != nil {
		resp.Diagnostics.AddWarning(install.Title(object)+" exists already",
			fmt.Sprintf("Unless this plan replaces it, import it with the id %q.", r.kind.id(req.Plan.Raw)))
		r.provider.warnOfDrain(ctx, "Replacing "+install.Title(object), r.kind.scope(req.Plan.Raw), req.Plan.Raw, &resp.Diagnostics)
	}
}
