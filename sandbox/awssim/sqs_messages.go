package awssim

import (
	"cmp"
	"crypto/md5"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/google/uuid"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

// awsQueueKey is the AWS-managed key. Its policy serves the account's principals, and no service.
const awsQueueKey = "alias/aws/sqs"

type message struct {
	id, body      string
	sent, visible time.Time
	receives      int
}

func (m *message) receipt() string { return m.id + "/" + strconv.Itoa(m.receives) }

func (m *message) checksum() *string { return new(fmt.Sprintf("%x", md5.Sum([]byte(m.body)))) }

// SendMessage puts any text in a queue, whatever its policy says.
func (s *Sim) SendMessage(queueName, body string) error {
	defer s.lock()()
	q := s.queues[queueName]
	if q == nil {
		return fmt.Errorf("there is no queue named %q; there are %q", queueName, sortedKeys(s.queues))
	}
	s.enqueue(q, body, 0)
	return nil
}

// SetKeyPolicy gives a customer-managed KMS key its policy; key is written as in the queue's KmsMasterKeyId.
// A key without one has the default policy, which leaves access to IAM and so keeps EventBridge out.
func (s *Sim) SetKeyPolicy(key, policyText string) error {
	d, err := policy.Parse(policyText, policy.Resource)
	if err != nil {
		return fmt.Errorf("the policy of key %s: %w", key, err)
	}
	defer s.lock()()
	s.keys[key] = d
	return nil
}

func (s *Sim) keyARN(key string) string {
	if strings.HasPrefix(key, "arn:") {
		return key
	}
	return s.arn("kms", "key/"+strings.TrimPrefix(key, "alias/"))
}

func (r *request) authorizeKey(q *queue, actions ...string) error {
	key := q.attributes["KmsMasterKeyId"]
	if key == "" || key == awsQueueKey {
		return nil
	}
	t := target{arn: r.keyARN(key), policy: r.keys[key], keys: map[string]string{"kms:ViaService": "sqs." + r.region + "." + r.dnsSuffix}}
	for _, action := range actions {
		if err := r.authorizeAction(action, t); err != nil {
			return badRequest("KmsAccessDenied", "%s", asAPIError(err).message)
		}
	}
	return nil
}

func (s *Sim) enqueue(q *queue, body string, delaySeconds int) *message {
	m := &message{id: uuid.NewString(), body: body, sent: s.now()}
	q.messages = append(q.messages, m)
	s.hide(q, m, delaySeconds)
	return m
}

func (s *Sim) hide(q *queue, m *message, forSeconds int) {
	m.visible = s.now().Add(seconds(forSeconds))
	s.after(seconds(forSeconds), q.wakePolls)
}

// visibleMessages also drops those that are past the retention period.
func (s *Sim) visibleMessages(q *queue) []*message {
	now, retention := s.now(), seconds(q.number("MessageRetentionPeriod"))
	q.messages = slices.DeleteFunc(q.messages, func(m *message) bool { return now.Sub(m.sent) > retention })
	return slices.DeleteFunc(slices.Clone(q.messages), func(m *message) bool { return now.Before(m.visible) })
}

func (r *request) sendMessage(in *sqs.SendMessageInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	if err := r.authorizeKey(q, "kms:GenerateDataKey", "kms:Decrypt"); err != nil {
		return nil, err
	}
	if len(in.MessageAttributes) > 0 {
		return nil, notSimulated("message attributes")
	}
	body := aws.ToString(in.MessageBody)
	if limit := q.number("MaximumMessageSize"); body == "" || len(body) > limit {
		return nil, r.invalid("The message must have 1 to %d bytes.", limit)
	}
	m := r.enqueue(q, body, cmp.Or(int(in.DelaySeconds), q.number("DelaySeconds")))
	return &sqs.SendMessageOutput{MessageId: &m.id, MD5OfMessageBody: m.checksum()}, nil
}

func (r *request) receiveMessage(in *sqs.ReceiveMessageInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	if in.MaxNumberOfMessages < 0 || in.MaxNumberOfMessages > 10 || in.WaitTimeSeconds < 0 || in.WaitTimeSeconds > 20 ||
		in.VisibilityTimeout < 0 || in.VisibilityTimeout > 43200 {
		return nil, r.invalid("MaxNumberOfMessages must be from 1 to 10, WaitTimeSeconds at most 20 and VisibilityTimeout at most 43200.")
	}
	deadline := time.Now().Add(seconds(cmp.Or(int(in.WaitTimeSeconds), q.number("ReceiveMessageWaitTimeSeconds"))))
	for woken := true; woken && r.queues[q.name] == q && len(r.visibleMessages(q)) == 0; {
		changed := q.changed
		r.unlocked(func() { woken = r.pause(time.Until(deadline), changed) })
	}
	out := &sqs.ReceiveMessageOutput{}
	visible := r.visibleMessages(q)
	if len(visible) == 0 || r.ctx.Err() != nil {
		return out, nil
	}
	if err := r.authorizeKey(q, "kms:Decrypt"); err != nil {
		return nil, err
	}
	names := append(texts(in.MessageSystemAttributeNames), texts(in.AttributeNames)...) //nolint:staticcheck // SQS still takes the deprecated parameter.
	for _, m := range visible[:min(len(visible), max(int(in.MaxNumberOfMessages), 1))] {
		m.receives++
		r.hide(q, m, cmp.Or(int(in.VisibilityTimeout), q.number("VisibilityTimeout")))
		out.Messages = append(out.Messages, types.Message{
			MessageId: &m.id, Body: &m.body, MD5OfBody: m.checksum(), ReceiptHandle: new(m.receipt()),
			Attributes: onlyNamed(map[string]string{
				"SentTimestamp": strconv.FormatInt(m.sent.UnixMilli(), 10), "ApproximateReceiveCount": strconv.Itoa(m.receives),
			}, names),
		})
	}
	return out, nil
}

// remove deletes a message by its latest receipt. An older one succeeds and deletes nothing, as SQS warns it may.
func (q *queue) remove(receipt *string) error {
	if id, _, _ := strings.Cut(aws.ToString(receipt), "/"); uuid.Validate(id) != nil {
		return notFound("ReceiptHandleIsInvalid", "The input receipt handle %q is not a valid receipt handle.", aws.ToString(receipt))
	}
	q.messages = slices.DeleteFunc(q.messages, func(m *message) bool { return m.receipt() == *receipt })
	return nil
}

func (r *request) deleteMessage(in *sqs.DeleteMessageInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	return nil, q.remove(in.ReceiptHandle)
}

func (r *request) deleteMessageBatch(in *sqs.DeleteMessageBatchInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	if len(in.Entries) > 10 {
		return nil, badRequest("TooManyEntriesInBatchRequest", "Maximum number of entries per request are 10.")
	}
	out := &sqs.DeleteMessageBatchOutput{}
	for _, entry := range in.Entries {
		if err := q.remove(entry.ReceiptHandle); err != nil {
			out.Failed = append(out.Failed, types.BatchResultErrorEntry{Id: entry.Id, Code: &asAPIError(err).code, SenderFault: true})
		} else {
			out.Successful = append(out.Successful, types.DeleteMessageBatchResultEntry{Id: entry.Id})
		}
	}
	return out, nil
}

func (r *request) changeMessageVisibility(in *sqs.ChangeMessageVisibilityInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	for _, m := range q.messages {
		if m.receipt() == aws.ToString(in.ReceiptHandle) && r.now().Before(m.visible) {
			r.hide(q, m, int(in.VisibilityTimeout))
			return nil, nil
		}
	}
	return nil, badRequest("MessageNotInflight", "The message referred to is not in flight.")
}

func (r *request) purgeQueue(in *sqs.PurgeQueueInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err == nil {
		q.messages = nil
	}
	return nil, err
}
