package provider

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

var errConfigurationUnknown = errors.New(`the provider "joiner" block depends on values that are not known until apply; ` +
	"apply what it depends on first, or give it fixed values")

// providerData is what one provider block shares with its resources and data sources.
type providerData struct {
	settings    infra.Settings
	kubernetes  install.Override
	defaultTags types.Map
	// knownFacts include those of the releases file.
	knownFacts compat.Facts
	// pending means that a value which decides where calls go is not known yet.
	pending  bool
	previews previewMemory

	mu  sync.Mutex
	aws *infra.Clients
}

type providerModel struct {
	Region       types.String `tfsdk:"region"`
	Profile      types.String `tfsdk:"profile"`
	AssumeRole   types.Object `tfsdk:"assume_role"`
	DefaultTags  types.Object `tfsdk:"default_tags"`
	Endpoints    types.Object `tfsdk:"endpoints"`
	Kubernetes   types.Object `tfsdk:"kubernetes"`
	ReleasesFile types.String `tfsdk:"releases_file"`
}

func newProviderData(ctx context.Context, config tfsdk.Config) (*providerData, diag.Diagnostics) {
	var model providerModel
	if diags := config.Get(ctx, &model); diags.HasError() {
		return nil, diags
	}
	role, kubernetes := blockStrings(model.AssumeRole), blockStrings(model.Kubernetes)
	data := &providerData{
		pending: !known(ctx, model.Region, model.Profile, model.AssumeRole, model.Endpoints, model.Kubernetes, model.ReleasesFile),
		settings: infra.Settings{
			Region:     model.Region.ValueString(),
			Profile:    model.Profile.ValueString(),
			AssumeRole: infra.AssumeRole{ARN: role["role_arn"], SessionName: role["session_name"], ExternalID: role["external_id"]},
			Endpoints:  blockStrings(model.Endpoints),
		},
		kubernetes: install.Override{
			Host:                 kubernetes["host"],
			ClusterCACertificate: kubernetes["cluster_ca_certificate"],
			TLSServerName:        kubernetes["tls_server_name"],
			ProxyURL:             kubernetes["proxy_url"],
			Token:                kubernetes["token"],
		},
		defaultTags: types.MapNull(types.StringType),
	}
	if tags, ok := model.DefaultTags.Attributes()["tags"].(types.Map); ok {
		data.defaultTags = tags
	} else if model.DefaultTags.IsUnknown() {
		data.defaultTags = types.MapUnknown(types.StringType)
	}
	var diags diag.Diagnostics
	data.knownFacts = loadFacts(model.ReleasesFile.ValueString(), &diags)
	return data, diags
}

// blockStrings returns the strings that a block sets.
func blockStrings(block types.Object) map[string]string {
	values := map[string]string{}
	for name, value := range block.Attributes() {
		if text, ok := value.(types.String); ok && text.ValueString() != "" {
			values[name] = text.ValueString()
		}
	}
	return values
}

// unknown reports that AWS cannot be reached yet, because the provider block is not known.
// Plan checks then wait for apply, and a refresh keeps the prior state.
func (d *providerData) unknown() bool { return d == nil || d.pending }

// clients returns the AWS clients, which are built on first use.
func (d *providerData) clients(ctx context.Context) (*infra.Clients, error) {
	if d.unknown() {
		return nil, errConfigurationUnknown
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.aws == nil {
		clients, err := infra.Connect(ctx, d.settings)
		if err != nil {
			return nil, err
		}
		d.aws = clients
	}
	return d.aws, nil
}

// configured is embedded in a resource to give it the provider's data. The field is nil during validation.
type configured struct{ provider *providerData }

func (c *configured) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	c.provider, _ = req.ProviderData.(*providerData)
}

// configuredData does for a data source what configured does for a resource.
type configuredData struct{ provider *providerData }

func (c *configuredData) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	c.provider, _ = req.ProviderData.(*providerData)
}
