package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/internal/infra"
	"joiner.dev/joiner/internal/install"
)

const defaultDrainTimeout = 5 * time.Minute

func drainTimeoutAttribute() schema.StringAttribute {
	return schema.StringAttribute{
		Optional: true,
		MarkdownDescription: "On destroy, how long the drain may go without a pod leaving before the remaining nodes are terminated, " +
			"past disruption budgets and `do-not-disrupt`. Apply a change before the destroy that needs it. " +
			"Default: `5m`, or half of the delete timeout if that is less.",
		Validators: []validator.String{stringCheck{"must be a duration", func(text string) string {
			if timeout, err := time.ParseDuration(text); err != nil || timeout < 0 {
				return fmt.Sprintf(`%q is not a duration of zero or more. Write one like "90s" or "1h30m".`, text)
			}
			return ""
		}}},
	}
}

func drainTimeout(state tftypes.Value) time.Duration {
	if timeout, err := time.ParseDuration(stringAttribute(state, "drain_timeout")); err == nil {
		return timeout
	}
	return min(defaultDrainTimeout, timeAllowed(state, "delete")/2)
}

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
		diags.AddWarning(fmt.Sprintf("Terminated nodes that still ran %s", counted(len(cleared.Stranded), "pod")),
			fmt.Sprintf("The drain made no progress for %s, usually because of a PodDisruptionBudget or a do-not-disrupt annotation. Pods: %s.",
				drainTimeout(state), install.Some(cleared.Stranded)))
	}
	if len(cleared.ForeignInterfaces) > 0 {
		diags.AddWarning("Network interfaces were left alone",
			"These are detached and carry the cluster's name, but nothing shows that they were on Joiner's nodes. "+
				"They may keep the VPC from being deleted: "+install.Some(cleared.ForeignInterfaces)+".")
	}
}

// clusterToClear connects for a Delete. The cluster is nil if it is gone; ok is false if the connection failed.
func (d *providerData) clusterToClear(ctx context.Context, name string, diags *diag.Diagnostics) (cluster *install.Cluster, ok bool) {
	cluster, err := d.cluster(ctx, name)
	if err != nil && !errors.Is(err, install.ErrNoCluster) {
		addError(diags, "Cannot connect to cluster "+name, err)
		return nil, false
	}
	return cluster, true
}

// warnOfDrain says at plan what an action, such as "Removing NodePool web", costs. It never stops the plan.
func (d *providerData) warnOfDrain(ctx context.Context, action string, scope infra.Scope, state tftypes.Value, diags *diag.Diagnostics) {
	var fleet install.Fleet
	cluster, err := d.cluster(ctx, scope.Cluster)
	if err == nil {
		fleet, err = cluster.Survey(ctx, scope)
	}
	if err != nil {
		if !errors.Is(err, install.ErrNoCluster) {
			diags.AddWarning(action+" drains its nodes", fmt.Sprintf("They could not be counted: %v.", err))
		}
		return
	}
	var detail []string
	nodes := max(len(fleet.Nodes), len(fleet.Claims))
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
			detail = append(detail, "It also deletes these, which Terraform did not make and cannot bring back: "+install.Some(others)+".")
		}
	}
	if len(detail) > 0 {
		diags.AddWarning(fmt.Sprintf("%s drains %s and %s", action, counted(nodes, "node"), counted(len(fleet.Pods), "pod")), strings.Join(detail, "\n\n"))
	}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
