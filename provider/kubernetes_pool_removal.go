package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/internal/preview"
	"joiner.dev/joiner/provider/internal/shape"
)

const deletionProtection = "deletion_protection"

func deletionProtectionAttribute() schema.BoolAttribute {
	return schema.BoolAttribute{
		Optional: true,
		MarkdownDescription: "Refuse to destroy or replace the pool while its nodes run pods other than DaemonSets'. " +
			"Apply `false` before the change that removes it. It does not bind kubectl. Default: `false`.",
	}
}

func isProtected(state tftypes.Value) bool {
	protected, _ := shape.Plain(rawAttribute(state, deletionProtection)).(bool)
	return protected
}

// refuseRemoval holds a protected pool if it runs workloads, or if that cannot be told.
func refuseRemoval(name string, impact *preview.Impact, err error, diags *diag.Diagnostics) (refused bool) {
	const advice = "To remove it, first apply deletion_protection = false."
	switch summary := "NodePool " + name + " has deletion_protection"; {
	case errors.Is(err, install.ErrNoCluster):
		return false
	case err != nil:
		diags.AddError(summary, "Its workloads could not be counted. "+explained(err)+"\n\n"+advice)
	case impact.Pods > 0:
		diags.AddError(summary, fmt.Sprintf("It runs %s on %s. %s", phrase.Counted(impact.Pods, "pod"), phrase.Counted(len(impact.Nodes), "node"), advice))
	default:
		return false
	}
	return true
}

// previewRemoval says what an action, "Removing " or "Replacing ", does to a pool's nodes.
func (r *objectResource) previewRemoval(ctx context.Context, action string, prior, planned tftypes.Value, diags *diag.Diagnostics) {
	scope := r.kind.scope(prior)
	action += install.Title(r.kind.object(prior))
	var impact *preview.Impact
	cluster, err := r.provider.previewCluster(ctx, scope.Cluster)
	var lost loss
	if err == nil {
		impact = cluster.RemovePool(scope.NodePool)
		lost = loss{len(impact.Nodes), impact.Describe(nil)}
	}
	if isProtected(prior) && !r.provider.unknown() && refuseRemoval(scope.NodePool, impact, err, diags) {
		return
	}
	if !planned.IsNull() && refuseReplacement(action, planned, lost, err, diags) {
		return
	}
	// A destroy takes the other pools too, so a word on where the pods would go would mislead.
	if err != nil || len(impact.Nodes) == 0 {
		r.provider.warnOfDrain(ctx, action, scope, prior, diags)
		return
	}
	diags.AddWarning(fmt.Sprintf("%s drains %s and %s", action, phrase.Counted(len(impact.Nodes), "node"), phrase.Counted(impact.Pods, "pod")),
		fmt.Sprintf("The nodes go within the pool's budgets, each after other pools have made room for its pods. Once no pod has left for %s (drain_timeout), "+
			"schedules and hourly limits stop counting. If something else holds the nodes, the rest are drained at once, "+
			"and terminated with their pods if that stalls too.\n\n%s", drainTimeout(prior), lost.detail))
}

// beginRemoval checks the protection against the cluster as it is now, since a plan may be old or may have seen only a
// tainted resource. It reports whether the pool may go.
func (r *objectResource) beginRemoval(ctx context.Context, cluster *install.Cluster, state tftypes.Value, diags *diag.Diagnostics) bool {
	name := stringAttribute(state, "name")
	if isProtected(state) {
		var impact *preview.Impact
		live, err := surveyOf(ctx, cluster)
		if err == nil {
			impact = preview.Cluster{Survey: live}.RemovePool(name)
		}
		if refuseRemoval(name, impact, err, diags) {
			return false
		}
	}
	return true
}
