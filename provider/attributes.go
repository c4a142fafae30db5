package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"joiner.dev/joiner/internal/infra"
)

func clusterNameAttribute() schema.StringAttribute {
	return schema.StringAttribute{
		Required:            true,
		MarkdownDescription: "Name of the EKS cluster. A change replaces the resource.",
		Validators:          []validator.String{validClusterName()},
		PlanModifiers:       []planmodifier.String{stringplanmodifier.RequiresReplace()},
	}
}

func validClusterName() validator.String {
	return matches(`^[0-9A-Za-z][\w-]{0,99}$`, "must be the name of an EKS cluster, not its ARN: up to 100 letters, digits, hyphens and underscores, starting with a letter or digit")
}

func roleARN() validator.String {
	return matches(`^arn:aws[a-z-]*:iam::\d{12}:role/([!-~]+/)?[\w+=,.@-]{1,64}$`, "must be the ARN of an IAM role, such as arn:aws:iam::111122223333:role/name")
}

// tagValidators admit what IAM, SQS, EventBridge and EKS all accept, less the tags that Joiner sets.
func tagValidators() []validator.Map {
	const characters = `[\p{L}\p{Z}\p{N}_.:/=+\-@]`
	return []validator.Map{
		mapvalidator.SizeAtMost(infra.MaxTags),
		mapvalidator.NoNullValues(),
		mapvalidator.KeysAre(
			stringvalidator.UTF8LengthBetween(1, 128),
			matches(`^`+characters+`*$`, "must hold only letters, digits, spaces and _.:/=+-@"),
			stringCheck{"must not start with aws: or joiner.dev/, which are reserved", func(key string) string {
				if infra.ReservedTag(key) {
					return "The tag " + key + " is reserved. Choose a key that does not start with aws: or joiner.dev/."
				}
				return ""
			}},
		),
		mapvalidator.ValueStringsAre(
			stringvalidator.UTF8LengthAtMost(256),
			matches(`^`+characters+`*$`, "must hold only letters, digits, spaces and _.:/=+-@"),
		),
	}
}

// stringCheck validates a known string with a function that returns the problem, or "".
type stringCheck struct {
	description string
	problem     func(string) string
}

func (c stringCheck) Description(context.Context) string         { return c.description }
func (c stringCheck) MarkdownDescription(context.Context) string { return c.description }

func (c stringCheck) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if req.ConfigValue.IsNull() || req.ConfigValue.IsUnknown() {
		return
	}
	if problem := c.problem(req.ConfigValue.ValueString()); problem != "" {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid value", problem)
	}
}

// addError reports err, with the fix where it is a known kind of AWS failure.
func addError(diags *diag.Diagnostics, summary string, err error) {
	diags.AddError(summary, explained(err))
}

// explained turns an error into the detail of a diagnostic. It capitalises a plain first word, but not a name.
func explained(err error) string {
	detail := infra.Explain(err)
	if first, _, _ := strings.Cut(detail, " "); first != "" && strings.Trim(first, "abcdefghijklmnopqrstuvwxyz") == "" {
		detail = strings.ToUpper(detail[:1]) + detail[1:]
	}
	if !strings.HasSuffix(detail, ".") {
		detail += "."
	}
	return detail
}
