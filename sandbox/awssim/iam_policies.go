package awssim

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

const (
	maxManagedPolicySize = 6144
	maxPolicyVersions    = 5
)

type managedPolicy struct {
	entity
	description    *string
	versions       map[string]*policyVersion
	defaultVersion string
	lastVersion    int
}

type policyVersion struct {
	id       string
	document *document
	created  time.Time
}

func (p *managedPolicy) current() *document { return p.versions[p.defaultVersion].document }

func (p *managedPolicy) addVersion(d *document, now time.Time, asDefault bool) *policyVersion {
	if p.versions == nil {
		p.versions = map[string]*policyVersion{}
	}
	p.lastVersion++
	v := &policyVersion{"v" + strconv.Itoa(p.lastVersion), d, now}
	p.versions[v.id] = v
	if asDefault {
		p.defaultVersion = v.id
	}
	return v
}

func (p *managedPolicy) describeVersion(v *policyVersion) types.PolicyVersion {
	return types.PolicyVersion{VersionId: &v.id, CreateDate: &v.created, IsDefaultVersion: v.id == p.defaultVersion}
}

func (s *Sim) policyUses(p *managedPolicy) (attachments, boundaries int32) {
	for _, ro := range s.roles {
		if ro.attached[p.arn] != nil {
			attachments++
		}
		if ro.boundary == p {
			boundaries++
		}
	}
	return attachments, boundaries
}

// policySummary is a policy as lists show it, without tags or description.
func (s *Sim) policySummary(p *managedPolicy) types.Policy {
	attachments, boundaries := s.policyUses(p)
	return types.Policy{
		Arn: &p.arn, PolicyName: &p.name, PolicyId: &p.id, Path: &p.path, DefaultVersionId: &p.defaultVersion, IsAttachable: true,
		AttachmentCount: &attachments, PermissionsBoundaryUsageCount: &boundaries,
		CreateDate: &p.created, UpdateDate: &p.versions[p.defaultVersion].created,
	}
}

func (s *Sim) policyDetail(p *managedPolicy) *types.Policy {
	detail := s.policySummary(p)
	detail.Description, detail.Tags = p.description, p.iamTagList()
	return &detail
}

func (r *request) findPolicy(arn *string) (*managedPolicy, error) {
	p := r.policies[aws.ToString(arn)]
	if p == nil {
		return nil, r.missing(aws.ToString(arn), "Policy "+aws.ToString(arn))
	}
	if p.seed && !strings.HasPrefix(r.name, "Get") && !strings.HasPrefix(r.name, "List") {
		return nil, fail(http.StatusForbidden, "AccessDenied", "Cannot change policies outside your own account.")
	}
	return p, nil
}

func (r *request) usePolicy(arn *string) (*managedPolicy, error) {
	p, err := r.findPolicy(arn)
	if err != nil {
		return nil, err
	}
	return p, r.authorize(p.target())
}

func (r *request) usePolicyVersion(arn, id *string) (*managedPolicy, *policyVersion, error) {
	p, err := r.usePolicy(arn)
	if err != nil {
		return nil, nil, err
	}
	v := p.versions[aws.ToString(id)]
	if v == nil {
		return nil, nil, notFound("NoSuchEntity", "Policy %s version %s does not exist.", p.arn, aws.ToString(id))
	}
	return p, v, nil
}

func (r *request) parseManagedPolicy(text *string) (*document, error) {
	d, err := r.parsePolicy(text, policy.Identity)
	if err == nil && d.Size() > maxManagedPolicySize {
		return nil, conflict("LimitExceeded", "Cannot exceed quota for PolicySize: %d", maxManagedPolicySize)
	}
	return d, err
}

func (r *request) createPolicy(in *iam.CreatePolicyInput) (any, error) {
	e, err := r.newEntity("policy", in.PolicyName, in.Path, in.Tags, nil)
	if err := cmp.Or(err, r.checkDescription(in.Description)); err != nil {
		return nil, err
	}
	d, err := r.parseManagedPolicy(in.PolicyDocument)
	if err != nil {
		return nil, err
	}
	for _, other := range r.policies {
		if !other.seed && strings.EqualFold(other.name, e.name) {
			return nil, conflict("EntityAlreadyExists", "A policy called %s already exists. Duplicate names are not allowed.", e.name)
		}
	}
	p := &managedPolicy{entity: e, description: in.Description}
	p.addVersion(d, r.now(), true)
	r.policies[p.arn] = p
	return &iam.CreatePolicyOutput{Policy: r.policyDetail(p)}, nil
}

func (r *request) getPolicy(in *iam.GetPolicyInput) (any, error) {
	p, err := r.usePolicy(in.PolicyArn)
	if err != nil {
		return nil, err
	}
	return &iam.GetPolicyOutput{Policy: r.policyDetail(p)}, nil
}

