package infra

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/smithy-go"
)

// An event is a kind of notice that the controller acts on. Each has a rule, named with its suffix.
type event struct{ suffix, source, detailType string }

// EventBridge cannot filter by an instance's tags, so each rule matches the whole region.
var interruptionEvents = []event{
	{"-SpotInterruption", "aws.ec2", "EC2 Spot Instance Interruption Warning"},
	{"-Rebalance", "aws.ec2", "EC2 Instance Rebalance Recommendation"},
	{"-StateChange", "aws.ec2", "EC2 Instance State-change Notification"},
	{"-ReservationEnding", "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"},
	{"-Health", "aws.health", "AWS Health Event"},
}

const targetID = "KarpenterInterruptionQueueTarget"

func (e event) pattern() map[string][]string {
	return map[string][]string{"source": {e.source}, "detail-type": {e.detailType}}
}

type ruleView struct {
	scene
	name     *string
	event    event
	queueARN string
	// live is nil when there is no rule of that name, whoever's it is.
	live    *eventbridge.DescribeRuleOutput
	tags    map[string]string
	targets []eventtypes.Target
}

func loadRule(s scene, name string, event event, queueARN string) (ruleView, error) {
	absent := ruleView{scene: s, name: &name, event: event, queueARN: queueARN}
	live, err := s.EventBridge.DescribeRule(s.ctx, &eventbridge.DescribeRuleInput{Name: &name})
	if err != nil {
		return absent, ignoreNotFound(err)
	}
	tags, err := s.EventBridge.ListTagsForResource(s.ctx, &eventbridge.ListTagsForResourceInput{ResourceARN: live.Arn})
	if err != nil {
		return absent, ignoreNotFound(err)
	}
	v := absent
	v.live, v.tags = live, map[string]string{}
	for _, tag := range tags.Tags {
		v.tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	// The SDK has no paginator for this call.
	for input := (&eventbridge.ListTargetsByRuleInput{Rule: &name}); ; {
		page, err := s.EventBridge.ListTargetsByRule(s.ctx, input)
		if err != nil {
			return absent, ignoreNotFound(err)
		}
		v.targets = append(v.targets, page.Targets...)
		if input.NextToken = page.NextToken; aws.ToString(page.NextToken) == "" {
			return v, nil
		}
	}
}

func (v ruleView) arn() string { return v.account.regional("events", "rule/"+*v.name) }

func (v ruleView) what() string { return "the rule " + *v.name }

func (v ruleView) changes() ([]step, error) {
	target := step{v.what() + " does not deliver to the queue", v.putTarget}
	if v.live == nil {
		return []step{{v.what() + " is missing", v.putRule}, target}, nil
	}
	// PutRule overwrites, so this check is all that protects someone else's rule.
	if !v.own.owns(v.tags) {
		return nil, v.own.foreign(v.what(), v.tags, "choose another rule_name_prefix, or "+v.own.handOver())
	}
	steps := v.own.tagSteps(v.what(), v.tags,
		func(tags map[string]string) error {
			return failed(v.EventBridge.TagResource(v.ctx, &eventbridge.TagResourceInput{ResourceARN: v.live.Arn, Tags: toEventTags(tags)}))
		},
		func(keys []string) error {
			return failed(v.EventBridge.UntagResource(v.ctx, &eventbridge.UntagResourceInput{ResourceARN: v.live.Arn, TagKeys: keys}))
		})
	var pattern map[string][]string
	if json.Unmarshal([]byte(aws.ToString(v.live.EventPattern)), &pattern) != nil || !reflect.DeepEqual(pattern, v.event.pattern()) {
		steps = append(steps, step{v.what() + " matches other events", v.putRule})
	} else if v.live.State != eventtypes.RuleStateEnabled {
		steps = append(steps, step{v.what() + " is disabled", v.putRule})
	}
	if !slices.ContainsFunc(v.targets, v.deliversUnchanged) {
		steps = append(steps, target)
	}
	return steps, nil
}

func (v ruleView) deliversUnchanged(target eventtypes.Target) bool {
	return aws.ToString(target.Id) == targetID && aws.ToString(target.Arn) == v.queueARN &&
		target.Input == nil && target.InputPath == nil && target.InputTransformer == nil
}

func (v ruleView) putRule() error {
	pattern, err := json.Marshal(v.event.pattern())
	if err != nil {
		return err
	}
	return failed(v.EventBridge.PutRule(v.ctx, &eventbridge.PutRuleInput{
		Name: v.name, EventPattern: aws.String(string(pattern)), State: eventtypes.RuleStateEnabled, Tags: toEventTags(v.own.wanted()),
		Description: aws.String(fmt.Sprintf("Tells the Joiner controller of %s about: %s", v.own.Cluster, v.event.detailType)),
	}))
}

// putTarget reads the body too: EventBridge reports a target's failure inside a success.
func (v ruleView) putTarget() error {
	out, err := v.EventBridge.PutTargets(v.ctx, &eventbridge.PutTargetsInput{Rule: v.name, Targets: []eventtypes.Target{{Id: aws.String(targetID), Arn: &v.queueARN}}})
	if err == nil && len(out.FailedEntries) > 0 {
		return &smithy.GenericAPIError{Code: aws.ToString(out.FailedEntries[0].ErrorCode), Message: aws.ToString(out.FailedEntries[0].ErrorMessage)}
	}
	return err
}

func (v ruleView) removal() []step {
	if !v.own.mayDelete(v.tags) {
		return nil
	}
	if len(v.targets) == 0 {
		return []step{{v.what() + " still exists", func() error {
			return ignoreNotFound(failed(v.EventBridge.DeleteRule(v.ctx, &eventbridge.DeleteRuleInput{Name: v.name})))
		}}}
	}
	var ids []string
	for _, target := range v.targets {
		ids = append(ids, aws.ToString(target.Id))
	}
	return []step{{v.what() + " still has targets", func() error {
		return ignoreNotFound(failed(v.EventBridge.RemoveTargets(v.ctx, &eventbridge.RemoveTargetsInput{Rule: v.name, Ids: ids})))
	}}}
}
