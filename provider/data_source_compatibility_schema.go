package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/compat"
)

type compatibilityModel struct {
	ClusterName             types.String `tfsdk:"cluster_name"`
	Controller              types.String `tfsdk:"controller"`
	ControllerVersion       types.String `tfsdk:"controller_version"`
	KubernetesVersion       types.String `tfsdk:"kubernetes_version"`
	TargetControllerVersion types.String `tfsdk:"target_controller_version"`
	TargetKubernetesVersion types.String `tfsdk:"target_kubernetes_version"`

	Status        types.String   `tfsdk:"status"`
	Compatible    types.Bool     `tfsdk:"compatible"`
	Oldest        types.String   `tfsdk:"oldest_kubernetes_version"`
	Newest        types.String   `tfsdk:"newest_kubernetes_version"`
	Lowest        types.String   `tfsdk:"lowest_controller_version"`
	Findings      []findingModel `tfsdk:"findings"`
	UpgradePath   []stepModel    `tfsdk:"upgrade_path"`
	NoPathBecause types.String   `tfsdk:"no_path_reason"`
}

type findingModel struct {
	ID        string `tfsdk:"id"`
	Severity  string `tfsdk:"severity"`
	Summary   string `tfsdk:"summary"`
	Detail    string `tfsdk:"detail"`
	Remedy    string `tfsdk:"remedy"`
	Confirmed bool   `tfsdk:"confirmed"`
}

type stepModel struct {
	Component         string         `tfsdk:"component"`
	ControllerVersion string         `tfsdk:"controller_version"`
	KubernetesVersion string         `tfsdk:"kubernetes_version"`
	Supported         bool           `tfsdk:"supported"`
	Description       string         `tfsdk:"description"`
	Findings          []findingModel `tfsdk:"findings"`
}

func findingModels(findings []compat.Finding) []findingModel {
	models := make([]findingModel, len(findings))
	for i, f := range findings {
		models[i] = findingModel{f.ID, string(f.Severity), f.Summary, f.Detail, f.Remedy, !f.Unconfirmed}
	}
	return models
}

func stepModels(facts compat.Facts, steps []compat.Step, evidence compat.Evidence) []stepModel {
	models := make([]stepModel, len(steps))
	for i, step := range steps {
		component := "kubernetes"
		if step.MovesController() {
			component = "controller"
		}
		models[i] = stepModel{
			component, step.To.Version.String(), step.To.Kubernetes.String(), step.Supported, step.String(),
			findingModels(facts.Review(step.Change(), evidence)),
		}
	}
	return models
}

// outputText is computedText for a data source, whose schema has types of its own.
func outputText(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, MarkdownDescription: description}
}

func findingsAttribute(description string) schema.ListNestedAttribute {
	return schema.ListNestedAttribute{
		Computed: true, MarkdownDescription: description,
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"id":       outputText("The stable name of the finding, as the [reference of findings](../guides/findings.md) lists it."),
			"severity": outputText("`error` or `warning`."),
			"summary":  outputText("What goes wrong."),
			"detail":   outputText("When it applies, and which objects it concerns."),
			"remedy":   outputText("What to do."),
			"confirmed": schema.BoolAttribute{
				Computed: true, MarkdownDescription: "False if the versions allow for the problem and nothing showed whether this cluster has it. Such a finding is a warning.",
			},
		}},
	}
}

// stepObject is also the type that karpenter_upgrade_path returns a list of.
func stepObject() schema.NestedAttributeObject {
	return schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
		"component":          outputText("What the step changes: `controller` or `kubernetes`."),
		"controller_version": outputText("The controller's release after the step."),
		"kubernetes_version": outputText("The cluster's version after the step."),
		"supported":          schema.BoolAttribute{Computed: true, MarkdownDescription: "Whether that release supports that version of Kubernetes. It is `false` only if the path starts unsupported and must pass through this release."},
		"description":        outputText("The step as a sentence."),
		"findings":           findingsAttribute("The problems to fix before this step."),
	}}
}

func (*compatibilityDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	kubernetes := parses("must be a Kubernetes version", compat.ParseEKS)
	release := parses("must be a release version", parseKarpenter)
	orLive := stringvalidator.AtLeastOneOf(path.MatchRoot("cluster_name"))
	input := func(live bool, description string, validators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, Computed: live, MarkdownDescription: description, Validators: validators}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Tells whether a release of Karpenter or Joiner supports a version of Kubernetes, what would break in an upgrade of either, and in which order to upgrade. " +
			"It never fails a plan over a finding: use it in a `check` block or a precondition. Without `cluster_name` it needs no credentials.",
		Attributes: map[string]schema.Attribute{
			"cluster_name": input(false, "An EKS cluster to read. It supplies the versions that are not given, and its objects and the controller's role confirm or rule out findings.", validClusterName()),
			"controller": input(true, "`karpenter` or `joiner`. Defaults to the one that the cluster has, and else to `karpenter`.",
				stringvalidator.OneOf("karpenter", "joiner")),
			"controller_version":        input(true, "The release that runs now, such as `\"1.1.1\"`, `\"v1.1.1\"` or an image reference. Required without `cluster_name`.", release, orLive),
			"kubernetes_version":        input(true, "The version that the cluster has now, such as `\"1.34\"` or `\"v1.34.2-eks-b3126f4\"`. Required without `cluster_name`.", kubernetes, orLive),
			"target_controller_version": input(false, "The release to move to, newer or older. Unset, the findings are about the present release, and the path moves it only if it must.", release),
			"target_kubernetes_version": input(false, "The version to move the cluster to. Defaults to the present one.", kubernetes),

			"status":                    outputText("`compatible` if no finding is an error, `unknown` if there are no facts on the target release, and else `incompatible`."),
			"compatible":                schema.BoolAttribute{Computed: true, MarkdownDescription: "Whether `status` is `compatible`."},
			"oldest_kubernetes_version": outputText("The oldest version that the target release supports. Null for an unknown release."),
			"newest_kubernetes_version": outputText("The newest version that the target release supports. Null for an unknown release."),
			"lowest_controller_version": outputText("The oldest release that supports the target version of Kubernetes. Null if none is known."),
			"findings":                  findingsAttribute("The problems that a direct upgrade to the target versions would meet, errors first. With no target, the problems that exist now."),
			"upgrade_path": schema.ListNestedAttribute{
				Computed: true, NestedObject: stepObject(),
				MarkdownDescription: "The steps to the targets, one apply each. Empty if there is nothing to do, or no path.",
			},
			"no_path_reason": outputText("Why there is no path. Null if there is one."),
		},
	}
}
