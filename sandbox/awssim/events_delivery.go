package awssim

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/google/uuid"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

const eventsService = "events.amazonaws.com"

// emit puts an event on the default bus and returns its id.
func (s *Sim) emit(source, detailType string, resources []string, detail any) string {
	id := uuid.NewString()
	body := toJSON(map[string]any{
		"version": "0", "id": id, "source": source, "detail-type": detailType, "account": s.account, "region": s.region,
		"time": s.now().UTC().Format(time.RFC3339), "resources": append([]string{}, resources...), "detail": detail,
	})
	var event any
	_ = json.Unmarshal([]byte(body), &event) // It was encoded just now.
	for _, name := range sortedKeys(s.rules) {
		if ru := s.rules[name]; ru.state != types.RuleStateDisabled && ru.matches(event, true) {
			for _, t := range ru.targets {
				s.record(Call{Action: "sqs:SendMessage", Principal: eventsService}, s.deliver(ru, *t.Arn, valueOr(t.Input, body)))
			}
		}
	}
	return id
}

// deliver needs the consent of the queue's policy, and of its key's if it has one.
func (s *Sim) deliver(ru *rule, queueARN, body string) error {
	q := s.queues[strings.TrimPrefix(queueARN, s.arn("sqs", ""))]
	if q == nil {
		return badRequest("QueueDoesNotExist", "The target %s of rule %s is not a queue.", queueARN, ru.name)
	}
	if policy.Evaluate(s.asked("sqs:SendMessage", s.serviceRequest(eventsService, ru.arn, "sqs:SendMessage", q.arn)), q.policy) != policy.Allow {
		return fail(http.StatusForbidden, "AccessDenied", "The policy of queue %s does not let rule %s send to it.", q.name, ru.name)
	}
	if key := q.attributes["KmsMasterKeyId"]; key != "" {
		for _, action := range []string{"kms:GenerateDataKey", "kms:Decrypt"} {
			if key == awsQueueKey || policy.Evaluate(s.serviceRequest(eventsService, ru.arn, action, s.keyARN(key)), s.keys[key]) != policy.Allow {
				return badRequest("KmsAccessDenied", "The policy of key %s does not allow EventBridge %s.", key, action)
			}
		}
	}
	s.enqueue(q, body, q.number("DelaySeconds"))
	return nil
}

func (r *request) putEvents(in *eventbridge.PutEventsInput) (any, error) {
	if err := r.authorize(target{arn: r.arn("events", "event-bus/"+defaultBus)}); err != nil {
		return nil, err
	}
	if len(in.Entries) == 0 || len(in.Entries) > 10 {
		return nil, r.invalid("A request must have 1 to 10 entries.")
	}
	out := &eventbridge.PutEventsOutput{}
	for _, entry := range in.Entries {
		var result types.PutEventsResultEntry
		var detail map[string]any
		switch source := aws.ToString(entry.Source); {
		case strings.HasPrefix(source, "aws."):
			result.ErrorCode, result.ErrorMessage = new("NotAuthorizedForSourceException"), new("Not authorized for the source.")
		case source == "" || entry.DetailType == nil || r.checkBus(entry.EventBusName) != nil:
			result.ErrorCode, result.ErrorMessage = new("InvalidArgument"), new("Source and DetailType are required, on the default bus.")
		case json.Unmarshal([]byte(aws.ToString(entry.Detail)), &detail) != nil:
			result.ErrorCode, result.ErrorMessage = new("MalformedDetail"), new("Detail is malformed.")
		default:
			result.EventId = new(r.emit(source, *entry.DetailType, entry.Resources, detail))
		}
		if result.ErrorCode != nil {
			out.FailedEntryCount++
		}
		out.Entries = append(out.Entries, result)
	}
	return out, nil
}
