// Package price says what an hour of an instance type costs. Each source of prices is a Table, and Sources
// ranks them. It makes no network calls; internal/ec2 fills the tables that come from AWS.
package price

import (
	"strings"
	"time"
)

// Sources holds a region's tables, highest rank first. A source that has not been read is the zero Table.
type Sources struct {
	Region string

	// User is the table that the user supplies. Each entry replaces the price from any other source.
	User Table
	// PricingAPI has on-demand prices, and SpotHistory has spot prices.
	PricingAPI, SpotHistory Table
	// Builtin has the catalog's on-demand prices, in dollars.
	Builtin Table
}

// OnDemand returns 0 for a type without a price.
func (s *Sources) OnDemand(instanceType string) float64 {
	if price, ok := s.User.OnDemand[instanceType]; ok {
		return price
	}
	if price, ok := s.PricingAPI.OnDemand[instanceType]; ok {
		return price
	}
	// Among prices in yuan, one in dollars would look like a bargain.
	if strings.HasPrefix(s.Region, "cn-") && len(s.PricingAPI.OnDemand)+len(s.User.OnDemand) > 0 {
		return 0
	}
	return s.Builtin.OnDemand[instanceType]
}

// Spot returns the on-demand price until the spot history has been read, and then 0 for an offering that it lacks.
func (s *Sources) Spot(instanceType, zone string) float64 {
	if price, ok := s.User.Spot[instanceType][zone]; ok {
		return price
	}
	if s.SpotHistory.Spot == nil {
		return s.OnDemand(instanceType)
	}
	return s.SpotHistory.Spot[instanceType][zone]
}

// Source says where some of the prices in use came from, and when.
type Source struct {
	// Name is table, pricing-api, built-in or spot-history. Users see it in a metric.
	Name string
	Date time.Time
}

// InUse lists the sources in use. The built-in table counts only while nothing else prices on-demand capacity.
func (s *Sources) InUse() []Source {
	var sources []Source
	if !s.User.Date.IsZero() {
		sources = append(sources, Source{"table", s.User.Date})
	}
	if s.PricingAPI.OnDemand != nil {
		sources = append(sources, Source{"pricing-api", s.PricingAPI.Date})
	} else if len(s.User.OnDemand) == 0 {
		sources = append(sources, Source{"built-in", s.Builtin.Date})
	}
	if s.SpotHistory.Spot != nil {
		sources = append(sources, Source{"spot-history", s.SpotHistory.Date})
	}
	return sources
}
