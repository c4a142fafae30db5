package provider

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/boolvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
)

// The role and the controller have the same defaults, so that the one trusts the other.
const (
	defaultControllerNamespace = "kube-system"
	defaultServiceAccount      = "karpenter"
)

type controllerRoleModel struct {
	roleBase
	accessModel
	InlinePolicy      types.Bool   `tfsdk:"inline_policy"`
	Identity          types.String `tfsdk:"identity"`
	Namespace         types.String `tfsdk:"namespace"`
	ServiceAccount    types.String `tfsdk:"service_account"`
	CreateAssociation types.Bool   `tfsdk:"create_pod_identity_association"`
	CreateSpotRole    types.Bool   `tfsdk:"create_spot_service_linked_role"`
	PolicyDocuments   types.List   `tfsdk:"policy_documents"`
	AssociationARN    types.String `tfsdk:"pod_identity_association_arn"`
}

func newControllerRoleResource() resource.Resource {
	return &awsResource[controllerRoleModel, *controllerRoleModel]{
		typeName: "controller_role", noun: "controller role", schema: controllerRoleSchema, usedBy: controllerUsesRole, review: reviewSuppliedRole,
		reported: map[string][]string{
			"unique_id":                    nil,
			"pod_identity_association_arn": {"identity", "namespace", "service_account", "create_pod_identity_association"},
		},
	}
}

func controllerRoleSchema(ctx context.Context) schema.Schema {
	withDefault := func(value, description string, validators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{
			Optional: true, Computed: true, Default: stringdefault.StaticString(value), Validators: validators,
			MarkdownDescription: description + " Defaults to `" + value + "`.",
		}
	}
	return schema.Schema{
		MarkdownDescription: "The controller's IAM role, with policies that confine it to one cluster, and its tie to the controller's service account.\n\n" +
			"The policy is the one that this release of the provider needs. It is split to fit IAM's size limit, and a new one is attached before the old one goes.",
		Attributes: roleAttributes(ctx, infra.ControllerRoleName, map[string]schema.Attribute{
			"mode":                           textOption(accessModeDescription, accessModeValidators()...),
			"node_role_arns":                 schema.SetAttribute{Optional: true, ElementType: types.StringType, Validators: nodeRoleARNsValidators(), MarkdownDescription: nodeRoleARNsDescription},
			"interruption_queue":             schema.StringAttribute{Optional: true, Validators: []validator.String{validQueueName()}, MarkdownDescription: queueDescription},
			"interruption_queue_kms_key_arn": schema.StringAttribute{Optional: true, Validators: queueKeyValidators(), MarkdownDescription: queueKeyDescription},
			"ssm_parameter_arns":             schema.SetAttribute{Optional: true, ElementType: types.StringType, Validators: parameterARNsValidators(), MarkdownDescription: parameterARNsDescription},
			"manage_instance_profiles":       switchAttribute(true, instanceProfilesDescription),
			"additional_policy_json": schema.StringAttribute{
				Optional: true, MarkdownDescription: additionalPolicyDescription,
				Validators: []validator.String{policyDocumentCheck(), stringvalidator.ConflictsWith(existingRole)},
			},
			"inline_policy": switchAttribute(false, "Put the policy in the role instead of in managed policies.", boolvalidator.ConflictsWith(existingRole)),
			"identity": withDefault(infra.PodIdentity, "How the pod gets the role: `pod_identity`, or `irsa`, which Fargate needs and which needs the cluster's IAM OIDC provider to exist.",
				stringvalidator.OneOf(infra.PodIdentity, infra.IRSA)),
			"namespace": withDefault(defaultControllerNamespace, "Namespace of the controller.",
				matches(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`, "must be a namespace's name: up to 63 lower-case letters, digits and hyphens")),
			"service_account": withDefault(defaultServiceAccount, "Service account of the controller. The role trusts no other.",
				matches(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`, "must be a service account's name: lower-case letters, digits, hyphens and dots")),
			"create_pod_identity_association": switchAttribute(true, "With `pod_identity`, make the association. One made elsewhere must keep session tags on."),
			"create_spot_service_linked_role": switchAttribute(true, "Make the account's `AWSServiceRoleForEC2Spot` if it is absent. It is never deleted."),
			"policy_documents": schema.ListAttribute{
				Computed: true, ElementType: types.StringType,
				MarkdownDescription: "The policies that the role gets, or that `existing_role_arn` needs, as JSON.",
			},
			"pod_identity_association_arn": computedText("ARN of the Pod Identity association."),
		}),
	}
}