func (r *request) listPolicies(in *iam.ListPoliciesInput) (any, error) {
	policies, next, err := pageOf(r, r.policies, func(p *managedPolicy) bool {
		attachments, boundaries := r.policyUses(p)
		inScope := in.Scope != types.PolicyScopeTypeLocal && p.seed || in.Scope != types.PolicyScopeTypeAws && !p.seed
		return inScope && strings.HasPrefix(p.path, aws.ToString(in.PathPrefix)) && (!in.OnlyAttached || attachments+boundaries > 0)
	}, in.Marker, in.MaxItems, iamPages)
	return &iam.ListPoliciesOutput{Policies: each(policies, r.policySummary), Marker: next, IsTruncated: next != nil}, cmp.Or(r.authorize(anyResource), err)
}

func (r *request) deletePolicy(in *iam.DeletePolicyInput) (any, error) {
	p, err := r.usePolicy(in.PolicyArn)
	if err != nil {
		return nil, err
	}
	if attachments, boundaries := r.policyUses(p); attachments+boundaries > 0 {
		return nil, conflict("DeleteConflict", "Cannot delete a policy attached to entities.")
	}
	if len(p.versions) > 1 {
		return nil, conflict("DeleteConflict", "This policy has more than one version. Delete the other versions first.")
	}
	delete(r.policies, p.arn)
	return nil, nil
}

func (r *request) listEntitiesForPolicy(in *iam.ListEntitiesForPolicyInput) (any, error) {
	p, err := r.usePolicy(in.PolicyArn)
	if err != nil {
		return nil, err
	}
	roles, next, err := pageOf(r, r.roles, func(ro *role) bool {
		return (in.EntityFilter == "" || in.EntityFilter == types.EntityTypeRole) && strings.HasPrefix(ro.path, aws.ToString(in.PathPrefix)) &&
			(ro.attached[p.arn] != nil && in.PolicyUsageFilter != types.PolicyUsageTypePermissionsBoundary ||
				ro.boundary == p && in.PolicyUsageFilter != types.PolicyUsageTypePermissionsPolicy)
	}, in.Marker, in.MaxItems, iamPages)
	list := each(roles, func(ro *role) types.PolicyRole { return types.PolicyRole{RoleName: &ro.name, RoleId: &ro.id} })
	return &iam.ListEntitiesForPolicyOutput{PolicyRoles: list, Marker: next, IsTruncated: next != nil}, err
}

func (r *request) createPolicyVersion(in *iam.CreatePolicyVersionInput) (any, error) {
	p, err := r.usePolicy(in.PolicyArn)
	if err != nil {
		return nil, err
	}
	d, err := r.parseManagedPolicy(in.PolicyDocument)
	if err != nil {
		return nil, err
	}
	if len(p.versions) >= maxPolicyVersions {
		return nil, conflict("LimitExceeded", "A managed policy can have up to %d versions. Delete one before you create another.", maxPolicyVersions)
	}
	return &iam.CreatePolicyVersionOutput{PolicyVersion: new(p.describeVersion(p.addVersion(d, r.now(), in.SetAsDefault)))}, nil
}

func (r *request) getPolicyVersion(in *iam.GetPolicyVersionInput) (any, error) {
	p, v, err := r.usePolicyVersion(in.PolicyArn, in.VersionId)
	if err != nil {
		return nil, err
	}
	version := p.describeVersion(v)
	version.Document = escaped(v.document)
	return &iam.GetPolicyVersionOutput{PolicyVersion: &version}, nil
}

func (r *request) listPolicyVersions(in *iam.ListPolicyVersionsInput) (any, error) {
	p, err := r.usePolicy(in.PolicyArn)
	if err != nil {
		return nil, err
	}
	versions, next, err := pageOf(r, p.versions, nil, in.Marker, in.MaxItems, iamPages)
	return &iam.ListPolicyVersionsOutput{Versions: each(versions, p.describeVersion), Marker: next, IsTruncated: next != nil}, err
}

func (r *request) setDefaultPolicyVersion(in *iam.SetDefaultPolicyVersionInput) (any, error) {
	p, v, err := r.usePolicyVersion(in.PolicyArn, in.VersionId)
	if err == nil {
		p.defaultVersion = v.id
	}
	return nil, err
}

func (r *request) deletePolicyVersion(in *iam.DeletePolicyVersionInput) (any, error) {
	p, v, err := r.usePolicyVersion(in.PolicyArn, in.VersionId)
	if err != nil {
		return nil, err
	}
	if v.id == p.defaultVersion {
		return nil, conflict("DeleteConflict", "Cannot delete the default version of a policy.")
	}
	delete(p.versions, v.id)
	return nil, nil
}

func (r *request) tagPolicy(in *iam.TagPolicyInput) (any, error) {
	return retagEntity(r, r.findPolicy, in.PolicyArn, in.Tags, nil)
}

func (r *request) untagPolicy(in *iam.UntagPolicyInput) (any, error) {
	return retagEntity(r, r.findPolicy, in.PolicyArn, nil, in.TagKeys)
}

func (r *request) listPolicyTags(in *iam.ListPolicyTagsInput) (any, error) {
	return listEntityTags(r, r.usePolicy, in.PolicyArn, in.Marker, in.MaxItems)
}
