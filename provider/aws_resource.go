package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

const (
	awsWriteTimeout = 10 * time.Minute
	awsReadTimeout  = 5 * time.Minute
)

// awsModel is the state of a resource that package infra manages. M is the model's struct.
// The methods are exported because the check for unused code cannot follow calls through a type parameter.
type awsModel[M any] interface {
	*M
	Base() *awsBase
	// Wanted describes the resource to infra. prior is the state before this change, and is empty on create.
	Wanted(prior *M) infra.Resource
	// Observe copies back what a refresh found in the resource that Wanted returned.
	Observe(infra.Resource)
	// Derive sets the attributes that follow from the configuration. account is nil while it is not known.
	Derive(ctx context.Context, account *infra.Account) error
	// Report sets the attributes that only AWS can tell.
	Report(infra.Status)
}

// awsResource is the life cycle that the roles and the queue share.
type awsResource[M any, P awsModel[M]] struct {
	configured
	typeName string
	// noun names the resource in diagnostics.
	noun   string
	schema func(context.Context) schema.Schema
	// reported maps each attribute that AWS may change while repairing to the arguments that change it too.
	reported map[string][]string
	// usedBy reports whether the installation in a cluster uses the resource's role or queue, which exists.
	usedBy func(context.Context, *install.Cluster, infra.Resource) (bool, error)
	// review adds a resource's own checks to a plan whose arguments are known.
	review func(context.Context, *infra.Clients, infra.Resource) diag.Diagnostics
}

var _ interface {
	resource.ResourceWithConfigure
	resource.ResourceWithModifyPlan
	resource.ResourceWithImportState
} = (*awsResource[nodeRoleModel, *nodeRoleModel])(nil)

func (r *awsResource[M, P]) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + r.typeName
}

func (r *awsResource[M, P]) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = r.schema(ctx)
}

func (r *awsResource[M, P]) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	plan, prior := P(new(M)), P(new(M))
	creating := req.State.Raw.IsNull()
	resp.Diagnostics.Append(req.Plan.Get(ctx, plan)...)
	if !creating {
		resp.Diagnostics.Append(req.State.Get(ctx, prior)...)
		r.provider.noteInState(r.key(prior))
	}
	if resp.Diagnostics.HasError() {
		return
	}
	var clients *infra.Clients
	var account *infra.Account
	var err error
	if !r.provider.unknown() {
		clients, account, err = r.connect(ctx)
	}
	if err == nil {
		err = errors.Join(plan.Base().plan(ctx, r.provider), plan.Derive(ctx, account))
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot plan the "+r.noun, err)
		return
	}
	resp.Diagnostics.Append(resp.Plan.Set(ctx, plan)...)
	if !creating {
		resp.Plan.Raw = r.planReported(resp.Plan.Raw, req.State.Raw, len(prior.Base().Drift.Elements()) > 0 ||
			!plan.Base().KeepAsImported.Equal(prior.Base().KeepAsImported))
	}
	if plan.Base().KeepAsImported.ValueBool() {
		r.planKept(req, resp)
		return
	}
	if creating && clients != nil && !mayAdopt(req.Plan.Raw) {
		r.checkAdoption(ctx, clients, plan, &resp.Diagnostics)
	}
	if clients == nil || !req.Config.Raw.IsFullyKnown() || resp.Diagnostics.HasError() {
		return
	}
	wanted := plan.Wanted(prior)
	if creating {
		resp.Diagnostics.Append(r.foresee(ctx, clients, wanted)...)
	}
	if r.review != nil && !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(r.review(ctx, clients, wanted)...)
	}
}

// planKept plans no change, and refuses arguments that ask for one.
func (r *awsResource[M, P]) planKept(req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	at := path.Root("keep_as_imported")
	if req.State.Raw.IsNull() {
		resp.Diagnostics.AddError("There is no imported "+r.noun+" to keep", "Import it first, or remove keep_as_imported to have Joiner create it.")
		return
	}
	planned, prior := topLevel(resp.Plan.Raw), topLevel(req.State.Raw)
	for _, name := range slices.Sorted(maps.Keys(planned)) {
		if !req.Plan.Schema.GetAttributes()[name].IsOptional() && name != "cluster_name" {
			planned[name] = prior[name]
		} else if name != "timeouts" && name != adopt && !planned[name].Equal(prior[name]) {
			resp.Diagnostics.AddAttributeError(at, "The "+r.noun+" is kept as it was imported",
				fmt.Sprintf("%s differs from the state. Put it back, or remove keep_as_imported to have Joiner manage the %s in full.", name, r.noun))
		}
	}
	resp.Plan.Raw = tftypes.NewValue(resp.Plan.Raw.Type(), planned)
}

