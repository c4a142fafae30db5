package provider

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"k8s.io/apimachinery/pkg/runtime"

	"joiner.dev/joiner/controller/api/admission"
	"joiner.dev/joiner/controller/api/awsv1"
	v1 "joiner.dev/joiner/controller/api/v1"
	"joiner.dev/joiner/internal/install"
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

func fullyKnown(object tftypes.Value, names ...string) bool {
	for _, name := range names {
		if !rawAttribute(object, name).IsFullyKnown() {
			return false
		}
	}
	return true
}

// edit returns nil if the object stays as it is, or is not known.
func (r *objectResource) edit(prior, planned tftypes.Value) (edit *preview.Edit, known bool) {
	for name := range r.kind.shape().Attributes() {
		if !fullyKnown(planned, name) {
			return nil, false
		}
	}
	edit = &preview.Edit{After: r.kind.object(planned)}
	if !prior.IsNull() {
		edit.Before = r.kind.object(prior)
	}
	if reflect.DeepEqual(edit.Before, edit.After) {
		return nil, true
	}
	return edit, true
}

// noteClass tells the pools that are planned after a class what it will be.
func (r *objectResource) noteClass(prior, planned tftypes.Value) {
	if r.kind != nodeClassKind || r.provider == nil {
		return
	}
	if edit, _ := r.edit(prior, planned); edit != nil {
		r.provider.previews.of(stringAttribute(planned, "cluster_name")).classes.Store(edit.After.GetName(), *edit)
	}
}

func className(pool tftypes.Value) string {
	return stringAttribute(rawAttribute(pool, "template"), "node_class")
}

// plannedClass returns the edit of a pool's class, if this run has planned one.
func (d *providerData) plannedClass(pool tftypes.Value) []preview.Edit {
	if edit, planned := d.previews.of(stringAttribute(pool, "cluster_name")).classes.Load(className(pool)); planned {
		return []preview.Edit{edit.(preview.Edit)}
	}
	return nil
}

func (r *objectResource) previewEdit(ctx context.Context, prior, planned tftypes.Value, diags *diag.Diagnostics) {
	r.noteClass(prior, planned)
	edit, known := r.edit(prior, planned)
	same := func(name string) bool { return rawAttribute(prior, name).Equal(rawAttribute(planned, name)) }
	if r.kind.fleet == nil || known && edit == nil || r.kind == nodePoolKind && same("template") && same("annotations") {
		return
	}
	r.provider.previewChange(ctx, nodeChange{
		title: install.Title(r.kind.object(prior)), planned: planned, known: known,
		try: func(cluster preview.Cluster) (*preview.Impact, error) {
			if r.kind == nodeClassKind {
				return cluster.EditClass(ctx, *edit)
			}
			return cluster.EditPool(ctx, *edit, r.provider.plannedClass(planned)...)
		},
		spell: func(field string) string {
			if field = r.kind.shape().Reword(field); r.kind == nodePoolKind {
				return "template." + field
			}
			return field
		},
	}, diags)
}

// advisePool points out a pool that is valid, but cannot be what its author meant.
func (r *objectResource) advisePool(ctx context.Context, prior, planned tftypes.Value, diags *diag.Diagnostics) {
	object, pool := r.kind.object(planned), &v1.NodePool{}
	if !fullyKnown(planned, "name") || len(admission.Decode(object.Object, pool)) > 0 {
		return
	}
	if advice := preview.BudgetAdvice(pool, time.Now()); advice != "" && fullyKnown(planned, "disruption", "annotations") {
		diags.AddAttributeWarning(path.Root("disruption"), "The budgets of "+install.Title(object)+" leave hours uncovered",
			strings.ReplaceAll(advice, "spec.disruption.", "disruption."))
	}
	if fullyKnown(planned, "template") && !rawAttribute(prior, "template").Equal(rawAttribute(planned, "template")) {
		if reason := preview.Mismatch(pool, r.provider.settledClass(ctx, planned)); reason != "" {
			warnOfMismatch(pool.Name, reason, diags)
		}
	}
}

// settledClass returns a pool's class, or nil if it cannot be read or this run changes it.
func (d *providerData) settledClass(ctx context.Context, pool tftypes.Value) *awsv1.EC2NodeClass {
	name := stringAttribute(pool, "cluster_name")
	if d.unknown() || name == "" || d.plannedClass(pool) != nil {
		return nil
	}
	cluster, err := d.cluster(ctx, name)
	if err != nil {
		return nil
	}
	class := &awsv1.EC2NodeClass{}
	live, err := cluster.Get(ctx, install.Named(install.NodeClass, "", className(pool)))
	if err != nil || live == nil || runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, class) != nil {
		return nil
	}
	return class
}

func warnOfMismatch(pool, reason string, diags *diag.Diagnostics) {
	diags.AddWarning("NodePool "+pool+" matches no instance type",
		reason+".\n\nIt could launch no node. This goes by the provider's own catalog, which lacks types newer than its release; `joiner instance-types` lists it.")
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
		diags.AddError(summary, fmt.Sprintf("It runs %s on %s. %s", counted(impact.Pods, "pod"), counted(len(impact.Nodes), "node"), advice))
	default:
		return false
	}
	return true
}

// refuseReplacement holds a change that replaces the pool itself, and so all its nodes, to max_replaced_nodes.
func refuseReplacement(action string, planned tftypes.Value, impact *preview.Impact, err error, diags *diag.Diagnostics) (refused bool) {
	switch limit, limited := replacementLimit(planned); {
	case !limited, errors.Is(err, install.ErrNoCluster), errors.Is(err, errConfigurationUnknown):
		return false
	case err != nil:
		diags.AddError(action+" may replace nodes", "They could not be counted. "+explained(err)+"\n\n"+limitUnchecked)
	case int64(len(impact.Nodes)) > limit:
		diags.AddError(action+" replaces "+counted(len(impact.Nodes), "node"), fmt.Sprintf(limitExceeded, limit, impact.Describe(nil)))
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
	if err == nil {
		impact = cluster.RemovePool(scope.NodePool)
	}
	if isProtected(prior) && !r.provider.unknown() && refuseRemoval(scope.NodePool, impact, err, diags) {
		return
	}
	if !planned.IsNull() && refuseReplacement(action, planned, impact, err, diags) {
		return
	}
	// A destroy takes the other pools too, so a word on where the pods would go would mislead.
	if err != nil || len(impact.Nodes) == 0 || terraformIntent() == intentDestroy {
		r.provider.warnOfDrain(ctx, action, scope, prior, diags)
		return
	}
	diags.AddWarning(fmt.Sprintf("%s drains %s and %s", action, counted(len(impact.Nodes), "node"), counted(impact.Pods, "pod")),
		fmt.Sprintf("The nodes go within the pool's budgets, each after other pools have made room for its pods. Once no pod has left for %s (drain_timeout), "+
			"schedules and hourly limits stop counting. If something else holds the nodes, the rest are drained at once, "+
			"and terminated with their pods if that stalls too.\n\n%s", drainTimeout(prior), impact.Describe(nil)))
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
	if terraformIntent() == intentDestroy {
		// The teardown that follows does the same more slowly, and reports whatever went wrong here.
		_ = cluster.DeletePoolInHaste(ctx, name)
	}
	return true
}
