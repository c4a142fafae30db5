package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

const forceDestroy = "force_destroy"

// finalDrainTimeout is how long the removal of Joiner lets its drain stall.
func finalDrainTimeout(state tftypes.Value) time.Duration {
	if timeout, set := drainTimeout(state); set {
		return timeout
	}
	return min(5*time.Minute, timeAllowed(state, "delete")/2)
}

func (r *crdsResource) planRemoval(ctx context.Context, req resource.ModifyPlanRequest, diags *diag.Diagnostics) {
	state, d := req.State.Raw, r.provider
	name := stringAttribute(state, "cluster_name")
	action := "Removing Joiner from cluster " + name
	var marker *install.Object
	var fleet install.Fleet
	cluster, err := d.cluster(ctx, name)
	if err == nil {
		marker, err = cluster.Get(ctx, install.InstallationMarker())
	}
	if err == nil {
		fleet, err = cluster.Survey(ctx, infra.Scope{Cluster: name})
	}
	if err != nil {
		if !errors.Is(err, install.ErrNoCluster) {
			diags.AddWarning(action+" drains its nodes", fmt.Sprintf("Every node that Joiner launched is terminated, and pods that cannot be evicted are killed. They could not be counted: %v.", err))
		}
		return
	}
	if takeoverUnfinished(ctx, cluster, state, diags) || d.superseded(ctx, name, marker, req.Private, diags) {
		return
	}
	d.note(factRemoved, name, installation)

	// A destroy plan has come to this state's pools already. An ordinary one has not, and leaves those of other states to the apply.
	onlyDestroys := sync.OnceValue(func() bool { return d.onlyDestroys(ctx) })
	unmanaged := func(pool *install.Object) bool {
		planned := func() bool { return d.noted(factRemoved, name, install.Title(pool)) }
		return install.AppliedFields(pool) == nil || !planned() && onlyDestroys() && !planned()
	}
	count := sync.OnceValues(d.plannedWorkloads(ctx, name))
	if !refuseRemoval(action, state, fleet, unmanaged, count, diags) {
		warnOfRemoval(action, state, fleet, count, diags)
	}
}

// refuseRemoval keeps Joiner while it runs workloads that the state has no say over.
func refuseRemoval(action string, state tftypes.Value, fleet install.Fleet, unmanaged func(pool *install.Object) bool, count workloadCount, diags *diag.Diagnostics) (refused bool) {
	if fleet.Size() == 0 {
		return false
	}
	pools := slices.DeleteFunc(slices.Clone(fleet.Pools), func(pool *install.Object) bool { return v1.IsLeaving(pool) })
	if refuseProtected(action, protectedNames(pools), count, diags) {
		return true
	}
	if isTrue(state, forceDestroy) {
		return false
	}
	if pools = slices.DeleteFunc(pools, func(pool *install.Object) bool { return !unmanaged(pool) }); len(pools) == 0 {
		return false
	}
	workloads, err := count()
	var busy []string
	for _, name := range namesOf(pools) {
		if workload := workloads[name]; err != nil {
			busy = append(busy, fmt.Sprintf("NodePool %s may run pods. They could not be counted: %v.", name, err))
		} else if workload.Pods > 0 {
			busy = append(busy, fmt.Sprintf("NodePool %s runs %s on %s.", name, phrase.Counted(workload.Pods, "pod"), phrase.Counted(workload.Nodes, "node")))
		}
	}
	if len(busy) > 0 {
		diags.AddError(action+" would end workloads of pools that this state does not manage", bullets(busy)+
			"\n\nRemove those pools first. Or, to have their nodes terminated and their pods killed, first apply force_destroy = true, and then remove Joiner.")
	}
	return len(busy) > 0
}

