package infra

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

// Queue is the interruption queue and the EventBridge rules that fill it.
type Queue struct {
	Common
	RulePrefix string
	// KeyARN is a customer-managed KMS key. Without one, ManagedEncryption has SQS use its own.
	KeyARN            string
	KeyReuseSeconds   int32
	ManagedEncryption bool
	// AdditionalPolicy is a document whose statements join the queue's policy.
	AdditionalPolicy string
}

const (
	attributePolicy     = string(sqstypes.QueueAttributeNamePolicy)
	attributeKey        = string(sqstypes.QueueAttributeNameKmsMasterKeyId)
	attributeKeyReuse   = string(sqstypes.QueueAttributeNameKmsDataKeyReusePeriodSeconds)
	attributeEncryption = string(sqstypes.QueueAttributeNameSqsManagedSseEnabled)
	attributeCreated    = string(sqstypes.QueueAttributeNameCreatedTimestamp)

	sidRules = "JoinerAcceptRules"
)

type queueView struct {
	scene
	spec *Queue
	// url is nil when there is no queue of that name, whoever's it is.
	url              *string
	attributes, tags map[string]string
	rules            []ruleView
}

func (*Queue) kind() string { return "queue" }

func (q *Queue) load(s scene) (view, error) {
	v := queueView{scene: s, spec: q}
	if err := v.fetch(); ignoreNotFound(err) != nil {
		return nil, err
	}
	for _, event := range interruptionEvents {
		rule, err := loadRule(s, q.RulePrefix+event.suffix, event, v.arn())
		if err != nil {
			return nil, err
		}
		v.rules = append(v.rules, rule)
	}
	return v, nil
}

func (v *queueView) fetch() error {
	found, err := v.SQS.GetQueueUrl(v.ctx, &sqs.GetQueueUrlInput{QueueName: &v.spec.Name})
	if err != nil {
		return err
	}
	attributes, err := v.SQS.GetQueueAttributes(v.ctx, &sqs.GetQueueAttributesInput{QueueUrl: found.QueueUrl, AttributeNames: []sqstypes.QueueAttributeName{sqstypes.QueueAttributeNameAll}})
	if err != nil {
		return err
	}
	tags, err := v.SQS.ListQueueTags(v.ctx, &sqs.ListQueueTagsInput{QueueUrl: found.QueueUrl})
	if err == nil {
		v.url, v.attributes, v.tags = found.QueueUrl, attributes.Attributes, tags.Tags
	}
	return err
}

func (v queueView) arn() string { return v.account.regional("sqs", v.spec.Name) }

func (v queueView) what() string { return "the queue " + v.spec.Name }

// ours uses the time of creation as the queue's id, since SQS gives it no other.
func (v queueView) ours() bool {
	return v.url != nil && v.own.holds(v.attributes[attributeCreated], v.tags)
}

func (v queueView) ruleARNs() (arns []string) {
	for _, rule := range v.rules {
		arns = append(arns, rule.arn())
	}
	return arns
}

func (v queueView) status() Status {
	status := Status{ARN: v.arn(), Exists: v.ours(), RuleARNs: v.ruleARNs()}
	if v.ours() {
		status.UniqueID, status.QueueURL = v.attributes[attributeCreated], *v.url
	}
	v.note(&status, v.tags)
	for _, rule := range v.rules {
		v.note(&status, rule.tags)
	}
	return status
}

func (v queueView) wantedAttributes() (map[string]string, error) {
	ours := []statement{{
		Sid: sidRules, Effect: "Allow", Principal: map[string]values{"Service": {"events.amazonaws.com"}},
		Action: values{sendMessage}, Resource: values{v.arn()},
		Condition: condition{"ArnEquals": {"aws:SourceArn": v.ruleARNs()}},
	}, {
		Sid: "JoinerRequireTLS", Effect: "Deny", Principal: "*", Action: values{"sqs:*"}, Resource: values{v.arn()},
		Condition: condition{"Bool": {"aws:SecureTransport": {"false"}}},
	}}
	if others, limited := otherSenders(v.ruleARNs(), v.spec.AdditionalPolicy); limited {
		// Without a denial, any principal of the account could send on the strength of its own policy, and have nodes drained.
		ours = append(ours, statement{
			Sid: "JoinerDenyOtherSenders", Effect: "Deny", Principal: "*", Action: values{sendMessage}, Resource: values{v.arn()}, Condition: others,
		})
	}
	statements, err := withAdditional(ours, v.spec.AdditionalPolicy)
	attributes := map[string]string{
		attributePolicy: document(statements),
		// A spot notice is worth nothing after its two minutes, so messages are neither delayed nor kept long.
		string(sqstypes.QueueAttributeNameDelaySeconds):           "0",
		string(sqstypes.QueueAttributeNameMessageRetentionPeriod): "300",
		attributeKey: v.spec.KeyARN,
	}
	if v.spec.KeyARN != "" {
		attributes[attributeKeyReuse] = strconv.Itoa(int(v.spec.KeyReuseSeconds))
	} else {
		attributes[attributeEncryption] = strconv.FormatBool(v.spec.ManagedEncryption)
	}
	return attributes, err
}

