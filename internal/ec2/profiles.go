package ec2

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
)

const (
	// profileGrace keeps a new or replaced profile for launches that are still under way.
	profileGrace = time.Hour
	iamTimeout   = 30 * time.Second
)

// ResolveInstanceProfile returns the profile of a class's nodes. For spec.role it makes one, under a
// name that the class and the role decide, so that retries leave nothing behind. For
// spec.instanceProfile it does not call IAM.
func (c *Cloud) ResolveInstanceProfile(ctx context.Context, class *awsv1.EC2NodeClass) (string, error) {
	if class.Spec.Role == "" {
		return class.Spec.InstanceProfile, nil
	}
	ctx, cancel := context.WithTimeout(ctx, iamTimeout)
	defer cancel()
	role := path.Base(class.Spec.Role)
	name, err := c.profiles.Load(string(class.UID)+"/"+role, func() (string, error) { return c.ensureProfile(ctx, class, role) })
	if errors.Is(err, context.DeadlineExceeded) {
		return "", fmt.Errorf("%w; in a VPC with no route to IAM, set instanceProfile instead of role", err)
	}
	if err == nil {
		c.usedProfiles.Set(name, true)
	}
	return name, err
}

func (c *Cloud) ensureProfile(ctx context.Context, class *awsv1.EC2NodeClass, role string) (string, error) {
	if name := class.Status.InstanceProfile; name != "" {
		current, err := c.getProfile(ctx, name)
		if err != nil {
			return "", err
		}
		if current != nil && c.managesProfile(current, class) && holds(current, role) {
			return name, nil
		}
	}
	name := c.profileName(c.Region() + string(class.UID) + role)
	profile, err := c.getProfile(ctx, name)
	if err != nil {
		return "", err
	}
	if profile == nil {
		input := &iam.CreateInstanceProfileInput{InstanceProfileName: &name, Path: new(c.profilePath() + string(class.UID) + "/")}
		tags := c.ownedTags(class, "")
		delete(tags, v1.LabelNodePool)
		tags[corev1.LabelTopologyRegion] = c.Region()
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			input.Tags = append(input.Tags, iamtypes.Tag{Key: &key, Value: new(tags[key])})
		}
		if _, err := c.iam.CreateInstanceProfile(ctx, input); err != nil && !hasCode(err, "EntityAlreadyExists") {
			return "", called("iam:CreateInstanceProfile", err)
		}
	} else if holds(profile, role) {
		return name, nil
	} else if err := c.emptyProfile(ctx, profile); err != nil {
		return "", err
	}
	_, err = c.iam.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &role})
	if hasCode(err, "NoSuchEntity") {
		return "", failure(Transient, "RoleNotFound", "%w; unless role %s was made moments ago, create it or change spec.role", called("iam:AddRoleToInstanceProfile", err), role)
	}
	return name, called("iam:AddRoleToInstanceProfile (with iam:PassRole on "+role+")", err)
}

func (c *Cloud) profilePath() string {
	return "/karpenter/" + c.Region() + "/" + c.options.ClusterName + "/"
}

func (c *Cloud) profileName(seed string) string {
	hash := fnv.New64()
	hash.Write([]byte(seed))
	return fmt.Sprintf("%s_%d", c.options.ClusterName, hash.Sum64())
}

// getProfile returns nil for a profile that does not exist.
func (c *Cloud) getProfile(ctx context.Context, name string) (*iamtypes.InstanceProfile, error) {
	out, err := c.iam.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if hasCode(err, "NoSuchEntity") {
		return nil, nil
	}
	return value(out).InstanceProfile, called("iam:GetInstanceProfile", err)
}

func (c *Cloud) managesProfile(profile *iamtypes.InstanceProfile, class *awsv1.EC2NodeClass) bool {
	tags := map[string]string{}
	for _, tag := range profile.Tags {
		tags[value(tag.Key)] = value(tag.Value)
	}
	return tags[c.clusterTag()] == "owned" && tags[v1.LabelNodeClass] == class.Name && tags[corev1.LabelTopologyRegion] == c.Region()
}

func holds(profile *iamtypes.InstanceProfile, role string) bool {
	return slices.ContainsFunc(profile.Roles, func(held iamtypes.Role) bool { return value(held.RoleName) == role })
}

func (c *Cloud) emptyProfile(ctx context.Context, profile *iamtypes.InstanceProfile) error {
	for _, role := range profile.Roles {
		_, err := c.iam.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: profile.InstanceProfileName, RoleName: role.RoleName})
		if err != nil && !hasCode(err, "NoSuchEntity") {
			return called("iam:RemoveRoleFromInstanceProfile", err)
		}
	}
	return nil
}

func (c *Cloud) deleteProfile(ctx context.Context, profile *iamtypes.InstanceProfile) error {
	for key, name := range c.profiles.All() {
		if name == value(profile.InstanceProfileName) {
			c.profiles.Delete(key)
		}
	}
	if err := c.emptyProfile(ctx, profile); err != nil {
		return err
	}
	_, err := c.iam.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: profile.InstanceProfileName})
	if hasCode(err, "NoSuchEntity") {
		return nil
	}
	return called("iam:DeleteInstanceProfile", err)
}

func (c *Cloud) deleteProfilesUnder(ctx context.Context, prefix string, keep func(*iamtypes.InstanceProfile) bool) error {
	var profiles []iamtypes.InstanceProfile
	err := discover.Pages(ctx, iam.NewListInstanceProfilesPaginator(c.iam, &iam.ListInstanceProfilesInput{PathPrefix: &prefix}), func(page *iam.ListInstanceProfilesOutput) {
		profiles = append(profiles, page.InstanceProfiles...)
	})
	errs := []error{called("iam:ListInstanceProfiles", err)}
	for i := range profiles {
		if !keep(&profiles[i]) {
			errs = append(errs, c.deleteProfile(ctx, &profiles[i]))
		}
	}
	return errors.Join(errs...)
}

// SweepInstanceProfiles deletes the cluster's managed profiles, except those in use and those made or
// replaced within the hour.
func (c *Cloud) SweepInstanceProfiles(ctx context.Context, inUse map[string]bool) error {
	if c.options.IsolatedVPC {
		return nil
	}
	return c.deleteProfilesUnder(ctx, c.profilePath(), func(profile *iamtypes.InstanceProfile) bool {
		name := value(profile.InstanceProfileName)
		_, lately := c.usedProfiles.Get(name)
		return inUse[name] || lately || c.clock.Since(value(profile.CreateDate)) < profileGrace
	})
}

// DeleteInstanceProfiles deletes the profiles that were made for a class, except those in use elsewhere.
func (c *Cloud) DeleteInstanceProfiles(ctx context.Context, class *awsv1.EC2NodeClass, inUse map[string]bool) error {
	if c.options.IsolatedVPC {
		return nil
	}
	errs := []error{c.deleteProfilesUnder(ctx, c.profilePath()+string(class.UID)+"/", func(profile *iamtypes.InstanceProfile) bool {
		return inUse[value(profile.InstanceProfileName)]
	})}
	// Karpenter before 1.7 put its profile at the root path, and named it after the class.
	for _, name := range []string{c.profileName(c.Region() + class.Name), class.Status.InstanceProfile} {
		if name == "" || name == class.Spec.InstanceProfile || inUse[name] {
			continue
		}
		profile, err := c.getProfile(ctx, name)
		if profile != nil && c.managesProfile(profile, class) {
			err = c.deleteProfile(ctx, profile)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
