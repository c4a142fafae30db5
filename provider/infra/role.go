package infra

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// Role is what the node role and the controller role have in common.
type Role struct {
	Common
	// ExistingARN names a role that is managed elsewhere. It is never changed, and the fields below do not apply.
	ExistingARN string

	Path, Description   string
	MaxSessionSeconds   int32
	PermissionsBoundary string
	// PolicyARNs are attached besides Joiner's own. FormerPolicyARNs were, by an earlier apply.
	PolicyARNs, FormerPolicyARNs []string
	// ExclusivePolicies removes the policies that others attach or embed.
	ExclusivePolicies bool
	// AdditionalTrust is a document whose statements join the trust policy.
	AdditionalTrust string
}

// ARN returns the ARN that the role has, or will have once it is made.
func (r *Role) ARN(account Account) string {
	return cmp.Or(r.ExistingARN, account.iam("role"+r.Path+r.Name))
}

// inlinePolicyName is the name of the one inline policy that Joiner may put in a role.
const inlinePolicyName = "Joiner"

type roleView struct {
	scene
	spec *Role
	name *string
	// live is nil when there is no role of that name, whoever's it is.
	live     *iamtypes.Role
	tags     map[string]string
	attached []string
	// inline names the inline policies, and ownInline is the text of ours.
	inline    []string
	ownInline string
}

// findRole returns nil for a role that does not exist.
func (c *Clients) findRole(ctx context.Context, name string) (*iamtypes.Role, error) {
	out, err := c.IAM.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return out.Role, nil
}

func loadRole(s scene, spec *Role) (v roleView, err error) {
	v = roleView{scene: s, spec: spec, name: &spec.Name}
	if v.supplied() {
		v.name = aws.String(NameInARN(spec.ExistingARN))
	}
	if v.live, err = s.findRole(s.ctx, *v.name); v.live == nil || v.supplied() {
		return v, err
	}
	v.tags = fromIAMTags(v.live.Tags)
	attached, err := collect(s.ctx, iam.NewListAttachedRolePoliciesPaginator(s.IAM, &iam.ListAttachedRolePoliciesInput{RoleName: v.name}),
		func(page *iam.ListAttachedRolePoliciesOutput) []iamtypes.AttachedPolicy { return page.AttachedPolicies })
	if err != nil {
		return v, ignoreNotFound(err)
	}
	for _, policy := range attached {
		v.attached = append(v.attached, aws.ToString(policy.PolicyArn))
	}
	v.inline, err = collect(s.ctx, iam.NewListRolePoliciesPaginator(s.IAM, &iam.ListRolePoliciesInput{RoleName: v.name}),
		func(page *iam.ListRolePoliciesOutput) []string { return page.PolicyNames })
	if slices.Contains(v.inline, inlinePolicyName) {
		var out *iam.GetRolePolicyOutput
		if out, err = s.IAM.GetRolePolicy(s.ctx, &iam.GetRolePolicyInput{RoleName: v.name, PolicyName: aws.String(inlinePolicyName)}); err == nil {
			v.ownInline = fromIAM(out.PolicyDocument)
		}
	}
	return v, ignoreNotFound(err)
}

func (v roleView) supplied() bool { return v.spec.ExistingARN != "" }

func (v roleView) what() string { return "the role " + *v.name }

// ours reports whether the role exists and is this resource's to change.
func (v roleView) ours() bool {
	return v.live != nil && !v.supplied() && v.own.holds(aws.ToString(v.live.RoleId), v.tags)
}

func (v roleView) deletable() bool { return v.ours() && !v.own.claimedByAnother(v.tags) }

func (v roleView) arn() string {
	if v.ours() {
		return aws.ToString(v.live.Arn)
	}
	return v.spec.ARN(v.account)
}

func (v roleView) status() Status {
	status := Status{ARN: v.arn(), Exists: v.ours()}
	if v.ours() || (v.supplied() && v.live != nil) {
		status.UniqueID = aws.ToString(v.live.RoleId)
	}
	// A supplied role may bear Joiner's tags from an earlier installation, and is no more ours for that.
	if !v.supplied() {
		v.note(&status, v.tags)
	}
	return status
}

