package awssim

import (
	"cmp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

const (
	maxTrustPolicySize = 2048
	spotService        = "spot.amazonaws.com"
)

// serviceLinkedRoles names the role of each service that has one.
var serviceLinkedRoles = map[string]string{
	spotService:                   "AWSServiceRoleForEC2Spot",
	"ec2fleet.amazonaws.com":      "AWSServiceRoleForEC2Fleet",
	"autoscaling.amazonaws.com":   "AWSServiceRoleForAutoScaling",
	"eks.amazonaws.com":           "AWSServiceRoleForAmazonEKS",
	"eks-nodegroup.amazonaws.com": "AWSServiceRoleForAmazonEKSNodegroup",
}

type role struct {
	entity
	description       *string
	trust             *document
	maxSessionSeconds int32
	boundary          *managedPolicy
	attached          map[string]*managedPolicy
	inline            map[string]*document
	serviceLinked     bool
	// known is when other services learn of the role.
	known time.Time
}

// summary is a role as lists show it, without tags or boundary.
func (ro *role) summary() types.Role {
	return types.Role{
		Arn: &ro.arn, RoleName: &ro.name, RoleId: &ro.id, Path: &ro.path, CreateDate: &ro.created,
		AssumeRolePolicyDocument: escaped(ro.trust), Description: ro.description, MaxSessionDuration: &ro.maxSessionSeconds,
	}
}

func (ro *role) detail() *types.Role {
	detail := ro.summary()
	detail.Tags = ro.iamTagList()
	if ro.boundary != nil {
		detail.PermissionsBoundary = &types.AttachedPermissionsBoundary{
			PermissionsBoundaryArn: &ro.boundary.arn, PermissionsBoundaryType: "Policy",
		}
	}
	return &detail
}

func (s *Sim) roleExists(ro *role) bool { return s.roles[strings.ToLower(ro.name)] == ro }

// roleByARN finds a role as services other than IAM do: a new one is not there yet.
func (s *Sim) roleByARN(arn string) *role {
	ro := s.roles[strings.ToLower(arn[strings.LastIndex(arn, "/")+1:])]
	if ro == nil || ro.arn != arn || s.now().Before(ro.known) {
		return nil
	}
	return ro
}

// trusts tells whether a service may assume the role.
func (s *Sim) trusts(ro *role, service string) bool {
	return policy.Evaluate(s.serviceRequest(service, "", "sts:AssumeRole", ro.arn), ro.trust) == policy.Allow
}

func (r *request) findRole(name *string) (*role, error) {
	ro := r.roles[strings.ToLower(aws.ToString(name))]
	if ro == nil {
		return nil, cmp.Or(r.checkIAMName(aws.ToString(name), 64),
			r.missing(r.arn("iam", "role/"+aws.ToString(name)), "The role with name "+aws.ToString(name)))
	}
	return ro, nil
}

// useRole finds a role and authorizes the call on it.
func (r *request) useRole(name *string) (*role, error) {
	ro, err := r.findRole(name)
	if err != nil {
		return nil, err
	}
	return ro, r.authorize(ro.target())
}

// changeRole is useRole for calls that a service-linked role refuses. Keys are further condition keys.
func (r *request) changeRole(name *string, keys map[string]string) (*role, error) {
	ro, err := r.findRole(name)
	if err != nil {
		return nil, err
	}
	t := ro.target()
	if ro.boundary != nil {
		t.keys = map[string]string{"iam:PermissionsBoundary": ro.boundary.arn}
	}
	t.keys = merged(t.keys, keys)
	if err := r.authorize(t); err != nil {
		return nil, err
	}
	if ro.serviceLinked {
		return nil, badRequest("UnmodifiableEntity", "Cannot perform the operation on the protected role '%s' - this role is only modifiable by AWS", ro.name)
	}
	return ro, nil
}

func (r *request) parseTrust(text *string) (*document, error) {
	trust, err := r.parsePolicy(text, policy.Trust)
	if err != nil {
		return nil, err
	}
	if trust.Size() > maxTrustPolicySize {
		return nil, conflict("LimitExceeded", "Cannot exceed quota for ACLSizePerRole: %d", maxTrustPolicySize)
	}
	for _, name := range trust.Principals("AWS") {
		if strings.HasPrefix(name, r.arn("iam", "role/")) && r.roleByARN(name) == nil {
			return nil, badRequest("MalformedPolicyDocument", `Invalid principal in policy: "AWS":%q`, name)
		}
	}
	return trust, nil
}

func (r *request) checkRoleSettings(description *string, maxSessionSeconds *int32) error {
	if duration := valueOr(maxSessionSeconds, 3600); duration < 3600 || duration > 43200 {
		return r.invalid("The maximum session duration %d is not between 3600 and 43200.", duration)
	}
	return r.checkDescription(description)
}

func (r *request) createRole(in *iam.CreateRoleInput) (any, error) {
	keys := map[string]string{}
	if in.PermissionsBoundary != nil {
		keys["iam:PermissionsBoundary"] = *in.PermissionsBoundary
	}
	e, err := r.newEntity("role", in.RoleName, in.Path, in.Tags, keys)
	if err := cmp.Or(err, r.checkRoleSettings(in.Description, in.MaxSessionDuration)); err != nil {
		return nil, err
	}
	trust, err := r.parseTrust(in.AssumeRolePolicyDocument)
	if err != nil {
		return nil, err
	}
	if r.roles[strings.ToLower(e.name)] != nil {
		return nil, conflict("EntityAlreadyExists", "Role with name %s already exists.", e.name)
	}
	var boundary *managedPolicy
	if in.PermissionsBoundary != nil {
		if boundary, err = r.attachable(*in.PermissionsBoundary); err != nil {
			return nil, err
		}
	}
	ro := r.addRole(e, trust)
	ro.description, ro.boundary, ro.maxSessionSeconds = in.Description, boundary, valueOr(in.MaxSessionDuration, 3600)
	return &iam.CreateRoleOutput{Role: ro.detail()}, nil
}

func (s *Sim) addRole(e entity, trust *document) *role {
	ro := &role{
		entity: e, trust: trust, maxSessionSeconds: 3600, known: s.now().Add(seconds(s.delays.RoleSeconds)),
		attached: map[string]*managedPolicy{}, inline: map[string]*document{},
	}
	s.roles[strings.ToLower(e.name)] = ro
	return ro
}

func (r *request) createServiceLinkedRole(in *iam.CreateServiceLinkedRoleInput) (any, error) {
	if in.CustomSuffix != nil {
		return nil, notSimulated("CustomSuffix")
	}
	ro, err := r.addServiceLinkedRole(aws.ToString(in.AWSServiceName))
	if err != nil {
		return nil, err
	}
	ro.description = in.Description
	return &iam.CreateServiceLinkedRoleOutput{Role: ro.detail()}, nil
}

func (r *request) addServiceLinkedRole(service string) (*role, error) {
	e := entity{name: serviceLinkedRoles[service], path: "/aws-service-role/" + service + "/", id: r.newUniqueID("AROA"), created: r.now()}
	e.arn = r.arn("iam", "role"+e.path+e.name)
	if err := r.authorizeAction("iam:CreateServiceLinkedRole", target{arn: e.arn, keys: map[string]string{"iam:AWSServiceName": service}}); err != nil {
		return nil, err
	}
	if e.name == "" {
		return nil, badRequest("InvalidInput", "Cannot find a service-linked role template for %s.", service)
	}
	if r.roles[strings.ToLower(e.name)] != nil {
		return nil, badRequest("InvalidInput", "Service role name %s has been taken in this account, please try a different suffix.", e.name)
	}
	trust, err := policy.Parse(allowing(map[string]any{"Action": "sts:AssumeRole", "Principal": map[string]string{"Service": service}}), policy.Trust)
	if err != nil {
		return nil, err
	}
	ro := r.addRole(e, trust)
	ro.serviceLinked = true
	return ro, nil
}

func (r *request) getRole(in *iam.GetRoleInput) (any, error) {
	ro, err := r.useRole(in.RoleName)
	if err != nil {
		return nil, err
	}
	return &iam.GetRoleOutput{Role: ro.detail()}, nil
}

func (r *request) listRoles(in *iam.ListRolesInput) (any, error) {
	under := func(ro *role) bool { return strings.HasPrefix(ro.path, aws.ToString(in.PathPrefix)) }
	roles, next, err := pageOf(r, r.roles, under, in.Marker, in.MaxItems, iamPages)
	return &iam.ListRolesOutput{Roles: each(roles, (*role).summary), Marker: next, IsTruncated: next != nil}, cmp.Or(r.authorize(anyResource), err)
}

func (r *request) updateRole(in *iam.UpdateRoleInput) (any, error) {
	ro, err := r.changeRole(in.RoleName, nil)
	if err := cmp.Or(err, r.checkRoleSettings(in.Description, in.MaxSessionDuration)); err != nil {
		return nil, err
	}
	ro.description = cmp.Or(in.Description, ro.description)
	ro.maxSessionSeconds = valueOr(in.MaxSessionDuration, ro.maxSessionSeconds)
	return nil, nil
}

func (r *request) updateRoleDescription(in *iam.UpdateRoleDescriptionInput) (any, error) {
	ro, err := r.useRole(in.RoleName)
	if err := cmp.Or(err, r.checkDescription(in.Description)); err != nil {
		return nil, err
	}
	ro.description = in.Description
	return &iam.UpdateRoleDescriptionOutput{Role: ro.detail()}, nil
}

func (r *request) updateAssumeRolePolicy(in *iam.UpdateAssumeRolePolicyInput) (any, error) {
	ro, err := r.changeRole(in.RoleName, nil)
	if err != nil {
		return nil, err
	}
	trust, err := r.parseTrust(in.PolicyDocument)
	if err == nil {
		ro.trust = trust
	}
	return nil, err
}

func (r *request) deleteRole(in *iam.DeleteRoleInput) (any, error) {
	ro, err := r.changeRole(in.RoleName, nil)
	if err != nil {
		return nil, err
	}
	for _, profile := range r.profiles {
		if profile.role == ro {
			return nil, conflict("DeleteConflict", "Cannot delete entity, must remove roles from instance profile first.")
		}
	}
	if len(ro.attached) > 0 {
		return nil, conflict("DeleteConflict", "Cannot delete entity, must detach all policies first.")
	}
	if len(ro.inline) > 0 {
		return nil, conflict("DeleteConflict", "Cannot delete entity, must delete policies first.")
	}
	delete(r.roles, strings.ToLower(ro.name))
	return nil, nil
}

func (r *request) tagRole(in *iam.TagRoleInput) (any, error) {
	return retagEntity(r, r.findRole, in.RoleName, in.Tags, nil)
}

func (r *request) untagRole(in *iam.UntagRoleInput) (any, error) {
	return retagEntity(r, r.findRole, in.RoleName, nil, in.TagKeys)
}

func (r *request) listRoleTags(in *iam.ListRoleTagsInput) (any, error) {
	return listEntityTags(r, r.useRole, in.RoleName, in.Marker, in.MaxItems)
}
