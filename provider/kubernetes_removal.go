package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/internal/snapshot/survey"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/preview"
)

const (
	// retirementWatch bounds the wait for a retirement that is moving, and retirementPatience that for one that is not.
	// Both are short because the rest of the apply, which may make the pool or class that takes over, waits for them.
	retirementWatch    = time.Minute
	retirementPatience = 10 * time.Second
)

// Delete only starts the retirement of a pool or class. Terraform does not say whether it will go on to make a
// successor or to remove Joiner, so this must be right for both, and must not wait for either.
func (r *objectResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	state, diags := req.State.Raw, &resp.Diagnostics
	if isTrue(state, handOver) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(state, "delete"))
	defer cancel()
	cluster, ok := r.provider.clusterToClear(ctx, stringAttribute(state, "cluster_name"), diags)
	if cluster == nil {
		if ok && r.kind.fleet != nil {
			r.provider.sweep(ctx, r.kind.scope(state), diags)
		}
		return
	}
	object := r.kind.object(state)
	live, err := cluster.Get(ctx, object)
	switch {
	case err != nil, live == nil:
	case hasSuccessor(ctx, req):
		err = cluster.Disown(ctx, object)
	case r.provider.superseded(ctx, cluster.Name, live, req.Private, diags):
	case r.kind.fleet == nil:
		err = cluster.Delete(ctx, object)
	default:
		err = r.retire(ctx, cluster, req, diags)
	}
	if err != nil && !errors.Is(err, install.ErrNoCluster) {
		addError(diags, "Cannot remove "+install.Title(object), err)
	}
}

func (r *objectResource) retire(ctx context.Context, cluster *install.Cluster, req resource.DeleteRequest, diags *diag.Diagnostics) error {
	state := req.State.Raw
	object, scope := r.kind.object(state), r.kind.scope(state)
	marked, err := cluster.Retire(ctx, object, stringAttribute(state, "drain_timeout"), func(live *install.Object) bool {
		var protected []string
		if live != nil && (v1.HasDeletionProtection(live) || protectedInState(ctx, state, req.Private)) {
			protected = []string{live.GetName()}
		}
		return !r.provider.superseded(ctx, cluster.Name, live, req.Private, diags) &&
			!refuseProtected("Removing "+install.Title(object), protected, liveWorkloads(ctx, cluster), diags)
	})
	if err != nil || !marked || getPrivate[bool](ctx, req.Private, withJoinerKey) {
		return err
	}
	cleared, unused, err := cluster.ClearIfUnused(ctx, scope)
	if unused || err != nil {
		reportCleared(cleared, diags)
		return err
	}
	if r.kind == nodePoolKind && getPrivate[successor](ctx, req.Private, successorKey).Cluster == cluster.Name {
		r.provider.previews.of(cluster.Name).unwatched.Store(object.GetName(), state)
		return nil
	}
	if newPools := getPrivate[[]string](ctx, req.Private, newPoolsKey); len(newPools) > 0 {
		return r.watchOnceCreated(ctx, cluster, state, newPools, diags)
	}
	if getPrivate[bool](ctx, req.Private, destroyedKey) {
		// The removal of Joiner follows, and reports what becomes of the nodes. After a targeted destroy, the next plan does.
		diags = &diag.Diagnostics{}
	}
	return r.watchRetirement(ctx, cluster, state, diags)
}

// watchPredecessors reports on the pools that were renamed, now that their pods have somewhere to go.
func (r *objectResource) watchPredecessors(ctx context.Context, cluster *install.Cluster, diags *diag.Diagnostics) {
	unwatched := &r.provider.previews.of(cluster.Name).unwatched
	for name := range unwatched.Range {
		if state, ours := unwatched.LoadAndDelete(name); ours {
			if err := r.watchRetirement(ctx, cluster, state.(tftypes.Value), diags); err != nil {
				diags.AddWarning(fmt.Sprintf("Cannot follow the retirement of NodePool %s", name), explained(err))
			}
		}
	}
}

