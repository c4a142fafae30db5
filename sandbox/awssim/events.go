package awssim

import (
	"cmp"
	"maps"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"

	"joiner.dev/joiner/sandbox/awssim/internal/pattern"
)

var eventsOperations = []operation{
	op((*request).putRule), op((*request).describeRule), op((*request).listRules), op((*request).deleteRule),
	op((*request).enableRule), op((*request).disableRule),
	op((*request).putTargets), op((*request).removeTargets), op((*request).listTargetsByRule), op((*request).listRuleNamesByTarget),
	op((*request).tagRule), op((*request).untagRule), op((*request).listRuleTags), op((*request).putEvents),
}

const (
	defaultBus     = "default"
	maxRuleTargets = 5
	maxRules       = 300
)

var (
	eventsPages     = pageSizes{1, 100, 100}
	ruleNamePattern = regexp.MustCompile(`^[.\-_A-Za-z0-9]{1,64}$`)
)

type rule struct {
	tagged
	name, patternText string
	matches           pattern.Pattern
	description       *string
	state             types.RuleState
	targets           map[string]types.Target
}

func (ru *rule) describe() types.Rule {
	return types.Rule{
		Name: &ru.name, Arn: &ru.arn, EventPattern: &ru.patternText, Description: ru.description, State: ru.state, EventBusName: new(defaultBus),
	}
}

func (r *request) checkBus(bus *string) error {
	if name := valueOr(bus, defaultBus); name != defaultBus && name != r.arn("events", "event-bus/"+defaultBus) {
		return badRequest("ResourceNotFoundException", "Event bus %s does not exist.", name)
	}
	return nil
}

// findRule takes a rule's name or ARN.
func (r *request) findRule(name *string) (*rule, error) {
	prefix := r.arn("events", "rule/")
	bare := strings.TrimPrefix(aws.ToString(name), prefix)
	if ru := r.rules[bare]; ru != nil {
		return ru, nil
	}
	return nil, cmp.Or(r.authorize(target{arn: prefix + bare}), badRequest("ResourceNotFoundException", "Rule %s does not exist on EventBus default.", bare))
}

func (r *request) useRule(name, bus *string) (*rule, error) {
	ru, err := r.findRule(name)
	if err != nil {
		return nil, err
	}
	return ru, cmp.Or(r.authorize(ru.target()), r.checkBus(bus))
}

