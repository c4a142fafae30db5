package ec2

import (
	"fmt"
	"slices"
	"time"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/ec2/internal/shape"
	"joiner.dev/joiner/internal/engine/model"
)

// DefaultVMMemoryOverhead is the fraction of memory assumed lost until a real node has been seen.
const DefaultVMMemoryOverhead = 0.075

// OfflineOptions stand in for an account and the controller's settings. The zero value is the default.
type OfflineOptions struct {
	// Catalog is the built-in one when nil.
	Catalog *catalog.Catalog
	// Prices replace the catalog's. Without spot prices here, spot costs the same as on-demand.
	Prices *PriceTable
	// VMMemoryOverhead is DefaultVMMemoryOverhead when nil.
	VMMemoryOverhead *float64
	ReservedENIs     int
}

// OfflineInstanceTypes returns the types that a class can launch, by the controller's own arithmetic
// and without calling AWS. A nil class is AL2023 with every default.
//
// Reservations and placement groups need an account, so they play no part. A class read from a
// cluster keeps to the zones, images and observed nodes recorded on it; where the catalog is of
// another region, each of its types is taken to be offered in all those zones.
func OfflineInstanceTypes(class *awsv1.EC2NodeClass, options OfflineOptions) ([]*model.InstanceType, error) {
	if class == nil {
		class = &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: awsv1.AMIFamilyAL2023}}
	}
	types := options.Catalog
	if types == nil {
		types = catalog.Builtin()
	}
	zones := subnetZones(class.Status.Subnets)
	if len(zones) == 0 {
		zones = types.Zones
	} else if !slices.ContainsFunc(zones, func(zone catalog.Zone) bool { return regionOf(zone.Name) == types.Region }) {
		types = relocate(types, zones)
	}
	offline := menu{
		market:   &market{types: types, fallback: types, labels: &labelCache{}},
		class:    class,
		settings: shape.Settings{MemoryOverhead: DefaultVMMemoryOverhead, ReservedENIs: options.ReservedENIs},
		now:      time.Now(),
		zones:    zones,
	}
	if options.Prices != nil {
		offline.market.table = *options.Prices
	}
	if options.VMMemoryOverhead != nil {
		offline.settings.MemoryOverhead = *options.VMMemoryOverhead
	}
	found, err := offline.estimates()
	if err == nil {
		found, err = offline.learned(found)
	}
	if err != nil {
		return nil, fmt.Errorf("EC2NodeClass %s: %w", class.Name, err)
	}
	return found, nil
}

// OfflineChoices returns the labels that any launch picks freely; see model.Pool.
func OfflineChoices() map[string][]string {
	return map[string][]string{v1.LabelInstanceTenancy: {v1.TenancyDefault, v1.TenancyDedicated}}
}

// regionOf cuts a zone's name after the region's number: us-west-2-lax-1a is in us-west-2.
func regionOf(zone string) string {
	isDigit := func(i int) bool { return i < len(zone) && zone[i] >= '0' && zone[i] <= '9' }
	for i := range zone {
		if isDigit(i) && !isDigit(i+1) {
			return zone[:i+1]
		}
	}
	return zone
}

func relocate(from *catalog.Catalog, zones []catalog.Zone) *catalog.Catalog {
	moved := &catalog.Catalog{Region: regionOf(zones[0].Name), Date: from.Date, Zones: zones, Types: slices.Clone(from.Types)}
	var names []string
	for _, zone := range zones {
		names = append(names, zone.Name)
	}
	for i := range moved.Types {
		moved.Types[i].Zones = names
	}
	return moved
}