// watchRetirement waits a little for a retirement, and says where it stands if it has not ended.
func (r *objectResource) watchRetirement(ctx context.Context, cluster *install.Cluster, state tftypes.Value, diags *diag.Diagnostics) error {
	object, scope := r.kind.object(state), r.kind.scope(state)
	fleet, err := cluster.Survey(ctx, scope)
	if err != nil {
		return err
	}
	if len(fleet.Users) > 0 {
		// A pool that is leaving has spoken for itself.
		if users := slices.DeleteFunc(fleet.Users, func(pool *install.Object) bool { return v1.IsLeaving(pool) }); len(users) > 0 {
			diags.AddWarning(install.Title(object)+" stays until nothing uses it", fmt.Sprintf("At this point of the apply it is still the class of %s: %s. A pool launches nodes from it until "+
				"the pool names another class. If this apply changes those pools, there is nothing more to do: their nodes are replaced as their budgets allow, and the controller then deletes this class.",
				phrase.Counted(len(users), "pool"), phrase.Some(namesOf(users))))
		}
		return nil
	}
	before, err := liveRemoval(ctx, cluster, object)
	if err != nil {
		return err
	}
	limit, patience := retirementWatch, retirementPatience
	if timeout, set := drainTimeout(state); set && len(before.Stranded) == 0 {
		// The controller first drops the schedules, then drains every node, and then terminates them.
		limit, patience = timeAllowed(state, "delete"), patience+3*timeout
	}
	// There must be time left to report.
	deadline, _ := ctx.Deadline()
	watching, cancel := context.WithTimeout(ctx, min(limit, time.Until(deadline)*9/10))
	defer cancel()
	progress, err := cluster.AwaitRetirement(watching, scope, patience)
	if err != nil {
		return err
	}
	if _, set := drainTimeout(state); set && progress.Forced {
		diags.AddWarning(fmt.Sprintf("The drain_timeout of %s ran out", install.Title(object)), "All its nodes were drained at once. Pods that could not be evicted are killed, "+
			"even those that do-not-disrupt or a PodDisruptionBudget protects. This had stalled the removal:\n"+bullets(before.Holds()))
	}
	if progress.Gone {
		return nil
	}
	after, err := liveRemoval(ctx, cluster, object)
	if err == nil && len(after.Nodes) > 0 {
		warnOfRetirement(object, after, progress.Unattended, stringAttribute(state, "drain_timeout"),
			"If the same run went on to create another pool or to remove Joiner, this is out of date. Run terraform plan to see what is left.", diags)
	}
	return err
}

func liveRemoval(ctx context.Context, cluster *install.Cluster, object *install.Object) (*preview.Impact, error) {
	live, err := surveyOf(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return retirementOf(preview.Cluster{Survey: live}, object), nil
}

func removalOf(cluster preview.Cluster, object *install.Object) *preview.Impact {
	if object.GroupVersionKind() == install.NodePool {
		return cluster.RemovePool(object.GetName())
	}
	return cluster.RemoveClass(object.GetName())
}

func retirementOf(cluster preview.Cluster, object *install.Object) *preview.Impact {
	if object.GroupVersionKind() == install.NodePool {
		return cluster.RemovePool(object.GetName())
	}
	return cluster.RetiringClass(object.GetName())
}

func warnOfRetirement(object *install.Object, left *preview.Impact, unattended bool, drainTimeout, advice string, diags *diag.Diagnostics) {
	holds := left.Holds()
	if unattended {
		holds = slices.Insert(holds, 0, "No node is being drained, because Joiner's controller is stopped, is in observe mode, or is older than this provider.")
	}
	detail := "Nothing blocks them. The controller goes on draining and terminating them, as the disruption budgets allow."
	if len(holds) > 0 {
		detail = "They keep running, and are billed. What holds them now:\n" + bullets(holds) + "\n\nThe controller drains them as soon as that changes. " + forcing(drainTimeout)
	}
	diags.AddWarning(fmt.Sprintf("%s is still retiring, with %s and %s left", install.Title(object), phrase.Counted(len(left.Nodes), "node"), phrase.Counted(left.Pods, "pod")),
		detail+" "+advice)
}

func forcing(drainTimeout string) string {
	if drainTimeout == "" {
		return "Nothing is forced for as long as Joiner stays installed, because this object has no drain_timeout of its own: a node that cannot be drained keeps running."
	}
	return fmt.Sprintf("Because drain_timeout is set, pods that cannot be evicted are killed, even jobs that do-not-disrupt or a PodDisruptionBudget protects: "+
		"if the removal stalls for %s, every node is drained at once, and is terminated within another %[1]s.", drainTimeout)
}

// warnOfRetirements reminds a plan of the pools and classes that Terraform has removed and that still have nodes.
func (d *providerData) warnOfRetirements(ctx context.Context, cluster *install.Cluster, diags *diag.Diagnostics) {
	objects, _ := cluster.PoolsAndClasses(ctx) // What cannot be read is no reason to fail a plan.
	for _, object := range objects {
		if !v1.IsRetiring(object) {
			continue
		}
		live, err := d.previewCluster(ctx, cluster.Name)
		if err != nil {
			return
		}
		if left := retirementOf(live, object); len(left.Nodes) > 0 {
			unattended := live.Runner != survey.RunnerJoiner || install.IgnoredRetirement(object)
			warnOfRetirement(object, left, unattended, object.GetAnnotations()[v1.AnnotationDrainTimeout], "To keep it instead, put it back in the configuration.", diags)
		}
	}
}
