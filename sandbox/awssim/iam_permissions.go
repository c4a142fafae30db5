package awssim

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

const maxPoliciesPerRole = 10

// maxInlineSize bounds all of a role's inline policies together.
const maxInlineSize = 10240

func (s *Sim) attachable(arn string) (*managedPolicy, error) {
	if p := s.policies[arn]; p != nil {
		return p, nil
	}
	if !strings.HasPrefix(arn, "arn:"+s.partition+":iam::") {
		return nil, badRequest("InvalidInput", "ARN %s is not valid.", arn)
	}
	return nil, notFound("NoSuchEntity", "Policy %s does not exist or is not attachable.", arn)
}

func (r *request) putRolePermissionsBoundary(in *iam.PutRolePermissionsBoundaryInput) (any, error) {
	arn := aws.ToString(in.PermissionsBoundary)
	ro, err := r.changeRole(in.RoleName, map[string]string{"iam:PermissionsBoundary": arn})
	if err != nil {
		return nil, err
	}
	boundary, err := r.attachable(arn)
	if err == nil {
		ro.boundary = boundary
	}
	return nil, err
}

func (r *request) deleteRolePermissionsBoundary(in *iam.DeleteRolePermissionsBoundaryInput) (any, error) {
	ro, err := r.changeRole(in.RoleName, nil)
	if err != nil {
		return nil, err
	}
	if ro.boundary == nil {
		return nil, notFound("NoSuchEntity", "The role %s has no permissions boundary.", ro.name)
	}
	ro.boundary = nil
	return nil, nil
}

func (r *request) attachRolePolicy(in *iam.AttachRolePolicyInput) (any, error) {
	arn := aws.ToString(in.PolicyArn)
	ro, err := r.changeRole(in.RoleName, map[string]string{"iam:PolicyARN": arn})
	if err != nil {
		return nil, err
	}
	p, err := r.attachable(arn)
	if err != nil {
		return nil, err
	}
	if ro.attached[arn] == nil && len(ro.attached) >= maxPoliciesPerRole {
		return nil, conflict("LimitExceeded", "Cannot exceed quota for PoliciesPerRole: %d", maxPoliciesPerRole)
	}
	ro.attached[arn] = p
	return nil, nil
}

func (r *request) detachRolePolicy(in *iam.DetachRolePolicyInput) (any, error) {
	arn := aws.ToString(in.PolicyArn)
	ro, err := r.changeRole(in.RoleName, map[string]string{"iam:PolicyARN": arn})
	if err != nil {
		return nil, err
	}
	if ro.attached[arn] == nil {
		return nil, notFound("NoSuchEntity", "Policy %s was not found.", arn)
	}
	delete(ro.attached, arn)
	return nil, nil
}

func (r *request) listAttachedRolePolicies(in *iam.ListAttachedRolePoliciesInput) (any, error) {
	ro, err := r.useRole(in.RoleName)
	if err != nil {
		return nil, err
	}
	under := func(p *managedPolicy) bool { return strings.HasPrefix(p.path, aws.ToString(in.PathPrefix)) }
	policies, next, err := pageOf(r, ro.attached, under, in.Marker, in.MaxItems, iamPages)
	list := each(policies, func(p *managedPolicy) types.AttachedPolicy {
		return types.AttachedPolicy{PolicyArn: &p.arn, PolicyName: &p.name}
	})
	return &iam.ListAttachedRolePoliciesOutput{AttachedPolicies: list, Marker: next, IsTruncated: next != nil}, err
}

func (r *request) putRolePolicy(in *iam.PutRolePolicyInput) (any, error) {
	name := aws.ToString(in.PolicyName)
	ro, err := r.changeRole(in.RoleName, nil)
	if err := cmp.Or(err, r.checkIAMName(name, 128)); err != nil {
		return nil, err
	}
	d, err := r.parsePolicy(in.PolicyDocument, policy.Identity)
	if err != nil {
		return nil, err
	}
	size := d.Size()
	for otherName, other := range ro.inline {
		if otherName != name {
			size += other.Size()
		}
	}
	if size > maxInlineSize {
		return nil, conflict("LimitExceeded", "Maximum policy size of %d bytes exceeded for role %s", maxInlineSize, ro.name)
	}
	ro.inline[name] = d
	return nil, nil
}

