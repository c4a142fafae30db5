package ec2

import (
	"strings"
	"sync"
	"time"

	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/ec2/internal/shape"
)

// market is a region's types and prices at one time. It does not change; a refresh makes another.
type market struct {
	types *catalog.Catalog
	// labels is shared by every class, because labels are most of an instance type's memory.
	labels *labelCache

	// Prices are looked up in this order.
	table    PriceTable
	live     PriceTable
	fallback *catalog.Catalog

	// live.Date is that of the on-demand prices.
	typesRead, spotRead time.Time
}

// onDemandPrice is 0 for a type without a price.
func (m *market) onDemandPrice(name string) float64 {
	if price, ok := m.table.OnDemand[name]; ok {
		return price
	}
	if price, ok := m.live.OnDemand[name]; ok {
		return price
	}
	// Among prices in yuan, one in dollars would look like a bargain.
	if strings.HasPrefix(m.types.Region, "cn-") && len(m.live.OnDemand)+len(m.table.OnDemand) > 0 {
		return 0
	}
	if t, ok := m.fallback.Lookup(name); ok {
		return t.OnDemandPrice
	}
	return 0
}

func (m *market) spotPrice(name, zone string) float64 {
	if price, ok := m.table.Spot[name][zone]; ok {
		return price
	}
	if m.live.Spot == nil {
		return m.onDemandPrice(name)
	}
	return m.live.Spot[name][zone]
}

// labelCache holds the labels of each type of a catalog, for each operating system.
type labelCache struct {
	mu      sync.Mutex
	byBuild map[string][]map[string]string
}

// typeLabels is parallel to m.types.Types.
func (m *market) typeLabels(family string) []map[string]string {
	cache, build := m.labels, shape.WindowsBuild(family)
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.byBuild[build] == nil {
		labels := make([]map[string]string, len(m.types.Types))
		for i := range labels {
			labels[i] = shape.Labels(&m.types.Types[i], m.types.Region, build)
		}
		if cache.byBuild == nil {
			cache.byBuild = map[string][]map[string]string{}
		}
		cache.byBuild[build] = labels
	}
	return cache.byBuild[build]
}
