package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/takeover"
)

// inheritedConfig is what a takeover read from Karpenter. It is read once, and stays when Karpenter and takeover are gone.
type inheritedConfig struct {
	Settings     map[string]string `json:"settings" tfsdk:"settings"`
	FeatureGates map[string]bool   `json:"feature_gates" tfsdk:"feature_gates"`
	Env          map[string]string `json:"env" tfsdk:"env"`
}

func inheritedAttribute() schema.SingleNestedAttribute {
	return schema.SingleNestedAttribute{
		Computed: true,
		MarkdownDescription: "What a takeover kept of Karpenter's configuration, where that differs from Joiner's defaults. " +
			"It stays in effect after `takeover` is removed. `settings`, `feature_gates`, `env` and `secret_env` win over it.",
		Attributes: map[string]schema.Attribute{
			"settings":      schema.MapAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "Settings."},
			"feature_gates": schema.MapAttribute{Computed: true, ElementType: types.BoolType, MarkdownDescription: "Feature gates."},
			"env":           schema.MapAttribute{Computed: true, Sensitive: true, ElementType: types.StringType, MarkdownDescription: "Proxy and endpoint variables."},
		},
	}
}

// mayInherit is false once an active controller has run: a setting that came later could replace its nodes.
func mayInherit(running *controllerConfig) bool {
	return running == nil || running.observes() && running.Inherited == nil
}

// planInherited leaves the attribute unknown for a creation, and for an observer that takes over.
func planInherited(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var inherited types.Object
	resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root("inherited"), &inherited)...)
	prior, _ := controllerConfigOf(req.State.Raw)
	if req.State.Raw.IsNull() || mayTakeOver(req.Plan.Raw) && mayInherit(&prior) {
		inherited = types.ObjectUnknown(inheritedAttribute().GetType().(types.ObjectType).AttrTypes)
	}
	setAttributes(ctx, &resp.Plan, map[string]any{"inherited": inherited}, &resp.Diagnostics)
}

// inheritance returns nil if there is nothing to inherit.
func inheritance(ctx context.Context, cluster *install.Cluster, config controllerConfig, running *controllerConfig) (*inheritedConfig, error) {
	if !mayInherit(running) {
		return running.Inherited, nil
	}
	if !config.Takeover {
		return nil, nil
	}
	found, err := takeover.New(cluster).Inheritance(ctx)
	if found == nil {
		return nil, err
	}
	return &inheritedConfig{Settings: found.Settings, FeatureGates: found.FeatureGates, Env: found.Env}, nil
}

// describeInheritance says at plan what the controller will have of Karpenter's settings.
func (c controllerCheck) describeInheritance(ctx context.Context, plan tftypes.Value) {
	controller, err := c.config.controller("")
	if err != nil {
		return
	}
	found, err := takeover.New(c.cluster).Inheritance(ctx)
	if err != nil {
		c.skipped("Karpenter's settings", err)
	}
	if found == nil {
		return
	}
	kept, lost := found.Describe(func(variable string) bool {
		_, secret := controller.SecretEnv[variable]
		return secret || controller.Env[variable] != "" || !fullyKnown(plan, strings.ToLower(variable))
	}, c.config.FeatureGates)
	if len(kept) > 0 {
		c.diags.AddWarning("The controller inherits Karpenter's settings in cluster "+c.cluster.Name,
			bullets(kept)+"\n\nTo change one, now or later, give it in settings, feature_gates or env.")
	}
	if len(lost) > 0 {
		c.diags.AddWarning("Some of Karpenter's settings are not inherited in cluster "+c.cluster.Name, bullets(lost))
	}
}