// obstacle returns the reason why the role can be neither made nor used.
func (v roleView) obstacle() error {
	switch {
	case v.supplied() && v.live == nil:
		return fmt.Errorf("the role %s does not exist in account %s; check existing_role_arn", v.spec.ExistingARN, v.account.ID)
	case v.supplied() && aws.ToString(v.live.Arn) != v.spec.ExistingARN:
		return fmt.Errorf("existing_role_arn is %s, but the role of that name in this account is %s; use that ARN", v.spec.ExistingARN, aws.ToString(v.live.Arn))
	case v.supplied() || v.live == nil:
		return nil
	case !v.ours():
		return v.own.foreign(v.what(), v.tags, fmt.Sprintf("choose another name, use it as it is with existing_role_arn = %q, or import it with the id %q",
			aws.ToString(v.live.Arn), v.spec.Cluster+"/"+v.spec.Name))
	case aws.ToString(v.live.Path) != v.spec.Path:
		return predecessor{fmt.Errorf("%s exists under the path %s, which IAM cannot change; keep that path or choose another name", v.what(), aws.ToString(v.live.Path))}
	}
	return nil
}

// settingSteps make the role, or put its own settings right.
func (v roleView) settingSteps(ourTrust statement) ([]step, error) {
	statements, err := withAdditional([]statement{ourTrust}, v.spec.AdditionalTrust)
	if err != nil {
		return nil, err
	}
	trust, spec := document(statements), v.spec
	if v.live == nil {
		return []step{{v.what() + " is missing", func() error {
			return failed(v.IAM.CreateRole(v.ctx, &iam.CreateRoleInput{
				RoleName: v.name, Path: &spec.Path, Description: optional(spec.Description), MaxSessionDuration: &spec.MaxSessionSeconds,
				PermissionsBoundary: optional(spec.PermissionsBoundary), AssumeRolePolicyDocument: &trust, Tags: toIAMTags(v.own.wanted()),
			}))
		}}}, nil
	}
	steps := v.own.tagSteps(v.what(), v.tags,
		func(tags map[string]string) error {
			return failed(v.IAM.TagRole(v.ctx, &iam.TagRoleInput{RoleName: v.name, Tags: toIAMTags(tags)}))
		},
		func(keys []string) error {
			return failed(v.IAM.UntagRole(v.ctx, &iam.UntagRoleInput{RoleName: v.name, TagKeys: keys}))
		})
	if !samePolicy(fromIAM(v.live.AssumeRolePolicyDocument), trust) {
		steps = append(steps, step{v.what() + " has a different trust policy", func() error {
			return failed(v.IAM.UpdateAssumeRolePolicy(v.ctx, &iam.UpdateAssumeRolePolicyInput{RoleName: v.name, PolicyDocument: &trust}))
		}})
	}
	if aws.ToString(v.live.Description) != spec.Description || aws.ToInt32(v.live.MaxSessionDuration) != spec.MaxSessionSeconds {
		steps = append(steps, step{v.what() + " has a different description or session duration", func() error {
			return failed(v.IAM.UpdateRole(v.ctx, &iam.UpdateRoleInput{RoleName: v.name, Description: &spec.Description, MaxSessionDuration: &spec.MaxSessionSeconds}))
		}})
	}
	if v.boundary() != spec.PermissionsBoundary {
		steps = append(steps, step{v.what() + " has a different permissions boundary", func() error {
			if spec.PermissionsBoundary == "" {
				return failed(v.IAM.DeleteRolePermissionsBoundary(v.ctx, &iam.DeleteRolePermissionsBoundaryInput{RoleName: v.name}))
			}
			return failed(v.IAM.PutRolePermissionsBoundary(v.ctx, &iam.PutRolePermissionsBoundaryInput{RoleName: v.name, PermissionsBoundary: &spec.PermissionsBoundary}))
		}})
	}
	return steps, nil
}

func (v roleView) boundary() string {
	if v.live.PermissionsBoundary == nil {
		return ""
	}
	return aws.ToString(v.live.PermissionsBoundary.PermissionsBoundaryArn)
}

// checkPolicies fails for a user's policy that does not exist. Attaching it would only say
// NoSuchEntity, which is also what a role that is still propagating says.
func (v roleView) checkPolicies() error {
	arns := slices.DeleteFunc(slices.Clone(v.spec.PolicyARNs), func(arn string) bool { return slices.Contains(v.attached, arn) })
	if boundary := v.spec.PermissionsBoundary; boundary != "" && (v.live == nil || v.boundary() != boundary) {
		arns = append(arns, boundary)
	}
	for _, arn := range arns {
		if _, err := v.IAM.GetPolicy(v.ctx, &iam.GetPolicyInput{PolicyArn: &arn}); notFound(err) {
			return fmt.Errorf("the policy %s does not exist; check additional_policy_arns and permissions_boundary_arn", arn)
		}
	}
	return nil
}

