package awssim

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/google/uuid"
)

const (
	standardEntry      = "STANDARD"
	clusterAdminPolicy = "AmazonEKSClusterAdminPolicy"
	instanceUsername   = "system:node:{{EC2PrivateDNSName}}"
)

// nodeEntries is who the holder of each type of access entry, other than STANDARD, is.
var nodeEntries = map[string]KubernetesUser{
	"EC2_LINUX":     {Username: instanceUsername, Groups: []string{"system:nodes"}},
	"EC2_WINDOWS":   {Username: instanceUsername, Groups: []string{"system:nodes", "eks:kube-proxy-windows"}},
	"EC2":           {Username: "system:node:{{SessionName}}", Groups: []string{"system:nodes"}},
	"HYBRID_LINUX":  {Username: "system:node:{{SessionName}}", Groups: []string{"system:nodes"}},
	"FARGATE_LINUX": {Username: "system:node:{{SessionName}}", Groups: []string{"system:nodes", "system:node-proxier"}},
}

type accessEntry struct {
	tagged
	KubernetesUser
	kind, clusterName string
	// role is nil for a user. An entry does not pass to a new role of the same name.
	role     *role
	created  time.Time
	policies map[string]types.AssociatedAccessPolicy
	seed     bool
}

func (e *accessEntry) describe() *types.AccessEntry {
	return &types.AccessEntry{
		AccessEntryArn: &e.arn, ClusterName: &e.clusterName, PrincipalArn: &e.PrincipalARN, Type: &e.kind, Tags: e.tags,
		Username: &e.Username, KubernetesGroups: append([]string{}, e.Groups...), CreatedAt: &e.created, ModifiedAt: &e.created,
	}
}

func (s *Sim) addEntry(c *cluster, principalARN string, ro *role, kind string) *accessEntry {
	e := &accessEntry{
		KubernetesUser: nodeEntries[kind], kind: kind, clusterName: c.Name, role: ro, created: s.now(),
		policies: map[string]types.AssociatedAccessPolicy{},
	}
	e.PrincipalARN = principalARN
	principalType, name := "user", principalARN[strings.LastIndex(principalARN, "/")+1:]
	if ro != nil {
		principalType, e.Username = "role", cmp.Or(e.Username, s.arn("sts", "assumed-role/"+name+"/{{SessionName}}"))
	}
	e.Username = cmp.Or(e.Username, principalARN)
	e.tagged = tagged{s.arn("eks", strings.Join([]string{"access-entry", c.Name, principalType, s.account, name, uuid.NewString()}, "/")), map[string]string{}}
	c.entries[principalARN] = e
	return e
}

func (s *Sim) accessPolicyARN(name string) string {
	return "arn:" + s.partition + ":eks::aws:cluster-access-policy/" + name
}

func (s *Sim) addCreatorEntry(c *cluster, creator *principal) {
	e, arn := s.addEntry(c, creator.identityARN(), creator.role, standardEntry), s.accessPolicyARN(clusterAdminPolicy)
	e.seed = true
	e.policies[arn] = types.AssociatedAccessPolicy{PolicyArn: &arn, AccessScope: &types.AccessScope{Type: types.AccessScopeTypeCluster}, AssociatedAt: &e.created}
}

// AuthenticateToken does what EKS does with a bearer token: it checks the presigned GetCallerIdentity URL in it,
// which it never dials, and maps the signer through the cluster's access entries.
func (s *Sim) AuthenticateToken(clusterName, bearer string) (KubernetesUser, error) {
	encoded, ok := strings.CutPrefix(bearer, "k8s-aws-v1.")
	text, decodeErr := base64.RawURLEncoding.DecodeString(encoded)
	presigned, parseErr := url.Parse(string(text))
	if !ok || decodeErr != nil || parseErr != nil || presigned.Query().Get("Action") != "GetCallerIdentity" {
		return KubernetesUser{}, errors.New("the token is not k8s-aws-v1. followed by a presigned GetCallerIdentity URL")
	}
	if presigned.Scheme != "https" || !s.isSTSHost(presigned.Host) {
		return KubernetesUser{}, fmt.Errorf("the token is presigned for %s://%s, which is not an endpoint of STS", presigned.Scheme, presigned.Host)
	}
	signed := parseSignature(&http.Request{
		Method: http.MethodGet, URL: presigned, Host: presigned.Host, Header: http.Header{"X-K8s-Aws-Id": {clusterName}},
	}, nil)
	if signed.service != "sts" || !slices.Contains(signed.headers, "x-k8s-aws-id") {
		return KubernetesUser{}, errors.New("the token is not signed for STS with the header x-k8s-aws-id")
	}
	defer s.lock()()
	r := &request{Sim: s, service: services["sts"]}
	if err := r.authenticate(signed); err != nil {
		return KubernetesUser{}, err
	}
	session := r.caller.arn[strings.LastIndex(r.caller.arn, "/")+1:]
	user, _, err := s.kubernetesUser(clusterName, r.caller)
	user.Username = strings.ReplaceAll(user.Username, "{{SessionName}}", session)
	return user, err
}

