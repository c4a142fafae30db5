package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/boolvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/int32validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int32default"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/guard"
)

const defaultHorizonDays = 30

type guardModel struct {
	ID                 types.String   `tfsdk:"id"`
	ClusterName        types.String   `tfsdk:"cluster_name"`
	KubernetesVersion  types.String   `tfsdk:"kubernetes_version"`
	AutoUpgrade        types.Bool     `tfsdk:"auto_upgrade"`
	SchedulerScoring   types.String   `tfsdk:"scheduler_scoring"`
	HorizonDays        types.Int32    `tfsdk:"horizon_days"`
	ControllerVersion  types.String   `tfsdk:"controller_version"`
	KarpenterVersion   types.String   `tfsdk:"karpenter_version"`
	Takeover           types.Bool     `tfsdk:"takeover"`
	NodeClasses        types.Map      `tfsdk:"node_classes"`
	MaxReplacedNodes   types.Int64    `tfsdk:"max_replaced_nodes"`
	Enforce            types.Bool     `tfsdk:"enforce"`
	AllowFindings      types.Set      `tfsdk:"allow_findings"`
	LiveVersion        types.String   `tfsdk:"live_version"`
	UpgradePolicy      types.String   `tfsdk:"upgrade_policy"`
	StandardSupportEnd types.String   `tfsdk:"end_of_standard_support"`
	ForcedDate         types.String   `tfsdk:"next_forced_upgrade_date"`
	ForcedVersion      types.String   `tfsdk:"next_forced_upgrade_version"`
	Timeouts           timeouts.Value `tfsdk:"timeouts"`
}

type guardClassModel struct {
	Terms []struct {
		Alias        types.String `tfsdk:"alias"`
		ID           types.String `tfsdk:"id"`
		Name         types.String `tfsdk:"name"`
		Owner        types.String `tfsdk:"owner"`
		SSMParameter types.String `tfsdk:"ssm_parameter"`
		Tags         types.Map    `tfsdk:"tags"`
	} `tfsdk:"ami_selector_terms"`
}