func (r *awsResource[M, P]) connect(ctx context.Context) (*infra.Clients, *infra.Account, error) {
	clients, err := r.provider.clients(ctx)
	if err != nil {
		return nil, nil, err
	}
	account, err := clients.Account(ctx)
	return clients, &account, err
}

// planReported keeps ids known across an update that cannot change them, so that nothing downstream is replaced.
func (r *awsResource[M, P]) planReported(plan, state tftypes.Value, drifted bool) tftypes.Value {
	planned, prior := topLevel(plan), topLevel(state)
	for name, causes := range r.reported {
		changes := drifted
		for _, cause := range causes {
			changes = changes || !planned[cause].Equal(prior[cause])
		}
		if planned[name] = prior[name]; changes {
			planned[name] = tftypes.NewValue(prior[name].Type(), tftypes.UnknownValue)
		}
	}
	return tftypes.NewValue(plan.Type(), planned)
}

// foresee warns of what would stop a create. It cannot fail the plan: the same apply may yet remove the cause.
func (r *awsResource[M, P]) foresee(ctx context.Context, clients *infra.Clients, wanted infra.Resource) (diags diag.Diagnostics) {
	switch err := clients.Obstacle(ctx, wanted); {
	case err == nil:
	case errors.Is(err, infra.ErrClusterNotFound):
		diags.AddAttributeWarning(path.Root("cluster_name"), "The cluster does not exist yet",
			explained(err)+"\n\nThis is expected if the same apply creates the cluster. The checks then run before anything is written.")
	case infra.FromAWS(err):
		diags.AddError("Cannot plan the "+r.noun, explained(err))
	default:
		diags.AddWarning("The "+r.noun+" cannot be created as things stand", explained(err)+"\n\nThe apply will fail at this resource, unless an earlier step of the same apply fixes that.")
	}
	return diags
}

func (r *awsResource[M, P]) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	plan := P(new(M))
	resp.Diagnostics.Append(req.Plan.Get(ctx, plan)...)
	timeout, diags := plan.Base().Timeouts.Create(ctx, awsWriteTimeout)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	wanted := plan.Wanted(new(M))
	outcome, err := r.apply(ctx, timeout, wanted)
	if err != nil {
		addError(&resp.Diagnostics, "Cannot create the "+r.noun, err)
		// State with an error is tainted, and the next apply deletes it first. That suits what this
		// call made, which a destroy must be able to find, but not what was there and may be in use.
		if !outcome.Wrote || outcome.Found {
			return
		}
	} else if outcome.Found && !plan.Base().Adopt.ValueBool() {
		r.warnIfUnchecked(ctx, plan, &resp.Diagnostics)
	}
	resp.Diagnostics.Append(r.save(ctx, plan, wanted, outcome.Status, req.Plan, &resp.State)...)
}

func (r *awsResource[M, P]) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	plan, prior := P(new(M)), P(new(M))
	resp.Diagnostics.Append(req.Plan.Get(ctx, plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, prior)...)
	timeout, diags := plan.Base().Timeouts.Update(ctx, awsWriteTimeout)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	if plan.Base().KeepAsImported.ValueBool() {
		resp.State.Raw = req.Plan.Raw // Only adopt and the timeouts can have changed.
		return
	}
	wanted := plan.Wanted(prior)
	outcome, err := r.apply(ctx, timeout, wanted)
	if err != nil {
		// The prior state stays, and the next refresh finds whatever did take effect.
		addError(&resp.Diagnostics, "Cannot update the "+r.noun, err)
		return
	}
	resp.Diagnostics.Append(r.save(ctx, plan, wanted, outcome.Status, req.Plan, &resp.State)...)
}

func (r *awsResource[M, P]) apply(ctx context.Context, timeout time.Duration, wanted infra.Resource) (infra.Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	clients, err := r.provider.clients(ctx)
	if err != nil {
		return infra.Outcome{}, err
	}
	return clients.Apply(ctx, wanted)
}

// save stores the plan, with AWS's answers for the values that it left unknown.
func (r *awsResource[M, P]) save(ctx context.Context, model P, applied infra.Resource, status infra.Status, plan tfsdk.Plan, state *tfsdk.State) diag.Diagnostics {
	model.Report(status)
	model.Base().Claim = types.StringValue(applied.Base().Claim)
	diags := state.Set(ctx, model)
	values := topLevel(state.Raw)
	for name, planned := range topLevel(plan.Raw) {
		if planned.IsFullyKnown() {
			values[name] = planned
		}
	}
	state.Raw = tftypes.NewValue(state.Raw.Type(), values)
	return diags
}

