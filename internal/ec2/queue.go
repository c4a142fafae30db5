package ec2

import (
	"context"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"joiner.dev/joiner/internal/ec2/internal/memo"
)

// queueTimeout ends a call that hangs. The queue is read by one call at a time, and a spot warning
// is worth nothing after two minutes.
const queueTimeout = 30 * time.Second

type queueAPI interface {
	GetQueueUrl(context.Context, *sqs.GetQueueUrlInput, ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error)
	ReceiveMessage(context.Context, *sqs.ReceiveMessageInput, ...func(*sqs.Options)) (*sqs.ReceiveMessageOutput, error)
	DeleteMessage(context.Context, *sqs.DeleteMessageInput, ...func(*sqs.Options)) (*sqs.DeleteMessageOutput, error)
}

// Queue is the SQS queue that receives interruption events.
type Queue struct {
	environment
	api  queueAPI
	name string
	url  *memo.Map[string]
}

// Message is one message of the interruption queue.
type Message struct {
	Body string
	// SentAt is when the message reached the queue.
	SentAt  time.Time
	receipt string
}

// ReceiveMessages waits up to 20 seconds for up to ten messages. One that is not deleted within 20
// seconds comes again. A queue that does not exist is a Configuration error, and is looked for anew
// by the next call.
func (q *Queue) ReceiveMessages(ctx context.Context) ([]Message, error) {
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	url, err := q.findQueue(ctx)
	if err != nil {
		return nil, err
	}
	out, err := q.api.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl:                    &url,
		MaxNumberOfMessages:         10,
		WaitTimeSeconds:             20,
		VisibilityTimeout:           20,
		MessageSystemAttributeNames: []sqstypes.MessageSystemAttributeName{sqstypes.MessageSystemAttributeNameSentTimestamp},
	})
	if err != nil {
		return nil, q.queueError("sqs:ReceiveMessage", err)
	}
	var messages []Message
	for _, received := range out.Messages {
		message := Message{Body: value(received.Body), SentAt: q.clock.Now(), receipt: value(received.ReceiptHandle)}
		if sent, err := strconv.ParseInt(received.Attributes[string(sqstypes.MessageSystemAttributeNameSentTimestamp)], 10, 64); err == nil {
			message.SentAt = time.UnixMilli(sent)
		}
		messages = append(messages, message)
	}
	return messages, nil
}

// DeleteMessage removes a message that has been handled.
func (q *Queue) DeleteMessage(ctx context.Context, message Message) error {
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	url, err := q.findQueue(ctx)
	if err != nil {
		return err
	}
	_, err = q.api.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: &url, ReceiptHandle: &message.receipt})
	return q.queueError("sqs:DeleteMessage", err)
}

func (q *Queue) findQueue(ctx context.Context) (string, error) {
	return q.url.Load("", func() (string, error) {
		out, err := q.api.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &q.name})
		return value(value(out).QueueUrl), q.queueError("sqs:GetQueueUrl", err)
	})
}

func (q *Queue) queueError(action string, err error) error {
	if !hasCode(err, "AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist") {
		return called(action, err)
	}
	q.url.Delete("")
	return failure(Configuration, "QueueNotFound", "queue %q does not exist in %s, or the controller's role may not see it; create it or change INTERRUPTION_QUEUE", q.name, q.region)
}
