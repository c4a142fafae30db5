// Package discover reads a region's instance types and prices from AWS.
package discover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"

	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/instancetype"
)

// Pager is any of the SDK's paginators.
type Pager[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (Page, error)
}

// Pages visits every page.
func Pages[Page, Options any](ctx context.Context, pager Pager[Page, Options], visit func(Page)) error {
	for pager.HasMorePages() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return err
		}
		visit(page)
	}
	return nil
}

// Filter makes an EC2 filter.
func Filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}

// TypesAPI is what Types needs of EC2.
type TypesAPI interface {
	ec2.DescribeInstanceTypesAPIClient
	ec2.DescribeInstanceTypeOfferingsAPIClient
}

// Types returns the region's instance types and the zones of each, without prices or zone ids.
func Types(ctx context.Context, client TypesAPI, region string) (*instancetype.Catalog, error) {
	found := &instancetype.Catalog{Region: region}
	err := Pages(ctx, ec2.NewDescribeInstanceTypesPaginator(client, &ec2.DescribeInstanceTypesInput{
		MaxResults: new(int32(100)),
		Filters: []ec2types.Filter{
			Filter("supported-virtualization-type", "hvm"),
			Filter("processor-info.supported-architecture", "x86_64", "arm64"),
		},
	}), func(page *ec2.DescribeInstanceTypesOutput) {
		for _, info := range page.InstanceTypes {
			if t, usable := catalog.FromEC2(info); usable {
				found.Types = append(found.Types, t)
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing instance types: %w", err)
	}
	if len(found.Types) == 0 {
		return nil, errors.New("EC2 lists no instance types")
	}
	found.Sort()
	err = Pages(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(client, &ec2.DescribeInstanceTypeOfferingsInput{
		MaxResults:   new(int32(1000)),
		LocationType: ec2types.LocationTypeAvailabilityZone,
	}), func(page *ec2.DescribeInstanceTypeOfferingsOutput) {
		for _, offering := range page.InstanceTypeOfferings {
			if t, ok := found.Lookup(string(offering.InstanceType)); ok {
				t.Zones = append(t.Zones, aws.ToString(offering.Location))
				slices.Sort(t.Zones)
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing the zones of instance types: %w", err)
	}
	return found, nil
}

// PricingRegion returns the region whose Price List endpoint serves region, or "" when its partition has none.
func PricingRegion(region string) string {
	area, _, _ := strings.Cut(region, "-")
	switch {
	case strings.HasPrefix(region, "us-gov-"), strings.Contains(region, "-iso"), area == "eusc":
		return ""
	case area == "cn":
		return "cn-northwest-1"
	case area == "ap":
		return "ap-south-1"
	case area == "eu":
		return "eu-central-1"
	}
	return "us-east-1"
}

// NewPricingClient returns a client of the Price List endpoint that serves the configuration's region.
func NewPricingClient(config aws.Config) *pricing.Client {
	return pricing.NewFromConfig(config, func(o *pricing.Options) { o.Region = PricingRegion(config.Region) })
}

// OnDemandPrices returns the hourly Linux list price of each type: in yuan in China, else in dollars.
func OnDemandPrices(ctx context.Context, client pricing.GetProductsAPIClient, region string) (map[string]float64, error) {
	currency := "USD"
	if strings.HasPrefix(region, "cn-") {
		currency = "CNY"
	}
	prices := map[string]float64{}
	for _, kind := range [][2]string{{"Compute Instance", "Shared"}, {"Compute Instance (bare metal)", "Dedicated"}} {
		input := &pricing.GetProductsInput{ServiceCode: new("AmazonEC2"), MaxResults: new(int32(100))}
		for _, term := range [][2]string{
			{"regionCode", region}, {"productFamily", kind[0]}, {"tenancy", kind[1]}, {"operatingSystem", "Linux"},
			{"preInstalledSw", "NA"}, {"capacitystatus", "Used"}, {"marketoption", "OnDemand"},
		} {
			input.Filters = append(input.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &term[0], Value: &term[1]})
		}
		err := Pages(ctx, pricing.NewGetProductsPaginator(client, input), func(page *pricing.GetProductsOutput) {
			for _, document := range page.PriceList {
				if name, price := readProduct(document, currency); price > 0 {
					prices[name] = price
				}
			}
		})
		if err != nil {
			return nil, fmt.Errorf("reading on-demand prices: %w", err)
		}
	}
	if len(prices) == 0 {
		return nil, fmt.Errorf("the price list has no instance types for %s", region)
	}
	return prices, nil
}

func readProduct(document, currency string) (name string, price float64) {
	var entry struct {
		Product struct{ Attributes struct{ InstanceType string } }
		Terms   struct {
			OnDemand map[string]struct {
				PriceDimensions map[string]struct{ PricePerUnit map[string]string }
			}
		}
	}
	if json.Unmarshal([]byte(document), &entry) != nil {
		return "", 0
	}
	for _, term := range entry.Terms.OnDemand {
		for _, dimension := range term.PriceDimensions {
			if parsed, err := strconv.ParseFloat(dimension.PricePerUnit[currency], 64); err == nil {
				price = max(price, parsed)
			}
		}
	}
	return entry.Product.Attributes.InstanceType, price
}

// SpotPrices returns the Linux spot price of each type in each zone at a time.
func SpotPrices(ctx context.Context, client ec2.DescribeSpotPriceHistoryAPIClient, now time.Time) (map[string]map[string]float64, error) {
	prices := map[string]map[string]float64{}
	newest := map[[2]string]time.Time{}
	err := Pages(ctx, ec2.NewDescribeSpotPriceHistoryPaginator(client, &ec2.DescribeSpotPriceHistoryInput{
		MaxResults:          new(int32(1000)),
		ProductDescriptions: []string{"Linux/UNIX", "Linux/UNIX (Amazon VPC)"},
		StartTime:           &now,
	}), func(page *ec2.DescribeSpotPriceHistoryOutput) {
		for _, record := range page.SpotPriceHistory {
			name, zone, at := string(record.InstanceType), aws.ToString(record.AvailabilityZone), aws.ToTime(record.Timestamp)
			price, err := strconv.ParseFloat(aws.ToString(record.SpotPrice), 64)
			if err != nil || at.Before(newest[[2]string{name, zone}]) {
				continue
			}
			if prices[name] == nil {
				prices[name] = map[string]float64{}
			}
			prices[name][zone], newest[[2]string{name, zone}] = price, at
		}
	})
	if err != nil {
		return nil, fmt.Errorf("reading spot prices: %w", err)
	}
	if len(prices) == 0 {
		return nil, errors.New("EC2 lists no spot prices")
	}
	return prices, nil
}
