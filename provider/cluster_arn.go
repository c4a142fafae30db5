package provider

import (
	"context"
	"fmt"
	"maps"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/provider/internal/shape"
)

const clusterARN = "cluster_arn"

// innerResource is what every resource implements.
type innerResource interface {
	resource.ResourceWithConfigure
	resource.ResourceWithModifyPlan
	resource.ResourceWithImportState
}

var _ interface {
	innerResource
	resource.ResourceWithValidateConfig
	resource.ResourceWithConfigValidators
} = (*clusterResource)(nil)

// clusterResource ties a resource to one cluster. A name alone does not: with the credentials of another account or
// region, a refresh would take everything for deleted, and a destroy would remove another cluster's nodes.
// It adds the attribute cluster_arn, which the inner resource never sees.
type clusterResource struct {
	configured
	inner innerResource
}

func (r *clusterResource) Metadata(ctx context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	r.inner.Metadata(ctx, req, resp)
}

func (r *clusterResource) Configure(ctx context.Context, req resource.ConfigureRequest, resp *resource.ConfigureResponse) {
	r.configured.Configure(ctx, req, resp)
	r.inner.Configure(ctx, req, resp)
}

func (r *clusterResource) Schema(ctx context.Context, req resource.SchemaRequest, resp *resource.SchemaResponse) {
	r.inner.Schema(ctx, req, resp)
	resp.Schema.Attributes[clusterARN] = computedText("ARN of the cluster. Terraform fails if it is later run with the credentials of another account, or in another region.")
}

// view converts between the values that Terraform holds and those of the inner resource.
type view struct {
	outer, inner         schema.Schema
	outerType, innerType tftypes.Type
}

func viewOf(ctx context.Context, outer any) view {
	v := view{outer: outer.(schema.Schema), inner: outer.(schema.Schema)}
	v.inner.Attributes = maps.Clone(v.outer.Attributes)
	delete(v.inner.Attributes, clusterARN)
	v.outerType, v.innerType = v.outer.Type().TerraformType(ctx), v.inner.Type().TerraformType(ctx)
	return v
}

func (v view) without(value tftypes.Value) tftypes.Value {
	if value.IsNull() {
		return tftypes.NewValue(v.innerType, nil)
	}
	attributes := topLevel(value)
	delete(attributes, clusterARN)
	return tftypes.NewValue(v.innerType, attributes)
}

// with takes a string, nil or tftypes.UnknownValue.
func (v view) with(value tftypes.Value, cluster any) tftypes.Value {
	if value.IsNull() {
		return tftypes.NewValue(v.outerType, nil)
	}
	attributes := topLevel(value)
	attributes[clusterARN] = tftypes.NewValue(tftypes.String, cluster)
	return tftypes.NewValue(v.outerType, attributes)
}

func (v view) config(c tfsdk.Config) tfsdk.Config {
	return tfsdk.Config{Schema: v.inner, Raw: v.without(c.Raw)}
}

func (v view) plan(p tfsdk.Plan) tfsdk.Plan {
	return tfsdk.Plan{Schema: v.inner, Raw: v.without(p.Raw)}
}

func (v view) state(s tfsdk.State) tfsdk.State {
	return tfsdk.State{Schema: v.inner, Raw: v.without(s.Raw)}
}

func (v view) outerState(s tfsdk.State, cluster any) tfsdk.State {
	return tfsdk.State{Schema: v.outer, Raw: v.with(s.Raw, cluster)}
}

func recordedARN(attributes tftypes.Value) any {
	return shape.Plain(rawAttribute(attributes, clusterARN))
}

// current returns the ARN that a cluster's name has under the provider's settings.
func (r *clusterResource) current(ctx context.Context, attributes tftypes.Value) (arn.ARN, error) {
	clients, err := r.provider.clients(ctx)
	if err != nil {
		return arn.ARN{}, err
	}
	account, err := clients.Account(ctx)
	return arn.ARN{Partition: account.Partition, Service: "eks", Region: account.Region, AccountID: account.ID, Resource: "cluster/" + stringAttribute(attributes, "cluster_name")}, err
}

