package awssim_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"joiner.dev/joiner/sandbox/awssim"
)

const (
	queueARN   = "arn:aws:sqs:us-east-1:111122223333:events"
	ruleARN    = "arn:aws:events:us-east-1:111122223333:rule/events"
	everything = `{"source": [{"prefix": "aws."}]}`
)

type queue struct {
	*sqs.Client
	t   *testing.T
	url *string
}

func acceptingRule(arn string) string {
	return *document(fmt.Sprintf(`{"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:SendMessage",
		"Resource": %q, "Condition": {"ArnEquals": {"aws:SourceArn": %q}}}`, queueARN, arn))
}

// subscribe makes a queue and a rule that targets it.
func (a account) subscribe(pattern string, attributes map[string]string) queue {
	ctx, name, client, bus := a.t.Context(), new("events"), sqs.NewFromConfig(a.Config), eventbridge.NewFromConfig(a.Config)
	created := call(client.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: name, Attributes: attributes})).ok(a.t)
	call(bus.PutRule(ctx, &eventbridge.PutRuleInput{Name: name, EventPattern: &pattern})).ok(a.t)
	call(bus.PutTargets(ctx, &eventbridge.PutTargetsInput{Rule: name, Targets: []eventtypes.Target{{Id: name, Arn: new(queueARN)}}})).ok(a.t)
	return queue{client, a.t, created.QueueUrl}
}

func (q queue) receive() []types.Message {
	return call(q.ReceiveMessage(q.t.Context(), &sqs.ReceiveMessageInput{QueueUrl: q.url, MaxNumberOfMessages: 10, VisibilityTimeout: 3600})).ok(q.t).Messages
}

func TestDeliveryNeedsThePoliciesOfQueueAndKey(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policy, key string
		want        int
	}{
		"our rule":            {acceptingRule(ruleARN), "", 1},
		"no policy":           {"", "", 0},
		"another rule":        {acceptingRule(ruleARN + "-other"), "", 0},
		"AWS-managed key":     {acceptingRule(ruleARN), "alias/aws/sqs", 0},
		"default key policy":  {acceptingRule(ruleARN), "alias/closed", 0},
		"key open to the bus": {acceptingRule(ruleARN), "alias/open", 1},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, awssim.Config{})
			check(t, a.SetKeyPolicy("alias/open", *document(`{"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "kms:*", "Resource": "*"}`)))
			q := a.subscribe(`{"detail": {"state": ["running"]}}`, map[string]string{"Policy": c.policy, "KmsMasterKeyId": c.key})
			a.launchOne("on-demand")
			equal(t, "messages", len(q.receive()), c.want)
		})
	}
}

func TestIncidentsReachTheQueue(t *testing.T) {
	a := start(t, awssim.Config{})
	q := a.subscribe(everything, map[string]string{"Policy": acceptingRule(ruleARN)})
	id := a.launchOne("spot")
	check(t, a.RecommendRebalance(id))
	check(t, a.ScheduleMaintenance(awssim.Maintenance{InstanceID: id}))
	check(t, a.InterruptSpot(awssim.Interruption{InstanceID: id}))
	a.Advance(2 * time.Minute)

	var got []string
	for _, message := range q.receive() {
		var event struct {
			Type   string `json:"detail-type"`
			Detail struct{ State string }
		}
		check(t, json.Unmarshal([]byte(*message.Body), &event))
		got = append(got, event.Type+event.Detail.State)
	}
	const change = "EC2 Instance State-change Notification"
	equal(t, "events", got, []string{
		change + "pending", change + "running", "EC2 Instance Rebalance Recommendation", "AWS Health Event",
		"EC2 Spot Instance Interruption Warning", change + "shutting-down", change + "terminated",
	})
}

func TestMessageReturnsUntilItIsDeleted(t *testing.T) {
	a := start(t, awssim.Config{})
	q := a.subscribe(everything, nil)
	polled := make(chan outcome[*sqs.ReceiveMessageOutput])
	go func() {
		polled <- call(q.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: q.url, WaitTimeSeconds: 20, VisibilityTimeout: 3600}))
	}()
	call(q.SendMessage(t.Context(), &sqs.SendMessageInput{QueueUrl: q.url, MessageBody: new("<é>")})).ok(t)
	equal(t, "body", *(<-polled).ok(t).Messages[0].Body, "<é>")
	equal(t, "while hidden", len(q.receive()), 0)

	a.Advance(time.Hour)
	call(q.DeleteMessage(t.Context(), &sqs.DeleteMessageInput{QueueUrl: q.url, ReceiptHandle: q.receive()[0].ReceiptHandle})).ok(t)
	a.Advance(time.Hour)
	equal(t, "after deletion", len(q.receive()), 0)
}

func TestQueueAndRuleErrors(t *testing.T) {
	a, ctx, name := start(t, awssim.Config{Delays: awssim.Delays{QueueSeconds: 3600}}), t.Context(), new("events")
	q, bus := a.subscribe(everything, nil), eventbridge.NewFromConfig(a.Config)
	call(q.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: name})).ok(t)
	call(q.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: name, Attributes: map[string]string{"DelaySeconds": "5"}})).fails(t, "QueueAlreadyExists")
	call(q.SetQueueAttributes(ctx, &sqs.SetQueueAttributesInput{QueueUrl: q.url, Attributes: map[string]string{"MessageRetentionPeriod": "59"}})).fails(t, "InvalidAttributeValue")
	call(q.DeleteQueue(ctx, &sqs.DeleteQueueInput{QueueUrl: q.url})).ok(t)
	call(q.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: name})).fails(t, "AWS.SimpleQueueService.QueueDeletedRecently")
	_, err := q.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: name})
	if _, typed := errors.AsType[*types.QueueDoesNotExist](err); !typed {
		t.Errorf("got %v, want the SDK's QueueDoesNotExist", err)
	}

	call(bus.PutRule(ctx, &eventbridge.PutRuleInput{Name: name, EventPattern: new(`{"source": "aws.ec2"}`)})).fails(t, "InvalidEventPatternException")
	call(bus.DeleteRule(ctx, &eventbridge.DeleteRuleInput{Name: name})).fails(t, "ValidationException")
	call(bus.RemoveTargets(ctx, &eventbridge.RemoveTargetsInput{Rule: name, Ids: []string{*name}})).ok(t)
	call(bus.DeleteRule(ctx, &eventbridge.DeleteRuleInput{Name: name})).ok(t)
	equal(t, "inventory", a.Inventory(), nil)
}
