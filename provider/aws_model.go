package provider

import (
	"context"
	"fmt"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/provider/infra"
)

// awsBase holds the attributes that the roles and the queue share.
type awsBase struct {
	ID             types.String   `tfsdk:"id"`
	ClusterName    types.String   `tfsdk:"cluster_name"`
	Name           types.String   `tfsdk:"name"`
	Tags           types.Map      `tfsdk:"tags"`
	TagsAll        types.Map      `tfsdk:"tags_all"`
	ARN            types.String   `tfsdk:"arn"`
	UniqueID       types.String   `tfsdk:"unique_id"`
	Claim          types.String   `tfsdk:"claim"`
	Adopt          types.Bool     `tfsdk:"adopt"`
	KeepAsImported types.Bool     `tfsdk:"keep_as_imported"`
	Drift          types.List     `tfsdk:"drift"`
	Timeouts       timeouts.Value `tfsdk:"timeouts"`
}

// awsAttributes returns the shared attributes, less name, together with a resource's own.
func awsAttributes(ctx context.Context, object string, own map[string]schema.Attribute) map[string]schema.Attribute {
	attributes := map[string]schema.Attribute{
		"id":           stableOutput("The import id: `<cluster_name>/<name>`."),
		"cluster_name": clusterNameAttribute(),
		"arn":          stableOutput("ARN of the " + object + "."),
		"claim":        stableOutput("Value of the `joiner.dev/claim` tag. If two Terraform resources name the same objects, only the one that wrote last deletes them."),
		adopt:          adoptAttribute(),
		"keep_as_imported": schema.BoolAttribute{
			Optional: true,
			MarkdownDescription: "An import sets this for a " + object + " that Joiner did not make. While it is `true` the " + object + " is neither checked for drift nor changed, " +
				"other arguments cannot change, and a destroy leaves it in AWS. Remove it to have Joiner change the " + object + " to match the configuration.",
		},
		"tags": schema.MapAttribute{
			Optional: true, ElementType: types.StringType, Validators: tagValidators(),
			MarkdownDescription: "Tags for every object that this resource makes. Tags that others add are left alone.",
		},
		"tags_all": schema.MapAttribute{
			Computed: true, ElementType: types.StringType,
			MarkdownDescription: "`tags` together with the provider's `default_tags`.",
		},
		"drift": schema.ListAttribute{
			Computed: true, ElementType: types.StringType,
			MarkdownDescription: "What the last refresh found changed outside Terraform. An apply repairs it and empties the list.",
		},
		"timeouts": timeouts.Attributes(ctx, timeouts.Opts{
			Create: true, Read: true, Update: true, Delete: true,
			CreateDescription: "How long creation may take, such as `15m`. Defaults to `10m`.",
			ReadDescription:   "How long a refresh may take. Defaults to `5m`.",
			UpdateDescription: "How long an update may take. Defaults to `10m`.",
			DeleteDescription: "How long deletion may take. Defaults to `10m`.",
		}),
	}
	maps.Copy(attributes, own)
	return attributes
}

func (b *awsBase) Base() *awsBase { return b }

func (b *awsBase) common(prior *awsBase) infra.Common {
	return infra.Common{
		Cluster: b.ClusterName.ValueString(), Name: b.Name.ValueString(),
		Tags: textsByKey(b.TagsAll), FormerTags: textsByKey(prior.TagsAll),
		UniqueID: prior.UniqueID.ValueString(), Claim: prior.Claim.ValueString(),
	}
}

func (b *awsBase) plan(ctx context.Context, provider *providerData) error {
	b.Drift = textList(nil)
	if provider == nil || !known(ctx, b.Tags, provider.defaultTags) {
		b.TagsAll = types.MapUnknown(types.StringType)
		return nil
	}
	tags := textsByKey(provider.defaultTags)
	maps.Copy(tags, textsByKey(b.Tags))
	b.TagsAll = textMap(tags)
	if len(tags) > infra.MaxTags {
		return fmt.Errorf("tags and default_tags come to %d tags, and AWS leaves room for %d beside Joiner's own; remove some", len(tags), infra.MaxTags)
	}
	return nil
}

func (b *awsBase) reportBase(status infra.Status) {
	b.ID = types.StringValue(b.ClusterName.ValueString() + "/" + b.Name.ValueString())
	b.ARN, b.UniqueID = textOrNull(status.ARN), textOrNull(status.UniqueID)
}

func (b *awsBase) observeTags(live map[string]string, provider *providerData, importing bool) {
	b.TagsAll = textMap(live)
	own, configured, defaults := maps.Clone(live), b.Tags.Elements(), textsByKey(provider.defaultTags)
	maps.DeleteFunc(own, func(key, value string) bool {
		if importing {
			byDefault, ok := defaults[key]
			return ok && byDefault == value
		}
		return configured[key] == nil
	})
	if len(own) > 0 || !b.Tags.IsNull() {
		b.Tags = textMap(own)
	}
}
