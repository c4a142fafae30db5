package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/preview"
)

const (
	// withJoinerKey tells Delete that the same plan removes Joiner, which will see to the nodes.
	withJoinerKey = "with_joiner"
	// besideJoinerKey is true if the last refresh found Joiner's installation in the same state.
	besideJoinerKey = "beside_joiner"
	// destroyedKey tells Delete that it is part of the destroy of such a state. That plan comes to Joiner only after its pools.
	destroyedKey = "destroyed"
)

// planRemoval covers a pool or class that leaves the configuration, or gets another name or cluster.
func (r *objectResource) planRemoval(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	prior, planned, diags := req.State.Raw, req.Plan.Raw, &resp.Diagnostics
	// Under create_before_destroy, Terraform plans the old object's removal again in the middle of the apply.
	if r.kind.fleet == nil || isTrue(prior, handOver) || r.provider.noted(factApplying, "", "") {
		return
	}
	object, scope := r.kind.object(prior), r.kind.scope(prior)
	action := "Removing " + install.Title(object)
	if !planned.IsNull() {
		action = "Replacing " + install.Title(object)
	}
	fleet, err := r.provider.fleetOf(ctx, scope)
	if errors.Is(err, install.ErrNoCluster) {
		return
	}
	if live := slices.Concat(fleet.Pools, fleet.Classes); len(live) > 0 && r.provider.superseded(ctx, scope.Cluster, live[0], req.Private, diags) {
		return
	}
	r.provider.note(factRemoved, scope.Cluster, install.Title(object))

	protected := protectedNames(fleet.Pools)
	if r.kind == nodeClassKind {
		protected = r.protectedUsers(ctx, scope.Cluster, fleet.Users)
	} else if protectedInState(ctx, prior, req.Private) && !r.provider.unknown() {
		protected = []string{scope.NodePool}
	}
	withJoiner := r.provider.noted(factRemoved, scope.Cluster, installation)
	if withJoiner {
		setPrivate(ctx, resp.Private, withJoinerKey, true, diags)
	}
	if refuseProtected(action, protected, r.provider.plannedWorkloads(ctx, scope.Cluster), diags) || withJoiner || err == nil && fleet.Size() == 0 {
		return
	}
	if planned.IsNull() && r.provider.onlyDestroys(ctx) {
		// A destroy is meant to take every node, so no limit holds it. It takes the other pools too, so a word on where the
		// pods would go would mislead.
		setPrivate(ctx, resp.Private, destroyedKey, getPrivate[bool](ctx, req.Private, besideJoinerKey), diags)
		if r.kind == nodePoolKind && err == nil {
			diags.AddWarning(fmt.Sprintf("%s drains %s and %s", action, phrase.Counted(fleet.Size(), "node"), phrase.Counted(len(fleet.Pods), "pod")),
				"If this plan destroys Joiner too, its own warning says how the nodes end, and the rest of this one does not apply.\n\n"+
					"While Joiner stays, each node keeps running, and is billed, until another pool can take its pods and the budgets allow its drain. "+plannedForcing(prior))
		}
		return
	}
	var impact *preview.Impact
	cluster, err := r.provider.previewCluster(ctx, scope.Cluster)
	if err == nil {
		impact = removalOf(cluster, object)
	}
	if err == nil && r.kind == nodePoolKind && len(impact.Stranded) > 0 {
		var newPools []string
		impact, newPools = r.provider.removalBesideNewPools(ctx, scope.Cluster, cluster, scope.NodePool, impact)
		setPrivate(ctx, resp.Private, newPoolsKey, newPools, diags)
	}
	if err == nil && r.kind == nodePoolKind && impact.Pods > 0 && r.provider.refuseBrokenClasses(ctx, action, scope.Cluster, cluster, diags) {
		return
	}
	if !r.refuseOverLimit(action, prior, planned, impact, err, diags) {
		r.warnOfRemoval(action, prior, fleet.Users, impact, err, diags)
	}
}