// grantSteps give the role Joiner's managed policies, its inline policy if there is one, and the user's.
func (v roleView) grantSteps(managed []string, inline string) []step {
	var steps []step
	for _, arn := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(managed, v.spec.PolicyARNs)))) {
		if !slices.Contains(v.attached, arn) {
			steps = append(steps, step{fmt.Sprintf("%s lacks the policy %s", v.what(), arn), func() error {
				return failed(v.IAM.AttachRolePolicy(v.ctx, &iam.AttachRolePolicyInput{RoleName: v.name, PolicyArn: &arn}))
			}})
		}
	}
	if inline != "" && !samePolicy(v.ownInline, inline) {
		steps = append(steps, step{fmt.Sprintf("the inline policy %s of %s is missing or different", inlinePolicyName, v.what()), func() error {
			return failed(v.IAM.PutRolePolicy(v.ctx, &iam.PutRolePolicyInput{RoleName: v.name, PolicyName: aws.String(inlinePolicyName), PolicyDocument: &inline}))
		}})
	}
	return steps
}

// revokeSteps take away what Joiner once granted and grantSteps no longer does. Callers hold them
// back until IAM shows every grant, so that the role is never short of a permission in between.
func (v roleView) revokeSteps(managed, retired []string, inline string) []step {
	var steps []step
	for _, arn := range v.attached {
		wanted := slices.Contains(managed, arn) || slices.Contains(v.spec.PolicyARNs, arn)
		if !wanted && (v.spec.ExclusivePolicies || slices.Contains(retired, arn) || slices.Contains(v.spec.FormerPolicyARNs, arn)) {
			steps = append(steps, v.detach(arn))
		}
	}
	for _, name := range v.inline {
		if (name == inlinePolicyName && inline == "") || (name != inlinePolicyName && v.spec.ExclusivePolicies) {
			steps = append(steps, v.deleteInline(name))
		}
	}
	return steps
}

func (v roleView) detach(arn string) step {
	return step{fmt.Sprintf("%s has the policy %s attached", v.what(), arn), func() error {
		return ignoreNotFound(failed(v.IAM.DetachRolePolicy(v.ctx, &iam.DetachRolePolicyInput{RoleName: v.name, PolicyArn: &arn})))
	}}
}

func (v roleView) deleteInline(name string) step {
	return step{fmt.Sprintf("%s has the inline policy %s", v.what(), name), func() error {
		return ignoreNotFound(failed(v.IAM.DeleteRolePolicy(v.ctx, &iam.DeleteRolePolicyInput{RoleName: v.name, PolicyName: &name})))
	}}
}

// profilesHolding lists the instance profiles that hold the role, with their tags.
func (v roleView) profilesHolding() ([]*iamtypes.InstanceProfile, error) {
	listed, err := collect(v.ctx, iam.NewListInstanceProfilesForRolePaginator(v.IAM, &iam.ListInstanceProfilesForRoleInput{RoleName: v.name}),
		func(page *iam.ListInstanceProfilesForRoleOutput) []iamtypes.InstanceProfile {
			return page.InstanceProfiles
		})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	var profiles []*iamtypes.InstanceProfile
	for _, entry := range listed {
		profile, err := v.findProfile(v.ctx, aws.ToString(entry.InstanceProfileName))
		if err != nil {
			return nil, err
		}
		if profile != nil {
			profiles = append(profiles, profile)
		}
	}
	return profiles, nil
}

// removalSteps delete the role, which IAM allows only once it is bare. Others' policies are detached, never deleted.
func (v roleView) removalSteps() []step {
	if !v.deletable() {
		return nil
	}
	var steps []step
	for _, arn := range v.attached {
		steps = append(steps, v.detach(arn))
	}
	for _, name := range v.inline {
		steps = append(steps, v.deleteInline(name))
	}
	return append(steps, step{v.what() + " still exists", func() error {
		return ignoreNotFound(failed(v.IAM.DeleteRole(v.ctx, &iam.DeleteRoleInput{RoleName: v.name})))
	}})
}

// observeRole copies the live settings. joiners are the attached policies that are not the user's.
func (v roleView) observeRole(importing bool, joiners []string) {
	if importing && v.live != nil && !v.supplied() {
		v.spec.UniqueID = aws.ToString(v.live.RoleId)
	}
	if !v.ours() {
		return
	}
	spec := v.spec
	spec.Path, spec.Description = aws.ToString(v.live.Path), aws.ToString(v.live.Description)
	spec.MaxSessionSeconds, spec.PermissionsBoundary = aws.ToInt32(v.live.MaxSessionDuration), v.boundary()
	spec.Tags = v.own.observed(v.tags, importing)
	spec.PolicyARNs = slices.DeleteFunc(slices.Clone(v.attached), func(arn string) bool {
		return (importing && slices.Contains(joiners, arn)) || (!importing && !slices.Contains(spec.PolicyARNs, arn))
	})
	if ours, additional := splitPolicies(fromIAM(v.live.AssumeRolePolicyDocument)); importing && len(ours) > 0 {
		spec.AdditionalTrust = additional
	}
}
