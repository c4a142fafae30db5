package awssim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

type document = policy.Document

// principal is the administrator, or a session of a role.
type principal struct {
	Credentials
	arn, userID string
	role        *role
	expires     time.Time
	tags        map[string]string
	// limit is the session policy, if there is one.
	limit *document
}

// identityARN is the ARN by which policies and access entries know the principal.
func (p *principal) identityARN() string {
	if p.role != nil {
		return p.role.arn
	}
	return p.arn
}

// target is the resource of a permission check, with the condition keys that go with it.
type target struct {
	arn                       string
	resourceTags, requestTags map[string]string
	// tagKeys is for requests that remove tags; otherwise aws:TagKeys comes from requestTags.
	tagKeys []string
	keys    map[string]string
	policy  *document
}

var anyResource = target{arn: "*"}

// authorize checks the call's own action.
func (r *request) authorize(t target) error { return r.authorizeAction(r.action(), t) }

// authorizeCreate also checks the tagging action that a create call with tags needs.
func (r *request) authorizeCreate(t target, tagAction string) error {
	if err := r.authorize(t); err != nil || len(t.requestTags) == 0 {
		return err
	}
	t.keys = nil
	return r.authorizeAction(tagAction, t)
}

func (r *request) authorizePassRole(passed *role, service string) error {
	return r.authorizeAction("iam:PassRole", target{arn: passed.arn, keys: map[string]string{"iam:PassedToService": service}})
}

func (r *request) authorizeAction(action string, t target) error {
	r.checked = true
	if r.watchAuthorizations != nil {
		r.asked(r.action(), r.policyRequest(r.caller, action, t))
	}
	if r.caller == r.admin {
		if t.policy != nil && policy.Evaluate(r.policyRequest(r.caller, action, t), t.policy) == policy.ExplicitDeny {
			return r.denial(action, t.arn, "with an explicit deny in the resource-based policy")
		}
		return nil
	}
	decision, why := r.decide(r.caller, r.policyRequest(r.caller, action, t), t.policy)
	if decision != policy.Allow {
		return r.denial(action, t.arn, why)
	}
	if !slices.Contains(r.authorized, action) {
		r.authorized = append(r.authorized, action)
	}
	return nil
}

func (r *request) denial(action, resource, why string) error {
	message := "User: " + r.caller.arn + " is not authorized to perform: " + action + " on resource: " + resource + " " + why
	if r.service.protocol == protocolEC2 {
		message = "You are not authorized to perform this operation. " + message
	}
	return &apiError{r.service.denied.status, r.service.denied.code, message}
}

func (s *Sim) policyRequest(p *principal, action string, t target) policy.Request {
	context := s.baseContext().
		Set("aws:PrincipalArn", p.identityARN()).Set("aws:PrincipalAccount", s.account).Set("aws:userid", p.userID).
		Set("aws:PrincipalIsAWSService", "false")
	if p.role != nil {
		context.SetTags("aws:PrincipalTag", p.role.tags).SetTags("aws:PrincipalTag", p.tags)
	}
	service, _, _ := strings.Cut(action, ":")
	if service == "iam" || service == "savingsplans" && s.partition == "aws" {
		context.Set("aws:RequestedRegion", s.homeRegion())
	}
	if service == "ec2" {
		context.Set("ec2:Region", s.region)
	}
	if key := ownTagKey(t.arn); key != "" {
		context.SetTags(key, t.resourceTags)
	}
	context.SetTags("aws:ResourceTag", t.resourceTags).
		SetTags("aws:RequestTag", t.requestTags).
		Set("aws:TagKeys", slices.AppendSeq(t.tagKeys, maps.Keys(t.requestTags))...)
	for key, value := range t.keys {
		context.Set(key, value)
	}
	return policy.Request{
		Action: action, Resource: t.arn, Context: context, PrincipalType: "AWS", Principals: []string{p.arn, p.identityARN()},
	}
}

// ownTagKey is the older key under which a service also presents a resource's tags. Most types have none.
func ownTagKey(arn string) string {
	switch fields := strings.SplitN(arn, ":", 6); {
	case len(fields) < 6:
	case fields[2] == "ec2" && !strings.HasPrefix(fields[5], "capacity-reservation/"),
		fields[2] == "iam" && strings.HasPrefix(fields[5], "role/"), fields[2] == "ecr", fields[2] == "ssm":
		return fields[2] + ":ResourceTag"
	}
	return ""
}

// baseContext stands for HTTPS, although the simulator may be served without TLS.
func (s *Sim) baseContext() policy.Context {
	return policy.Context{}.Set("aws:SecureTransport", "true").Set("aws:RequestedRegion", s.region).
		Set("aws:ResourceAccount", s.account).Set("aws:CurrentTime", s.now().UTC().Format(time.RFC3339))
}

// serviceRequest is an AWS service acting on behalf of one of the account's resources.
func (s *Sim) serviceRequest(service, sourceARN, action, resource string) policy.Request {
	return policy.Request{
		Action: action, Resource: resource, PrincipalType: "Service", Principals: []string{service},
		Context: s.baseContext().Set("aws:SourceArn", sourceARN).Set("aws:SourceAccount", s.account).
			Set("aws:PrincipalServiceName", service).Set("aws:PrincipalIsAWSService", "true"),
	}
}

// homeRegion is where the partition's IAM is.
func (s *Sim) homeRegion() string {
	if home, ok := map[string]string{"aws": "us-east-1", "aws-cn": "cn-north-1", "aws-us-gov": "us-gov-west-1"}[s.partition]; ok {
		return home
	}
	return s.region
}

// decide applies IAM's rules within one account: an identity or resource policy must allow, the boundary and the
// session policy must not withhold, and any explicit denial wins.
func (s *Sim) decide(p *principal, request policy.Request, resourcePolicy *document) (decision policy.Decision, why string) {
	identity, resource := policy.Evaluate(request, s.policiesOf(p.role)...), policy.Evaluate(request, resourcePolicy)
	boundary, session := policy.Allow, policy.Allow
	if p.role.boundary != nil {
		boundary = policy.Evaluate(request, p.role.boundary.current())
	}
	if p.limit != nil {
		session = policy.Evaluate(request, p.limit)
	}
	layers := []struct {
		name     string
		decision policy.Decision
	}{
		{"resource-based policy", max(resource, policy.Allow)},
		{"identity-based policy", max(identity, resource)},
		{"permissions boundary", boundary},
		{"session policy", session},
	}
	for _, layer := range layers {
		if layer.decision == policy.ExplicitDeny {
			return layer.decision, "with an explicit deny in the " + layer.name
		}
	}
	for _, layer := range layers {
		if layer.decision == policy.ImplicitDeny {
			return layer.decision, "because no " + layer.name + " allows the " + request.Action + " action"
		}
	}
	return policy.Allow, ""
}

func (s *Sim) policiesOf(of *role) []*document {
	documents := slices.Collect(maps.Values(of.inline))
	for _, attached := range of.attached {
		documents = append(documents, attached.current())
	}
	return documents
}
