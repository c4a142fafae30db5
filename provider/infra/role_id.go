package infra

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// RoleID returns IAM's unique id of a role, or "" if there is no such role. A role that is deleted and made again keeps
// its ARN and gets a new id, and the sessions of the old one stop working.
func (c *Clients) RoleID(ctx context.Context, arn string) (string, error) {
	role, err := c.findRole(ctx, NameInARN(arn))
	if role == nil {
		return "", err
	}
	return aws.ToString(role.RoleId), nil
}