func (*guardResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Pins a cluster's Kubernetes version, sets its upgrade policy, and fails a plan whose next version, chosen or forced, " +
			"would break the running autoscaler or a node class's image. It watches Joiner's controller and a Karpenter that was installed any other way.\n\n" +
			"The guard never changes the cluster's version: give the same value to the resource that manages the cluster. " +
			"A finding fails only a plan that creates or changes the guard, and warns in any other. Destroying the guard leaves the upgrade policy and the scheduler's scoring as they are.",
		Attributes: map[string]schema.Attribute{
			"id":           stableOutput("The cluster's name, which is also the import id."),
			"cluster_name": clusterNameAttribute(),
			"kubernetes_version": textOption("The version that the cluster should run, such as `\"1.37\"`. Findings call it the pin. The plan fails if it skips a minor version, "+
				"if the running controller or a node class's image does not support it, or if the cluster runs a newer one and EKS would not roll back.", parses("must be a Kubernetes version", compat.ParseEKS)),
			"auto_upgrade": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "`true` sets the upgrade policy to `STANDARD`: EKS upgrades the cluster when standard support ends. " +
					"`false` sets it to `EXTENDED`, which postpones that by about a year, billed at a higher rate. " +
					"A cluster in extended support cannot go back to `true`. Unset leaves the policy alone.",
			},
			"scheduler_scoring": textOption("How kube-scheduler ranks nodes for every pod in the cluster: `LeastAllocated` spreads pods, and `MostAllocated` packs them. "+
				"It needs Kubernetes 1.31 or later, keeps the cluster's resource weights, and replaces no node. A plan that changes it predicts the saving. "+
				"Unset leaves the scoring alone, so removing the attribute or destroying the guard does not change it back.",
				stringvalidator.OneOf(leastAllocated, mostAllocated)),
			"horizon_days": schema.Int32Attribute{
				Optional: true, Computed: true, Default: int32default.StaticInt32(defaultHorizonDays),
				Validators: []validator.Int32{int32validator.Between(0, 3650)},
				MarkdownDescription: "How many days before EKS's forced upgrade a plan starts to fail, if that upgrade would break autoscaling. " +
					"Only a plan that changes the guard without fixing the problem fails; others warn, from 120 days ahead. With `0` none fails. Defaults to `30`.",
			},
			"controller_version": textOption("The `version` of this configuration's `joiner_controller`, or `\"\"` if that sets none. "+
				"The guard then checks that release against `kubernetes_version` before it is installed, and does not fail the plan that upgrades an unsupported controller.",
				parses("must be a version or a constraint", compat.ParseRequest)),
			"karpenter_version": textOption("The release of Karpenter that this configuration installs. The guard then does not fail the plan that upgrades an unsupported Karpenter. "+
				"It fails a plan whose new release does not support the cluster, has a known defect, or skips a release that must be installed first.",
				parses("must be a release version", parseKarpenter)),
			"takeover": schema.BoolAttribute{
				Optional:            true,
				Validators:          []validator.Bool{boolvalidator.AlsoRequires(path.MatchRoot("controller_version"))},
				MarkdownDescription: "Whether this configuration's `joiner_controller` takes over from Karpenter. The guard then does not fail that plan because of the Karpenter that it replaces.",
			},
			"node_classes": schema.MapNestedAttribute{
				Optional: true,
				MarkdownDescription: "The `ami_selector_terms` that this configuration gives its node classes, by class name. The guard checks these instead of the terms that the classes have now. " +
					"Other classes are read from the cluster.",
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"ami_selector_terms": schema.ListNestedAttribute{
						Required: true, MarkdownDescription: "As in `joiner_node_class`.",
						NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
							"alias":         textOption("An EKS-optimized image, such as `al2023@latest`."),
							"id":            textOption("An image's id."),
							"name":          textOption("An image's name, which may hold wildcards."),
							"owner":         textOption("The account that publishes the image."),
							"ssm_parameter": textOption("An SSM parameter that holds an image's id."),
							"tags":          schema.MapAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: "Tags that the image must have."},
						}},
					},
				}},
			},
			maxReplacedNodes: schema.Int64Attribute{
				Optional: true, Validators: []validator.Int64{int64validator.AtLeast(0)},
				MarkdownDescription: "The most nodes that a change of `kubernetes_version` may replace. It replaces every node whose image follows the cluster's version, as an alias does. " +
					"The plan fails if it would replace more, or if the nodes cannot be counted. If this is not set, the plan only warns.",
			},
			"enforce": switchAttribute(true, "Whether findings fail the plan. `false` turns them all into warnings, and so too a failure to read the cluster."),
			"allow_findings": schema.SetAttribute{
				Optional: true, ElementType: types.StringType,
				Validators:          []validator.Set{setvalidator.ValueStringsAre(stringvalidator.OneOf(guard.Overridable()...))},
				MarkdownDescription: "Findings that warn instead of failing the plan: `" + strings.Join(guard.Overridable(), "`, `") + "`.",
			},
			"live_version":                computedText("The version that the cluster runs."),
			"upgrade_policy":              computedText("The cluster's upgrade policy: `STANDARD` or `EXTENDED`."),
			"end_of_standard_support":     computedText("When standard support for `live_version` ends, in RFC 3339 form."),
			"next_forced_upgrade_date":    computedText("The date from which EKS upgrades the cluster automatically, in RFC 3339 form. It is unknown in a plan that changes `kubernetes_version`."),
			"next_forced_upgrade_version": computedText("The version to which EKS then upgrades the cluster."),
			"timeouts": timeouts.Attributes(ctx, timeouts.Opts{
				Create: true, Read: true, Update: true,
				CreateDescription: "How long setting the policy and the scoring may take, waiting for other updates of the cluster included. Defaults to `45m`.",
				UpdateDescription: "The same, for an update. Defaults to `45m`.",
				ReadDescription:   "How long a refresh, and the checks of a plan, may take. Defaults to `5m`.",
			}),
		},
	}
}
