package price

import (
	"slices"
	"testing"
	"time"
)

func TestSourcesAreRanked(t *testing.T) {
	date := time.Date(2026, 7, 6, 0, 0, 0, 0, time.UTC)
	onDemand := func(name string, price float64) Table {
		return Table{Date: date, OnDemand: map[string]float64{name: price}}
	}
	spot := func(zone string, price float64) Table {
		return Table{Date: date, Spot: map[string]map[string]float64{"m5.large": {zone: price}}}
	}
	for name, c := range map[string]struct {
		sources        Sources
		onDemand, spot float64
		inUse          []string
	}{
		"nothing has been read":         {Sources{}, 1, 1, []string{"built-in"}},
		"the pricing API":               {Sources{PricingAPI: onDemand("m5.large", 2)}, 2, 2, []string{"pricing-api"}},
		"a type that the API lacks":     {Sources{PricingAPI: onDemand("c5.large", 2)}, 1, 1, []string{"pricing-api"}},
		"no dollars among yuan":         {Sources{Region: "cn-north-1", PricingAPI: onDemand("c5.large", 2)}, 0, 0, []string{"pricing-api"}},
		"the user's on-demand price":    {Sources{User: onDemand("m5.large", 3), PricingAPI: onDemand("m5.large", 2)}, 3, 3, []string{"table", "pricing-api"}},
		"the spot history":              {Sources{SpotHistory: spot("a", 0.5)}, 1, 0.5, []string{"built-in", "spot-history"}},
		"a zone that the history lacks": {Sources{SpotHistory: spot("b", 0.5)}, 1, 0, []string{"built-in", "spot-history"}},
		"the user's spot price":         {Sources{User: spot("a", 0.25), SpotHistory: spot("a", 0.5)}, 1, 0.25, []string{"table", "built-in", "spot-history"}},
	} {
		c.sources.Builtin = onDemand("m5.large", 1)
		var inUse []string
		for _, source := range c.sources.InUse() {
			inUse = append(inUse, source.Name)
		}
		gotOnDemand, gotSpot := c.sources.OnDemand("m5.large"), c.sources.Spot("m5.large", "a")
		if gotOnDemand != c.onDemand || gotSpot != c.spot || !slices.Equal(inUse, c.inUse) {
			t.Errorf("%s: got %v and %v from %v, want %v and %v from %v", name, gotOnDemand, gotSpot, inUse, c.onDemand, c.spot, c.inUse)
		}
	}
}