func (r *request) useInlinePolicy(roleName, policyName *string) (*role, error) {
	ro, err := r.useRole(roleName)
	if err == nil && ro.inline[aws.ToString(policyName)] == nil {
		return nil, notFound("NoSuchEntity", "The role policy with name %s cannot be found.", aws.ToString(policyName))
	}
	return ro, err
}

func (r *request) getRolePolicy(in *iam.GetRolePolicyInput) (any, error) {
	ro, err := r.useInlinePolicy(in.RoleName, in.PolicyName)
	if err != nil {
		return nil, err
	}
	return &iam.GetRolePolicyOutput{RoleName: &ro.name, PolicyName: in.PolicyName, PolicyDocument: escaped(ro.inline[*in.PolicyName])}, nil
}

func (r *request) deleteRolePolicy(in *iam.DeleteRolePolicyInput) (any, error) {
	ro, err := r.useInlinePolicy(in.RoleName, in.PolicyName)
	if err == nil {
		delete(ro.inline, *in.PolicyName)
	}
	return nil, err
}

func (r *request) listRolePolicies(in *iam.ListRolePoliciesInput) (any, error) {
	ro, err := r.useRole(in.RoleName)
	if err != nil {
		return nil, err
	}
	names, next, err := page(r, sortedKeys(ro.inline), itself, in.Marker, in.MaxItems, iamPages)
	return &iam.ListRolePoliciesOutput{PolicyNames: names, Marker: next, IsTruncated: next != nil}, err
}

var simulatedDecisions = map[policy.Decision]types.PolicyEvaluationDecisionType{
	policy.Allow:        types.PolicyEvaluationDecisionTypeAllowed,
	policy.ImplicitDeny: types.PolicyEvaluationDecisionTypeImplicitDeny,
	policy.ExplicitDeny: types.PolicyEvaluationDecisionTypeExplicitDeny,
}

// simulatePrincipalPolicy knows only the condition keys that the caller supplies, as AWS's simulator does.
func (r *request) simulatePrincipalPolicy(in *iam.SimulatePrincipalPolicyInput) (any, error) {
	if len(in.PolicyInputList)+len(in.PermissionsBoundaryPolicyInputList) > 0 || in.ResourcePolicy != nil {
		return nil, notSimulated("further policies in SimulatePrincipalPolicy")
	}
	arn := aws.ToString(in.PolicySourceArn)
	ro, err := r.useRole(new(arn[strings.LastIndex(arn, "/")+1:]))
	if err != nil {
		return nil, err
	}
	context := policy.Context{}
	for _, entry := range in.ContextEntries {
		context.Set(aws.ToString(entry.ContextKeyName), entry.ContextKeyValues...)
	}
	resources := in.ResourceArns
	if len(resources) == 0 {
		resources = []string{"*"}
	}
	results := map[string]types.EvaluationResult{}
	for _, action := range in.ActionNames {
		for _, resource := range resources {
			request := policy.Request{Action: action, Resource: resource, Context: context}
			decision, _ := r.decide(&principal{role: ro}, request, nil)
			results[fmt.Sprintf("%06d", len(results))] = types.EvaluationResult{
				EvalActionName: &action, EvalResourceName: &resource, EvalDecision: simulatedDecisions[decision],
				MissingContextValues: policy.MissingKeys(request, r.policiesOf(ro)...),
			}
		}
	}
	list, next, err := pageOf(r, results, nil, in.Marker, in.MaxItems, iamPages)
	return &iam.SimulatePrincipalPolicyOutput{EvaluationResults: list, Marker: next, IsTruncated: next != nil}, err
}
