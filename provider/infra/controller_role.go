package infra

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
)

// The ways in which a pod gets its role.
const (
	PodIdentity = "pod_identity"
	IRSA        = "irsa"
)

// ControllerRole is the controller's role, its policies and its tie to a service account.
type ControllerRole struct {
	Role
	Access ControllerAccess
	// Inline puts the policy in the role instead of in managed policies.
	Inline bool
	// Identity is PodIdentity or IRSA.
	Identity                  string
	Namespace, ServiceAccount string
	// Association makes the Pod Identity association.
	Association bool
	// SpotRole makes the account's service-linked role for spot instances if it is absent. It is never deleted.
	SpotRole bool
}

const (
	controllerRoleKind = "controller-role"
	sidPodIdentity     = "JoinerTrustPodIdentity"
	sidIRSA            = "JoinerTrustServiceAccount"
	spotRoleName       = "AWSServiceRoleForEC2Spot"
)

// Documents returns the policies that the role gets, or an error if IAM would refuse their size.
func (r *ControllerRole) Documents(account Account) ([]string, error) {
	if !r.Inline {
		return r.Access.Documents(account)
	}
	text, err := r.Access.Document(account)
	if size := utf8.RuneCountInString(text); size > maxInlinePolicies {
		return nil, fmt.Errorf("the controller's policy takes %d characters, and IAM allows a role %d inline; set inline_policy = false", size, maxInlinePolicies)
	}
	return []string{text}, err
}

type controllerRoleView struct {
	roleView
	controller *ControllerRole
	inlineText string
	policies   managedPolicies
	// bound is the service account's association, whoever made it; strays are ours for any other.
	bound           *ekstypes.PodIdentityAssociation
	strays          []ekstypes.PodIdentityAssociation
	spotRoleMissing bool
}

func (*ControllerRole) kind() string { return controllerRoleKind }

func (r *ControllerRole) load(s scene) (view, error) {
	role, err := loadRole(s, &r.Role)
	if err != nil {
		return nil, err
	}
	v := controllerRoleView{roleView: role, controller: r}
	if !v.supplied() {
		documents, err := r.Documents(s.account)
		if err != nil {
			return nil, err
		}
		if r.Inline {
			v.inlineText, documents = documents[0], nil
		}
		if v.policies, err = loadManagedPolicies(role, documents); err != nil {
			return nil, err
		}
	}
	if r.SpotRole {
		spot, err := s.findRole(s.ctx, spotRoleName)
		if err != nil {
			return nil, fmt.Errorf("looking for the spot service-linked role (create_spot_service_linked_role = false skips this): %w", err)
		}
		v.spotRoleMissing = spot == nil
	}
	if s.cluster == nil {
		return v, nil
	}
	namespace, serviceAccount := r.Namespace, r.ServiceAccount
	if s.thorough {
		namespace, serviceAccount = "", ""
	}
	associations, err := s.associations(s.ctx, r.Cluster, namespace, serviceAccount)
	for _, association := range associations {
		if r.associates() && aws.ToString(association.Namespace) == r.Namespace && aws.ToString(association.ServiceAccount) == r.ServiceAccount {
			v.bound = &association
		} else if s.own.owns(association.Tags) {
			v.strays = append(v.strays, association)
		}
	}
	return v, err
}

func (r *ControllerRole) associates() bool { return r.Identity == PodIdentity && r.Association }

func (v controllerRoleView) associationsOfOurs() []ekstypes.PodIdentityAssociation {
	if v.bound != nil && v.own.owns(v.bound.Tags) {
		return append([]ekstypes.PodIdentityAssociation{*v.bound}, v.strays...)
	}
	return v.strays
}

func (v controllerRoleView) status() Status {
	status := v.roleView.status()
	for _, policy := range v.policies.live {
		v.note(&status, policy.tags)
	}
	for _, association := range v.associationsOfOurs() {
		v.note(&status, association.Tags)
	}
	if v.bound != nil {
		status.AssociationARN = aws.ToString(v.bound.AssociationArn)
	}
	return status
}

