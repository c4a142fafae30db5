package ec2

import (
	"context"
	"errors"
	"sync"
	"time"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/price"
)

const (
	marketLife = 12 * time.Hour
	// An endpoint without a route does not refuse, so the first try must not hold up the start for long.
	firstPricingTimeout = 30 * time.Second
)

// RefreshMarket reads whichever of the types, on-demand prices and spot prices are missing or twelve
// hours old. What it cannot read stays as it was.
func (c *Cloud) RefreshMarket(ctx context.Context) error {
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	now, old := c.clock.Now(), c.market.Load()
	next := *old
	var reads sync.WaitGroup
	var typesErr, onDemandErr, spotErr error
	if now.Sub(old.typesRead) >= marketLife {
		reads.Go(func() {
			types, err := discover.Types(ctx, c.ec2)
			if typesErr = err; err == nil {
				next.types, next.labels, next.typesRead = types, &instancetype.LabelCache{}, now
			}
		})
	}
	if now.Sub(old.prices.PricingAPI.Date) >= marketLife && !c.options.IsolatedVPC && discover.PricingRegion(c.Region()) != "" {
		reads.Go(func() {
			ctx := ctx
			if old.types == nil {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, firstPricingTimeout)
				defer cancel()
			}
			prices, err := discover.OnDemandPrices(ctx, c.config)
			if onDemandErr = err; err == nil {
				next.prices.PricingAPI.OnDemand, next.prices.PricingAPI.Date = prices, now
			}
		})
	}
	if now.Sub(old.prices.SpotHistory.Date) >= marketLife {
		reads.Go(func() {
			prices, err := discover.SpotPrices(ctx, c.ec2, now)
			if spotErr = err; err == nil {
				next.prices.SpotHistory.Spot, next.prices.SpotHistory.Date = prices, now
			}
		})
	}
	reads.Wait()
	if next.typesRead != old.typesRead || next.prices.PricingAPI.Date != old.prices.PricingAPI.Date || next.prices.SpotHistory.Date != old.prices.SpotHistory.Date {
		c.market.Store(&next)
	}
	if next.types == nil {
		return typesErr
	}
	return errors.Join(typesErr, onDemandErr, spotErr)
}

// PriceSources lists the sources in use.
func (c *Cloud) PriceSources() []price.Source { return c.market.Load().prices.InUse() }

type market struct {
	types     *instancetype.Catalog
	labels    *instancetype.LabelCache
	prices    price.Sources
	typesRead time.Time
}

func (c *Cloud) resolver(m *market, class *awsv1.EC2NodeClass, group placementGroup) *instancetype.Resolver {
	return &instancetype.Resolver{
		Catalog: m.types, Labels: m.labels, Prices: &m.prices, Class: class, Zones: instancetype.SubnetZones(class.Status.Subnets),
		Settings: instancetype.Settings{MemoryOverhead: c.options.VMMemoryOverhead, ReservedENIs: c.options.ReservedENIs},
		Account:  &instancetype.Account{PlacementGroupID: group.ID, PlacementStrategy: group.Strategy},
	}
}
