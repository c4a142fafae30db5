package ec2

import (
	"context"
	"errors"
	"sync"
	"time"

	"joiner.dev/joiner/internal/ec2/internal/discover"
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
				next.types, next.labels, next.typesRead = types, &labelCache{}, now
			}
		})
	}
	if now.Sub(old.live.Date) >= marketLife && !c.options.IsolatedVPC && discover.PricingRegion(c.Region()) != "" {
		reads.Go(func() {
			ctx := ctx
			if old.types == nil {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, firstPricingTimeout)
				defer cancel()
			}
			prices, err := discover.OnDemandPrices(ctx, c.config)
			if onDemandErr = err; err == nil {
				next.live.OnDemand, next.live.Date = prices, now
			}
		})
	}
	if now.Sub(old.spotRead) >= marketLife {
		reads.Go(func() {
			prices, err := discover.SpotPrices(ctx, c.ec2, now)
			if spotErr = err; err == nil {
				next.live.Spot, next.spotRead = prices, now
			}
		})
	}
	reads.Wait()
	if next.typesRead != old.typesRead || next.live.Date != old.live.Date || next.spotRead != old.spotRead {
		c.market.Store(&next)
	}
	if next.types == nil {
		return typesErr
	}
	return errors.Join(typesErr, onDemandErr, spotErr)
}

// PriceSource says where some of the prices in use came from, and when.
type PriceSource struct {
	// Name is table, pricing-api, built-in or spot-history.
	Name string
	Date time.Time
}

// PriceSources lists the sources in use. The built-in table counts only while nothing else prices
// on-demand capacity.
func (c *Cloud) PriceSources() []PriceSource {
	m := c.market.Load()
	var sources []PriceSource
	if !m.table.Date.IsZero() {
		sources = append(sources, PriceSource{"table", m.table.Date})
	}
	if m.live.OnDemand != nil {
		sources = append(sources, PriceSource{"pricing-api", m.live.Date})
	} else if len(m.table.OnDemand) == 0 {
		sources = append(sources, PriceSource{"built-in", m.fallback.Date})
	}
	if m.live.Spot != nil {
		sources = append(sources, PriceSource{"spot-history", m.spotRead})
	}
	return sources
}
