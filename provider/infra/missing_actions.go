package infra

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// MissingActions asks IAM's simulator which of the controller's actions a role is not allowed.
// iam:PassRole is checked only when access names node roles. A role that Joiner manages lacks
// nothing, because its policy is brought up to date ahead of the controller.
func (c *Clients) MissingActions(ctx context.Context, roleARN string, access ControllerAccess) ([]string, error) {
	account, err := c.Account(ctx)
	if err != nil {
		return nil, err
	}
	role, err := c.findRole(ctx, NameInARN(roleARN))
	if err != nil {
		return nil, err
	}
	if role == nil {
		return nil, fmt.Errorf("the role %s does not exist", roleARN)
	}
	if c.ownership(controllerRoleKind, &Common{Cluster: access.Cluster, Name: aws.ToString(role.RoleName)}).owns(fromIAMTags(role.Tags)) {
		return nil, nil
	}
	var missing []string
	for _, s := range access.statements(account) {
		if s.Sid == sidPassRole && len(access.NodeRoleARNs) == 0 {
			continue
		}
		for _, action := range s.Action {
			allowed, err := c.simulate(ctx, account, role.Arn, action, s)
			if err != nil {
				return nil, err
			}
			if !allowed {
				missing = append(missing, action)
			}
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing), nil
}

// simulate tries one call that the statement allows.
func (c *Clients) simulate(ctx context.Context, account Account, roleARN *string, action string, s statement) (bool, error) {
	input := &iam.SimulatePrincipalPolicyInput{PolicySourceArn: roleARN, ActionNames: []string{action}, ContextEntries: exampleContext(account, s.Condition)}
	if resource := exampleResource(account, action, s.Resource); resource != "" {
		input.ResourceArns = []string{resource}
	}
	results, err := collect(ctx, iam.NewSimulatePrincipalPolicyPaginator(c.IAM, input),
		func(page *iam.SimulatePrincipalPolicyOutput) []iamtypes.EvaluationResult {
			return page.EvaluationResults
		})
	return !slices.ContainsFunc(results, DeniedByRole), err
}

// DeniedByRole leaves out an organization's denials: the simulator reports one wherever it cannot evaluate a condition.
func DeniedByRole(result iamtypes.EvaluationResult) bool {
	if detail := result.OrganizationsDecisionDetail; detail != nil && !detail.AllowedByOrganizations {
		return false
	}
	return result.EvalDecision != iamtypes.PolicyEvaluationDecisionTypeAllowed
}

// exampleResource picks a resource of the statement that the action works on.
func exampleResource(account Account, action string, resources values) string {
	kind := ":instance/"
	if strings.HasSuffix(action, "LaunchTemplate") {
		kind = ":launch-template/"
	}
	resource := resources[max(0, slices.IndexFunc(resources, func(arn string) bool { return strings.Contains(arn, kind) }))]
	if resource == "*" {
		return ""
	}
	resource = strings.Replace(resource, ":*:", ":"+account.ID+":", 1)
	return strings.ReplaceAll(resource, "*", "example")
}

func exampleContext(account Account, when condition) []iamtypes.ContextEntry {
	context := map[string]string{"aws:RequestedRegion": account.Region}
	for _, keys := range when {
		for key, allowed := range keys {
			context[key] = strings.ReplaceAll(allowed[0], "*", "example")
		}
	}
	var entries []iamtypes.ContextEntry
	for key, value := range context {
		entry := iamtypes.ContextEntry{ContextKeyName: &key, ContextKeyType: iamtypes.ContextKeyTypeEnumString, ContextKeyValues: []string{value}}
		if key == "aws:TagKeys" {
			entry.ContextKeyType, entry.ContextKeyValues = iamtypes.ContextKeyTypeEnumStringList, []string{"Name"}
		}
		entries = append(entries, entry)
	}
	return entries
}