func warnOfRemoval(action string, state tftypes.Value, fleet install.Fleet, count workloadCount, diags *diag.Diagnostics) {
	var detail []string
	if fleet.Size() > 0 {
		detail = append(detail, fmt.Sprintf("Every node that Joiner launched is terminated, and none is launched in its place. Pods are evicted first. "+
			"Those that cannot be evicted are killed once no pod has left for %s (drain_timeout).", finalDrainTimeout(state)))
		workloads, err := count()
		var protected, withVolumes []string
		for _, pool := range slices.Sorted(maps.Keys(workloads)) {
			protected = append(protected, workloads[pool].Protected...)
			withVolumes = append(withVolumes, workloads[pool].WithLocalVolumes...)
		}
		if len(withVolumes) > 0 {
			detail = append(detail, "The data of the local volumes on these nodes is lost: "+phrase.AtMost(podsShown, withVolumes)+".")
		}
		if err != nil {
			detail = append(detail, "The protected pods among them could not be listed. "+explained(err))
		} else if len(protected) > 0 {
			detail = append(detail, fmt.Sprintf("That kills %s if need be, in spite of do-not-disrupt or a PodDisruptionBudget: %s.",
				phrase.Counted(len(protected), "protected pod"), phrase.AtMost(podsShown, protected)))
		}
	}
	var others []string
	for _, object := range slices.Concat(fleet.Pools, fleet.Classes) {
		if install.AppliedFields(object) == nil {
			others = append(others, install.Title(object))
		}
	}
	if len(others) > 0 {
		detail = append(detail, "It also deletes these, which Terraform does not manage and cannot bring back: "+phrase.Some(others)+".")
	}
	if len(detail) > 0 {
		diags.AddWarning(fmt.Sprintf("%s drains %s and %s", action, phrase.Counted(fleet.Size(), "node"), phrase.Counted(len(fleet.Pods), "pod")), strings.Join(detail, "\n\n"))
	}
}

func (r *crdsResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	ctx, cancel := context.WithTimeout(ctx, timeAllowed(req.State.Raw, "delete"))
	defer cancel()
	scope := infra.Scope{Cluster: stringAttribute(req.State.Raw, "cluster_name")}
	cluster, ok := r.provider.clusterToClear(ctx, scope.Cluster, &resp.Diagnostics)
	if !ok {
		return
	}
	err := install.ErrNoCluster
	if cluster != nil {
		err = r.uninstall(ctx, cluster, req, &resp.Diagnostics)
	}
	if errors.Is(err, install.ErrNoCluster) {
		r.provider.sweep(ctx, scope, &resp.Diagnostics)
	} else if err != nil {
		addError(&resp.Diagnostics, "Cannot remove Joiner from cluster "+scope.Cluster, err)
	}
}

func (r *crdsResource) uninstall(ctx context.Context, cluster *install.Cluster, req resource.DeleteRequest, diags *diag.Diagnostics) error {
	if hasSuccessor(ctx, req) {
		return cluster.SetManaged(ctx, false)
	}
	marker, err := cluster.Get(ctx, install.InstallationMarker())
	if err != nil || takeoverUnfinished(ctx, cluster, req.State.Raw, diags) || r.provider.superseded(ctx, cluster.Name, marker, req.Private, diags) {
		return err
	}
	if err := cluster.RequireNoController(ctx); err != nil {
		return err
	}
	scope := infra.Scope{Cluster: cluster.Name}
	fleet, err := cluster.Survey(ctx, scope)
	// This state's own pools are retiring by now.
	unmanaged := func(*install.Object) bool { return true }
	if err != nil || refuseRemoval("Removing Joiner from cluster "+cluster.Name, req.State.Raw, fleet, unmanaged, sync.OnceValues(liveWorkloads(ctx, cluster)), diags) {
		return err
	}
	cleared, err := cluster.Clear(ctx, scope, finalDrainTimeout(req.State.Raw))
	if reportCleared(cleared, diags); err != nil {
		return err
	}
	shared, err := cluster.UninstallCRDs(ctx)
	if len(shared) > 0 {
		diags.AddWarning("The CRDs of pools and claims were left in place",
			"Another autoscaler, such as EKS Auto Mode, has objects of those kinds, and deleting the CRDs would terminate its nodes: "+phrase.Some(shared)+".")
	}
	return err
}
