package solver

import "slices"

// keepsVariety reports whether the node's spare room is what lets smaller types meet minValues.
func (n *node) keepsVariety() bool {
	return len(n.pool.minValues) > 0 && !n.shortOfValues && !n.offer.reserved()
}

// variety returns the cheapest offers that could carry the cargo and together meet the pool's minValues.
func (n *node) variety(cargo []entry, used vector) (needed []*offer, met bool) {
	seen := newValueCount(n.pool)
	offers, _ := n.alternatives(cargo, n.binding(cargo, nil), func(o *offer) bool { return o.room.holds(used) && n.pool.launchable(o) })
	for _, o := range offers {
		if seen.add(o) {
			if needed = append(needed, o); seen.met() {
				break
			}
		}
	}
	return needed, seen.met()
}

// valueCount collects the values that offers have for each key with a minValues.
type valueCount struct {
	pool   *pool
	values [][]string
}

func newValueCount(p *pool) valueCount { return valueCount{p, make([][]string, len(p.minValues))} }

// add reports whether the offer brought a value that was still needed.
func (c valueCount) add(o *offer) (useful bool) {
	for i, rule := range c.pool.minValues {
		values := []string{}
		if free := c.pool.freeIndex(rule.key); free >= 0 {
			values = c.pool.free[free].allowed.sample(rule.least)
		} else if value, present := o.label(rule.key); present {
			values = append(values, value)
		}
		for _, value := range values {
			if len(c.values[i]) < rule.least && !slices.Contains(c.values[i], value) {
				c.values[i], useful = append(c.values[i], value), true
			}
		}
	}
	return useful
}

func (c valueCount) met() bool {
	for i, rule := range c.pool.minValues {
		if len(c.values[i]) < rule.least {
			return false
		}
	}
	return true
}
