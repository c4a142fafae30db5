package infra

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

const sendMessage = "sqs:SendMessage"

// grant is what matters here of a statement that a user adds to the queue's policy.
type grant struct {
	Effect            string
	Action, NotAction values
	Principal         json.RawMessage
	Condition         map[string]map[string]json.RawMessage
}

// otherSenders returns the condition that holds for every sender but the rules and those whom the additional policy
// allows. limited is false if that policy lets anyone send, on terms that name no sender.
func otherSenders(ruleARNs []string, additional string) (others condition, limited bool) {
	others = condition{"ArnNotLike": {"aws:SourceArn": slices.Clone(ruleARNs)}}
	statements, _ := parsePolicy(additional) // withAdditional reports the error.
	for _, raw := range statements {
		var g grant
		if json.Unmarshal(raw, &g) != nil {
			return nil, false
		}
		if g.allowsSending() && !g.exemptPrincipals(others) && !g.exemptByCondition(others) {
			return nil, false
		}
	}
	return others, true
}

func (g grant) allowsSending() bool {
	sends := func(pattern string) bool {
		matches, _ := path.Match(strings.ToLower(pattern), strings.ToLower(sendMessage))
		return matches
	}
	if len(g.NotAction) > 0 {
		return g.Effect == "Allow" && !slices.ContainsFunc(g.NotAction, sends)
	}
	return g.Effect == "Allow" && slices.ContainsFunc(g.Action, sends)
}

// exemptPrincipals takes the accounts, roles, users and services that the statement names out of others, if it names any.
func (g grant) exemptPrincipals(others condition) bool {
	var principals struct{ AWS, Service values }
	if json.Unmarshal(g.Principal, &principals) != nil || len(principals.AWS)+len(principals.Service) == 0 || slices.Contains(principals.AWS, "*") {
		return false
	}
	// A service has no policy of its own, so the statement's conditions still bind it.
	others.add("StringNotEquals", "aws:PrincipalServiceName", principals.Service...)
	for _, principal := range principals.AWS {
		switch parsed, err := arn.Parse(principal); {
		case err != nil:
			others.add("StringNotEquals", "aws:PrincipalAccount", principal)
		case parsed.Resource == "root":
			others.add("StringNotEquals", "aws:PrincipalAccount", parsed.AccountID)
		case strings.HasPrefix(parsed.Resource, "assumed-role/"):
			// A session's aws:PrincipalArn is its role's, whose path the session's ARN does not show.
			account, role := Account{Partition: parsed.Partition, ID: parsed.AccountID}, strings.Split(parsed.Resource, "/")[1]
			others.add("ArnNotLike", "aws:PrincipalArn", account.iam("role/"+role), account.iam("role/*/"+role))
		default:
			others.add("ArnNotLike", "aws:PrincipalArn", principal)
		}
	}
	return true
}

// exemptByCondition is exemptPrincipals for a statement whose principal is anyone, and whose condition names the sender.
func (g grant) exemptByCondition(others condition) bool {
	for _, key := range []string{"aws:SourceArn", "aws:PrincipalArn"} {
		for _, operator := range []string{"ArnEquals", "ArnLike", "StringEquals", "StringLike"} {
			var senders values
			if json.Unmarshal(g.Condition[operator][key], &senders) == nil && len(senders) > 0 {
				others.add("ArnNotLike", key, senders...)
				return true
			}
		}
	}
	return false
}

func (c condition) add(operator, key string, more ...string) {
	if len(more) == 0 {
		return
	}
	if c[operator] == nil {
		c[operator] = map[string]values{}
	}
	c[operator][key] = slices.Compact(slices.Sorted(slices.Values(append(c[operator][key], more...))))
}
