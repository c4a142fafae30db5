package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/provider/infra"
)

// maxRepositoryName leaves room for the cluster's name in the value of the owner tag.
const maxRepositoryName = 120

var architecturesType = types.SetType{ElemType: types.StringType}

func imageSchema(ctx context.Context) schema.Schema {
	name := func(ctx context.Context, config tfsdk.Config) types.String {
		if name := fromArgument(ctx, config, "existing_repository_arn", infra.NameInRepositoryARN); !name.IsNull() {
			return name
		}
		return fromArgument(ctx, config, "cluster_name", infra.RepositoryName)
	}
	return schema.Schema{
		MarkdownDescription: "The controller's image in ECR. The provider's package carries the image, and this resource pushes it with the provider's credentials, " +
			"to a repository that it makes or to an existing one. After an upgrade of the provider it pushes the new release and keeps the earlier ones. " +
			"A destroy deletes the repository that it made, but never while the controller runs from it.",
		Attributes: awsAttributes(ctx, "repository that this resource made", map[string]schema.Attribute{
			"name": derivedName("Name of the repository. Defaults to `joiner/<cluster_name>`. A cluster's name that ECR would not accept is respelt and given a hash.", name,
				stringvalidator.LengthBetween(2, maxRepositoryName),
				matches("^"+infra.RepositoryNamePattern+"$", "must be a repository's name, not its URL or ARN: lower-case letters and digits, with single . _ - or / between them")),
			"existing_repository_arn": schema.StringAttribute{
				Optional: true, PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
				MarkdownDescription: "ARN of a repository that is managed elsewhere, in any account and region of the partition. Clusters can share it. " +
					"The image is pushed there and stays after a destroy, since other clusters may run it. A change replaces the resource.",
				Validators: []validator.String{
					matches(`^arn:aws[a-z-]*:ecr:[a-z0-9-]+:\d{12}:repository/`+infra.RepositoryNamePattern+"$",
						"must be a repository's ARN, not its name or URL, such as arn:aws:ecr:us-east-1:111122223333:repository/joiner"),
					stringvalidator.ConflictsWith(path.MatchRoot("name"), path.MatchRoot("tags")),
				},
			},
			"keep_as_imported": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "While this is `true` the repository is neither checked for drift nor pushed to, other arguments cannot change, " +
					"and a destroy leaves it in AWS.",
			},
			"unique_id":      computedText("When ECR made the repository, in Unix seconds. It tells the repository from a later one of the same name."),
			"repository_url": stableOutput("URL of the repository, for `image_repository` of `joiner_controller`."),
			"version":        computedText("The provider's release, whose image this resource pushes."),
			"digests": schema.MapAttribute{
				Computed: true, ElementType: types.StringType,
				MarkdownDescription: "The digest of each published release, for `image_digests` of `joiner_controller`.",
			},
			"architectures": schema.MapAttribute{
				Computed: true, ElementType: architecturesType,
				MarkdownDescription: "The architectures of each published release, for `image_architectures` of `joiner_controller`.",
			},
		}),
	}
}
