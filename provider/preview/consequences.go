package preview

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/internal/snapshot/survey"
)

// foresee fills in what follows from losing the impact's nodes.
func (im *Impact) foresee(before, after *survey.Survey) {
	if len(im.Nodes) == 0 {
		return
	}
	im.Caveats = after.Caveats()
	priced, snapshot := before.Snapshot(), after.Snapshot()
	rules := eligibility.New(snapshot, after.Budgets, after.Now)
	byPool := map[string][]*model.Node{}
	snapshot.Pending = nil
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		if _, goes := slices.BinarySearch(im.Nodes, node.Name); !goes || node.Claim == nil {
			continue
		}
		byPool[eligibility.PoolName(node)] = append(byPool[eligibility.PoolName(node)], node)
		if refusal := rules.Protection(node, im.method); refusal != nil {
			im.Blockers = append(im.Blockers, node.Name+": "+refusal.Message)
		}
		price, known := model.NodePrice(priced, node)
		if im.Before += price; !known {
			im.Unpriced++
		}
		node.Removing = true
		for _, pod := range node.Pods {
			if model.Movable(pod) {
				snapshot.Pending = append(snapshot.Pending, pod)
			}
		}
	}
	im.Pods = len(snapshot.Pending)

	var replacements []model.Node
	for _, name := range slices.Sorted(maps.Keys(byPool)) {
		pool := snapshot.Pool(name)
		if pool == nil {
			continue
		}
		im.Paces = append(im.Paces, paceOf(pool.NodePool, len(byPool[name]), rules.Usage(name).Nodes, after.Now))
		switch {
		case im.method == eligibility.PoolDeleted:
		case pool.Unusable != "" && im.Unplanned == "":
			im.Unplanned = fmt.Sprintf("pool %s cannot launch, and replaces nothing until it can: %s", name, pool.Unusable)
		case pool.NodePool.IsStatic():
			replacements = append(replacements, im.swap(snapshot, pool, byPool[name], after.Settings.Engine)...)
		}
	}
	if im.Unplanned != "" {
		im.After, im.NewNodes = 0, 0
		return
	}
	snapshot.Nodes = append(snapshot.Nodes, replacements...)
	if im.method == eligibility.PoolDeleted {
		// The reason for a pod that fits nowhere should be about the pools that stay.
		snapshot.Pools = slices.DeleteFunc(snapshot.Pools, func(pool model.Pool) bool { return v1.IsLeaving(pool.NodePool) })
	}
	plan := solver.Provision(snapshot, after.Settings.Engine)
	im.Stranded, im.After, im.NewNodes = plan.Unschedulable, im.After+plan.HourlyCost(), im.NewNodes+len(plan.NewNodes)
}

// swap plans a new node for each old one of a static pool, in the same zone if the pool still allows it.
func (im *Impact) swap(snapshot *model.Snapshot, pool *model.Pool, old []*model.Node, settings model.Settings) []model.Node {
	planned, reason := solver.StaticNode(snapshot, pool, settings)
	if reason != nil {
		im.Unplanned = "no replacement can be launched: " + reason.Message
		return nil
	}
	cheapest := planned.Options[0]
	var nodes []model.Node
	for _, node := range old {
		claim := planned.NodeClaim()
		claim.Name = "successor of " + node.Name
		zone := node.Claim.Labels[corev1.LabelTopologyZone]
		if slices.ContainsFunc(solver.LaunchOptions(claim, []*model.InstanceType{cheapest.InstanceType}), func(o model.Option) bool { return o.Offering.Zone == zone }) {
			claim.Spec.Requirements = append(claim.Spec.Requirements, v1.Requirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}})
		}
		nodes = append(nodes, model.Node{Name: claim.Name, Claim: claim})
		im.After, im.NewNodes = im.After+cheapest.Offering.Price, im.NewNodes+1
	}
	return nodes
}
