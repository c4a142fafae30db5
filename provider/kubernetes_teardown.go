package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/infra"
	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/internal/phrase"
)

// clearFleet removes a scope's nodes. For a cluster that no longer exists, cluster is nil and only AWS is swept.
func (d *providerData) clearFleet(ctx context.Context, cluster *install.Cluster, scope infra.Scope, state tftypes.Value, diags *diag.Diagnostics) {
	var cleared install.Cleared
	clients, err := d.clients(ctx)
	switch {
	case err != nil:
	case cluster == nil:
		cleared.Swept, err = clients.Sweep(ctx, scope)
	default:
		cleared, err = cluster.Clear(ctx, scope, drainTimeout(state))
	}
	if len(cleared.Obstacles) > 0 {
		diags.AddWarning("The controller could not clean up",
			strings.Join(cleared.Obstacles, "\n")+"\n\nThe provider took over, with its own credentials.")
	}
	if err != nil {
		addError(diags, "Cannot remove the nodes", err)
		return
	}
	if len(cleared.Stranded) > 0 {
		diags.AddWarning(fmt.Sprintf("Terminated nodes that still ran %s", phrase.Counted(len(cleared.Stranded), "pod")),
			fmt.Sprintf("The drain made no progress for %s, usually because of a PodDisruptionBudget or a do-not-disrupt annotation. Pods: %s.",
				drainTimeout(state), phrase.Some(cleared.Stranded)))
	}
	if len(cleared.ForeignInterfaces) > 0 {
		diags.AddWarning("Network interfaces were left alone",
			"These are detached and carry the cluster's name, but nothing shows that they were on Joiner's nodes. "+
				"They may keep the VPC from being deleted: "+phrase.Some(cleared.ForeignInterfaces)+".")
	}
}

func (d *providerData) fleetOf(ctx context.Context, scope infra.Scope) (install.Fleet, error) {
	cluster, err := d.cluster(ctx, scope.Cluster)
	if err != nil {
		return install.Fleet{}, err
	}
	return cluster.Survey(ctx, scope)
}

// warnOfDrain says at plan what an action, such as "Removing NodePool web", costs. It never stops the plan.
func (d *providerData) warnOfDrain(ctx context.Context, action string, scope infra.Scope, state tftypes.Value, diags *diag.Diagnostics) {
	fleet, err := d.fleetOf(ctx, scope)
	if err != nil {
		if !errors.Is(err, install.ErrNoCluster) {
			diags.AddWarning(action+" drains its nodes", fmt.Sprintf("They could not be counted: %v.", err))
		}
		return
	}
	var detail []string
	nodes := fleet.Size()
	if nodes > 0 {
		detail = append(detail, fmt.Sprintf("Their pods are evicted and the instances terminated. Once no pod has left for %s (drain_timeout), "+
			"the rest are terminated whatever their disruption budgets say.", drainTimeout(state)))
	}
	if scope.NodePool == "" && scope.NodeClass == "" {
		var others []string
		for _, object := range append(fleet.Pools, fleet.Classes...) {
			if install.AppliedFields(object) == nil {
				others = append(others, install.Title(object))
			}
		}
		if len(others) > 0 {
			detail = append(detail, "It also deletes these, which Terraform did not make and cannot bring back: "+phrase.Some(others)+".")
		}
	}
	if len(detail) > 0 {
		diags.AddWarning(fmt.Sprintf("%s drains %s and %s", action, phrase.Counted(nodes, "node"), phrase.Counted(len(fleet.Pods), "pod")), strings.Join(detail, "\n\n"))
	}
}
