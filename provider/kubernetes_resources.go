package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/provider/internal/shape"
)

func kubernetesResources() []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return &crdsResource{} },
		func() resource.Resource { return &controllerResource{} },
		nodeClassKind.resource,
		nodePoolKind.resource,
		nodeOverlayKind.resource,
		capacityBufferKind.resource,
	}
}

// cluster connects to a cluster's API server. Nothing is cached, so that a cluster deleted in mid-run is seen to be.
func (d *providerData) cluster(ctx context.Context, name string) (*install.Cluster, error) {
	clients, err := d.clients(ctx)
	if err != nil {
		return nil, err
	}
	return install.Connect(ctx, clients, name, install.Override(d.kubernetes))
}

// clusterWhenReady is cluster for an apply, which may have made the cluster or its access entry a moment ago.
func (d *providerData) clusterWhenReady(ctx context.Context, name string) (*install.Cluster, error) {
	clients, err := d.clients(ctx)
	if err != nil {
		return nil, err
	}
	return install.ConnectWhenReady(ctx, clients, name, install.Override(d.kubernetes))
}

// clusterAtPlan returns nil, and says that the checks are put off, if the cluster cannot be had. This apply may be
// what creates it, opens the way to it or grants access to it.
func (d *providerData) clusterAtPlan(ctx context.Context, name string, diags *diag.Diagnostics) *install.Cluster {
	err := errors.New("the cluster's name or the provider's configuration is not known yet")
	if name != "" && !d.unknown() {
		var cluster *install.Cluster
		if cluster, err = d.cluster(ctx, name); err == nil {
			return cluster
		}
	}
	diags.AddWarning("Checks on the cluster will run at apply",
		fmt.Sprintf("They cannot run now: %v.\n\nThis is expected if the same apply creates the cluster. They run before this resource writes anything.", err))
	return nil
}

// clusterToRefresh returns nil if a refresh has nothing to read, and then says whether the cluster is gone.
func (d *providerData) clusterToRefresh(ctx context.Context, name string, diags *diag.Diagnostics) (cluster *install.Cluster, gone bool) {
	if d.unknown() {
		diags.AddWarning("Not refreshed", "The provider's configuration is not known yet, so changes made outside Terraform show in the next plan.")
		return nil, false
	}
	cluster, err := d.cluster(ctx, name)
	if gone = errors.Is(err, install.ErrNoCluster); err != nil && !gone {
		addError(diags, "Cannot connect to cluster "+name, err)
	}
	return cluster, gone
}

// stringAttribute returns a top-level string, or "" if it is null or unknown.
func stringAttribute(object tftypes.Value, name string) string {
	text, _ := shape.Plain(rawAttribute(object, name)).(string)
	return text
}

// rawAttribute returns a top-level attribute; those of a null object are null.
func rawAttribute(object tftypes.Value, name string) tftypes.Value {
	var attributes map[string]tftypes.Value
	if err := object.As(&attributes); err != nil || attributes[name].Type() == nil {
		return tftypes.NewValue(tftypes.String, nil)
	}
	return attributes[name]
}

func importIDAttribute(form string) schema.StringAttribute {
	return schema.StringAttribute{
		Computed:            true,
		MarkdownDescription: "`" + form + "`, which is also the import id.",
		PlanModifiers:       []planmodifier.String{stringplanmodifier.UseStateForUnknown()},
	}
}

func clusterDriftAttribute() schema.ListAttribute {
	return schema.ListAttribute{
		Computed:            true,
		ElementType:         types.StringType,
		MarkdownDescription: "How the cluster differs from what Terraform applied. A plan that empties this list repairs those differences.",
	}
}

// clusterTimeouts are the defaults, in minutes.
var clusterTimeouts = map[string]int{"create": 10, "read": 2, "update": 10, "delete": 30}

func clusterTimeoutsAttribute(ctx context.Context) schema.Attribute {
	describe := func(operation string) string {
		return fmt.Sprintf("How long to %s the resource. Default: `%dm`.", operation, clusterTimeouts[operation])
	}
	return timeouts.Attributes(ctx, timeouts.Opts{
		Create: true, CreateDescription: describe("create"),
		Read: true, ReadDescription: describe("read"),
		Update: true, UpdateDescription: describe("update"),
		Delete: true, DeleteDescription: describe("delete"),
	})
}

// timeAllowed returns an operation's timeout. The schema has already validated it.
func timeAllowed(object tftypes.Value, operation string) time.Duration {
	if allowed, err := time.ParseDuration(stringAttribute(rawAttribute(object, "timeouts"), operation)); err == nil {
		return allowed
	}
	return time.Duration(clusterTimeouts[operation]) * time.Minute
}

// privateState is the framework's type of that name, which it does not export.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func setPrivate(ctx context.Context, private privateState, key string, value any, diags *diag.Diagnostics) {
	encoded, err := json.Marshal(value)
	if err != nil {
		addError(diags, "Cannot save private state", err)
		return
	}
	diags.Append(private.SetKey(ctx, key, encoded)...)
}

// getPrivate returns the zero value for a key that is not set.
func getPrivate[T any](ctx context.Context, private privateState, key string) (value T) {
	if encoded, _ := private.GetKey(ctx, key); json.Unmarshal(encoded, &value) != nil {
		return *new(T)
	}
	return value
}

const successorKey = "successor"

// noteSuccessor lets Delete tell a replacement from a removal. Terraform plans a replacement as a creation, and hands
// that plan's private state to the Delete of the old object.
func noteSuccessor(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.State.Raw.IsNull() {
		setPrivate(ctx, resp.Private, successorKey, stringAttribute(req.Plan.Raw, "cluster_name"), &resp.Diagnostics)
	} else {
		resp.Diagnostics.Append(resp.Private.SetKey(ctx, successorKey, nil)...)
	}
}

// hasSuccessor is true when the resource is being replaced within its cluster. Create then applies over what is there.
func hasSuccessor(ctx context.Context, req resource.DeleteRequest) bool {
	return getPrivate[string](ctx, req.Private, successorKey) == stringAttribute(req.State.Raw, "cluster_name")
}

// attributeSetter is a plan or a state.
type attributeSetter interface {
	SetAttribute(ctx context.Context, at path.Path, value any) diag.Diagnostics
}

func setAttributes(ctx context.Context, target attributeSetter, values map[string]any, diags *diag.Diagnostics) {
	for name, value := range values {
		// The framework would write a nil slice as null.
		if list, ok := value.([]string); ok && list == nil {
			value = []string{}
		}
		diags.Append(target.SetAttribute(ctx, path.Root(name), value)...)
	}
}