func (v controllerRoleView) changes() ([]step, error) {
	if err := v.obstacle(); err != nil {
		return nil, err
	}
	var steps []step
	if v.spotRoleMissing {
		steps = append(steps, step{"the service-linked role " + spotRoleName + " is missing", v.createSpotRole})
	}
	if !v.supplied() {
		role, err := v.roleSteps()
		if err != nil {
			return nil, err
		}
		steps = append(steps, role...)
	}
	association, err := v.associationSteps()
	return append(steps, association...), err
}

func (v controllerRoleView) createSpotRole() error {
	_, err := v.IAM.CreateServiceLinkedRole(v.ctx, &iam.CreateServiceLinkedRoleInput{AWSServiceName: aws.String("spot.amazonaws.com")})
	// IAM calls a second creation invalid input: another cluster got there first.
	if err == nil || hasCode(err, "InvalidInput") {
		return nil
	}
	return fmt.Errorf("without it no spot instance can start (create_spot_service_linked_role = false accepts that): %w", err)
}

func (v controllerRoleView) roleSteps() ([]step, error) {
	if err := v.checkPolicies(); err != nil {
		return nil, err
	}
	trust, err := v.trust()
	if err != nil {
		return nil, err
	}
	steps, err := v.settingSteps(trust)
	wanted, retired := v.policies.wantedARNs(), v.policies.retired()
	if grants := append(v.policies.steps(), v.grantSteps(wanted, v.inlineText)...); len(grants) > 0 {
		return append(steps, grants...), err
	}
	return slices.Concat(steps, v.revokeSteps(wanted, retired, v.inlineText), v.policies.removal(retired)), err
}

// trust admits one service account of one cluster.
func (v controllerRoleView) trust() (statement, error) {
	r := v.controller
	if r.Identity == PodIdentity {
		return statement{
			Sid: sidPodIdentity, Effect: "Allow", Action: values{"sts:AssumeRole", "sts:TagSession"},
			Principal: map[string]values{"Service": {"pods.eks.amazonaws.com"}},
			Condition: condition{"StringEquals": {
				"aws:RequestTag/eks-cluster-arn":            {aws.ToString(v.cluster.Arn)},
				"aws:RequestTag/kubernetes-namespace":       {r.Namespace},
				"aws:RequestTag/kubernetes-service-account": {r.ServiceAccount},
			}},
		}, nil
	}
	if v.cluster.Identity == nil || v.cluster.Identity.Oidc == nil {
		return statement{}, fmt.Errorf("the cluster %s has no OIDC issuer, which IRSA needs; wait until it is active, or use Pod Identity", r.Cluster)
	}
	issuer := strings.TrimPrefix(aws.ToString(v.cluster.Identity.Oidc.Issuer), "https://")
	provider := v.account.iam("oidc-provider/" + issuer)
	// Every role of the cluster shares the provider, so it is not ours to make or delete.
	if _, err := v.IAM.GetOpenIDConnectProvider(v.ctx, &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: &provider}); notFound(err) {
		return statement{}, fmt.Errorf("IRSA needs an IAM OIDC provider for https://%s, and there is none; "+
			`create it (aws_iam_openid_connect_provider, with the client id sts.amazonaws.com), or use identity = "pod_identity"`, issuer)
	}
	return statement{
		Sid: sidIRSA, Effect: "Allow", Action: values{"sts:AssumeRoleWithWebIdentity"},
		Principal: map[string]values{"Federated": {provider}},
		Condition: condition{"StringEquals": {
			issuer + ":aud": {"sts.amazonaws.com"},
			issuer + ":sub": {"system:serviceaccount:" + r.Namespace + ":" + r.ServiceAccount},
		}},
	}, nil
}