// isSTSHost knows the partition's public hosts, which are the only ones to which EKS sends a token.
func (s *Sim) isSTSHost(host string) bool {
	name, inPartition := strings.CutSuffix(host, "."+s.dnsSuffix)
	service, region, regional := strings.Cut(name, ".")
	if !regional {
		return host == "sts.amazonaws.com" && s.partition == "aws"
	}
	return inPartition && (service == "sts" || service == "sts-fips") && regionPattern.MatchString(region)
}

// AuthenticateInstance says who an instance's kubelet is in a cluster, or why it cannot join.
func (s *Sim) AuthenticateInstance(clusterName, instanceID string) (user KubernetesUser, err error) {
	err = s.withInstance(instanceID, func(i *instance) error {
		if i.profile == nil || i.profile.role == nil {
			return fmt.Errorf("instance %s has no instance profile with a role", i.id)
		}
		ro := i.profile.role
		if !s.trusts(ro, ec2Service) && !s.trusts(ro, "ec2."+s.dnsSuffix) {
			return fmt.Errorf("role %s does not trust %s", ro.name, ec2Service)
		}
		var kind string
		if user, kind, err = s.kubernetesUser(clusterName, &principal{role: ro}); err != nil {
			return err
		}
		if user.Username != instanceUsername {
			return fmt.Errorf("the access entry of role %s has type %s, not EC2_LINUX or EC2_WINDOWS", ro.name, kind)
		}
		user.Username = "system:node:" + i.dnsName
		return nil
	})
	return user, err
}

func (s *Sim) kubernetesUser(clusterName string, p *principal) (user KubernetesUser, entryType string, err error) {
	c, err := s.clusterNamed(clusterName)
	if err != nil {
		return user, "", err
	}
	e := c.entries[p.identityARN()]
	if e == nil || e.role != p.role {
		return user, "", fmt.Errorf("%s has no access entry in cluster %s", p.identityARN(), c.Name)
	}
	user = e.KubernetesUser
	user.Groups = slices.Clone(user.Groups)
	if orZero(e.policies[s.accessPolicyARN(clusterAdminPolicy)].AccessScope).Type == types.AccessScopeTypeCluster {
		user.Groups = append(user.Groups, "system:masters")
	}
	return user, e.kind, nil
}

func (c *cluster) checkAccessEntriesOn() error {
	if c.AuthenticationMode == string(types.AuthenticationModeConfigMap) {
		return badRequest("InvalidRequestException", "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] to perform this operation.")
	}
	return nil
}

func (r *request) useEntry(clusterName, principalARN *string) (*cluster, *accessEntry, error) {
	c, err := r.findCluster(clusterName)
	if err != nil {
		return nil, nil, err
	}
	if err := c.checkAccessEntriesOn(); err != nil {
		return nil, nil, err
	}
	e := c.entries[aws.ToString(principalARN)]
	if e == nil {
		return nil, nil, cmp.Or(r.authorize(target{arn: r.arn("eks", "access-entry/"+c.Name+"/*/*/*/*")}),
			eksNotFound("The specified principalArn could not be found. You can view your available access entries with 'list-access-entries'."))
	}
	return c, e, r.authorize(e.target())
}

func (r *request) checkEntrySettings(kind string, username *string, groups []string) error {
	if _, node := nodeEntries[kind]; !node && kind != standardEntry {
		return r.invalid("The access entry type %q is not valid.", kind)
	}
	if kind != standardEntry && (username != nil || len(groups) > 0) {
		return r.invalid("A username and Kubernetes groups can be set only for access entries of type STANDARD.")
	}
	for _, name := range append([]string{aws.ToString(username)}, groups...) {
		if prefix, _, ok := strings.Cut(name, ":"); ok && slices.Contains([]string{"system", "eks", "aws", "amazon", "iam"}, prefix) {
			return r.invalid("The name %s is invalid, it cannot start with %s:", name, prefix)
		}
	}
	return nil
}