func eventsTags(list []types.Tag) map[string]string {
	tags := map[string]string{}
	for _, tag := range list {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}

// putRule replaces all of a rule but its targets and tags.
func (r *request) putRule(in *eventbridge.PutRuleInput) (any, error) {
	name, requested := aws.ToString(in.Name), eventsTags(in.Tags)
	tags, tagErr := r.withTags(nil, requested)
	ru := cmp.Or(r.rules[name], &rule{tagged: tagged{r.arn("events", "rule/"+name), tags}, name: name, targets: map[string]types.Target{}})
	authErr := r.authorizeCreate(target{arn: ru.arn, resourceTags: ru.tags, requestTags: requested}, "events:TagResource")
	if err := cmp.Or(authErr, tagErr, r.checkBus(in.EventBusName)); err != nil {
		return nil, err
	}
	switch {
	case !ruleNamePattern.MatchString(name):
		return nil, r.invalid("The rule name %q must match %s.", name, ruleNamePattern)
	case aws.ToString(in.ScheduleExpression) != "":
		return nil, notSimulated("scheduled rules")
	case len(aws.ToString(in.Description)) > 512 || len(aws.ToString(in.EventPattern)) > 4096:
		return nil, r.invalid("The description may have 512 characters and the event pattern 4096.")
	case oneOf("state", in.State) != nil:
		return nil, r.invalid("%v", oneOf("state", in.State))
	case r.rules[name] == nil && len(r.rules) >= maxRules:
		return nil, badRequest("LimitExceededException", "The requested resource exceeds the maximum number allowed.")
	}
	matches, err := pattern.Parse(aws.ToString(in.EventPattern))
	if err != nil {
		return nil, badRequest("InvalidEventPatternException", "Event pattern is not valid. Reason: %v", err)
	}
	ru.patternText, ru.matches, ru.description, ru.state = *in.EventPattern, matches, in.Description, cmp.Or(in.State, types.RuleStateEnabled)
	r.rules[name] = ru
	return &eventbridge.PutRuleOutput{RuleArn: &ru.arn}, nil
}

func (r *request) describeRule(in *eventbridge.DescribeRuleInput) (any, error) {
	ru, err := r.useRule(in.Name, in.EventBusName)
	if err != nil {
		return nil, err
	}
	return new(ru.describe()), nil
}

func (r *request) listRules(in *eventbridge.ListRulesInput) (any, error) {
	named := func(ru *rule) bool { return strings.HasPrefix(ru.name, aws.ToString(in.NamePrefix)) }
	rules, next, err := pageOf(r, r.rules, named, in.NextToken, in.Limit, eventsPages)
	return &eventbridge.ListRulesOutput{Rules: each(rules, (*rule).describe), NextToken: next},
		cmp.Or(r.authorize(anyResource), r.checkBus(in.EventBusName), err)
}

// deleteRule succeeds for a rule that does not exist.
func (r *request) deleteRule(in *eventbridge.DeleteRuleInput) (any, error) {
	if r.rules[aws.ToString(in.Name)] == nil {
		return nil, r.authorize(target{arn: r.arn("events", "rule/"+aws.ToString(in.Name))})
	}
	ru, err := r.useRule(in.Name, in.EventBusName)
	if err != nil {
		return nil, err
	}
	if len(ru.targets) > 0 {
		return nil, r.invalid("Rule can't be deleted since it has targets.")
	}
	delete(r.rules, ru.name)
	return nil, nil
}

func (r *request) enableRule(in *eventbridge.EnableRuleInput) (any, error) {
	return nil, r.setRuleState(in.Name, in.EventBusName, types.RuleStateEnabled)
}

func (r *request) disableRule(in *eventbridge.DisableRuleInput) (any, error) {
	return nil, r.setRuleState(in.Name, in.EventBusName, types.RuleStateDisabled)
}

func (r *request) setRuleState(name, bus *string, state types.RuleState) error {
	ru, err := r.useRule(name, bus)
	if err == nil {
		ru.state = state
	}
	return err
}

func (r *request) putTargets(in *eventbridge.PutTargetsInput) (any, error) {
	ru, err := r.useRule(in.Rule, in.EventBusName)
	if err != nil {
		return nil, err
	}
	targets := maps.Clone(ru.targets)
	for _, t := range in.Targets {
		switch {
		case !ruleNamePattern.MatchString(aws.ToString(t.Id)):
			return nil, r.invalid("The target id %q must match %s.", aws.ToString(t.Id), ruleNamePattern)
		case !strings.HasPrefix(aws.ToString(t.Arn), "arn:"+r.partition+":"):
			return nil, r.invalid("Parameter %s is not valid. Reason: Provided Arn is not in correct format.", aws.ToString(t.Arn))
		case t.InputPath != nil || t.InputTransformer != nil || t.RoleArn != nil:
			return nil, notSimulated("input paths, input transformers and roles of targets")
		}
		targets[*t.Id] = t
	}
	if len(targets) > maxRuleTargets {
		return nil, badRequest("LimitExceededException", "The requested resource exceeds the maximum number allowed.")
	}
	ru.targets = targets
	return &eventbridge.PutTargetsOutput{FailedEntries: []types.PutTargetsResultEntry{}}, nil
}

func (r *request) removeTargets(in *eventbridge.RemoveTargetsInput) (any, error) {
	ru, err := r.useRule(in.Rule, in.EventBusName)
	if err != nil {
		return nil, err
	}
	if len(in.Ids) == 0 {
		return nil, r.invalid("The list of target ids must not be empty.")
	}
	for _, id := range in.Ids {
		delete(ru.targets, id)
	}
	return &eventbridge.RemoveTargetsOutput{FailedEntries: []types.RemoveTargetsResultEntry{}}, nil
}

func (r *request) listTargetsByRule(in *eventbridge.ListTargetsByRuleInput) (any, error) {
	ru, err := r.useRule(in.Rule, in.EventBusName)
	if err != nil {
		return nil, err
	}
	targets, next, err := pageOf(r, ru.targets, nil, in.NextToken, in.Limit, eventsPages)
	return &eventbridge.ListTargetsByRuleOutput{Targets: targets, NextToken: next}, err
}

func (r *request) listRuleNamesByTarget(in *eventbridge.ListRuleNamesByTargetInput) (any, error) {
	rules, next, err := pageOf(r, r.rules, func(ru *rule) bool {
		for _, t := range ru.targets {
			if *t.Arn == aws.ToString(in.TargetArn) {
				return true
			}
		}
		return false
	}, in.NextToken, in.Limit, eventsPages)
	return &eventbridge.ListRuleNamesByTargetOutput{RuleNames: each(rules, func(ru *rule) string { return ru.name }), NextToken: next},
		cmp.Or(r.authorize(anyResource), r.checkBus(in.EventBusName), err)
}

func (r *request) tagRule(in *eventbridge.TagResourceInput) (any, error) {
	ru, err := r.findRule(in.ResourceARN)
	if err != nil {
		return nil, err
	}
	return nil, r.retag(&ru.tagged, eventsTags(in.Tags), nil)
}

func (r *request) untagRule(in *eventbridge.UntagResourceInput) (any, error) {
	ru, err := r.findRule(in.ResourceARN)
	if err != nil {
		return nil, err
	}
	return nil, r.retag(&ru.tagged, nil, in.TagKeys)
}

func (r *request) listRuleTags(in *eventbridge.ListTagsForResourceInput) (any, error) {
	ru, err := r.useRule(in.ResourceARN, nil)
	if err != nil {
		return nil, err
	}
	tags := each(sortedKeys(ru.tags), func(key string) types.Tag { return types.Tag{Key: &key, Value: new(ru.tags[key])} })
	return &eventbridge.ListTagsForResourceOutput{Tags: tags}, nil
}
