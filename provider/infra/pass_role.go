package infra

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// NodeIdentity is what a node class gives its instances: the name of a role, or of an instance profile.
type NodeIdentity struct{ Role, InstanceProfile string }

func (n NodeIdentity) String() string {
	if n.Role != "" {
		return "the role " + n.Role
	}
	return "the role in the instance profile " + n.InstanceProfile
}

// UnpassableRoles asks IAM's simulator which node roles the controller's role may not give to instances, and returns
// their ARNs. A node role that does not exist is left out.
func (c *Clients) UnpassableRoles(ctx context.Context, controllerARN string, identities []NodeIdentity) ([]string, error) {
	account, err := c.Account(ctx)
	if err != nil {
		return nil, err
	}
	controller, err := c.findRole(ctx, NameInARN(controllerARN))
	if controller == nil {
		return nil, cmp.Or(err, fmt.Errorf("the role %s does not exist yet", controllerARN))
	}
	var refused []string
	for _, identity := range identities {
		arn, err := c.roleOf(ctx, identity)
		if err != nil {
			return refused, err
		}
		if arn == "" || slices.Contains(refused, arn) {
			continue
		}
		statements := ControllerAccess{NodeRoleARNs: []string{arn}}.statements(account)
		pass := statements[slices.IndexFunc(statements, func(s statement) bool { return s.Sid == sidPassRole })]
		allowed, err := c.simulate(ctx, account, controller.Arn, pass.Action[0], pass)
		if err != nil {
			return refused, err
		}
		if !allowed {
			refused = append(refused, arn)
		}
	}
	return refused, nil
}

func (c *Clients) roleOf(ctx context.Context, identity NodeIdentity) (arn string, err error) {
	if identity.Role != "" {
		role, err := c.findRole(ctx, path.Base(identity.Role))
		if role == nil {
			return "", err
		}
		return aws.ToString(role.Arn), nil
	}
	profile, err := c.findProfile(ctx, identity.InstanceProfile)
	if profile == nil || len(profile.Roles) == 0 {
		return "", err
	}
	return aws.ToString(profile.Roles[0].Arn), nil
}
