package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
)

func (r *objectResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	noteSuccessor(ctx, req, resp)
	prior, planned, diags := req.State.Raw, req.Plan.Raw, &resp.Diagnostics
	stays := !prior.IsNull() && !planned.IsNull() && r.kind.id(planned) == r.kind.id(prior)
	if !prior.IsNull() {
		r.provider.noteInState(stringAttribute(prior, "cluster_name"), install.Title(r.kind.object(prior)))
	}
	if !stays {
		r.noteNewPool(planned)
	}
	if !prior.IsNull() && !stays {
		// Terraform goes on to plan the new object of a replacement as a creation.
		r.planRemoval(ctx, req, resp)
		return
	}
	if r.kind == nodeClassKind && !planned.IsNull() {
		r.notePlannedClass(planned)
	}
	if stays {
		planned = r.kind.shape().Settle(planned, prior)
		resp.Plan.Raw = planned
	}
	switch {
	case planned.IsNull():
		return
	case isTrue(planned, handOver):
		if stays && !reflect.DeepEqual(r.object(prior), r.object(planned)) {
			diags.AddWarning(install.Title(r.kind.object(prior))+" is handed over, so this change does not reach the cluster",
				"The object stays exactly as it is, whatever this plan shows for its fields. To change it, use the tool that manages it, or unset hand_over to take the object back.")
		}
		return
	case !stays || isTrue(prior, handOver):
		r.planTaking(ctx, planned, stays, diags)
	default:
		r.previewEdit(ctx, prior, planned, diags)
		r.previewReplicas(ctx, prior, planned, diags)
	}
	r.kind.reportMistakes(prior, planned, diags)
	if r.kind == nodePoolKind {
		r.advisePool(ctx, prior, planned, diags)
		r.requireClass(ctx, prior, planned, diags)
	}
	if r.kind == nodeClassKind {
		r.requireRelease(ctx, prior, planned, diags)
	}
}

// planTaking covers an object that the resource has not managed until now. If it exists, the plan is an edit of what is there.
func (r *objectResource) planTaking(ctx context.Context, planned tftypes.Value, takesBack bool, diags *diag.Diagnostics) {
	object, name := r.kind.object(planned), stringAttribute(planned, "cluster_name")
	var live *install.Object
	if name != "" && object.GetName() != "" {
		if cluster, err := r.provider.cluster(ctx, name); err == nil {
			live, _ = cluster.Get(ctx, object) // Create looks again.
		}
	}
	if live == nil || live.GetDeletionTimestamp() != nil {
		r.noteClass(tftypes.NewValue(planned.Type(), nil), planned)
		return
	}
	known := fullyKnown(planned, slices.Collect(maps.Keys(r.kind.shape().Attributes()))...)
	if known && !takesBack && !r.provider.inState(name, install.Title(object)) {
		if err := r.mayTake(planned, live); err != nil {
			addError(diags, "Cannot create "+install.Title(object), err)
			return
		}
		if !install.Adoptable(live) && !mayAdopt(planned) && !r.provider.noted(factApplying, "", "") {
			diags.AddWarning(install.Title(object)+" exists already, and this plan takes it over",
				"Terraform applied it with the same configuration. After an interrupted apply that is expected, and no node is touched. "+
					"If another Terraform state holds it, that state can no longer change or delete it once you apply, so remove it there with terraform state rm.")
		}
	}
	if known {
		before := r.refreshed(planned, live)
		r.warnOfHiddenChanges(before, planned, diags)
		r.previewEdit(ctx, before, planned, diags)
		r.previewReplicas(ctx, before, planned, diags)
	}
}

// warnOfHiddenChanges names what Terraform's own diff cannot show, because the live values were never in the state.
func (r *objectResource) warnOfHiddenChanges(live, planned tftypes.Value, diags *diag.Diagnostics) {
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(r.kind.shape().Attributes())), func(name string) bool {
		return rawAttribute(live, name).Equal(rawAttribute(planned, name))
	})
	if len(changed) > 0 {
		object := r.kind.object(planned)
		diags.AddWarning("Taking over "+install.Title(object)+" changes it", fmt.Sprintf("The apply overwrites the cluster's values of: %s. To keep one, copy it into the configuration from: kubectl get %s %s -o yaml",
			strings.Join(changed, ", "), strings.ToLower(object.GetKind()), object.GetName()))
	}
}

// previewReplicas counts the nodes that a pool gives up when it is given replicas.
func (r *objectResource) previewReplicas(ctx context.Context, prior, planned tftypes.Value, diags *diag.Diagnostics) {
	replicas, set := shape.Plain(rawAttribute(planned, r.kind.modeAttribute)).(int64)
	if !set || !rawAttribute(prior, r.kind.modeAttribute).IsNull() {
		return
	}
	action := "Giving " + install.Title(r.kind.object(prior)) + " replicas"
	limit, limited := replacementLimit(planned)
	fleet, err := r.provider.fleetOf(ctx, r.kind.scope(prior))
	if err != nil && !errors.Is(err, install.ErrNoCluster) {
		addErrorOrWarning(diags, limited, action+" may remove nodes", "They could not be counted. "+explained(err))
	}
	if surplus := int64(fleet.Size()) - replicas; err == nil && surplus > 0 {
		detail := fmt.Sprintf("It has %s. Those beyond its replicas are drained and terminated, as its disruption budgets allow. "+
			"Their pods stay pending unless other nodes have room, or another pool can launch some.", phrase.Counted(fleet.Size(), "node"))
		exceeded := limited && surplus > limit
		if exceeded {
			detail = fmt.Sprintf(limitExceeded, limit, detail)
		}
		addErrorOrWarning(diags, exceeded, action+" removes "+phrase.Counted(int(surplus), "node"), detail)
	}
}
