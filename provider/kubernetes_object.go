package provider

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/attribute"
	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/internal/install/takeover"
	"joiner.dev/joiner/provider/internal/shape"
)

var (
	_ resource.ResourceWithValidateConfig = (*objectResource)(nil)
	_ resource.ResourceWithModifyPlan     = (*objectResource)(nil)
	_ resource.ResourceWithImportState    = (*objectResource)(nil)
)

// objectResource manages one object of Joiner's API.
type objectResource struct {
	configured
	kind *objectKind
}

func (r *objectResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = attribute.ResourceType(r.kind.gvk.Kind)
}

func (r *objectResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.Plan.Raw, "create"))
	defer cancel()
	object, id := r.kind.object(req.Plan.Raw), r.kind.id(req.Plan.Raw)
	var existing, live *install.Object
	cluster, err := r.provider.clusterWhenReady(ctx, stringAttribute(req.Plan.Raw, "cluster_name"))
	if err == nil {
		err = cluster.RequireKinds(ctx, r.kind.gvk)
	}
	if err == nil {
		existing, err = cluster.Get(ctx, object)
	}
	// An identical object of ours is left by an apply that was cut off before it saved its state.
	if err == nil && existing != nil && (install.AppliedFields(existing) == nil || len(install.Differences(object, existing)) > 0) {
		err = fmt.Errorf("it exists already. Import it with the id %q, or choose another name", id)
	}
	if err == nil {
		live, err = cluster.Apply(ctx, object)
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot create "+install.Title(object), err)
		return
	}
	resp.State.Raw = req.Plan.Raw
	setAttributes(ctx, &resp.State, map[string]any{"id": id}, &resp.Diagnostics)
	setPrivate(ctx, resp.Private, rewritesKey, shape.Rewrites(object.Object, live.Object), &resp.Diagnostics)

	// An error beside a saved state would taint the resource, and replacing it later would drain whatever nodes it had
	// gained by then. So a rejected object is either taken out again, or kept with a warning.
	verdict := cluster.AwaitReady(ctx, object)
	withdrawn := verdict.Rejected && existing == nil && r.withdraw(ctx, cluster, req.Plan.Raw)
	if withdrawn {
		resp.State.RemoveResource(ctx)
	}
	r.report(object, verdict, withdrawn, &resp.Diagnostics)
}

// withdraw deletes an object that was just created, unless nodes depend on it.
func (r *objectResource) withdraw(ctx context.Context, cluster *install.Cluster, attributes tftypes.Value) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	if r.kind.fleet == nil {
		return cluster.Delete(ctx, r.kind.object(attributes)) == nil
	}
	return cluster.ClearIfUnused(ctx, r.kind.scope(attributes))
}

func (r *objectResource) report(object *install.Object, verdict install.Readiness, isError bool, diags *diag.Diagnostics) {
	if verdict.Ready {
		return
	}
	advice := "It takes effect once that is resolved."
	if verdict.Rejected {
		advice = "Correct the configuration, or create what it refers to, and apply again."
	}
	addErrorOrWarning(diags, isError, install.Title(object)+" is not ready", r.kind.shape().Reword(verdict.Reason)+"\n\n"+advice)
}

func (r *objectResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "read"))
	defer cancel()
	cluster, gone := r.provider.clusterToRefresh(ctx, stringAttribute(req.State.Raw, "cluster_name"), &resp.Diagnostics)
	if gone {
		resp.State.RemoveResource(ctx)
	}
	if cluster == nil {
		return
	}
	object := r.kind.object(req.State.Raw)
	live, err := cluster.Get(ctx, object)
	switch {
	case err != nil:
		addError(&resp.Diagnostics, "Cannot read "+install.Title(object), err)
		return
	case live == nil:
		resp.State.RemoveResource(ctx)
		return
	case live.GetDeletionTimestamp() != nil:
		// It stays in the state, so that a destroy which timed out can be run again.
		resp.Diagnostics.AddWarning(install.Title(object)+" is being deleted",
			"If it is still in the configuration, apply again when it is gone. To finish its deletion now, replace or destroy the resource.")
	default:
		if verdict := install.ReadinessOf(live); verdict.Rejected {
			r.report(object, verdict, false, &resp.Diagnostics)
		}
	}
	shape.Undo(live.Object, getPrivate[[]shape.Rewrite](ctx, req.Private, rewritesKey))
	resp.State.Raw = r.kind.shape().Refresh(req.State.Raw, live.Object)
}

func (r *objectResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.Plan.Raw, "update"))
	defer cancel()
	before, after := r.kind.object(req.State.Raw), r.kind.object(req.Plan.Raw)
	if reflect.DeepEqual(before, after) {
		resp.State.Raw = req.Plan.Raw
		return
	}
	var live *install.Object
	cluster, err := r.provider.clusterWhenReady(ctx, stringAttribute(req.Plan.Raw, "cluster_name"))
	if err == nil {
		live, err = cluster.Change(ctx, before, after)
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot update "+install.Title(after), err)
		return
	}
	resp.State.Raw = req.Plan.Raw
	setPrivate(ctx, resp.Private, rewritesKey, shape.Rewrites(after.Object, live.Object), &resp.Diagnostics)
	// A failed update taints nothing.
	verdict := cluster.AwaitReady(ctx, after)
	r.report(after, verdict, verdict.Rejected, &resp.Diagnostics)
}

func (r *objectResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "delete"))
	defer cancel()
	cluster, ok := r.provider.clusterToClear(ctx, stringAttribute(req.State.Raw, "cluster_name"), &resp.Diagnostics)
	if cluster != nil && r.kind == nodePoolKind && !r.beginRemoval(ctx, cluster, req.State.Raw, &resp.Diagnostics) {
		return
	}
	switch object := r.kind.object(req.State.Raw); {
	case ok && r.kind.fleet != nil:
		r.provider.clearFleet(ctx, cluster, r.kind.scope(req.State.Raw), req.State.Raw, &resp.Diagnostics)
	case cluster != nil:
		if err := cluster.Delete(ctx, object); err != nil && !errors.Is(err, install.ErrNoCluster) {
			addError(&resp.Diagnostics, "Cannot delete "+install.Title(object), err)
		}
	}
}

func (r *objectResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	parts := strings.Split(req.ID, "/")
	if len(parts) != len(r.kind.identity()) || slices.Contains(parts, "") {
		resp.Diagnostics.AddError("Invalid import id", fmt.Sprintf("The id has the form %s, not %q.", r.kind.idForm(), req.ID))
		return
	}
	identity := map[string]any{"id": req.ID}
	for i, name := range r.kind.identity() {
		identity[name] = parts[i]
	}
	setAttributes(ctx, &resp.State, identity, &resp.Diagnostics)

	object := r.kind.object(resp.State.Raw)
	var live *install.Object
	cluster, err := r.provider.cluster(ctx, parts[0])
	if err == nil {
		err = takeover.New(cluster).RequireCurrent(ctx)
	}
	if err == nil {
		live, err = cluster.Get(ctx, object)
	}
	if err == nil && live == nil {
		err = fmt.Errorf("cluster %q has no such object", parts[0])
	}
	if err == nil && !r.kind.canDescribe(live) {
		err = errors.New("it refers to a node class that is not an EC2NodeClass, so it belongs to another autoscaler, such as EKS Auto Mode")
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot import "+install.Title(object), err)
		return
	}
	applied := install.AppliedFields(live)
	if applied == nil {
		install.DropBookkeeping(live)
	}
	resp.State.Raw = r.kind.shape().Import(resp.State.Raw, live.Object, applied)
}
