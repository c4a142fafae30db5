package disruption

import (
	"fmt"
	"slices"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// maxPriceRatio is how many times the usual price a voluntary replacement may cost while EC2 is short of capacity.
const maxPriceRatio = 2

// limitPrice returns a reason if the move is dear only because of a shortage, and otherwise sets the most that EC2 may
// charge for each of its new nodes. replan plans the same move on another snapshot.
func (c *chooser) limitPrice(move *model.Move, cause eligibility.Cause, snapshot *model.Snapshot, replan func(*model.Snapshot) model.Plan) *model.Reason {
	var usual float64
	for _, name := range move.Remove {
		node := c.Node(name)
		price, priced := model.NodePrice(c.Snapshot, node)
		// A reserved node is paid for already, so anything else is a multiple of it.
		if !priced || cause == eligibility.Unhealthy || node.Label(v1.LabelCapacityType) == v1.CapacityTypeReserved {
			return nil
		}
		usual += price
	}
	cost := move.Plan.HourlyCost()
	if cost > maxPriceRatio*usual {
		// An edit may ask for dearer nodes.
		c.count(replacementWork)
		plenty := replan(withoutShortages(snapshot))
		if usual = max(usual, plenty.HourlyCost()); len(plenty.NewNodes) > 0 && cost > maxPriceRatio*usual {
			return &model.Reason{Code: model.ReasonCapacity, Message: fmt.Sprintf(
				"EC2 is short of capacity, and what it has would cost $%.4f an hour instead of $%.4f; the node waits for the shortage to end", cost, usual)}
		}
	}
	for _, node := range move.Plan.NewNodes {
		if first := node.Options[0].Offering; first.CapacityType != v1.CapacityTypeReserved && !hasMinValues(node.Pool) {
			node.MaxPrice = first.Price * max(1, maxPriceRatio*usual/cost)
		}
	}
	return nil
}

// hasMinValues reports whether the pool asks for a variety of types, which a limit on the price could take away.
func hasMinValues(pool *v1.NodePool) bool {
	return slices.ContainsFunc(pool.Spec.Template.Spec.Requirements, func(r v1.Requirement) bool { return r.MinValues != nil })
}

func withoutShortages(snapshot *model.Snapshot) *model.Snapshot {
	plenty := *snapshot
	plenty.Pools = slices.Clone(snapshot.Pools)
	for i := range plenty.Pools {
		pool := &plenty.Pools[i]
		pool.InstanceTypes, pool.Cache = slices.Clone(pool.InstanceTypes), nil
		for j, instanceType := range pool.InstanceTypes {
			restocked := *instanceType
			restocked.Offerings = slices.Clone(instanceType.Offerings)
			for k := range restocked.Offerings {
				restocked.Offerings[k].Available = restocked.Offerings[k].Available || restocked.Offerings[k].SoldOut
			}
			pool.InstanceTypes[j] = &restocked
		}
	}
	return &plenty
}