func (v queueView) changes() ([]step, error) {
	steps, err := v.queueSteps()
	if err != nil {
		return nil, err
	}
	for _, rule := range v.rules {
		more, err := rule.changes()
		if err != nil {
			return nil, err
		}
		steps = append(steps, more...)
	}
	return steps, nil
}

func (v queueView) queueSteps() ([]step, error) {
	attributes, err := v.wantedAttributes()
	if err != nil {
		return nil, err
	}
	if v.url != nil && !v.ours() {
		return nil, v.own.foreign(v.what(), v.tags, fmt.Sprintf("choose another name, or import it with the id %q", v.spec.Cluster+"/"+v.spec.Name))
	}
	maps.DeleteFunc(attributes, func(name, value string) bool {
		return v.attributes[name] == value || (name == attributePolicy && samePolicy(v.attributes[name], value))
	})
	if v.url == nil {
		return []step{{v.what() + " is missing", func() error {
			return failed(v.SQS.CreateQueue(v.ctx, &sqs.CreateQueueInput{QueueName: &v.spec.Name, Attributes: attributes, Tags: v.own.wanted()}))
		}}}, nil
	}
	steps := v.own.tagSteps(v.what(), v.tags,
		func(tags map[string]string) error {
			return failed(v.SQS.TagQueue(v.ctx, &sqs.TagQueueInput{QueueUrl: v.url, Tags: tags}))
		},
		func(keys []string) error {
			return failed(v.SQS.UntagQueue(v.ctx, &sqs.UntagQueueInput{QueueUrl: v.url, TagKeys: keys}))
		})
	if len(attributes) > 0 {
		problem := fmt.Sprintf("%s has a different %s", v.what(), someOf(slices.Collect(maps.Keys(attributes))))
		if attributes[attributeKey] != "" {
			attributes[attributeEncryption] = "false" // SQS allows one kind of encryption at a time.
		}
		steps = append(steps, step{problem, func() error {
			return failed(v.SQS.SetQueueAttributes(v.ctx, &sqs.SetQueueAttributesInput{QueueUrl: v.url, Attributes: attributes}))
		}})
	}
	return steps, nil
}

func (v queueView) removal() ([]step, error) {
	var steps []step
	for _, rule := range v.rules {
		steps = append(steps, rule.removal()...)
	}
	if v.ours() && !v.own.claimedByAnother(v.tags) {
		steps = append(steps, step{v.what() + " still exists", func() error {
			return ignoreNotFound(failed(v.SQS.DeleteQueue(v.ctx, &sqs.DeleteQueueInput{QueueUrl: v.url})))
		}})
	}
	return steps, nil
}

func (v queueView) observe(importing bool) {
	q := v.spec
	if importing {
		q.UniqueID = v.attributes[attributeCreated]
	}
	if !v.ours() {
		return
	}
	q.Tags = v.own.observed(v.tags, importing)
	if q.KeyARN = v.attributes[attributeKey]; q.KeyARN == "" {
		q.ManagedEncryption = v.attributes[attributeEncryption] == "true"
	} else if seconds, err := strconv.ParseInt(v.attributes[attributeKeyReuse], 10, 32); err == nil {
		q.KeyReuseSeconds = int32(seconds)
	}
	ours, additional := splitPolicies(v.attributes[attributePolicy])
	if !importing || len(ours) == 0 {
		return
	}
	q.AdditionalPolicy = additional
	for _, arn := range ours[sidRules].Condition["ArnEquals"]["aws:SourceArn"] {
		if prefix, ok := strings.CutSuffix(NameInARN(arn), interruptionEvents[0].suffix); ok {
			q.RulePrefix = prefix
		}
	}
}
