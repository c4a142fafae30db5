package ec2

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/pricing"

	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/price"
)

// An endpoint without a route does not refuse, so the first try must not hold up the start for long.
const firstPricingTimeout = 30 * time.Second

// Prices keeps the region's price sources current.
type Prices struct {
	environment
	spotAPI ec2.DescribeSpotPriceHistoryAPIClient
	// onDemandAPI is nil where the Price List API cannot be reached.
	onDemandAPI pricing.GetProductsAPIClient

	// current does not change; a refresh makes another.
	current atomic.Pointer[price.Sources]
	tried   atomic.Bool
}

// refresh reads the sources that are missing or old. What it cannot read stays as it was.
func (p *Prices) refresh(ctx context.Context) error {
	now, old := p.clock.Now(), p.current.Load()
	next := *old
	var reads sync.WaitGroup
	var onDemandErr, spotErr error
	if p.onDemandAPI != nil && now.Sub(old.PricingAPI.Date) >= refreshAfter {
		reads.Go(func() { onDemandErr = p.readOnDemand(ctx, now, &next.PricingAPI) })
	}
	if now.Sub(old.SpotHistory.Date) >= refreshAfter {
		reads.Go(func() { spotErr = p.readSpot(ctx, now, &next.SpotHistory) })
	}
	reads.Wait()
	if !slices.Equal(next.InUse(), old.InUse()) {
		p.current.Store(&next)
	}
	return errors.Join(onDemandErr, spotErr)
}

func (p *Prices) readOnDemand(ctx context.Context, now time.Time, into *price.Table) error {
	tried := p.tried.Swap(true)
	if !tried {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, firstPricingTimeout)
		defer cancel()
	}
	prices, err := discover.OnDemandPrices(ctx, p.onDemandAPI, p.region)
	if err == nil {
		*into = price.Table{Date: now, OnDemand: prices}
	}
	return err
}

func (p *Prices) readSpot(ctx context.Context, now time.Time, into *price.Table) error {
	prices, err := discover.SpotPrices(ctx, p.spotAPI, now)
	if err == nil {
		*into = price.Table{Date: now, Spot: prices}
	}
	return err
}

// Sources lists the sources in use.
func (p *Prices) Sources() []price.Source { return p.current.Load().InUse() }