func (r *request) createAccessEntry(in *eks.CreateAccessEntryInput) (any, error) {
	c, err := r.createIn(in.ClusterName, in.Tags)
	if err != nil {
		return nil, err
	}
	return r.once(in.ClientRequestToken, in, func() (any, error) {
		arn, kind := aws.ToString(in.PrincipalArn), valueOr(in.Type, standardEntry)
		if err := cmp.Or(c.checkAccessEntriesOn(), r.checkEntrySettings(kind, in.Username, in.KubernetesGroups)); err != nil {
			return nil, err
		}
		ro := r.roleByARN(arn)
		if ro == nil && (arn != r.admin.arn || kind != standardEntry) || ro != nil && ro.serviceLinked {
			return nil, r.invalid("The specified principalArn is invalid: invalid principal.")
		}
		if c.entries[arn] != nil {
			return nil, conflict("ResourceInUseException", "The specified access entry resource is already in use on this cluster.")
		}
		e := r.addEntry(c, arn, ro, kind)
		e.tags, e.Username, e.Groups = merged(in.Tags), valueOr(in.Username, e.Username), slices.Concat(e.Groups, in.KubernetesGroups)
		return &eks.CreateAccessEntryOutput{AccessEntry: e.describe()}, nil
	})
}

func (r *request) describeAccessEntry(in *eks.DescribeAccessEntryInput) (any, error) {
	_, e, err := r.useEntry(in.ClusterName, in.PrincipalArn)
	if err != nil {
		return nil, err
	}
	return &eks.DescribeAccessEntryOutput{AccessEntry: e.describe()}, nil
}

func (r *request) updateAccessEntry(in *eks.UpdateAccessEntryInput) (any, error) {
	_, e, err := r.useEntry(in.ClusterName, in.PrincipalArn)
	if err != nil {
		return nil, err
	}
	if err := r.checkEntrySettings(e.kind, in.Username, in.KubernetesGroups); err != nil {
		return nil, err
	}
	if e.kind == standardEntry {
		e.Username, e.Groups = valueOr(in.Username, e.Username), in.KubernetesGroups
	}
	return &eks.UpdateAccessEntryOutput{AccessEntry: e.describe()}, nil
}

func (r *request) deleteAccessEntry(in *eks.DeleteAccessEntryInput) (any, error) {
	c, e, err := r.useEntry(in.ClusterName, in.PrincipalArn)
	if err == nil {
		delete(c.entries, e.PrincipalARN)
	}
	return nil, err
}

func (r *request) listAccessEntries(in *eks.ListAccessEntriesInput) (any, error) {
	c, err := r.useCluster(in.ClusterName)
	if err != nil {
		return nil, err
	}
	entries, next, err := pageOf(r, c.entries, func(e *accessEntry) bool {
		return in.AssociatedPolicyArn == nil || e.policies[*in.AssociatedPolicyArn].PolicyArn != nil
	}, in.NextToken, in.MaxResults, eksPages)
	arns := each(entries, func(e *accessEntry) string { return e.PrincipalARN })
	return &eks.ListAccessEntriesOutput{AccessEntries: arns, NextToken: next}, cmp.Or(c.checkAccessEntriesOn(), err)
}

func (r *request) associateAccessPolicy(in *eks.AssociateAccessPolicyInput) (any, error) {
	c, e, err := r.useEntry(in.ClusterName, in.PrincipalArn)
	if err != nil {
		return nil, err
	}
	if e.kind != standardEntry {
		return nil, r.invalid("Access policies can be associated only with access entries of type STANDARD.")
	}
	if !strings.HasPrefix(aws.ToString(in.PolicyArn), r.accessPolicyARN("AmazonEKS")) {
		return nil, eksNotFound("The specified policyArn could not be found.")
	}
	associated := types.AssociatedAccessPolicy{PolicyArn: in.PolicyArn, AccessScope: in.AccessScope, AssociatedAt: new(r.now()), ModifiedAt: new(r.now())}
	e.policies[*in.PolicyArn] = associated
	return &eks.AssociateAccessPolicyOutput{AssociatedAccessPolicy: &associated, ClusterName: &c.Name, PrincipalArn: in.PrincipalArn}, nil
}

func (r *request) disassociateAccessPolicy(in *eks.DisassociateAccessPolicyInput) (any, error) {
	_, e, err := r.useEntry(in.ClusterName, in.PrincipalArn)
	if err == nil {
		delete(e.policies, aws.ToString(in.PolicyArn))
	}
	return nil, err
}

func (r *request) listAssociatedAccessPolicies(in *eks.ListAssociatedAccessPoliciesInput) (any, error) {
	c, e, err := r.useEntry(in.ClusterName, in.PrincipalArn)
	if err != nil {
		return nil, err
	}
	policies, next, err := pageOf(r, e.policies, nil, in.NextToken, in.MaxResults, eksPages)
	return &eks.ListAssociatedAccessPoliciesOutput{AssociatedAccessPolicies: policies, ClusterName: &c.Name, PrincipalArn: in.PrincipalArn, NextToken: next}, err
}
