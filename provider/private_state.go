package provider

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// rewritesKey holds what admission webhooks changed in the last write, which must not show as drift.
const rewritesKey = "rewrites"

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

// successor is the resource that takes another's place.
type successor struct {
	Cluster string `json:"cluster"`
	// Object is the namespace and name of a resource that has a name.
	Object string `json:"object"`
}

func successorOf(attributes tftypes.Value) successor {
	found := successor{Cluster: stringAttribute(attributes, "cluster_name")}
	if name := stringAttribute(attributes, "name"); name != "" {
		found.Object = stringAttribute(attributes, "namespace") + "/" + name
	}
	return found
}

// noteSuccessor lets Delete tell a replacement from a removal. Terraform plans a replacement as a creation, and hands
// that plan's private state to the Delete of the old object.
func noteSuccessor(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.State.Raw.IsNull() {
		setPrivate(ctx, resp.Private, successorKey, successorOf(req.Plan.Raw), &resp.Diagnostics)
	} else {
		resp.Diagnostics.Append(resp.Private.SetKey(ctx, successorKey, nil)...)
	}
}

// hasSuccessor is true when the resource is being replaced by one for the same object. Create then applies over what is there.
func hasSuccessor(ctx context.Context, req resource.DeleteRequest) bool {
	return getPrivate[successor](ctx, req.Private, successorKey) == successorOf(req.State.Raw)
}
