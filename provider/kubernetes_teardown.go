package provider

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// podsShown is how many pods a message names when they are to be ended.
const podsShown = 50

// sweep removes the instances of a cluster that no longer exists.
func (d *providerData) sweep(ctx context.Context, scope infra.Scope, diags *diag.Diagnostics) {
	var cleared install.Cleared
	clients, err := d.clients(ctx)
	if err == nil {
		cleared.Swept, err = clients.Sweep(ctx, scope)
	}
	if reportCleared(cleared, diags); err != nil {
		addError(diags, "Cannot remove the nodes", err)
	}
}

func reportCleared(cleared install.Cleared, diags *diag.Diagnostics) {
	if len(cleared.Obstacles) > 0 {
		diags.AddWarning("The controller could not clean up",
			strings.Join(cleared.Obstacles, "\n")+"\n\nThe provider did the cleanup instead, with its own credentials.")
	}
	if len(cleared.Stranded) > 0 {
		diags.AddWarning(fmt.Sprintf("Terminated nodes that still ran %s", phrase.Counted(len(cleared.Stranded), "pod")),
			"The drain stalled, usually because of a PodDisruptionBudget or a do-not-disrupt annotation. These pods were killed with their nodes: "+phrase.AtMost(podsShown, cleared.Stranded)+".")
	}
	if len(cleared.ForeignInterfaces) > 0 {
		diags.AddWarning("Network interfaces were left alone",
			"These are detached and carry the cluster's name, but nothing shows that they were on Joiner's nodes. "+
				"They may keep the VPC from being deleted, so delete them if nothing needs them: "+phrase.Some(cleared.ForeignInterfaces)+".")
	}
}
