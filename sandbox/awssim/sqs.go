package awssim

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

var sqsOperations = []operation{
	op((*request).createQueue), op((*request).getQueueURL), op((*request).listQueues), op((*request).deleteQueue),
	op((*request).getQueueAttributes), op((*request).setQueueAttributes),
	op((*request).tagQueue), op((*request).untagQueue), op((*request).listQueueTags),
	op((*request).sendMessage), op((*request).receiveMessage), op((*request).deleteMessage), op((*request).deleteMessageBatch),
	op((*request).changeMessageVisibility), op((*request).purgeQueue),
}

const maxQueuePolicySize = 8192

var queueNamePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,80}$`)

// queueNumbers are the numeric attributes: least, default and greatest value.
var queueNumbers = map[string][3]int{
	"DelaySeconds":                  {0, 0, 900},
	"MaximumMessageSize":            {1024, 1 << 20, 1 << 20},
	"MessageRetentionPeriod":        {60, 345600, 1209600},
	"ReceiveMessageWaitTimeSeconds": {0, 0, 20},
	"VisibilityTimeout":             {0, 30, 43200},
	"KmsDataKeyReusePeriodSeconds":  {60, 300, 86400},
}

type queue struct {
	tagged
	queueSettings
	name     string
	created  time.Time
	messages []*message
	// changed is closed and replaced to wake long polls.
	changed chan struct{}
}

type queueSettings struct {
	attributes map[string]string
	policy     *document
}

func (q *queue) target() target { return target{arn: q.arn, resourceTags: q.tags, policy: q.policy} }

func (q *queue) number(attribute string) int {
	value, _ := strconv.Atoi(q.attributes[attribute]) // with has checked it.
	return value
}

func (q *queue) wakePolls() {
	close(q.changed)
	q.changed = make(chan struct{})
}

// with returns the settings after a change of attributes.
func (settings queueSettings) with(changes map[string]string) (queueSettings, error) {
	settings.attributes = merged(settings.attributes, changes)
	for name, value := range changes {
		bounds, numeric := queueNumbers[name]
		number, notNumber := strconv.Atoi(value)
		switch {
		case numeric && (notNumber != nil || number < bounds[0] || number > bounds[2]),
			name == "SqsManagedSseEnabled" && value != "true" && value != "false":
			return settings, badRequest("InvalidAttributeValue", "Invalid value for the parameter %s.", name)
		case name == "Policy" && value == "":
			settings.policy = nil
		case name == "Policy":
			var err error
			if settings.policy, err = policy.Parse(value, policy.Resource); err != nil {
				return settings, badRequest("InvalidAttributeValue", "Invalid value for the parameter Policy: %v", err)
			}
			if settings.policy.Size() > maxQueuePolicySize {
				return settings, badRequest("InvalidAttributeValue", "The policy is larger than %d bytes.", maxQueuePolicySize)
			}
		case slices.Contains([]string{"FifoQueue", "RedrivePolicy", "RedriveAllowPolicy"}, name):
			return settings, notSimulated("the queue attribute " + name)
		case !numeric && name != "SqsManagedSseEnabled" && name != "KmsMasterKeyId":
			return settings, badRequest("InvalidAttributeName", "Unknown Attribute %s.", name)
		}
	}
	// A queue has one kind of encryption, and choosing one turns the other off.
	switch key, managed := changes["KmsMasterKeyId"] != "", changes["SqsManagedSseEnabled"] == "true"; {
	case key && managed:
		return settings, badRequest("InvalidAttributeName", "You can use one type of server-side encryption (SSE) at one time.")
	case key:
		settings.attributes["SqsManagedSseEnabled"] = "false"
	case managed:
		delete(settings.attributes, "KmsMasterKeyId")
	}
	maps.DeleteFunc(settings.attributes, func(_, value string) bool { return value == "" })
	return settings, nil
}

func (r *request) queueURL(q *queue) string { return r.endpoint + "/" + r.account + "/" + q.name }

// findQueue takes a queue's URL or name.
func (r *request) findQueue(url *string) (*queue, error) {
	name := aws.ToString(url)
	name = name[strings.LastIndex(name, "/")+1:]
	if q := r.queues[name]; q != nil {
		return q, nil
	}
	return nil, cmp.Or(r.authorize(target{arn: r.arn("sqs", name)}), badRequest("QueueDoesNotExist", "The specified queue does not exist."))
}

func (r *request) useQueue(url *string) (*queue, error) {
	q, err := r.findQueue(url)
	if err != nil {
		return nil, err
	}
	return q, r.authorizeAction(strings.TrimSuffix(r.action(), "Batch"), q.target())
}

func (r *request) createQueue(in *sqs.CreateQueueInput) (any, error) {
	q := &queue{name: aws.ToString(in.QueueName), created: r.now(), changed: make(chan struct{})}
	q.arn = r.arn("sqs", q.name)
	if err := r.authorizeCreate(target{arn: q.arn, requestTags: in.Tags}, "sqs:TagQueue"); err != nil {
		return nil, err
	}
	if !queueNamePattern.MatchString(q.name) {
		return nil, r.invalid("Can only include alphanumeric characters, hyphens, or underscores. 1 to 80 in length")
	}
	if r.now().Before(r.queueNamesHeld[q.name]) {
		return nil, badRequest("QueueDeletedRecently", "You must wait 60 seconds after deleting a queue before you can create another with the same name.")
	}
	defaults := map[string]string{"SqsManagedSseEnabled": "true"}
	for name, bounds := range queueNumbers {
		defaults[name] = strconv.Itoa(bounds[1])
	}
	var err error
	if q.queueSettings, err = (queueSettings{attributes: defaults}).with(in.Attributes); err != nil {
		return nil, err
	}
	if q.tags, err = r.withTags(nil, in.Tags); err != nil {
		return nil, err
	}
	existing := cmp.Or(r.queues[q.name], q)
	for _, name := range sortedKeys(in.Attributes) {
		if existing.attributes[name] != q.attributes[name] {
			return nil, badRequest("QueueNameExists", "A queue already exists with the same name and a different value for attribute %s", name)
		}
	}
	if len(in.Tags) > 0 && !maps.Equal(existing.tags, q.tags) {
		return nil, badRequest("QueueNameExists", "A queue already exists with the same name and different tags")
	}
	r.queues[q.name] = existing
	return &sqs.CreateQueueOutput{QueueUrl: new(r.queueURL(q))}, nil
}

func (r *request) getQueueURL(in *sqs.GetQueueUrlInput) (any, error) {
	q, err := r.useQueue(in.QueueName)
	if err != nil {
		return nil, err
	}
	return &sqs.GetQueueUrlOutput{QueueUrl: new(r.queueURL(q))}, nil
}

func (r *request) listQueues(in *sqs.ListQueuesInput) (any, error) {
	named := func(q *queue) bool { return strings.HasPrefix(q.name, aws.ToString(in.QueueNamePrefix)) }
	queues, next, err := pageOf(r, r.queues, named, in.NextToken, in.MaxResults, pageSizes{1, 1000, 1000})
	return &sqs.ListQueuesOutput{QueueUrls: each(queues, r.queueURL), NextToken: next}, cmp.Or(r.authorize(anyResource), err)
}

func (r *request) deleteQueue(in *sqs.DeleteQueueInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	delete(r.queues, q.name)
	r.queueNamesHeld[q.name] = r.now().Add(seconds(r.delays.QueueSeconds))
	q.wakePolls()
	return nil, nil
}

func (r *request) getQueueAttributes(in *sqs.GetQueueAttributesInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	visible := len(r.visibleMessages(q))
	all := merged(q.attributes, map[string]string{
		"QueueArn": q.arn, "CreatedTimestamp": strconv.FormatInt(q.created.Unix(), 10),
		"ApproximateNumberOfMessages": strconv.Itoa(visible), "ApproximateNumberOfMessagesNotVisible": strconv.Itoa(len(q.messages) - visible),
	})
	if all["KmsMasterKeyId"] == "" {
		delete(all, "KmsDataKeyReusePeriodSeconds")
	}
	for _, name := range in.AttributeNames {
		if oneOf("attribute", name) != nil {
			return nil, badRequest("InvalidAttributeName", "Unknown Attribute %s.", name)
		}
	}
	return &sqs.GetQueueAttributesOutput{Attributes: onlyNamed(all, texts(in.AttributeNames))}, nil
}

func onlyNamed(attributes map[string]string, names []string) map[string]string {
	maps.DeleteFunc(attributes, func(name, _ string) bool { return !slices.Contains(names, name) && !slices.Contains(names, "All") })
	return attributes
}

func (r *request) setQueueAttributes(in *sqs.SetQueueAttributesInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	settings, err := q.with(in.Attributes)
	if err == nil {
		q.queueSettings = settings
	}
	return nil, err
}

func (r *request) tagQueue(in *sqs.TagQueueInput) (any, error) {
	q, err := r.findQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	return nil, r.retag(&q.tagged, in.Tags, nil)
}

func (r *request) untagQueue(in *sqs.UntagQueueInput) (any, error) {
	q, err := r.findQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	return nil, r.retag(&q.tagged, nil, in.TagKeys)
}

func (r *request) listQueueTags(in *sqs.ListQueueTagsInput) (any, error) {
	q, err := r.useQueue(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	return &sqs.ListQueueTagsOutput{Tags: q.tags}, nil
}
