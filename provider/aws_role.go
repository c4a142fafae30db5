package provider

import (
	"cmp"
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework-validators/boolvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/int32validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int32default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/provider/infra"
)

const defaultSessionSeconds = 3600

// roleBase holds the attributes that the two roles share.
type roleBase struct {
	awsBase
	ExistingRoleARN        types.String `tfsdk:"existing_role_arn"`
	Path                   types.String `tfsdk:"path"`
	Description            types.String `tfsdk:"description"`
	MaxSessionDuration     types.Int32  `tfsdk:"max_session_duration"`
	PermissionsBoundaryARN types.String `tfsdk:"permissions_boundary_arn"`
	AdditionalPolicyARNs   types.Set    `tfsdk:"additional_policy_arns"`
	ExclusivePolicies      types.Bool   `tfsdk:"exclusive_policies"`
	AdditionalTrustJSON    types.String `tfsdk:"additional_trust_policy_json"`
}

// existingRole rules out every argument that would change the role.
var existingRole = path.MatchRoot("existing_role_arn")

// roleAttributes returns the shared attributes together with a role's own.
func roleAttributes(ctx context.Context, defaultName func(cluster string) string, own map[string]schema.Attribute) map[string]schema.Attribute {
	ownRoleOnly := stringvalidator.ConflictsWith(existingRole)
	policyARN := matches(`^arn:aws[a-z-]*:iam::(aws|\d{12}):policy/\S+$`, "must be the ARN of an IAM policy, such as arn:aws:iam::aws:policy/name")
	name := func(ctx context.Context, config tfsdk.Config) types.String {
		if existing := fromArgument(ctx, config, "existing_role_arn", infra.NameInARN); !existing.IsNull() {
			return existing
		}
		return fromArgument(ctx, config, "cluster_name", defaultName)
	}
	attributes := awsAttributes(ctx, "role", map[string]schema.Attribute{
		"name": derivedName("Name of the role. Defaults to `"+defaultName("<cluster_name>")+"`, shortened with a hash if that is over 64 characters.", name,
			ownRoleOnly, matches(`^[\w+=,.@-]{1,64}$`, "must be 1 to 64 letters, digits or _+=,.@-")),
		"existing_role_arn": schema.StringAttribute{
			Optional: true, Validators: []validator.String{roleARN()},
			PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
			MarkdownDescription: "A role that is managed elsewhere, to use instead of making one. It is never changed or deleted, " +
				"so the arguments that describe a role are refused. A change replaces the resource.",
		},
		"path": schema.StringAttribute{
			Optional: true, Computed: true, Default: stringdefault.StaticString("/"),
			PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
			Validators: []validator.String{ownRoleOnly, stringvalidator.LengthAtMost(512),
				matches(`^(/[\w+=,.@-]+)*/$`, "must start and end with a slash, such as /platform/, with only letters, digits or _+=,.@- between slashes")},
			MarkdownDescription: "IAM path of the role and of what is made with it. Defaults to `/`. A change replaces the resource.",
		},
		"description": schema.StringAttribute{
			Optional: true, MarkdownDescription: "Description of the role.",
			Validators: []validator.String{ownRoleOnly, matches(`^[\t\n\r -~\x{A1}-\x{FF}]{0,1000}$`, "must be at most 1,000 Latin-1 characters")},
		},
		"max_session_duration": schema.Int32Attribute{
			Optional: true, Computed: true, Default: int32default.StaticInt32(defaultSessionSeconds),
			Validators:          []validator.Int32{int32validator.Between(3600, 43200), int32validator.ConflictsWith(existingRole)},
			MarkdownDescription: "Longest session, in seconds, from 3600 to 43200. Defaults to `3600`.",
		},
		"permissions_boundary_arn": schema.StringAttribute{
			Optional: true, Validators: []validator.String{ownRoleOnly, policyARN},
			MarkdownDescription: "Policy that bounds the role's permissions.",
		},
		"additional_policy_arns": schema.SetAttribute{
			Optional: true, ElementType: types.StringType,
			Validators:          []validator.Set{setvalidator.ConflictsWith(existingRole), setvalidator.NoNullValues(), setvalidator.ValueStringsAre(policyARN)},
			MarkdownDescription: "Managed policies to attach besides Joiner's own.",
		},
		"exclusive_policies": switchAttribute(false, "Treat any other attached or inline policy as drift, and remove it. "+
			"Leave this off to use `aws_iam_role_policy_attachment` on the role.", boolvalidator.ConflictsWith(existingRole)),
		"additional_trust_policy_json": schema.StringAttribute{
			Optional: true, Validators: []validator.String{ownRoleOnly, policyDocumentCheck()},
			MarkdownDescription: "Policy document whose statements are added to the role's trust policy.",
		},
		"unique_id": computedText("IAM's unique id of the role."),
	})
	maps.Copy(attributes, own)
	return attributes
}

func (b *roleBase) role(prior *roleBase) infra.Role {
	return infra.Role{
		Common:              b.common(&prior.awsBase),
		ExistingARN:         b.ExistingRoleARN.ValueString(),
		Path:                cmp.Or(b.Path.ValueString(), "/"),
		Description:         b.Description.ValueString(),
		MaxSessionSeconds:   cmp.Or(b.MaxSessionDuration.ValueInt32(), defaultSessionSeconds),
		PermissionsBoundary: b.PermissionsBoundaryARN.ValueString(),
		PolicyARNs:          textsIn(b.AdditionalPolicyARNs),
		FormerPolicyARNs:    textsIn(prior.AdditionalPolicyARNs),
		ExclusivePolicies:   b.ExclusivePolicies.ValueBool(),
		AdditionalTrust:     b.AdditionalTrustJSON.ValueString(),
	}
}

func (b *roleBase) observeRole(role infra.Role) {
	b.Path = types.StringValue(role.Path)
	b.Description = keepText(b.Description, role.Description)
	b.MaxSessionDuration = types.Int32Value(role.MaxSessionSeconds)
	b.PermissionsBoundaryARN = textOrNull(role.PermissionsBoundary)
	b.AdditionalPolicyARNs = keepSet(b.AdditionalPolicyARNs, role.PolicyARNs)
	b.ExclusivePolicies = types.BoolValue(role.ExclusivePolicies)
	b.AdditionalTrustJSON = textOrNull(role.AdditionalTrust)
}