func (m *controllerRoleModel) Wanted(prior *controllerRoleModel) infra.Resource {
	return m.controllerRole(prior)
}

func (m *controllerRoleModel) controllerRole(prior *controllerRoleModel) *infra.ControllerRole {
	return &infra.ControllerRole{
		Role:           m.role(&prior.roleBase),
		Access:         m.access(m.ClusterName),
		Inline:         m.InlinePolicy.ValueBool(),
		Identity:       cmp.Or(m.Identity.ValueString(), infra.PodIdentity),
		Namespace:      cmp.Or(m.Namespace.ValueString(), defaultControllerNamespace),
		ServiceAccount: cmp.Or(m.ServiceAccount.ValueString(), defaultServiceAccount),
		Association:    onByDefault(m.CreateAssociation),
		SpotRole:       onByDefault(m.CreateSpotRole),
	}
}

func (m *controllerRoleModel) Observe(r infra.Resource) {
	role := r.(*infra.ControllerRole)
	m.observeRole(role.Role)
	if role.Access.ReadOnly {
		m.Mode = types.StringValue(install.ModeObserve)
	}
	m.NodeRoleARNs = keepSet(m.NodeRoleARNs, role.Access.NodeRoleARNs)
	m.SSMParameterARNs = keepSet(m.SSMParameterARNs, role.Access.SSMParameterARNs)
	m.Queue, m.QueueKeyARN = textOrNull(role.Access.Queue), textOrNull(role.Access.QueueKeyARN)
	m.ManageInstanceProfiles = types.BoolValue(role.Access.InstanceProfiles)
	m.AdditionalPolicyJSON = textOrNull(role.Access.AdditionalPolicy)
	m.InlinePolicy, m.Identity = types.BoolValue(role.Inline), types.StringValue(role.Identity)
	m.Namespace, m.ServiceAccount = types.StringValue(role.Namespace), types.StringValue(role.ServiceAccount)
	m.CreateAssociation, m.CreateSpotRole = types.BoolValue(role.Association), types.BoolValue(role.SpotRole)
}

// Derive checks the policy's size with what is known. What is not known yet can only add to it.
func (m *controllerRoleModel) Derive(ctx context.Context, account *infra.Account) error {
	// With the ARN known, joiner_controller checks a supplied role at plan rather than halfway through the apply.
	if m.ExistingRoleARN.ValueString() != "" {
		m.ARN = m.ExistingRoleARN
	}
	m.PolicyDocuments = types.ListUnknown(types.StringType)
	if account == nil {
		return nil
	}
	role := m.controllerRole(m)
	documents, err := role.Documents(*account)
	if known(ctx, m.ClusterName, m.Mode, m.InlinePolicy, m.SSMParameterARNs, m.AdditionalPolicyJSON) &&
		(role.Access.ReadOnly || known(ctx, m.NodeRoleARNs, m.Queue, m.QueueKeyARN, m.ManageInstanceProfiles)) {
		m.PolicyDocuments = textList(documents)
	}
	return err
}

func (m *controllerRoleModel) Report(status infra.Status) {
	m.reportBase(status)
	m.AssociationARN = textOrNull(status.AssociationARN)
}

// reviewSuppliedRole only warns, because the policy may be attached in the same apply.
// joiner_controller makes the same check before it starts a controller with the role.
func reviewSuppliedRole(ctx context.Context, clients *infra.Clients, r infra.Resource) (diags diag.Diagnostics) {
	role, at := r.(*infra.ControllerRole), path.Root("existing_role_arn")
	if role.ExistingARN == "" {
		return nil
	}
	missing, err := clients.MissingActions(ctx, role.ExistingARN, role.Access)
	if err != nil {
		diags.AddAttributeWarning(at, "The role's permissions were not checked", explained(err))
	} else if len(missing) > 0 {
		diags.AddAttributeWarning(at, "The role lacks permissions that the controller needs", fmt.Sprintf(
			"%s is not allowed %s.\n\nAttach the documents of the data source joiner_controller_policy to it.", role.ExistingARN, strings.Join(missing, ", ")))
	}
	return diags
}
