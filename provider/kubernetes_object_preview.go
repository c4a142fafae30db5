package provider

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"k8s.io/apimachinery/pkg/runtime"

	"joiner.dev/joiner/internal/api/admission"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/preview"
)

// unknownsThatReplaceNothing are the attributes whose values a preview can do without.
var unknownsThatReplaceNothing = []string{"labels", "tags", "limits", "weight"}

// edit returns nil if the object stays as it is, or is not known.
func (r *objectResource) edit(prior, planned tftypes.Value) (edit *preview.Edit, known bool) {
	for name := range r.kind.shape().Attributes() {
		if !fullyKnown(planned, name) && !slices.Contains(unknownsThatReplaceNothing, name) {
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
	if r.kind == nodePoolKind && known {
		r.previewBudgets(ctx, prior, planned, !same("disruption") || !same("annotations"), diags)
	}
	if r.kind.fleet == nil || known && edit == nil || r.kind == nodePoolKind && same("template") && same("annotations") {
		return
	}
	r.provider.previewChange(ctx, nodeChange{
		title: install.Title(r.kind.object(prior)), planned: planned, known: known, scope: r.kind.scope(prior),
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

// previewBudgets says what a pool's budgets, as planned, do to the nodes that wait for them.
func (r *objectResource) previewBudgets(ctx context.Context, prior, planned tftypes.Value, edited bool, diags *diag.Diagnostics) {
	scope, title := r.kind.scope(prior), install.Title(r.kind.object(prior))
	if !edited && !r.provider.noted(factHasDrift, scope.Cluster, scope.NodePool) {
		return
	}
	var waiting preview.Waiting
	cluster, err := r.provider.previewCluster(ctx, scope.Cluster)
	if err == nil {
		edit := preview.Edit{Before: r.kind.object(prior), After: r.kind.object(planned)}
		waiting, err = cluster.EditBudgets(edit, func(claim string) bool { return r.provider.noted(factDrifts, scope.Cluster, claim) })
	}
	if err != nil {
		diags.AddWarning("The budgets of "+title+" may let nodes be drained right after the apply", "The nodes that wait for a budget could not be counted. "+explained(err))
		return
	}
	if pace := waiting.Pace; pace.Nodes > 0 {
		diags.AddWarning(fmt.Sprintf("The budgets of %s set the pace for replacing %s", title, phrase.Counted(pace.Nodes, "node")), pace.String())
	}
	total, reasons := 0, []string{}
	for _, reason := range slices.Sorted(maps.Keys(waiting.Freed)) {
		total += waiting.Freed[reason]
		reasons = append(reasons, fmt.Sprintf("%s: %d", reason, waiting.Freed[reason]))
	}
	if total > 0 {
		diags.AddWarning(fmt.Sprintf("The new budgets of %s let %s be drained", title, phrase.Counted(total, "waiting node")),
			"The old budgets kept them. Right after the apply their pods are evicted and the nodes terminated, as fast as the new budgets allow. By reason: "+strings.Join(reasons, ", ")+".")
	}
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
	isNew := prior.IsNull() && !r.provider.inState(stringAttribute(planned, "cluster_name"), install.Title(object)) && !r.provider.noted(factApplying, "", "")
	if isNew && fullyKnown(planned, "template") && !choosesCapacityType(pool.Spec.Template) {
		diags.AddAttributeWarning(path.Root("template"), install.Title(object)+" will launch spot instances",
			"Its requirements do not name "+v1.LabelCapacityType+", so it may use any capacity, and spot is usually the cheapest. EC2 can take a spot node back at two minutes' notice. "+
				`Add a requirement on that key with the values that you want, such as ["on-demand"]. In the module, a pool's own requirements replace all of the default ones.`)
	}
}

func choosesCapacityType(template v1.NodeClaimTemplate) bool {
	return template.Metadata.Labels[v1.LabelCapacityType] != "" ||
		slices.ContainsFunc(template.Spec.Requirements, func(r v1.Requirement) bool { return r.Key == v1.LabelCapacityType })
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
		reason+".\n\nThe pool could launch no node, so pods that need it would stay pending. Widen its requirements. "+
			"This check knows only the types that `joiner instance-types` lists, so ignore it if you ask for a newer one.")
}
