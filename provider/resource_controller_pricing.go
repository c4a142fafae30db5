package provider

import (
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/price"
)

// maxVariableBytes keeps a setting under Linux's limit of 128 KiB for one environment variable.
const maxVariableBytes = 100_000

func pricingAttribute() schema.Attribute {
	number := func(required bool, description string) schema.Attribute {
		return schema.NumberAttribute{Required: required, Optional: !required, MarkdownDescription: description}
	}
	id := textOption("The name under which reports show it.")
	end := textOption("When it ends, such as `2027-03-01` or `2027-03-01T12:00:00Z`. From then on it is disregarded.")
	return schema.SingleNestedAttribute{
		Optional: true, MarkdownDescription: "Your fees, discounts and commitments, which AWS's price list does not show. The controller uses them to choose instances, and every cost report includes them. See the guide to prices.",
		Attributes: map[string]schema.Attribute{
			"node_fee":              number(false, "Dollars an hour for each node, such as a licence or an agent."),
			"discount_percent":      number(false, "A negotiated discount on on-demand instances, disks and addresses, such as `5`."),
			"spot_discount_percent": number(false, "A negotiated discount on spot instances, in percent."),
			"reserved_instances": schema.ListNestedAttribute{
				Optional: true, MarkdownDescription: "This cluster's share of Reserved Instances, in the form that `joiner_commitments` gives.",
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"id": id, "end": end,
					"instance_type": schema.StringAttribute{Required: true, MarkdownDescription: "The type that was bought."},
					"zone":          textOption("The zone of a zonal purchase."),
					"count":         number(true, "How many of the instances are this cluster's."),
					"hourly_rate":   number(true, "Dollars an hour for one instance, with any upfront payment spread over the term."),
				}},
			},
			"savings_plans": schema.ListNestedAttribute{
				Optional: true, MarkdownDescription: "This cluster's share of Savings Plans, in the form that `joiner_commitments` gives.",
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"id": id, "end": end,
					"type":              schema.StringAttribute{Required: true, MarkdownDescription: "`Compute` or `EC2Instance`."},
					"instance_family":   textOption("The family of an `EC2Instance` plan."),
					"hourly_commitment": number(true, "Dollars an hour of the plan that are this cluster's."),
					"rates":             schema.MapAttribute{Required: true, ElementType: types.NumberType, MarkdownDescription: "Dollars an hour that an instance takes of the commitment, by instance type."},
				}},
			},
		},
	}
}

// checkPrices refuses what would stop the controller's start. The region is empty while it is not known.
func (c controllerConfig) checkPrices(region string) error {
	if len(c.Pricing) > maxVariableBytes {
		return fmt.Errorf("pricing is %d bytes as JSON, and the limit is %d; state this cluster's share of plans with the same rates as one plan, or keep only the rates of the families that your pools allow",
			len(c.Pricing), maxVariableBytes)
	}
	prices, err := price.Parse(c.PriceTable, string(c.Pricing))
	if prices.Region = region; err != nil || region == "" {
		return err
	}
	return prices.Check()
}
