package provider

import (
	"cmp"
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/boolvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/provider/infra"
)

const defaultAccessEntryType = "EC2_LINUX"

type nodeRoleModel struct {
	roleBase
	AttachCNIPolicy       types.Bool   `tfsdk:"attach_cni_policy"`
	AttachSSMPolicy       types.Bool   `tfsdk:"attach_ssm_policy"`
	CreateInstanceProfile types.Bool   `tfsdk:"create_instance_profile"`
	CreateAccessEntry     types.Bool   `tfsdk:"create_access_entry"`
	AccessEntryType       types.String `tfsdk:"access_entry_type"`
	InstanceProfileName   types.String `tfsdk:"instance_profile_name"`
	InstanceProfileARN    types.String `tfsdk:"instance_profile_arn"`
	AccessEntryARN        types.String `tfsdk:"access_entry_arn"`
}

func newNodeRoleResource() resource.Resource {
	return &awsResource[nodeRoleModel, *nodeRoleModel]{
		typeName: "node_role", noun: "node role", schema: nodeRoleSchema, usedBy: nodesUseRole,
		reported: map[string][]string{
			"unique_id":            nil,
			"instance_profile_arn": {"create_instance_profile"},
			"access_entry_arn":     {"create_access_entry", "access_entry_type"},
		},
	}
}

func nodeRoleSchema(ctx context.Context) schema.Schema {
	ownRoleOnly := boolvalidator.ConflictsWith(existingRole)
	return schema.Schema{
		MarkdownDescription: "The IAM role that nodes run as, its instance profile, and the access entry that lets them join the cluster.\n\n" +
			"Deletion is refused while instances run with the role. If the cluster itself is gone, deletion terminates the instances that its controller launched.",
		Attributes: roleAttributes(ctx, infra.NodeRoleName, map[string]schema.Attribute{
			"attach_cni_policy": switchAttribute(true, "Let the VPC CNI use the node's role: `AmazonEKS_CNI_Policy`, or an inline policy on an IPv6 cluster. "+
				"Turn it off if the CNI has a role of its own.", ownRoleOnly),
			"attach_ssm_policy": switchAttribute(true, "Allow the five actions that Session Manager needs, in an inline policy. "+
				"For the rest of Systems Manager, list `AmazonSSMManagedInstanceCore` in `additional_policy_arns`.", ownRoleOnly),
			"create_instance_profile": switchAttribute(true, "Make an instance profile, so that the controller needs no IAM calls of its own."),
			"create_access_entry": switchAttribute(true, "Make the access entry. One that exists already, and is of the right type, is used and left as it is. "+
				"Turn it off for a cluster that uses only `aws-auth`."),
			"access_entry_type": schema.StringAttribute{
				Optional: true, Computed: true, Default: stringdefault.StaticString(defaultAccessEntryType),
				Validators:          []validator.String{stringvalidator.OneOf(infra.AccessEntryTypes()...)},
				MarkdownDescription: "One of `" + strings.Join(infra.AccessEntryTypes(), "`, `") + "`. Defaults to `" + defaultAccessEntryType + "`.",
			},
			"instance_profile_name": computedText("Name of the instance profile, for a node class's `instance_profile`."),
			"instance_profile_arn":  computedText("ARN of the instance profile."),
			"access_entry_arn":      computedText("ARN of the access entry."),
		}),
	}
}

func (m *nodeRoleModel) Wanted(prior *nodeRoleModel) infra.Resource { return m.nodeRole(prior) }

func (m *nodeRoleModel) nodeRole(prior *nodeRoleModel) *infra.NodeRole {
	return &infra.NodeRole{
		Role:            m.role(&prior.roleBase),
		CNIPolicy:       onByDefault(m.AttachCNIPolicy),
		SSMPolicy:       onByDefault(m.AttachSSMPolicy),
		InstanceProfile: onByDefault(m.CreateInstanceProfile),
		AccessEntry:     onByDefault(m.CreateAccessEntry),
		AccessEntryType: cmp.Or(m.AccessEntryType.ValueString(), defaultAccessEntryType),
	}
}

func (m *nodeRoleModel) Observe(r infra.Resource) {
	role := r.(*infra.NodeRole)
	m.observeRole(role.Role)
	m.AttachCNIPolicy, m.AttachSSMPolicy = types.BoolValue(role.CNIPolicy), types.BoolValue(role.SSMPolicy)
	m.CreateInstanceProfile, m.CreateAccessEntry = types.BoolValue(role.InstanceProfile), types.BoolValue(role.AccessEntry)
	m.AccessEntryType = types.StringValue(role.AccessEntryType)
}

func (m *nodeRoleModel) Derive(ctx context.Context, account *infra.Account) error {
	// With the ARN known, a first plan shows the controller's policy, which names it.
	if account != nil && m.ARN.IsUnknown() && known(ctx, m.Name, m.Path, m.ExistingRoleARN) {
		m.ARN = types.StringValue(m.nodeRole(m).ARN(*account))
	}
	switch {
	case !known(ctx, m.CreateInstanceProfile, m.Name, m.ClusterName, m.ExistingRoleARN):
		m.InstanceProfileName = types.StringUnknown()
	case m.CreateInstanceProfile.ValueBool():
		m.InstanceProfileName = types.StringValue(m.nodeRole(m).ProfileName())
	default:
		m.InstanceProfileName = types.StringNull()
	}
	return nil
}

func (m *nodeRoleModel) Report(status infra.Status) {
	m.reportBase(status)
	m.InstanceProfileARN, m.AccessEntryARN = textOrNull(status.InstanceProfileARN), textOrNull(status.AccessEntryARN)
}
