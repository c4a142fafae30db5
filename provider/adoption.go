package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
)

// A resource that is created may find its object there already. That is so after an interrupted apply and in a
// replacement, which must go on, and in a second or a lost state, which must not. install.Cluster.Managed tells them apart.

const (
	adopt    = "adopt"
	ownerKey = "owner"
)

func adoptAttribute() schema.BoolAttribute {
	return schema.BoolAttribute{
		Optional: true,
		MarkdownDescription: "Whether to take over an installation that another Terraform state made, for example after that state was lost. No node is touched. " +
			"Without it, creating this resource over a live installation fails. It has no effect once the resource is in the state. Default: `false`.",
	}
}

func isTrue(attributes tftypes.Value, name string) bool {
	set, _ := shape.Plain(rawAttribute(attributes, name)).(bool)
	return set
}

// mayAdopt is also true while the value is not known, since the check runs again at apply.
func mayAdopt(planned tftypes.Value) bool {
	return isTrue(planned, adopt) || !fullyKnown(planned, adopt)
}

// refuseAdoption is the error for something, such as "The queue x", that belongs to another state's installation.
func refuseAdoption(what, cluster string, diags *diag.Diagnostics) {
	diags.AddError("Joiner is already installed in cluster "+cluster+", and not by this Terraform state",
		what+" is in use. If the state that made it is lost, set adopt = true and apply; no node is touched. "+
			"If that state still exists, make your changes there.")
}

// noteInState is called by Read, and by ModifyPlan when it has a prior state. The object is any name that is unique in the cluster.
func (d *providerData) noteInState(cluster, object string) { d.note(factInState, cluster, object) }

// inState tells the ModifyPlan of a creation that it is half of a replacement: Terraform gives it no prior state for
// -replace or a taint. It is false at apply, where the Delete that came first must have left word in the cluster.
func (d *providerData) inState(cluster, object string) bool {
	return d.noted(factInState, cluster, object)
}

// takeOwnership is the last step of a Create that found its object there. The resource that had it before, such as the
// deposed one of create_before_destroy, then leaves it alone.
func (d *providerData) takeOwnership(ctx context.Context, cluster *install.Cluster, object *install.Object, private privateState, diags *diag.Diagnostics) {
	owner, err := cluster.Own(ctx, object)
	if err != nil {
		addError(diags, "Cannot take over "+install.Title(object), err)
		return
	}
	setPrivate(ctx, private, ownerKey, owner, diags)
	d.note(factTakenOver, cluster.Name, install.Title(object))
}

// shareOwnership is for an import, which writes nothing to the cluster.
func shareOwnership(ctx context.Context, live *install.Object, private privateState, diags *diag.Diagnostics) {
	setPrivate(ctx, private, ownerKey, install.Owner(live), diags)
}

// superseded reports that another resource has taken over the live object, so that this one must not remove it. It warns
// unless that happened in this very apply.
func (d *providerData) superseded(ctx context.Context, cluster string, live *install.Object, private privateState, diags *diag.Diagnostics) bool {
	if !takenOver(ctx, live, private) {
		return false
	}
	if title := install.Title(live); !d.noted(factTakenOver, cluster, title) {
		diags.AddWarning(title+" stays in place", fmt.Sprintf("It is removed from this state but not deleted, because another Terraform resource has taken it over in cluster %s. "+
			"If no such resource exists any more, import it and destroy it again.", cluster))
	}
	return true
}

func takenOver(ctx context.Context, live *install.Object, private privateState) bool {
	return live != nil && install.Owner(live) != "" && install.Owner(live) != getPrivate[string](ctx, private, ownerKey)
}
