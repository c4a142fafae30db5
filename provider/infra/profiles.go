package infra

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

func controllerProfilePath(region, cluster string) string {
	return "/karpenter/" + region + "/" + cluster + "/"
}

// madeByController checks the region too, because IAM is global and cluster names are not.
func (c *Clients) madeByController(scope Scope, profile *iamtypes.InstanceProfile) bool {
	tags := fromIAMTags(profile.Tags)
	return tags[clusterTagPrefix+scope.Cluster] == "owned" && tags[regionTag] == c.Region && tags[nodeClassTag] != "" &&
		(scope.NodeClass == "" || tags[nodeClassTag] == scope.NodeClass)
}

// findProfile returns nil for a profile that does not exist.
func (c *Clients) findProfile(ctx context.Context, name string) (*iamtypes.InstanceProfile, error) {
	out, err := c.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return out.InstanceProfile, nil
}

func (c *Clients) deleteProfile(ctx context.Context, profile *iamtypes.InstanceProfile) error {
	for _, role := range profile.Roles {
		if err := c.removeFromProfile(ctx, profile, role.RoleName); err != nil {
			return err
		}
	}
	return ignoreNotFound(failed(c.IAM.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: profile.InstanceProfileName})))
}

func (c *Clients) removeFromProfile(ctx context.Context, profile *iamtypes.InstanceProfile, role *string) error {
	input := &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: profile.InstanceProfileName, RoleName: role}
	return ignoreNotFound(failed(c.IAM.RemoveRoleFromInstanceProfile(ctx, input)))
}