// refuseBrokenClasses keeps a pool while a class of the same plan would fail the apply. Terraform retires the pool first,
// and would then never make the one that takes its place.
func (d *providerData) refuseBrokenClasses(ctx context.Context, action, name string, cluster preview.Cluster, diags *diag.Diagnostics) (refused bool) {
	for class, edit := range d.previews.of(name).classes.Range {
		if err := cluster.Unusable(ctx, edit.(preview.Edit)); err != nil {
			diags.AddError(fmt.Sprintf("%s could leave its pods with no pool, because EC2NodeClass %s would not be ready", action, class),
				explained(err)+"\n\nCorrect the class. If this apply makes what it selects, apply that first and remove the pool afterwards.")
			refused = true
		}
	}
	return refused
}

// protectedUsers names the protected pools that would be left with a class that is removed. A pool of this state is planned
// after its class, and refuses for itself unless it moves to another; in a destroy it is planned first.
func (r *objectResource) protectedUsers(ctx context.Context, cluster string, users []*install.Object) []string {
	return namesOf(slices.DeleteFunc(slices.Clone(users), func(pool *install.Object) bool {
		return !v1.HasDeletionProtection(pool) || r.provider.noted(factRemoved, cluster, install.Title(pool)) ||
			install.AppliedFields(pool) != nil && !r.provider.onlyDestroys(ctx)
	}))
}

// refuseOverLimit holds a removal to max_replaced_nodes.
func (r *objectResource) refuseOverLimit(action string, prior, planned tftypes.Value, impact *preview.Impact, err error, diags *diag.Diagnostics) (refused bool) {
	limit, limited := replacementLimit(planned)
	advice := "To go ahead, raise it in the same change."
	if planned.IsNull() {
		limit, limited = r.provider.removalLimit(prior)
		advice = "To go ahead, raise the module's max_replaced_nodes in the same change. If the limit is the resource's own, apply a higher one first."
	}
	if !limited || err == nil && int64(len(impact.Nodes)) <= limit {
		return false
	}
	if err != nil {
		diags.AddError(action+" may replace nodes", "They could not be counted. "+explained(err)+"\n\n"+limitUnchecked)
	} else {
		diags.AddError(action+" replaces "+phrase.Counted(len(impact.Nodes), "node"),
			fmt.Sprintf("That is more than max_replaced_nodes, which is %d. %s\n\nPods to move: %d.", limit, advice, impact.Pods))
	}
	return true
}

func (r *objectResource) warnOfRemoval(action string, prior tftypes.Value, users []*install.Object, impact *preview.Impact, err error, diags *diag.Diagnostics) {
	force := plannedForcing(prior)
	switch {
	case err != nil:
		diags.AddWarning(action+" may replace nodes", "They could not be counted. "+explained(err))
	case len(impact.Nodes) == 0:
	case r.kind == nodeClassKind:
		if len(users) > 0 {
			force = fmt.Sprintf("It is now the class of %s: %s. %s", phrase.Counted(len(users), "pool"), phrase.Some(namesOf(users)), force)
		}
		diags.AddWarning(fmt.Sprintf("%s affects %s", action, phrase.Counted(len(impact.Nodes), "node")),
			"The nodes are drained and terminated, as their pools' budgets allow, once those pools name another class or are removed. "+
				"Until then the class keeps working. "+force)
	default:
		diags.AddWarning(fmt.Sprintf("%s drains %s and %s", action, phrase.Counted(len(impact.Nodes), "node"), phrase.Counted(impact.Pods, "pod")),
			"The pods are evicted and the nodes terminated, as the pool's budgets allow. "+
				"Each node waits until other pools have room for its pods. The pool launches no more nodes. "+force+"\n\n"+impact.Describe(nil))
	}
}

// plannedForcing adds the way out, which is open only until the removal has been applied.
func plannedForcing(prior tftypes.Value) string {
	timeout := stringAttribute(prior, "drain_timeout")
	if timeout == "" {
		return forcing(timeout)
	}
	return forcing(timeout) + " To prevent that, first apply drain_timeout = null."
}
