// Package preview says what a change to a pool, a class or the controller would do to a cluster's nodes, before it is
// made. Every verdict is the controller's own: package drift counts, package eligibility blocks and paces, and the engine
// replaces the nodes in the waves that the controller would. It only reads.
package preview

import (
	"context"
	"fmt"
	"slices"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/settings"
	"joiner.dev/joiner/internal/snapshot/survey"
)

// Cluster is what changes are tried on. Its methods leave it as it is, so they may run at once.
type Cluster struct {
	*survey.Survey
	// AWS is asked only about what a change touches: edited selectors, and the instances that they bear on.
	AWS *ec2.Reader
}

// Impact is what one change does.
type Impact struct {
	// Nodes are the names of the claims that go, sorted.
	Nodes []string
	// Overdue counts those of Nodes that have drifted already, for an earlier cause.
	Overdue int
	// Causes count Nodes by the field responsible, under its name in the API. One node may have several.
	Causes map[string]int
	// Pods counts those that must move.
	Pods int
	// Blockers says what keeps every node, a pool's nodes or one node from going now.
	Blockers []string
	// Overridden names the protected pods that their node's terminationGracePeriod lets the replacement kill.
	Overridden []string
	Paces      []Pace
	// Stranded are the pods that would fit nowhere.
	Stranded []model.Unschedulable
	// Before is the hourly cost of Nodes, and After that of the NewNodes that their pods need.
	Before, After float64
	// Estimated is set if After rests on a price that is not known.
	Estimated bool
	NewNodes  int
	// Unpriced counts the nodes that Before leaves out.
	Unpriced int
	// Unplanned, if set, says why Stranded, After and NewNodes are not known.
	Unplanned string
	// Mismatches are the pools that the change leaves with no instance type, each with the reason.
	Mismatches map[string]string
	Caveats    []string

	cause eligibility.Cause
}

// EditPool previews an edit of a pool. If the same apply first creates or edits classes, they shape the new nodes.
func (c Cluster) EditPool(ctx context.Context, edit Edit, classes ...Edit) (*Impact, error) {
	live := named(c.Pools, edit.After.GetName())
	if live == nil {
		return &Impact{}, nil
	}
	pool, err := applied(edit, live)
	if err != nil {
		return nil, err
	}
	before, after := state{Survey: c.Survey}, state{Survey: new(*c.Survey)}
	after.Pools = with(c.Pools, pool)
	impact := drifted(before, after, func(claim *v1.NodeClaim) bool { return claim.Labels[v1.LabelNodePool] == pool.Name })
	name := pool.Spec.Template.Spec.NodeClassRef.Name
	if i := slices.IndexFunc(classes, func(class Edit) bool { return class.After.GetName() == name }); i >= 0 && len(impact.Nodes) > 0 {
		if class, err := c.resolved(ctx, classes[i]); err != nil {
			impact.Unplanned = fmt.Sprintf("class %s cannot be resolved yet: %v", name, err)
		} else {
			after.Classes = with(c.Classes, class)
		}
	}
	impact.foresee(c.Survey, after.Survey)
	return impact, nil
}

// EditClass previews an edit of a class.
func (c Cluster) EditClass(ctx context.Context, edit Edit) (*Impact, error) {
	live := named(c.Classes, edit.After.GetName())
	if live == nil {
		return &Impact{}, nil
	}
	uses := func(claim *v1.NodeClaim) bool { return claim.Spec.NodeClassRef.Name == live.Name }
	class, err := c.resolved(ctx, edit)
	if err != nil {
		if !slices.ContainsFunc(c.Claims, uses) {
			return &Impact{}, nil
		}
		return nil, err
	}
	before, after := state{Survey: c.Survey}, state{Survey: new(*c.Survey)}
	after.Classes = with(c.Classes, class)
	if bearsOnInstances(live, class) {
		if before.instances, err = c.instances(ctx, uses); err != nil {
			return nil, err
		}
		after.instances = before.instances
	}
	impact := drifted(before, after, uses)
	impact.foresee(c.Survey, after.Survey)
	impact.Mismatches = map[string]string{}
	for _, pool := range c.Pools {
		if pool.Spec.Template.Spec.NodeClassRef != v1.EC2NodeClassRef(class.Name) {
			continue
		}
		if reason := Mismatch(pool, class); reason != "" && Mismatch(pool, live) == "" {
			impact.Mismatches[pool.Name] = reason
		}
	}
	return impact, nil
}

// SettingsMatter reports whether a move between the two settings of the controller can make a node drift.
func SettingsMatter(before, after *settings.Settings) bool {
	return before.ClusterCABundle != after.ClusterCABundle || before.Gates.ReservedCapacity && !after.Gates.ReservedCapacity
}

// EditSettings previews a change of the controller's settings.
func (c Cluster) EditSettings(ctx context.Context, old, changed *settings.Settings) (impact *Impact, err error) {
	before, after := state{Survey: c.Survey}, state{Survey: new(*c.Survey)}
	after.Settings = changed
	if before.clusterCA, err = c.AWS.CABundle(ctx, old.ClusterCABundle); err != nil {
		return nil, err
	}
	if after.clusterCA, err = c.AWS.CABundle(ctx, changed.ClusterCABundle); err != nil {
		return nil, err
	}
	if !changed.Gates.ReservedCapacity {
		after.Classes = make([]*awsv1.EC2NodeClass, len(c.Classes))
		for i, class := range c.Classes {
			after.Classes[i] = new(*class)
			after.Classes[i].Status.CapacityReservations = nil
		}
		before.instances, err = c.instances(ctx, func(claim *v1.NodeClaim) bool { return claim.Labels[v1.LabelCapacityType] == v1.CapacityTypeReserved })
		if err != nil {
			return nil, err
		}
		after.instances = before.instances
	}
	impact = drifted(before, after, func(*v1.NodeClaim) bool { return true })
	// To the controller these are causes outside the class, or in it. To the user they are settings.
	for field, setting := range map[string]string{"": "settings.cluster_ca_bundle", "capacityReservationSelectorTerms": "feature_gates.ReservedCapacity"} {
		if count := impact.Causes[field]; count > 0 {
			delete(impact.Causes, field)
			impact.Causes[setting] = count
		}
	}
	impact.foresee(c.Survey, after.Survey)
	return impact, nil
}
