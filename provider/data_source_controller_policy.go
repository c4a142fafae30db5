package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// accessModel holds the arguments that shape the controller's policy, here and in joiner_controller_role.
type accessModel struct {
	Mode                   types.String `tfsdk:"mode"`
	NodeRoleARNs           types.Set    `tfsdk:"node_role_arns"`
	Queue                  types.String `tfsdk:"interruption_queue"`
	QueueKeyARN            types.String `tfsdk:"interruption_queue_kms_key_arn"`
	SSMParameterARNs       types.Set    `tfsdk:"ssm_parameter_arns"`
	ManageInstanceProfiles types.Bool   `tfsdk:"manage_instance_profiles"`
	AdditionalPolicyJSON   types.String `tfsdk:"additional_policy_json"`
}

const (
	accessModeDescription = "The `mode` of the controller: `active` or `observe`. An observer's policy only reads, so the node roles, the queue and " +
		"instance profiles are left out of it. Defaults to `active`."
	nodeRoleARNsDescription     = "Roles that the controller may give to instances. Defaults to the cluster's `KarpenterNodeRole-<cluster_name>`, at the path `/`."
	queueDescription            = "Name of the interruption queue that the controller reads."
	queueKeyDescription         = "KMS key of that queue, if it has one."
	parameterARNsDescription    = "SSM parameters of your own that node classes read image ids from. AWS's public parameters are always readable."
	additionalPolicyDescription = "Policy document whose statements are added, for example to use a customer-managed key for disks."
	instanceProfilesDescription = "Let the controller make instance profiles, which a node class with `role` needs. " +
		"Turn it off when every class has `instance_profile`: the controller then calls IAM for nothing."
)

func accessModeValidators() []validator.String {
	return []validator.String{stringvalidator.OneOf("active", install.ModeObserve)}
}

func nodeRoleARNsValidators() []validator.Set {
	return []validator.Set{setvalidator.SizeAtLeast(1), setvalidator.NoNullValues(), setvalidator.ValueStringsAre(
		matches(`^arn:aws[a-z-]*:iam::\d{12}:role/[\w+=,.@/*-]+$`, "must be the ARN of an IAM role, such as arn:aws:iam::111122223333:role/name"))}
}

func parameterARNsValidators() []validator.Set {
	return []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueStringsAre(
		matches(`^arn:aws[a-z-]*:ssm:[a-z0-9*-]+:(\d{12}|\*)?:parameter/[\w./*-]+$`, "must be the ARN of an SSM parameter, such as arn:aws:ssm:us-east-1:111122223333:parameter/images/*"))}
}

func queueKeyValidators() []validator.String {
	return []validator.String{validQueueKey(), stringvalidator.AlsoRequires(path.MatchRoot("interruption_queue"))}
}

func (m accessModel) access(cluster types.String) infra.ControllerAccess {
	return infra.ControllerAccess{
		Cluster:          cluster.ValueString(),
		ReadOnly:         m.Mode.ValueString() == install.ModeObserve,
		NodeRoleARNs:     textsIn(m.NodeRoleARNs),
		Queue:            m.Queue.ValueString(),
		QueueKeyARN:      m.QueueKeyARN.ValueString(),
		SSMParameterARNs: textsIn(m.SSMParameterARNs),
		InstanceProfiles: onByDefault(m.ManageInstanceProfiles),
		AdditionalPolicy: m.AdditionalPolicyJSON.ValueString(),
	}
}

type controllerPolicyModel struct {
	accessModel
	ClusterName types.String `tfsdk:"cluster_name"`
	Documents   types.List   `tfsdk:"documents"`
	JSON        types.String `tfsdk:"json"`
	Actions     types.List   `tfsdk:"actions"`
}

type controllerPolicyDataSource struct{ configuredData }

var _ datasource.DataSourceWithConfigure = (*controllerPolicyDataSource)(nil)

func newControllerPolicyDataSource() datasource.DataSource { return &controllerPolicyDataSource{} }

func (*controllerPolicyDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_controller_policy"
}

func (*controllerPolicyDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "The IAM policy that this release's controller needs, for a role that is managed elsewhere. The cluster need not exist.",
		Attributes: map[string]schema.Attribute{
			"cluster_name":                   schema.StringAttribute{Required: true, Validators: []validator.String{validClusterName()}, MarkdownDescription: "Name of the EKS cluster."},
			"mode":                           schema.StringAttribute{Optional: true, Validators: accessModeValidators(), MarkdownDescription: accessModeDescription},
			"node_role_arns":                 schema.SetAttribute{Optional: true, ElementType: types.StringType, Validators: nodeRoleARNsValidators(), MarkdownDescription: nodeRoleARNsDescription},
			"interruption_queue":             schema.StringAttribute{Optional: true, Validators: []validator.String{validQueueName()}, MarkdownDescription: queueDescription},
			"interruption_queue_kms_key_arn": schema.StringAttribute{Optional: true, Validators: queueKeyValidators(), MarkdownDescription: queueKeyDescription},
			"ssm_parameter_arns":             schema.SetAttribute{Optional: true, ElementType: types.StringType, Validators: parameterARNsValidators(), MarkdownDescription: parameterARNsDescription},
			"manage_instance_profiles":       schema.BoolAttribute{Optional: true, MarkdownDescription: instanceProfilesDescription + " Defaults to `true`."},
			"additional_policy_json":         schema.StringAttribute{Optional: true, Validators: []validator.String{policyDocumentCheck()}, MarkdownDescription: additionalPolicyDescription},
			"documents": schema.ListAttribute{
				Computed: true, ElementType: types.StringType,
				MarkdownDescription: "The policy as JSON documents that each fit in a managed policy. Attach all of them.",
			},
			"json":    outputText("The policy as one document, for an inline policy. It may be too long for a managed one."),
			"actions": schema.ListAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "The actions that Joiner's statements allow, for a permissions boundary."},
		},
	}
}

func (d *controllerPolicyDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var model controllerPolicyModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &model)...); resp.Diagnostics.HasError() {
		return
	}
	if err := d.render(ctx, &model); err != nil {
		addError(&resp.Diagnostics, "Cannot write the controller's policy", err)
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
}

func (d *controllerPolicyDataSource) render(ctx context.Context, model *controllerPolicyModel) error {
	clients, err := d.provider.clients(ctx)
	if err != nil {
		return err
	}
	account, err := clients.Account(ctx)
	if err != nil {
		return err
	}
	access := model.access(model.ClusterName)
	documents, err := access.Documents(account)
	if err != nil {
		return err
	}
	whole, err := access.Document(account)
	model.Documents, model.JSON, model.Actions = textList(documents), types.StringValue(whole), textList(access.Actions())
	return err
}