func (v controllerRoleView) associationSteps() ([]step, error) {
	r, role, bound := v.controller, v.arn(), v.bound
	what := "the Pod Identity association for " + r.Namespace + "/" + r.ServiceAccount
	var steps []step
	switch {
	case !r.associates():
	case bound == nil:
		steps = append(steps, step{what + " is missing", func() error {
			return failed(v.EKS.CreatePodIdentityAssociation(v.ctx, &eks.CreatePodIdentityAssociationInput{
				ClusterName: &r.Cluster, Namespace: &r.Namespace, ServiceAccount: &r.ServiceAccount, RoleArn: &role, Tags: v.own.wanted(),
			}))
		}})
	case v.own.owns(bound.Tags):
		steps = v.eksTagSteps(what, bound.AssociationArn, bound.Tags)
		if aws.ToString(bound.RoleArn) != role || aws.ToBool(bound.DisableSessionTags) {
			steps = append(steps, step{what + " gives another role, or no session tags", func() error {
				return failed(v.EKS.UpdatePodIdentityAssociation(v.ctx, &eks.UpdatePodIdentityAssociationInput{
					ClusterName: &r.Cluster, AssociationId: bound.AssociationId, RoleArn: &role, DisableSessionTags: aws.Bool(false),
				}))
			}})
		}
	case aws.ToString(bound.RoleArn) != role:
		err := fmt.Errorf("%s already gives the role %s, and is left alone; choose another service_account, or use that role with existing_role_arn",
			what, aws.ToString(bound.RoleArn))
		if bound.Tags[ownerTag] != "" {
			return nil, predecessor{err}
		}
		return nil, err
	}
	return append(steps, v.removeAssociations(v.strays)...), nil
}

func (v controllerRoleView) removeAssociations(associations []ekstypes.PodIdentityAssociation) []step {
	var steps []step
	for _, association := range associations {
		if !v.own.mayDelete(association.Tags) {
			continue
		}
		problem := fmt.Sprintf("the Pod Identity association for %s/%s still exists", aws.ToString(association.Namespace), aws.ToString(association.ServiceAccount))
		steps = append(steps, step{problem, func() error {
			input := &eks.DeletePodIdentityAssociationInput{ClusterName: &v.controller.Cluster, AssociationId: association.AssociationId}
			return ignoreNotFound(failed(v.EKS.DeletePodIdentityAssociation(v.ctx, input)))
		}})
	}
	return steps
}

func (v controllerRoleView) removal() ([]step, error) {
	steps := slices.Concat(v.removeAssociations(v.associationsOfOurs()), v.removalSteps())
	if v.ours() && !v.deletable() {
		return steps, nil
	}
	return append(steps, v.policies.removal(v.policies.liveARNs())...), nil
}

func (v controllerRoleView) observe(importing bool) {
	v.observeRole(importing, v.policies.liveARNs())
	if !importing {
		return
	}
	r := v.controller
	documents := v.policies.attachedDocuments()
	if r.Inline = v.ownInline != ""; r.Inline {
		documents = []string{v.ownInline}
	}
	if len(documents) > 0 {
		r.Access = accessIn(v.account, r.Cluster, documents)
	}
	if v.ours() {
		v.observeTrust()
	}
	if associations := v.associationsOfOurs(); len(associations) > 0 {
		r.Namespace, r.ServiceAccount = aws.ToString(associations[0].Namespace), aws.ToString(associations[0].ServiceAccount)
		if v.supplied() {
			r.Tags = v.own.observed(associations[0].Tags, true)
		}
	}
}

func (v controllerRoleView) observeTrust() {
	r := v.controller
	trust, _ := splitPolicies(fromIAM(v.live.AssumeRolePolicyDocument))
	for key, allowed := range trust[sidPodIdentity].Condition["StringEquals"] {
		switch {
		case strings.HasSuffix(key, "-namespace") && len(allowed) == 1:
			r.Namespace = allowed[0]
		case strings.HasSuffix(key, "-service-account") && len(allowed) == 1:
			r.ServiceAccount = allowed[0]
		}
		r.Association = len(v.associationsOfOurs()) > 0
	}
	for key, allowed := range trust[sidIRSA].Condition["StringEquals"] {
		if strings.HasSuffix(key, ":sub") && len(allowed) == 1 {
			r.Identity = IRSA
			r.Namespace, r.ServiceAccount, _ = strings.Cut(strings.TrimPrefix(allowed[0], "system:serviceaccount:"), ":")
		}
	}
}