// refusesElsewhere adds an error if the state is of another account or region. Until the cluster's ARN is recorded, any
// other that the state holds tells as much.
func (r *clusterResource) refusesElsewhere(ctx context.Context, state tftypes.Value, diags *diag.Diagnostics) bool {
	for _, name := range []string{clusterARN, "arn", "access_entry_arn"} {
		recorded, err := arn.Parse(stringAttribute(state, name))
		if err != nil || r.provider.unknown() {
			continue
		}
		current, err := r.current(ctx, state)
		if err != nil {
			addError(diags, "Cannot tell which AWS account this is", err)
			return true
		}
		if recorded.Partition != current.Partition || recorded.AccountID != current.AccountID || recorded.Region != "" && recorded.Region != current.Region {
			diags.AddError("This state belongs to another AWS account or region", fmt.Sprintf("It holds %s, but the provider is working in account %s and region %s. "+
				"Nothing was changed. Correct the provider's region, profile or assume_role, or AWS_REGION and the credentials.", recorded, current.AccountID, current.Region))
			return true
		}
	}
	return false
}

func (r *clusterResource) ConfigValidators(ctx context.Context) []resource.ConfigValidator {
	if inner, ok := r.inner.(resource.ResourceWithConfigValidators); ok {
		return inner.ConfigValidators(ctx)
	}
	return nil
}

func (r *clusterResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	if inner, ok := r.inner.(resource.ResourceWithValidateConfig); ok {
		req.Config = viewOf(ctx, req.Config.Schema).config(req.Config)
		inner.ValidateConfig(ctx, req, resp)
	}
}

func (r *clusterResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if !req.Plan.Raw.IsNull() {
		r.provider.note(factOrdinaryPlan, "", "")
	}
	if r.refusesElsewhere(ctx, req.State.Raw, &resp.Diagnostics) {
		return
	}
	v, planned := viewOf(ctx, req.Plan.Schema), recordedARN(req.State.Raw)
	if !rawAttribute(req.Plan.Raw, "cluster_name").Equal(rawAttribute(req.State.Raw, "cluster_name")) {
		planned = tftypes.UnknownValue
	}
	req.Config, req.Plan, req.State, resp.Plan = v.config(req.Config), v.plan(req.Plan), v.state(req.State), v.plan(resp.Plan)
	r.inner.ModifyPlan(ctx, req, resp)
	resp.Plan = tfsdk.Plan{Schema: v.outer, Raw: v.with(resp.Plan.Raw, planned)}
}

func (r *clusterResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.provider.note(factApplying, "", "")
	current, err := r.current(ctx, req.Plan.Raw)
	if err != nil {
		addError(&resp.Diagnostics, "Cannot tell which AWS account this is", err)
		return
	}
	v := viewOf(ctx, req.Plan.Schema)
	req.Config, req.Plan, resp.State = v.config(req.Config), v.plan(req.Plan), v.state(resp.State)
	r.inner.Create(ctx, req, resp)
	resp.State = v.outerState(resp.State, current.String())
}

func (r *clusterResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	r.provider.note(factOrdinaryPlan, "", "")
	if r.refusesElsewhere(ctx, req.State.Raw, &resp.Diagnostics) {
		return
	}
	v, recorded := viewOf(ctx, req.State.Schema), recordedARN(req.State.Raw)
	if clients, err := r.provider.clients(ctx); err == nil && recorded == nil {
		// Only a cluster that is there shows that these are the right account and region.
		if cluster, err := clients.Cluster(ctx, stringAttribute(req.State.Raw, "cluster_name")); err == nil && cluster.Arn != nil {
			recorded = *cluster.Arn
		}
	}
	req.State, resp.State = v.state(req.State), v.state(resp.State)
	r.inner.Read(ctx, req, resp)
	resp.State = v.outerState(resp.State, recorded)
}

func (r *clusterResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	r.provider.note(factApplying, "", "")
	if r.refusesElsewhere(ctx, req.State.Raw, &resp.Diagnostics) {
		return
	}
	v, recorded := viewOf(ctx, req.Plan.Schema), recordedARN(req.Plan.Raw)
	req.Config, req.Plan, req.State, resp.State = v.config(req.Config), v.plan(req.Plan), v.state(req.State), v.state(resp.State)
	r.inner.Update(ctx, req, resp)
	resp.State = v.outerState(resp.State, recorded)
}

func (r *clusterResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if r.refusesElsewhere(ctx, req.State.Raw, &resp.Diagnostics) {
		return
	}
	v, recorded := viewOf(ctx, req.State.Schema), recordedARN(req.State.Raw)
	req.State, resp.State = v.state(req.State), v.state(resp.State)
	r.inner.Delete(ctx, req, resp)
	resp.State = v.outerState(resp.State, recorded)
}

func (r *clusterResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	v := viewOf(ctx, resp.State.Schema)
	resp.State = v.state(resp.State)
	r.inner.ImportState(ctx, req, resp)
	resp.State = v.outerState(resp.State, nil)
}
