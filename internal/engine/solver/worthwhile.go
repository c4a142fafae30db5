package solver

import (
	"fmt"

	"joiner.dev/joiner/internal/engine/model"
)

// balancedScore is the least ratio of a pool's share of savings to its share of disruption.
const balancedScore = 0.5

// requiredSaving is the least saving that repays the subset's evictions under every policy involved.
func (c *consolidator) requiredSaving(subset []*candidate) float64 {
	var price, evictionCost float64
	for _, n := range subset {
		price, evictionCost = price+n.price, evictionCost+n.evictionCost
	}
	required := c.request.MinSavingPerEviction * evictionCost
	for _, n := range subset {
		total := c.totals[n.pool]
		if total == nil || evictionCost == 0 {
			continue
		}
		var ownPrice, ownCost float64
		for _, other := range subset {
			if other.pool == n.pool {
				ownPrice, ownCost = ownPrice+other.price, ownCost+1+other.evictionCost
			}
		}
		// The pool is credited with savings in proportion to the price of its nodes.
		required = max(required, balancedScore*ownCost/total.disruptionCost*total.price*price/max(ownPrice, minPrice))
	}
	return required
}

func (c *consolidator) requiredWithSurcharge(subset []*candidate) float64 {
	required := c.requiredSaving(subset)
	for _, n := range subset {
		required += n.surcharge.PerEviction * n.evictionCost
	}
	return required
}

func (c *consolidator) checkWorthwhile(subset []*candidate, saving float64) *model.Reason {
	var price, perLaunch float64
	evictions, outages := 0, 0
	for _, n := range subset {
		price, evictions, outages = price+n.price, evictions+n.evictions, outages+n.source.Outages
		perLaunch = max(perLaunch, n.surcharge.PerLaunch)
	}
	switch required := c.requiredSaving(subset); {
	case evictions == 0 && saving == price:
		return nil
	case saving < minPrice:
		return &model.Reason{Code: model.ReasonNothingCheaper, Message: fmt.Sprintf("removing it would take $%.4f an hour off the bill, and new nodes for the pods that fit nowhere else would add $%.4f", price, price-saving)}
	case saving < required && outages > 0:
		return &model.Reason{Code: model.ReasonSavingTooSmall, Message: fmt.Sprintf("moving its %d pods would save $%.4f an hour, and must save $%.4f, because %d of them are the only pod of a workload that cannot start a successor first",
			evictions, saving, required, outages)}
	case saving < required:
		return &model.Reason{Code: model.ReasonSavingTooSmall, Message: fmt.Sprintf("moving its %d pods would save $%.4f an hour, and must save $%.4f to be worth their eviction", evictions, saving, required)}
	}
	if required := c.requiredWithSurcharge(subset) + perLaunch*(price-saving); saving < required {
		return &model.Reason{Code: model.ReasonSavingTooBrief, Message: fmt.Sprintf(
			"moving its %d pods could save at most $%.4f an hour, and must save $%.4f while the pool's pods keep changing; that threshold falls for as long as the move stays possible", evictions, saving, required)}
	}
	return nil
}