func (r *awsResource[M, P]) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	if r.provider.unknown() {
		warnNotRefreshed(&resp.Diagnostics)
		return
	}
	state := P(new(M))
	resp.Diagnostics.Append(req.State.Get(ctx, state)...)
	timeout, diags := state.Base().Timeouts.Read(ctx, awsReadTimeout)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	importing := state.Base().Drift.IsNull()
	wanted := state.Wanted(state)
	var status infra.Status
	clients, account, err := r.connect(ctx)
	if err == nil && importing {
		_, err = clients.Cluster(ctx, state.Base().ClusterName.ValueString())
	}
	if err == nil {
		status, err = clients.Refresh(ctx, wanted, importing)
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot read the "+r.noun, err)
		return
	}
	// A role that is managed elsewhere has an id without being ours, and may need no object of ours at all.
	if !status.Exists && status.UniqueID == "" {
		if importing && len(status.Drift) == 1 {
			resp.Diagnostics.AddError("Cannot import the "+r.noun, explained(errors.New(status.Drift[0])))
		}
		resp.State.RemoveResource(ctx)
		return
	}
	r.provider.noteInState(r.key(state))
	if state.Base().KeepAsImported.ValueBool() {
		return
	}
	if status.TakenFrom(wanted) {
		// Its differences are no drift. Repairing them would take it back.
		resp.Diagnostics.AddWarning("The "+r.noun+" "+state.Base().Name.ValueString()+" is no longer this state's", explained(infra.ErrTakenOver))
		state.Base().Drift = textList(nil)
		resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
		return
	}
	if importing && status.Exists && status.Claim == "" {
		state.Base().KeepAsImported, status.Drift = types.BoolValue(true), nil
	}
	state.Observe(wanted)
	state.Base().observeTags(wanted.Base().Tags, r.provider, importing)
	state.Base().Drift = textList(status.Drift)
	state.Report(status)
	if importing {
		state.Base().Claim = types.StringValue(wanted.Base().Claim)
		if err := state.Derive(ctx, account); err != nil {
			addError(&resp.Diagnostics, "Cannot import the "+r.noun, err)
		}
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}

func (r *awsResource[M, P]) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	state := P(new(M))
	resp.Diagnostics.Append(req.State.Get(ctx, state)...)
	timeout, diags := state.Base().Timeouts.Delete(ctx, awsWriteTimeout)
	wanted := state.Wanted(state)
	if resp.Diagnostics.Append(diags...); resp.Diagnostics.HasError() {
		return
	}
	if state.Base().KeepAsImported.ValueBool() {
		resp.Diagnostics.AddWarning("The imported "+r.noun+" stays in AWS", state.Base().Name.ValueString()+" has keep_as_imported set, so it was removed from the state but not deleted. Delete it yourself if nothing needs it.")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var removed infra.Removed
	clients, err := r.provider.clients(ctx)
	if err == nil {
		removed, err = clients.Delete(ctx, wanted)
	}
	if err != nil {
		addError(&resp.Diagnostics, "Cannot delete the "+r.noun, err)
	}
	if removed.ClaimedByAnother {
		resp.Diagnostics.AddWarning("The "+r.noun+" was left in place", fmt.Sprintf("Another Terraform resource has managed %s since this one last did, "+
			"as happens under create_before_destroy. If no such resource exists, import it and destroy it again.", state.Base().Name.ValueString()))
	}
	if ids := removed.Swept.Instances; len(ids) > 0 {
		resp.Diagnostics.AddWarning("Terminated the instances of a deleted cluster", fmt.Sprintf("The cluster %s no longer exists, and these were still running: %s.",
			state.Base().ClusterName.ValueString(), strings.Join(ids, ", ")))
	}
	if ids := removed.Swept.ForeignInterfaces; len(ids) > 0 {
		resp.Diagnostics.AddWarning("Detached network interfaces remain", "These carry the cluster's name, but nothing shows that they were on Joiner's instances, "+
			"so they were left alone. They can keep the VPC from being deleted, so delete them if nothing needs them: "+strings.Join(ids, ", ")+".")
	}
}

// ImportState takes <cluster>/<name>. For a role that is managed elsewhere, the name is its ARN.
func (r *awsResource[M, P]) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	cluster, name, _ := strings.Cut(req.ID, "/")
	_, isRole := r.schema(ctx).Attributes["existing_role_arn"]
	if isRole && strings.HasPrefix(name, "arn:") {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("existing_role_arn"), name)...)
		name = infra.NameInARN(name)
	}
	if cluster == "" || name == "" || strings.ContainsAny(cluster+name, "/:") {
		resp.Diagnostics.AddError("Invalid import id", fmt.Sprintf("The id %q is not of the form <cluster name>/<name of the %s>.", req.ID, r.noun))
		return
	}
	for attribute, value := range map[string]string{"id": cluster + "/" + name, "cluster_name": cluster, "name": name} {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(attribute), types.StringValue(value))...)
	}
}
