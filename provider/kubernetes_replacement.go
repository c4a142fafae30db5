package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/internal/phrase"
)

// loss is the nodes that go with a pool or a class.
type loss struct {
	nodes  int
	detail string
}

// refuseReplacement holds a change that replaces a pool or a class itself, and so all its nodes, to max_replaced_nodes.
func refuseReplacement(action string, planned tftypes.Value, lost loss, err error, diags *diag.Diagnostics) (refused bool) {
	switch limit, limited := replacementLimit(planned); {
	case !limited, errors.Is(err, install.ErrNoCluster), errors.Is(err, errConfigurationUnknown):
		return false
	case err != nil:
		diags.AddError(action+" may replace nodes", "They could not be counted. "+explained(err)+"\n\n"+limitUnchecked)
	case int64(lost.nodes) > limit:
		diags.AddError(action+" replaces "+phrase.Counted(lost.nodes, "node"), fmt.Sprintf(limitExceeded, limit, lost.detail))
	default:
		return false
	}
	return true
}

// previewClassRemoval says what an action, "Removing " or "Replacing ", does to a class's nodes.
func (r *objectResource) previewClassRemoval(ctx context.Context, action string, prior, planned tftypes.Value, diags *diag.Diagnostics) {
	scope := r.kind.scope(prior)
	action += install.Title(r.kind.object(prior))
	if !planned.IsNull() {
		fleet, err := r.provider.fleetOf(ctx, scope)
		lost := loss{fleet.Size(), fmt.Sprintf("They are drained all at once, with %s. To replace them within their pools' budgets, "+
			"add the new class beside this one, point the pools at it, and remove this one afterwards.", phrase.Counted(len(fleet.Pods), "pod"))}
		if refuseReplacement(action, planned, lost, err, diags) {
			return
		}
	}
	r.provider.warnOfDrain(ctx, action, scope, prior, diags)
}
