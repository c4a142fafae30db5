package awssim

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"joiner.dev/joiner/sandbox/awssim/internal/policy"
)

var iamOperations = []operation{
	op((*request).createRole), op((*request).getRole), op((*request).listRoles), op((*request).updateRole),
	op((*request).updateRoleDescription), op((*request).updateAssumeRolePolicy), op((*request).deleteRole),
	op((*request).tagRole), op((*request).untagRole), op((*request).listRoleTags), op((*request).createServiceLinkedRole),

	op((*request).putRolePermissionsBoundary), op((*request).deleteRolePermissionsBoundary),
	op((*request).attachRolePolicy), op((*request).detachRolePolicy), op((*request).listAttachedRolePolicies),
	op((*request).putRolePolicy), op((*request).getRolePolicy), op((*request).deleteRolePolicy), op((*request).listRolePolicies),
	op((*request).simulatePrincipalPolicy),

	op((*request).createPolicy), op((*request).getPolicy), op((*request).listPolicies), op((*request).deletePolicy),
	op((*request).tagPolicy), op((*request).untagPolicy), op((*request).listPolicyTags), op((*request).listEntitiesForPolicy),
	op((*request).createPolicyVersion), op((*request).getPolicyVersion), op((*request).listPolicyVersions),
	op((*request).setDefaultPolicyVersion), op((*request).deletePolicyVersion),

	op((*request).createInstanceProfile), op((*request).getInstanceProfile), op((*request).deleteInstanceProfile),
	op((*request).listInstanceProfiles), op((*request).listInstanceProfilesForRole),
	op((*request).addRoleToInstanceProfile), op((*request).removeRoleFromInstanceProfile),
	op((*request).tagInstanceProfile), op((*request).untagInstanceProfile), op((*request).listInstanceProfileTags),

	op((*request).createOIDCProvider), op((*request).getOIDCProvider), op((*request).listOIDCProviders), op((*request).deleteOIDCProvider),
}

// iamState keys roles and profiles by lower-case name, and policies and providers by ARN.
type iamState struct {
	roles         map[string]*role
	policies      map[string]*managedPolicy
	profiles      map[string]*instanceProfile
	oidcProviders map[string]*oidcProvider
}

// entity is what roles, policies and instance profiles have in common.
type entity struct {
	tagged
	name, path, id string
	created        time.Time
	seed           bool
}

var (
	iamPages       = pageSizes{1, 100, 1000}
	iamNamePattern = regexp.MustCompile(`^[\w+=,.@-]+$`)
	iamPathPattern = regexp.MustCompile(`^/([\x21-\x7E]{1,510}/)?$`)
	iamTextPattern = regexp.MustCompile(`^[\t\n\r\x20-\x7E\x{A1}-\x{FF}]*$`)
)

