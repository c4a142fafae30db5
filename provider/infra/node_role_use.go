package infra

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// NodeRoleInUse reports whether instances run with a role, or one of the node classes would give it to them.
func (c *Clients) NodeRoleInUse(ctx context.Context, r *NodeRole, classes []NodeIdentity) (bool, error) {
	s, err := c.scene(ctx, r, false)
	if err != nil {
		return false, err
	}
	role, err := loadRole(s, &r.Role)
	if err != nil || role.live == nil {
		return false, err
	}
	for _, identity := range classes {
		if arn, err := c.roleOf(ctx, identity); err != nil || arn == aws.ToString(role.live.Arn) {
			return err == nil, err
		}
	}
	profiles, err := role.profilesHolding()
	if err != nil {
		return false, err
	}
	instances, err := s.instancesWith(profiles)
	return len(instances) > 0, err
}
