package awssim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/pricing/types"
)

var pricingOperations = []operation{op((*request).getProducts)}

type product struct {
	sku, family string
	attributes  map[string]string
	price       float64
}

// priceList holds the catalog's Linux prices, and synthetic dearer ones for Windows and dedicated tenancy, so
// that a query which leaves out a filter gets wrong answers, as it would from AWS.
func (s *Sim) priceList() []product {
	if s.catalog.products != nil {
		return s.catalog.products
	}
	for _, t := range s.catalog.Types {
		if t.OnDemandPrice == 0 {
			continue
		}
		family, dedicatedFactor := "Compute Instance", 1.1
		if t.BareMetal {
			family, dedicatedFactor = "Compute Instance (bare metal)", 1
		}
		for _, variant := range []struct {
			system, tenancy string
			factor          float64
		}{{"Linux", "Shared", 1}, {"Linux", "Dedicated", dedicatedFactor}, {"Windows", "Shared", 1.9}} {
			s.catalog.products = append(s.catalog.products, product{
				sku: fmt.Sprintf("SKU%013d", len(s.catalog.products)), family: family, price: t.OnDemandPrice * variant.factor,
				attributes: map[string]string{
					"instanceType": t.Name, "regionCode": s.region, "operatingSystem": variant.system, "tenancy": variant.tenancy,
					"preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand",
					"licenseModel": "No License required", "servicecode": "AmazonEC2",
				},
			})
		}
	}
	return s.catalog.products
}

func (p product) matches(filter types.Filter) bool {
	field, value := aws.ToString(filter.Field), aws.ToString(filter.Value)
	if strings.EqualFold(field, "productFamily") {
		return strings.EqualFold(value, p.family)
	}
	if actual, ok := p.attributes[field]; ok {
		return strings.EqualFold(value, actual)
	}
	return strings.EqualFold(field, "serviceCode") && value == p.attributes["servicecode"]
}

func (r *request) getProducts(in *pricing.GetProductsInput) (any, error) {
	if err := r.authorize(anyResource); err != nil {
		return nil, err
	}
	if aws.ToString(in.ServiceCode) != "AmazonEC2" ||
		slices.ContainsFunc(in.Filters, func(f types.Filter) bool {
			return f.Type != types.FilterTypeTermMatch && f.Type != types.FilterTypeEquals
		}) {
		return nil, notSimulated("prices of services other than AmazonEC2, or filters other than exact matches")
	}
	products := slices.DeleteFunc(slices.Clone(r.priceList()), func(p product) bool {
		return slices.ContainsFunc(in.Filters, func(filter types.Filter) bool { return !p.matches(filter) })
	})
	products, next, err := page(r, products, func(p product) string { return p.sku }, in.NextToken, in.MaxResults, pageSizes{1, 100, 100})
	return &pricing.GetProductsOutput{FormatVersion: new("aws_v1"), PriceList: each(products, r.productJSON), NextToken: next}, err
}

// productJSON keeps the catalog's figures in China, and only names the currency differently.
func (s *Sim) productJSON(p product) string {
	type object = map[string]any
	currency := "USD"
	if s.partition == "aws-cn" {
		currency = "CNY"
	}
	term := p.sku + ".JRTCKXETXF"
	rate := term + ".6YS6EN2CT7"
	return toJSON(object{
		"serviceCode": "AmazonEC2",
		"product":     object{"sku": p.sku, "productFamily": p.family, "attributes": p.attributes},
		"terms": object{"OnDemand": object{term: object{"sku": p.sku, "priceDimensions": object{rate: object{
			"rateCode": rate, "unit": "Hrs", "pricePerUnit": object{currency: strconv.FormatFloat(p.price, 'f', 10, 64)},
		}}}}},
	})
}