// awsPolicies are AWS-managed policies by path and name, reduced to their main actions.
var awsPolicies = map[string][]string{
	"AdministratorAccess":                    {"*"},
	"ReadOnlyAccess":                         {"ec2:Describe*", "eks:Describe*", "eks:List*", "iam:Get*", "iam:List*", "iam:Simulate*", "sqs:Get*", "sqs:List*", "events:Describe*", "events:List*", "ssm:Get*"},
	"AmazonEC2ReadOnlyAccess":                {"ec2:Describe*"},
	"AmazonS3ReadOnlyAccess":                 {"s3:Get*", "s3:List*"},
	"AmazonEKSClusterPolicy":                 {"ec2:Describe*", "elasticloadbalancing:*"},
	"AmazonEKSVPCResourceController":         {"ec2:*NetworkInterface*"},
	"AmazonEKSFargatePodExecutionRolePolicy": {"ecr:GetAuthorizationToken", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"},
	"AmazonEKSWorkerNodePolicy":              {"ec2:DescribeInstances", "ec2:DescribeInstanceTypes", "ec2:DescribeSecurityGroups", "ec2:DescribeSubnets", "ec2:DescribeVpcs", "eks:DescribeCluster", podIdentityAction},
	"AmazonEKSWorkerNodeMinimalPolicy":       {podIdentityAction},
	"AmazonEKS_CNI_Policy":                   {"ec2:*NetworkInterface*", "ec2:*PrivateIpAddresses", "ec2:DescribeInstances", "ec2:DescribeSubnets"},
	"AmazonEC2ContainerRegistryPullOnly":     {"ecr:GetAuthorizationToken", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"},
	"AmazonEC2ContainerRegistryReadOnly":     {"ecr:Get*", "ecr:BatchGetImage", "ecr:Describe*", "ecr:List*"},
	"AmazonSSMManagedInstanceCore":           {"ssm:GetParameter", "ssm:GetParameters", "ssm:UpdateInstanceInformation", "ssmmessages:*", "ec2messages:*"},
	"CloudWatchAgentServerPolicy":            {"cloudwatch:PutMetricData", "logs:PutLogEvents"},
	"service-role/AmazonEBSCSIDriverPolicy":  {"ec2:AttachVolume", "ec2:DetachVolume", "ec2:DescribeVolumes"},
}

func (s *Sim) initIAM() error {
	s.iamState = iamState{map[string]*role{}, map[string]*managedPolicy{}, map[string]*instanceProfile{}, map[string]*oidcProvider{}}
	for _, name := range sortedKeys(awsPolicies) {
		d, err := policy.Parse(allowing(map[string]any{"Action": awsPolicies[name], "Resource": "*"}), policy.Identity)
		if err != nil {
			return err
		}
		split := strings.LastIndex(name, "/") + 1
		p := &managedPolicy{entity: entity{name: name[split:], path: "/" + name[:split], id: s.newUniqueID("ANPA"), created: s.now(), seed: true}}
		p.arn = "arn:" + s.partition + ":iam::aws:policy/" + name
		p.addVersion(d, s.now(), true)
		s.policies[p.arn] = p
	}
	return nil
}

// allowing writes a policy of one Allow statement.
func allowing(statement map[string]any) string {
	statement["Effect"] = "Allow"
	return toJSON(map[string]any{"Version": "2012-10-17", "Statement": []any{statement}})
}

func (s *Sim) listIAM(add func(resourceType, id string)) {
	for _, role := range s.roles {
		if role.serviceLinked {
			add("iam:service-linked-role", role.name)
		} else {
			add("iam:role", role.name)
		}
	}
	for _, p := range s.policies {
		if !p.seed {
			add("iam:policy", p.name)
		}
	}
	for _, profile := range s.profiles {
		add("iam:instance-profile", profile.name)
	}
	for _, provider := range s.oidcProviders {
		if !provider.seed {
			add("iam:oidc-provider", provider.host)
		}
	}
}

var entityKinds = map[string]struct {
	idPrefix, tagAction string
	longestName         int
}{
	"role":             {"AROA", "iam:TagRole", 64},
	"policy":           {"ANPA", "iam:TagPolicy", 128},
	"instance-profile": {"AIPA", "iam:TagInstanceProfile", 128},
}

// newEntity validates and authorizes the common part of a create call.
func (r *request) newEntity(kind string, name, path *string, tags []types.Tag, keys map[string]string) (entity, error) {
	limits := entityKinds[kind]
	e := entity{name: aws.ToString(name), path: valueOr(path, "/"), id: r.newUniqueID(limits.idPrefix), created: r.now()}
	e.arn = r.arn("iam", kind+e.path+e.name)
	if err := r.checkIAMName(e.name, limits.longestName); err != nil {
		return e, err
	}
	if !iamPathPattern.MatchString(e.path) {
		return e, r.invalid("The path %q must begin and end with /, and have at most 512 printable ASCII characters.", e.path)
	}
	requested, err := iamTags(tags)
	if err != nil {
		return e, err
	}
	if err := r.authorizeCreate(target{arn: e.arn, requestTags: requested, resourceTags: requested, keys: keys}, limits.tagAction); err != nil {
		return e, err
	}
	e.tags, err = r.withTags(nil, requested)
	return e, err
}

func (r *request) checkIAMName(name string, longest int) error {
	if !iamNamePattern.MatchString(name) || len(name) > longest {
		return r.invalid("The name %q must have 1 to %d characters, all alphanumeric or of +=,.@_-", name, longest)
	}
	return nil
}

func (r *request) checkDescription(description *string) error {
	if text := aws.ToString(description); len([]rune(text)) > 1000 || !iamTextPattern.MatchString(text) {
		return r.invalid("The description must have at most 1000 characters of Latin-1.")
	}
	return nil
}

func (r *request) parsePolicy(text *string, kind policy.Kind) (*document, error) {
	if !iamTextPattern.MatchString(aws.ToString(text)) {
		return nil, r.invalid("The policy document must contain only characters of Latin-1.")
	}
	d, err := policy.Parse(aws.ToString(text), kind)
	if err != nil {
		return nil, badRequest("MalformedPolicyDocument", "%v", err)
	}
	return d, nil
}

// escaped is how IAM returns documents: encoded as in RFC 3986.
func escaped(d *document) *string {
	return new(strings.ReplaceAll(url.QueryEscape(d.Text), "+", "%20"))
}

func iamTags(list []types.Tag) (map[string]string, error) {
	tags, seen := map[string]string{}, map[string]bool{}
	for _, tag := range list {
		key := aws.ToString(tag.Key)
		if seen[strings.ToLower(key)] {
			return nil, badRequest("InvalidInput", "Duplicate tag keys found. Please note that Tag keys are case insensitive.")
		}
		tags[key], seen[strings.ToLower(key)] = aws.ToString(tag.Value), true
	}
	return tags, nil
}

func (t *tagged) iamTagList() []types.Tag {
	if len(t.tags) == 0 {
		return nil
	}
	return each(sortedKeys(t.tags), func(key string) types.Tag { return types.Tag{Key: &key, Value: new(t.tags[key])} })
}

type iamEntity interface{ common() *entity }

func (e *entity) common() *entity { return e }

func retagEntity[E iamEntity](r *request, find func(*string) (E, error), name *string, added []types.Tag, removed []string) (any, error) {
	e, findErr := find(name)
	tags, tagErr := iamTags(added)
	if err := cmp.Or(findErr, tagErr); err != nil {
		return nil, err
	}
	return nil, r.retag(&e.common().tagged, tags, removed)
}

// tagPage has the members of the outputs of all of IAM's tag listings.
type tagPage struct {
	Tags        []types.Tag
	IsTruncated bool
	Marker      *string
}

func listEntityTags[E iamEntity](r *request, use func(*string) (E, error), name, marker *string, size *int32) (any, error) {
	e, err := use(name)
	if err != nil {
		return nil, err
	}
	tags, next, err := page(r, e.common().iamTagList(), func(tag types.Tag) string { return *tag.Key }, marker, size, iamPages)
	return &tagPage{append([]types.Tag{}, tags...), next != nil, next}, err
}

// missing reports an absent entity, but only to a caller who could have used it.
func (r *request) missing(arn, what string) error {
	return cmp.Or(r.authorize(target{arn: arn}), notFound("NoSuchEntity", "%s cannot be found.", what))
}
