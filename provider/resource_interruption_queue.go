package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/int32validator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int32default"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/provider/infra"
)

const defaultKeyReuseSeconds = 300

type queueModel struct {
	awsBase
	RuleNamePrefix       types.String `tfsdk:"rule_name_prefix"`
	KMSKeyARN            types.String `tfsdk:"kms_key_arn"`
	KeyReuseSeconds      types.Int32  `tfsdk:"kms_data_key_reuse_period_seconds"`
	ManagedEncryption    types.Bool   `tfsdk:"sqs_managed_sse_enabled"`
	AdditionalPolicyJSON types.String `tfsdk:"additional_policy_json"`
	URL                  types.String `tfsdk:"url"`
	RuleARNs             types.List   `tfsdk:"rule_arns"`
}

func newInterruptionQueueResource() resource.Resource {
	return &awsResource[queueModel, *queueModel]{
		typeName: "interruption_queue", noun: "interruption queue", schema: queueSchema, usedBy: controllerUsesQueue,
		reported: map[string][]string{"unique_id": nil, "url": nil, "rule_arns": nil},
	}
}

func queueSchema(ctx context.Context) schema.Schema {
	name := func(ctx context.Context, config tfsdk.Config) types.String {
		return fromArgument(ctx, config, "cluster_name", infra.QueueName)
	}
	prefix := func(ctx context.Context, config tfsdk.Config) types.String {
		if prefix := fromArgument(ctx, config, "name", infra.RulePrefix); !prefix.IsNull() {
			return prefix
		}
		return fromArgument(ctx, config, "cluster_name", func(cluster string) string { return infra.RulePrefix(infra.QueueName(cluster)) })
	}
	return schema.Schema{
		MarkdownDescription: "The SQS queue from which the controller learns of spot interruptions, maintenance and stopped instances, " +
			"and the five EventBridge rules that fill it. The queue accepts messages from those rules only. Clusters cannot share one.",
		Attributes: awsAttributes(ctx, "queue", map[string]schema.Attribute{
			"name": derivedName("Name of the queue. Defaults to `Joiner-<cluster_name>`, shortened with a hash if that is over 80 characters.", name, validQueueName()),
			"rule_name_prefix": derivedName("Start of the rules' names. Defaults to the queue's name, shortened with a hash if need be.", prefix,
				matches(fmt.Sprintf(`^[\w.-]{1,%d}$`, infra.MaxRulePrefix), fmt.Sprintf("must be 1 to %d letters, digits or _.-", infra.MaxRulePrefix))),
			"kms_key_arn": schema.StringAttribute{
				Optional: true, Validators: []validator.String{validQueueKey()},
				MarkdownDescription: "Customer-managed KMS key that encrypts messages. Its key policy must allow `events.amazonaws.com` to call " +
					"`kms:GenerateDataKey` and `kms:Decrypt`, or the queue stays empty.",
			},
			"kms_data_key_reuse_period_seconds": schema.Int32Attribute{
				Optional: true, Computed: true, Default: int32default.StaticInt32(defaultKeyReuseSeconds),
				Validators:          []validator.Int32{int32validator.Between(60, 86400)},
				MarkdownDescription: "How long SQS reuses a data key of `kms_key_arn`, from 60 to 86400. Defaults to `300`.",
			},
			"sqs_managed_sse_enabled": switchAttribute(true, "Without `kms_key_arn`, encrypt with a key that SQS owns."),
			"additional_policy_json": schema.StringAttribute{
				Optional: true, Validators: []validator.String{policyDocumentCheck()},
				MarkdownDescription: "Policy document whose statements are added to the queue's policy. That policy denies every sender but Joiner's rules and " +
					"those whom these statements allow to send.",
			},
			"unique_id": computedText("When SQS made the queue, in Unix seconds. It tells the queue from a later one of the same name."),
			"url":       computedText("URL of the queue."),
			"rule_arns": schema.ListAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "ARNs of the rules."},
		}),
	}
}

func validQueueName() validator.String {
	return matches(fmt.Sprintf(`^[\w-]{1,%d}$`, infra.MaxQueueName), "must be the name of a standard queue, not its URL or ARN: up to 80 letters, digits, hyphens and underscores")
}

var kmsKeyARN = regexp.MustCompile(`^arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+$`)

func validQueueKey() validator.String {
	return stringCheck{"must be the ARN of a customer-managed KMS key", func(key string) string {
		switch {
		case strings.Contains(key, "alias/aws/"):
			return "EventBridge cannot write to a queue that an AWS-managed key encrypts, so no interruption would ever arrive. " +
				"Leave the key out to have SQS encrypt the queue, or use a customer-managed key."
		case !kmsKeyARN.MatchString(key):
			return fmt.Sprintf("%q is not the ARN of a key, such as arn:aws:kms:us-east-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab. "+
				"An alias or a bare id will not do, because IAM policies name keys by ARN.", key)
		}
		return ""
	}}
}

func (m *queueModel) Wanted(prior *queueModel) infra.Resource {
	return &infra.Queue{
		Common:            m.common(&prior.awsBase),
		RulePrefix:        cmp.Or(m.RuleNamePrefix.ValueString(), infra.RulePrefix(m.Name.ValueString())),
		KeyARN:            m.KMSKeyARN.ValueString(),
		KeyReuseSeconds:   cmp.Or(m.KeyReuseSeconds.ValueInt32(), defaultKeyReuseSeconds),
		ManagedEncryption: onByDefault(m.ManagedEncryption),
		AdditionalPolicy:  m.AdditionalPolicyJSON.ValueString(),
	}
}

func (m *queueModel) Observe(r infra.Resource) {
	queue := r.(*infra.Queue)
	m.RuleNamePrefix, m.KMSKeyARN = types.StringValue(queue.RulePrefix), textOrNull(queue.KeyARN)
	m.KeyReuseSeconds, m.ManagedEncryption = types.Int32Value(queue.KeyReuseSeconds), types.BoolValue(queue.ManagedEncryption)
	if queue.KeyARN == "" {
		m.KeyReuseSeconds = types.Int32Value(defaultKeyReuseSeconds)
	}
	m.AdditionalPolicyJSON = textOrNull(queue.AdditionalPolicy)
}

// Derive lets the default period pass without a key, because a generated configuration spells defaults out.
func (m *queueModel) Derive(context.Context, *infra.Account) error {
	if m.KMSKeyARN.IsNull() && !m.KeyReuseSeconds.IsUnknown() && m.KeyReuseSeconds.ValueInt32() != defaultKeyReuseSeconds {
		return errors.New("kms_data_key_reuse_period_seconds applies only to a KMS key; set kms_key_arn, or leave the period out")
	}
	return nil
}

func (m *queueModel) Report(status infra.Status) {
	m.reportBase(status)
	m.URL, m.RuleARNs = textOrNull(status.QueueURL), textList(status.RuleARNs)
}
