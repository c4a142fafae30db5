package preview

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/cycle"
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
	priced, snapshot := before.Snapshot(), after.Snapshot()
	im.Caveats = after.Caveats(snapshot)
	rules := eligibility.New(snapshot, after.Budgets, after.Now)
	if paused := cycle.Paused(snapshot, after.Settings.ForEngine()); paused != "" && len(im.Nodes) > 0 {
		im.Blockers = append(im.Blockers, "Every node: "+paused)
	}
	for _, pool := range after.Pools {
		if halt := condition.Get(pool, v1.ConditionRolloutHealthy); v1.IsRetiring(pool) && halt != nil && halt.Reason == v1.ReasonRolloutHalted && im.cause == eligibility.PoolRemoved {
			im.Blockers = append(im.Blockers, "Pool "+pool.Name+": "+halt.Message)
		}
	}
	var going []string
	byPool := map[string]int{}
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		if _, goes := slices.BinarySearch(im.Nodes, node.Name); !goes || node.Claim == nil {
			continue
		}
		going = append(going, node.Name)
		byPool[eligibility.PoolName(node)]++
		if blocker := rules.Protection(node, im.cause); blocker != nil {
			im.Blockers = append(im.Blockers, node.Name+": "+blocker.Message)
		} else {
			im.Overridden = append(im.Overridden, protectedPods(rules, node, im.cause, after.Now)...)
		}
		price, known := model.NodePrice(priced, node)
		if im.Before += price; !known {
			im.Unpriced++
		}
		im.Pods += len(node.MovablePods())
	}
	for _, name := range slices.Sorted(maps.Keys(byPool)) {
		pool := snapshot.Pool(name)
		if pool == nil {
			continue
		}
		im.Paces = append(im.Paces, paceOf(pool.NodePool, byPool[name], rules.Usage(name).Nodes, after.Now))
		if im.cause != eligibility.PoolRemoved && pool.Unusable != "" && im.Unplanned == "" {
			im.Unplanned = fmt.Sprintf("pool %s cannot launch, and replaces nothing until it can: %s", name, pool.Unusable)
		}
	}
	if im.Unplanned == "" {
		im.replace(snapshot, after.Settings.ForEngine(), going)
	}
	if im.Unplanned != "" {
		im.Stranded, im.After, im.NewNodes = nil, 0, 0
	}
}

// protectedPods names those that would keep the node, if nothing overrode their protection.
func protectedPods(rules *eligibility.Rules, node *model.Node, cause eligibility.Cause, now time.Time) []string {
	var names []string
	for _, pod := range node.MovablePods() {
		if eligibility.DoNotDisrupt(pod, now) != nil || rules.PDBBlocks(pod, cause) != nil {
			names = append(names, model.PodName(pod).String())
		}
	}
	return names
}

// replace asks the engine what the nodes' replacement comes to. The pods of those that it does not repack, because their
// pool has replicas or they fit nowhere, are then placed together.
func (im *Impact) replace(snapshot *model.Snapshot, settings engine.Settings, going []string) {
	snapshot.Pending = nil
	launched, snapshot := engine.Project(snapshot, settings, going)
	static := map[string][]*model.Node{}
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		if _, goes := slices.BinarySearch(going, node.Name); goes {
			node.Removing, snapshot.Pending = true, append(snapshot.Pending, node.MovablePods()...)
			if pool := snapshot.Pool(eligibility.PoolName(node)); pool != nil && pool.NodePool.IsStatic() && im.cause != eligibility.PoolRemoved {
				static[pool.NodePool.Name] = append(static[pool.NodePool.Name], node)
			}
		}
	}
	var successors []model.Node
	for _, name := range slices.Sorted(maps.Keys(static)) {
		successors = append(successors, im.swap(snapshot, snapshot.Pool(name), static[name], settings.Solver)...)
	}
	snapshot.Nodes = append(snapshot.Nodes, successors...)
	if im.cause == eligibility.PoolRemoved {
		// The reason for a pod that fits nowhere should be about the pools that stay.
		snapshot.Pools = slices.DeleteFunc(snapshot.Pools, func(pool model.Pool) bool { return v1.IsLeaving(pool.NodePool) })
	}
	plan := solver.Provision(snapshot, settings.Solver)
	plan.NewNodes = append(plan.NewNodes, launched...)
	im.Stranded = plan.Unschedulable
	for i := range im.Stranded {
		reason := &im.Stranded[i].Reason
		switch selected := im.Stranded[i].Pod.Spec.NodeSelector[v1.LabelNodePool]; {
		case selected != "" && snapshot.Pool(selected) == nil:
			reason.Message = fmt.Sprintf("its node selector names pool %s, so no other pool may take it; change %s in its workload", selected, v1.LabelNodePool)
		case reason.Code == model.ReasonNoPool && len(snapshot.Pools) == 0:
			// The solver's advice, to create a pool, is for a cluster that has none.
			reason.Message = "no other NodePool exists yet"
		}
	}
	for _, node := range plan.NewNodes {
		im.buy(node.Options[0])
	}
}

func (im *Impact) buy(option model.Option) {
	im.After, im.NewNodes, im.Estimated = im.After+option.Offering.Billed(), im.NewNodes+1, im.Estimated || option.Offering.Estimated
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
		im.buy(cheapest)
	}
	return nodes
}
