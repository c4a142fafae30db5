package awssim

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

var stsOperations = []operation{
	op((*request).getCallerIdentity), op((*request).assumeRole), op((*request).assumeRoleWithWebIdentity),
}

type stsState struct {
	// sessions are keyed by access key id, and include the administrator.
	sessions map[string]*principal
	tokens   map[string]issuedToken
}

func newKeys(prefix string) Credentials {
	return Credentials{AccessKeyID: prefix + rand.Text()[:16], SecretAccessKey: rand.Text()}
}

func (s *Sim) initSTS() {
	s.admin = &principal{Credentials: newKeys("AKIA"), arn: s.arn("iam", "user/administrator"), userID: s.newUniqueID("AIDA")}
	s.stsState = stsState{map[string]*principal{s.admin.AccessKeyID: s.admin}, map[string]issuedToken{}}
}

func (s *Sim) newSession(ro *role, name string, lifetime time.Duration) *principal {
	p := &principal{
		Credentials: newKeys("ASIA"), role: ro, arn: s.arn("sts", "assumed-role/"+ro.name+"/"+name), userID: ro.id + ":" + name,
		expires: s.now().Add(lifetime),
	}
	p.SessionToken = rand.Text()
	s.sessions[p.AccessKeyID] = p
	return p
}

// RoleCredentials starts a session of a role without asking its trust policy.
func (s *Sim) RoleCredentials(roleName string) (Credentials, error) {
	defer s.lock()()
	ro := s.roles[strings.ToLower(roleName)]
	if ro == nil {
		return Credentials{}, fmt.Errorf("there is no role named %q", roleName)
	}
	return s.newSession(ro, "session", 365*24*time.Hour).Credentials, nil
}

// ExpireCredentials ends every role session now, whatever expiry its holder was told.
func (s *Sim) ExpireCredentials() {
	defer s.lock()()
	for _, session := range s.sessions {
		session.expires = s.now()
	}
}

func (r *request) getCallerIdentity(*sts.GetCallerIdentityInput) (any, error) {
	r.checked = true // It needs no permission.
	return &sts.GetCallerIdentityOutput{Account: &r.account, Arn: &r.caller.arn, UserId: &r.caller.userID}, nil
}

func (r *request) assumeRole(in *sts.AssumeRoleInput) (any, error) {
	if len(in.PolicyArns) > 0 {
		return nil, notSimulated("managed session policies")
	}
	t := target{arn: aws.ToString(in.RoleArn), requestTags: map[string]string{}, keys: map[string]string{}}
	for _, tag := range in.Tags {
		t.requestTags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	actions := []string{"sts:AssumeRole"}
	if len(in.Tags) > 0 {
		actions = append(actions, "sts:TagSession")
	}
	if in.SourceIdentity != nil {
		actions = append(actions, "sts:SetSourceIdentity")
	}
	for key, value := range map[string]*string{"ExternalId": in.ExternalId, "RoleSessionName": in.RoleSessionName, "SourceIdentity": in.SourceIdentity} {
		if value != nil {
			t.keys["sts:"+key] = *value
		}
	}
	ro := r.roleByARN(t.arn)
	for _, action := range actions {
		if err := r.authorizeAssume(action, ro, t); err != nil {
			return nil, err
		}
	}
	if r.caller.role != nil && aws.ToInt32(in.DurationSeconds) > 3600 {
		return nil, r.invalid("The requested DurationSeconds exceeds the 1 hour session limit for roles assumed by role chaining.")
	}
	session, err := r.startSession(ro, in.RoleSessionName, in.DurationSeconds, in.Policy)
	if err != nil {
		return nil, err
	}
	session.tags = t.requestTags
	return &sts.AssumeRoleOutput{Credentials: session.stsCredentials(), AssumedRoleUser: session.stsUser(), SourceIdentity: in.SourceIdentity}, nil
}

// authorizeAssume needs the trust policy to allow. If that trusts only the account, the caller's own policies must too.
func (r *request) authorizeAssume(action string, ro *role, t target) error {
	if ro == nil {
		return r.denial(action, t.arn, "because no role trust policy allows it")
	}
	t.resourceTags = ro.tags
	request := r.policyRequest(r.caller, action, t)
	if policy.Evaluate(request, ro.trust) == policy.Allow {
		t.policy = ro.trust
	}
	request.Principals = append(request.Principals, r.account, r.arn("iam", "root"))
	if policy.Evaluate(request, ro.trust) != policy.Allow {
		return r.denial(action, t.arn, "because no role trust policy allows it")
	}
	return r.authorizeAction(action, t)
}

func (r *request) assumeRoleWithWebIdentity(in *sts.AssumeRoleWithWebIdentityInput) (any, error) {
	r.checked = true // The token and the trust policy decide.
	if len(in.PolicyArns) > 0 {
		return nil, notSimulated("managed session policies")
	}
	holder, c, err := r.tokenHolder(aws.ToString(in.WebIdentityToken), WebIdentityAudience)
	if err != nil {
		return nil, badRequest("InvalidIdentityToken", "%v", err)
	}
	provider := r.oidcProviders[r.newOIDCProvider(c.Issuer, nil).arn]
	if provider == nil {
		return nil, badRequest("InvalidIdentityToken", "No OpenIDConnect provider found in your account for %s", c.Issuer)
	}
	if !slices.Contains(provider.audiences, WebIdentityAudience) {
		return nil, badRequest("InvalidIdentityToken", "Incorrect token audience")
	}
	subject := "system:serviceaccount:" + holder.Namespace + ":" + holder.Name
	r.caller.arn = subject
	ro := r.roleByARN(aws.ToString(in.RoleArn))
	if ro == nil || policy.Evaluate(r.asked(r.action(), policy.Request{
		Action: r.action(), Resource: ro.arn, PrincipalType: "Federated", Principals: []string{provider.arn},
		Context: r.baseContext().Set(provider.host+":sub", subject).Set(provider.host+":aud", WebIdentityAudience),
	}), ro.trust) != policy.Allow {
		return nil, fail(http.StatusForbidden, "AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity")
	}
	session, err := r.startSession(ro, in.RoleSessionName, in.DurationSeconds, in.Policy)
	if err != nil {
		return nil, err
	}
	return &sts.AssumeRoleWithWebIdentityOutput{
		Credentials: session.stsCredentials(), AssumedRoleUser: session.stsUser(),
		Audience: new(WebIdentityAudience), Provider: &provider.arn, SubjectFromWebIdentityToken: &subject,
	}, nil
}

func (r *request) startSession(ro *role, name *string, durationSeconds *int32, limitText *string) (*principal, error) {
	if err := r.checkIAMName(aws.ToString(name), 64); err != nil {
		return nil, err
	}
	duration := valueOr(durationSeconds, 3600)
	if duration < 900 || duration > ro.maxSessionSeconds {
		return nil, r.invalid("The requested DurationSeconds is below 900 or exceeds the MaxSessionDuration set for this role.")
	}
	var limit *document
	if limitText != nil {
		var err error
		if limit, err = r.parsePolicy(limitText, policy.Identity); err != nil {
			return nil, err
		}
	}
	session := r.newSession(ro, *name, seconds(duration))
	session.limit = limit
	return session, nil
}

func (p *principal) stsCredentials() *types.Credentials {
	return &types.Credentials{AccessKeyId: &p.AccessKeyID, SecretAccessKey: &p.SecretAccessKey, SessionToken: &p.SessionToken, Expiration: &p.expires}
}

func (p *principal) stsUser() *types.AssumedRoleUser {
	return &types.AssumedRoleUser{Arn: &p.arn, AssumedRoleId: &p.userID}
}
