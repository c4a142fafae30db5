package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

var capacityPlanKinds = map[string]*objectKind{"node_pools": nodePoolKind, "node_classes": nodeClassKind}

func (*capacityPlanDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	count := func(description string) schema.Attribute {
		return schema.Int64Attribute{Computed: true, MarkdownDescription: description}
	}
	dollars := func(description string) schema.Attribute {
		return schema.Float64Attribute{Computed: true, MarkdownDescription: description}
	}
	texts := func(description string) schema.Attribute {
		return schema.ListAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: description}
	}
	table := func(of attr.Type, description string) schema.Attribute {
		return schema.MapAttribute{Computed: true, ElementType: of, MarkdownDescription: description}
	}
	rows := func(description string, attributes map[string]schema.Attribute) schema.Attribute {
		return schema.ListNestedAttribute{Computed: true, MarkdownDescription: description, NestedObject: schema.NestedAttributeObject{Attributes: attributes}}
	}
	choice := func(description string, values ...string) schema.Attribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description, Validators: []validator.String{stringvalidator.OneOf(values...)}}
	}
	noNulls := []validator.List{listvalidator.NoNullValues()}
	attributes := map[string]schema.Attribute{
		"manifests": schema.ListAttribute{
			Required: true, ElementType: types.StringType, Validators: noNulls,
			MarkdownDescription: "Kubernetes objects as YAML or JSON text, any number in each: workloads, and whatever else `joiner simulate` reads.",
		},
		"catalog_file": schema.StringAttribute{Optional: true, MarkdownDescription: "A JSON file of instance types, zones and prices, instead of the built-in catalog."},
		"region": schema.StringAttribute{
			Optional: true, Validators: []validator.String{validRegion()},
			MarkdownDescription: "The region. By default it is the price table's, or the one whose zones the input names, or `us-east-1`. With `live_prices` it is the provider's.",
		},
		"live_prices":     schema.BoolAttribute{Optional: true, MarkdownDescription: "Read the region's instance types and prices from AWS, with the provider's credentials. Spot prices then change from one plan to the next."},
		"price_table":     schema.StringAttribute{Optional: true, MarkdownDescription: "Prices as JSON, such as `file(\"prices.json\")` of what `joiner prices` wrote."},
		"pricing":         schema.StringAttribute{Optional: true, MarkdownDescription: "Fees, discounts and commitments: `jsonencode` of the `pricing` of `joiner_controller`."},
		"eks_daemon_sets": schema.BoolAttribute{Optional: true, MarkdownDescription: "Whether `aws-node` and `kube-proxy` are assumed when the manifests have no DaemonSet. Default: `true`."},
		"reservations": schema.MapAttribute{
			Optional: true, ElementType: types.Int64Type,
			MarkdownDescription: "How many instances each capacity reservation in a class's status has room for, by id. Default: 1.",
		},
		"preference_policy": choice("`Respect`, the default, or `Ignore` preferred affinities and `ScheduleAnyway` spreads.", "Respect", "Ignore"),
		"min_values_policy": choice("`Strict`, the default, or `BestEffort` to lower a `minValues` that cannot be met.", "Strict", "BestEffort"),

		"hourly_cost":         dollars("Dollars an hour for all the instances, at list prices."),
		"monthly_cost":        dollars("Dollars a month of 730 hours, at list prices."),
		"billed_hourly_cost":  dollars("Dollars an hour with disks, addresses, fees, discounts and all of the commitments."),
		"billed_monthly_cost": dollars("`billed_hourly_cost` for a month of 730 hours."),
		"prices":              outputText("How exact the costs are: `known`, `upper-bound` if spot nodes are counted at on-demand prices, or `estimated` if the prices are another region's."),
		"nodes": rows("The nodes that the pods need.", map[string]schema.Attribute{
			"node_pool":          outputText("Name of its pool."),
			"instance_type":      outputText("The cheapest type that holds its pods."),
			"zone":               outputText("Its zone."),
			"capacity_type":      outputText("`on-demand`, `spot` or `reserved`."),
			"hourly_cost":        dollars("Its list price, in dollars an hour."),
			"billed_hourly_cost": dollars("Its share of `billed_hourly_cost`, in dollars an hour."),
			"pods":               texts("Its pods, as `<namespace>/<name>`, without those of DaemonSets and buffers."),
			"buffer_pods":        count("How many of the capacity buffers' pods it has room for."),
			"requests":           table(types.StringType, "What all its pods request, by resource."),
			"allocatable":        table(types.StringType, "What it offers to pods, by resource."),
		}),
		"unschedulable": rows("The pods that fit nowhere.", map[string]schema.Attribute{
			"pod":    outputText("`<namespace>/<name>`."),
			"reason": outputText("Why no node can take the pod, and what to change."),
			"code":   outputText("The kind of cause, such as `InsufficientResources`."),
		}),
		"leftovers": rows("`unschedulable` by workload, with the capacity buffers that lack room.", map[string]schema.Attribute{
			"workload": outputText("The workload."),
			"pods":     count("How many of its pods fit nowhere."),
			"replicas": count("How many it has."),
			"reason":   outputText("The reason that most of them have."),
		}),
		"skipped": table(types.Int64Type, "How many objects in `manifests` were ignored, by kind."),
		"notes":   texts("The assumptions made, and the objects that had no effect."),
	}
	// Terraform drops the attributes that a type lacks, so a resource fits here although its id is not known yet.
	for name, kind := range capacityPlanKinds {
		fields := map[string]attr.Type{"name": types.StringType}
		for field, attribute := range kind.shape().Attributes() {
			fields[field] = attribute.GetType()
		}
		attributes[name] = schema.ListAttribute{
			Optional: true, ElementType: types.ObjectType{AttrTypes: fields}, Validators: noNulls,
			MarkdownDescription: "Whole Terraform resources of the kind " + kind.gvk.Kind + ", as they are planned, to add to those in `manifests`.",
		}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "The nodes that workloads would run on in an empty cluster, and their cost, as `joiner simulate` gives them. It needs no cluster, and credentials only for `live_prices`.",
		Attributes:          attributes,
	}
}
