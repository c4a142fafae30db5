package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/manifest"
	"joiner.dev/joiner/internal/simulate"
)

type capacityPlanDataSource struct{}

func newCapacityPlanDataSource() datasource.DataSource { return capacityPlanDataSource{} }

func (capacityPlanDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_capacity_plan"
}

type plannedNodeModel struct {
	NodePool     string            `tfsdk:"node_pool"`
	InstanceType string            `tfsdk:"instance_type"`
	Zone         string            `tfsdk:"zone"`
	CapacityType string            `tfsdk:"capacity_type"`
	HourlyCost   float64           `tfsdk:"hourly_cost"`
	Pods         []string          `tfsdk:"pods"`
	BufferPods   int               `tfsdk:"buffer_pods"`
	Requests     map[string]string `tfsdk:"requests"`
	Allocatable  map[string]string `tfsdk:"allocatable"`
}

type unschedulableModel struct {
	Pod    string `tfsdk:"pod"`
	Reason string `tfsdk:"reason"`
	Code   string `tfsdk:"code"`
}

type leftoverModel struct {
	Workload string `tfsdk:"workload"`
	Pods     int    `tfsdk:"pods"`
	Replicas int    `tfsdk:"replicas"`
	Reason   string `tfsdk:"reason"`
}

func (capacityPlanDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	result, err := planCapacity(req.Config.Raw)
	if err != nil {
		resp.Diagnostics.AddError("Cannot plan the capacity", err.Error())
		return
	}
	nodes, unschedulable, leftovers := []plannedNodeModel{}, []unschedulableModel{}, []leftoverModel{}
	for _, n := range result.Nodes {
		nodes = append(nodes, plannedNodeModel{n.NodePool, n.InstanceType, n.Zone, n.CapacityType, n.HourlyCost, n.Pods, n.BufferPods, quantityTexts(n.Requests), quantityTexts(n.Allocatable)})
	}
	for _, pod := range result.Unschedulable {
		unschedulable = append(unschedulable, unschedulableModel(pod))
	}
	for _, workload := range result.Leftovers {
		leftovers = append(leftovers, leftoverModel(workload))
	}
	resp.State.Raw = req.Config.Raw
	setAttributes(ctx, &resp.State, map[string]any{
		"nodes": nodes, "unschedulable": unschedulable, "leftovers": leftovers, "skipped": result.Skipped, "notes": result.Notes,
		"hourly_cost": result.HourlyCost, "monthly_cost": result.MonthlyCost,
	}, &resp.Diagnostics)
}

func planCapacity(config tftypes.Value) (*simulate.Result, error) {
	var documents []manifest.Document
	for _, attribute := range []string{"node_classes", "node_pools", "manifests"} {
		var items []tftypes.Value
		if raw := rawAttribute(config, attribute); !raw.IsNull() {
			if err := raw.As(&items); err != nil {
				return nil, err
			}
		}
		for i, item := range items {
			text, err := manifestText(item, capacityPlanKinds[attribute])
			if err != nil {
				return nil, err
			}
			parsed, err := manifest.Parse(fmt.Sprintf("%s[%d]", attribute, i), text)
			if err != nil {
				return nil, err
			}
			documents = append(documents, parsed...)
		}
	}
	var options simulate.Options
	options.Settings.IgnorePreferences = stringAttribute(config, "preference_policy") == "Ignore"
	options.Settings.BestEffortMinValues = stringAttribute(config, "min_values_policy") == "BestEffort"
	if file := stringAttribute(config, "catalog_file"); file != "" {
		var err error
		if options.Catalog, err = catalog.ReadFile(file); err != nil {
			return nil, fmt.Errorf("catalog_file: %w", err)
		}
	}
	scenario, err := simulate.Load(documents, options)
	if err != nil {
		return nil, err
	}
	return scenario.Solve(), nil
}

// manifestText takes a resource of the kind, or text if there is no kind.
func manifestText(item tftypes.Value, kind *objectKind) ([]byte, error) {
	if kind != nil {
		return kind.object(item).MarshalJSON()
	}
	var text string
	err := item.As(&text)
	return []byte(text), err
}

func quantityTexts(amounts corev1.ResourceList) map[string]string {
	texts := make(map[string]string, len(amounts))
	for name, amount := range amounts {
		texts[string(name)] = amount.String()
	}
	return texts
}
