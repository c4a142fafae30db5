package awssim

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

const maxTags = 50

// tagPattern holds for every service but EC2, which takes any character.
var tagPattern = regexp.MustCompile(`^[\p{L}\p{Z}\p{N}_.:/=+\-@]*$`)

// withTags returns a resource's tags after a change, or why the change is not allowed.
func (r *request) withTags(current, added map[string]string) (map[string]string, error) {
	for key, value := range added {
		switch {
		case key == "" || utf8.RuneCountInString(key) > 128:
			return nil, r.invalid("The tag key %q must have 1 to 128 characters.", key)
		case utf8.RuneCountInString(value) > 256:
			return nil, r.invalid("The value of tag %q is longer than 256 characters.", key)
		case strings.HasPrefix(strings.ToLower(key), "aws:"):
			return nil, r.invalid("Tag keys starting with 'aws:' are reserved for internal use: %s", key)
		case r.service.protocol != protocolEC2 && !tagPattern.MatchString(key+value):
			return nil, r.invalid("The tag %q=%q must match %s.", key, value, tagPattern)
		}
	}
	tags := merged(current, added)
	count := 0
	for key := range tags {
		if !strings.HasPrefix(key, "aws:") {
			count++
		}
	}
	switch {
	case count <= maxTags:
		return tags, nil
	case r.service.name == "ec2":
		return nil, badRequest("TagLimitExceeded", "The maximum number of tags for a resource is %d.", maxTags)
	case r.service.name == "iam":
		return nil, conflict("LimitExceeded", "The maximum number of tags for a resource is %d.", maxTags)
	}
	return nil, r.invalid("The maximum number of tags for a resource is %d.", maxTags)
}

// tagged is a resource whose tags can be changed.
type tagged struct {
	arn  string
	tags map[string]string
}

func (t *tagged) target() target { return target{arn: t.arn, resourceTags: t.tags} }

// retag authorizes and makes a change of tags.
func (r *request) retag(resource *tagged, added map[string]string, removed []string) error {
	t := resource.target()
	t.requestTags, t.tagKeys = added, removed
	if err := r.authorize(t); err != nil {
		return err
	}
	tags, err := r.withTags(resource.tags, added)
	if err != nil {
		return err
	}
	for _, key := range removed {
		delete(tags, key)
	}
	resource.tags = tags
	return nil
}
