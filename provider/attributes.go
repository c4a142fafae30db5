package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func clusterNameAttribute() schema.StringAttribute {
	return schema.StringAttribute{
		Required:            true,
		MarkdownDescription: "Name of the EKS cluster. A change replaces the resource.",
		Validators:          []validator.String{validClusterName()},
		PlanModifiers:       []planmodifier.String{stringplanmodifier.RequiresReplace()},
	}
}

// stableOutput is a computed attribute that only replacement changes.
func stableOutput(description string) schema.StringAttribute {
	return schema.StringAttribute{
		Computed: true, MarkdownDescription: description,
		PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown()},
	}
}

func computedText(description string) schema.StringAttribute {
	return schema.StringAttribute{Computed: true, MarkdownDescription: description}
}

func switchAttribute(byDefault bool, description string, validators ...validator.Bool) schema.BoolAttribute {
	return schema.BoolAttribute{
		Optional: true, Computed: true, Default: booldefault.StaticBool(byDefault), Validators: validators,
		MarkdownDescription: fmt.Sprintf("%s Defaults to `%t`.", description, byDefault),
	}
}

func textOption(description string, validators ...validator.String) schema.StringAttribute {
	return schema.StringAttribute{Optional: true, MarkdownDescription: description, Validators: validators}
}

func textWithDefault(fallback, description string, validators ...validator.String) schema.StringAttribute {
	attribute := textOption(fmt.Sprintf("%s Default: `%s`.", description, fallback), validators...)
	attribute.Computed, attribute.Default = true, stringdefault.StaticString(fallback)
	return attribute
}

func textMapOption(description string, validators ...validator.Map) schema.MapAttribute {
	return schema.MapAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description, Validators: validators}
}

func importIDAttribute(form string) schema.StringAttribute {
	return stableOutput("`" + form + "`, which is also the import id.")
}

func clusterDriftAttribute() schema.ListAttribute {
	return schema.ListAttribute{
		Computed:            true,
		ElementType:         types.StringType,
		MarkdownDescription: "How the cluster differs from what Terraform applied. A plan that empties this list repairs those differences.",
	}
}

// derivedName is a name whose default follows from other arguments, and whose change replaces the resource.
func derivedName(description string, byDefault func(context.Context, tfsdk.Config) types.String, validators ...validator.String) schema.StringAttribute {
	return schema.StringAttribute{
		Optional: true, Computed: true, Validators: validators,
		MarkdownDescription: description + " A change replaces the resource.",
		PlanModifiers:       []planmodifier.String{defaultFrom(byDefault), stringplanmodifier.RequiresReplace()},
	}
}

type defaultFrom func(context.Context, tfsdk.Config) types.String

func (defaultFrom) Description(context.Context) string {
	return "defaults to a value derived from other arguments"
}

func (d defaultFrom) MarkdownDescription(ctx context.Context) string { return d.Description(ctx) }

func (d defaultFrom) PlanModifyString(ctx context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse) {
	if req.ConfigValue.IsNull() {
		resp.PlanValue = d(ctx, req.Config)
	}
}

// fromArgument applies derive to a string argument. A null or unknown one is returned as it is.
func fromArgument(ctx context.Context, config tfsdk.Config, name string, derive func(string) string) types.String {
	var value types.String
	if config.GetAttribute(ctx, path.Root(name), &value).HasError() || value.IsNull() || value.IsUnknown() {
		return value
	}
	return types.StringValue(derive(value.ValueString()))
}
