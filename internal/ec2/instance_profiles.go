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
	"joiner.dev/joiner/internal/ec2/internal/memo"
)

const (
	// profileGrace keeps a new or replaced profile for launches that are still under way.
	profileGrace = time.Hour
	iamTimeout   = 30 * time.Second
)

type instanceProfileAPI interface {
	iam.GetInstanceProfileAPIClient
	iam.ListInstanceProfilesAPIClient
	CreateInstanceProfile(context.Context, *iam.CreateInstanceProfileInput, ...func(*iam.Options)) (*iam.CreateInstanceProfileOutput, error)
	DeleteInstanceProfile(context.Context, *iam.DeleteInstanceProfileInput, ...func(*iam.Options)) (*iam.DeleteInstanceProfileOutput, error)
	AddRoleToInstanceProfile(context.Context, *iam.AddRoleToInstanceProfileInput, ...func(*iam.Options)) (*iam.AddRoleToInstanceProfileOutput, error)
	RemoveRoleFromInstanceProfile(context.Context, *iam.RemoveRoleFromInstanceProfileInput, ...func(*iam.Options)) (*iam.RemoveRoleFromInstanceProfileOutput, error)
}

// InstanceProfiles makes and deletes the instance profiles of classes that name a role.
type InstanceProfiles struct {
	environment
	api         instanceProfileAPI
	isolatedVPC bool

	// names is by class UID and role. recentlyUsed is by name.
	names        *memo.Map[string]
	recentlyUsed *memo.Map[bool]
}

func newInstanceProfiles(env environment, api instanceProfileAPI, isolatedVPC bool) *InstanceProfiles {
	return &InstanceProfiles{
		environment: env, api: api, isolatedVPC: isolatedVPC,
		names: memo.New[string](env.clock, 15*time.Minute), recentlyUsed: memo.New[bool](env.clock, profileGrace),
	}
}

// Resolve returns the profile of a class's nodes. For spec.role it makes one, under a
// name that the class and the role decide, so that retries leave nothing behind. For
// spec.instanceProfile it does not call IAM.
func (p *InstanceProfiles) Resolve(ctx context.Context, class *awsv1.EC2NodeClass) (string, error) {
	if class.Spec.Role == "" {
		return class.Spec.InstanceProfile, nil
	}
	ctx, cancel := context.WithTimeout(ctx, iamTimeout)
	defer cancel()
	role := path.Base(class.Spec.Role)
	name, err := p.names.Load(string(class.UID)+"/"+role, func() (string, error) { return p.ensureProfile(ctx, class, role) })
	if errors.Is(err, context.DeadlineExceeded) {
		return "", fmt.Errorf("%w; in a VPC with no route to IAM, set instanceProfile instead of role", err)
	}
	if err == nil {
		p.recentlyUsed.Set(name, true)
	}
	return name, err
}

func (p *InstanceProfiles) ensureProfile(ctx context.Context, class *awsv1.EC2NodeClass, role string) (string, error) {
	if name := class.Status.InstanceProfile; name != "" {
		current, err := p.getProfile(ctx, name)
		if err != nil {
			return "", err
		}
		if current != nil && p.managesProfile(current, class) && hasRole(current, role) {
			return name, nil
		}
	}
	name := p.profileName(p.region + string(class.UID) + role)
	profile, err := p.getProfile(ctx, name)
	if err != nil {
		return "", err
	}
	if profile == nil {
		input := &iam.CreateInstanceProfileInput{InstanceProfileName: &name, Path: new(p.profilePath() + string(class.UID) + "/")}
		tags := p.ownedTags(class, "")
		delete(tags, v1.LabelNodePool)
		tags[corev1.LabelTopologyRegion] = p.region
		for _, key := range slices.Sorted(maps.Keys(tags)) {
			input.Tags = append(input.Tags, iamtypes.Tag{Key: &key, Value: new(tags[key])})
		}
		if _, err := p.api.CreateInstanceProfile(ctx, input); err != nil && !hasCode(err, "EntityAlreadyExists") {
			return "", called("iam:CreateInstanceProfile", err)
		}
	} else if hasRole(profile, role) {
		return name, nil
	} else if err := p.removeRoles(ctx, profile); err != nil {
		return "", err
	}
	_, err = p.api.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &role})
	if hasCode(err, "NoSuchEntity") {
		return "", failure(Transient, "RoleNotFound", "%w; unless role %s was made moments ago, create it or change spec.role", called("iam:AddRoleToInstanceProfile", err), role)
	}
	return name, called("iam:AddRoleToInstanceProfile (with iam:PassRole on "+role+")", err)
}

func (p *InstanceProfiles) profilePath() string {
	return "/karpenter/" + p.region + "/" + p.clusterName + "/"
}

func (p *InstanceProfiles) profileName(seed string) string {
	hash := fnv.New64()
	hash.Write([]byte(seed))
	return fmt.Sprintf("%s_%d", p.clusterName, hash.Sum64())
}

// getProfile returns nil for a profile that does not exist.
func (p *InstanceProfiles) getProfile(ctx context.Context, name string) (*iamtypes.InstanceProfile, error) {
	out, err := p.api.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if hasCode(err, "NoSuchEntity") {
		return nil, nil
	}
	return value(out).InstanceProfile, called("iam:GetInstanceProfile", err)
}

func (p *InstanceProfiles) managesProfile(profile *iamtypes.InstanceProfile, class *awsv1.EC2NodeClass) bool {
	tags := map[string]string{}
	for _, tag := range profile.Tags {
		tags[value(tag.Key)] = value(tag.Value)
	}
	return tags[p.clusterTag()] == "owned" && tags[v1.LabelNodeClass] == class.Name && tags[corev1.LabelTopologyRegion] == p.region
}

func hasRole(profile *iamtypes.InstanceProfile, role string) bool {
	return slices.ContainsFunc(profile.Roles, func(held iamtypes.Role) bool { return value(held.RoleName) == role })
}

func (p *InstanceProfiles) removeRoles(ctx context.Context, profile *iamtypes.InstanceProfile) error {
	for _, role := range profile.Roles {
		_, err := p.api.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: profile.InstanceProfileName, RoleName: role.RoleName})
		if err != nil && !hasCode(err, "NoSuchEntity") {
			return called("iam:RemoveRoleFromInstanceProfile", err)
		}
	}
	return nil
}

func (p *InstanceProfiles) deleteProfile(ctx context.Context, profile *iamtypes.InstanceProfile) error {
	for key, name := range p.names.All() {
		if name == value(profile.InstanceProfileName) {
			p.names.Delete(key)
		}
	}
	if err := p.removeRoles(ctx, profile); err != nil {
		return err
	}
	_, err := p.api.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: profile.InstanceProfileName})
	if hasCode(err, "NoSuchEntity") {
		return nil
	}
	return called("iam:DeleteInstanceProfile", err)
}

func (p *InstanceProfiles) deleteProfilesUnder(ctx context.Context, prefix string, keep func(*iamtypes.InstanceProfile) bool) error {
	var profiles []iamtypes.InstanceProfile
	err := discover.Pages(ctx, iam.NewListInstanceProfilesPaginator(p.api, &iam.ListInstanceProfilesInput{PathPrefix: &prefix}), func(page *iam.ListInstanceProfilesOutput) {
		profiles = append(profiles, page.InstanceProfiles...)
	})
	errs := []error{called("iam:ListInstanceProfiles", err)}
	for i := range profiles {
		if !keep(&profiles[i]) {
			errs = append(errs, p.deleteProfile(ctx, &profiles[i]))
		}
	}
	return errors.Join(errs...)
}

// GarbageCollect deletes the cluster's managed profiles, except those in use and those made or
// replaced within the hour.
func (p *InstanceProfiles) GarbageCollect(ctx context.Context, inUse map[string]bool) error {
	if p.isolatedVPC {
		return nil
	}
	return p.deleteProfilesUnder(ctx, p.profilePath(), func(profile *iamtypes.InstanceProfile) bool {
		name := value(profile.InstanceProfileName)
		_, lately := p.recentlyUsed.Get(name)
		return inUse[name] || lately || p.clock.Since(value(profile.CreateDate)) < profileGrace
	})
}

// Delete deletes the profiles that were made for a class, except those in use elsewhere.
func (p *InstanceProfiles) Delete(ctx context.Context, class *awsv1.EC2NodeClass, inUse map[string]bool) error {
	if p.isolatedVPC {
		return nil
	}
	errs := []error{p.deleteProfilesUnder(ctx, p.profilePath()+string(class.UID)+"/", func(profile *iamtypes.InstanceProfile) bool {
		return inUse[value(profile.InstanceProfileName)]
	})}
	// Karpenter before 1.7 put its profile at the root path, and named it after the class.
	for _, name := range []string{p.profileName(p.region + class.Name), class.Status.InstanceProfile} {
		if name == "" || name == class.Spec.InstanceProfile || inUse[name] {
			continue
		}
		profile, err := p.getProfile(ctx, name)
		if profile != nil && p.managesProfile(profile, class) {
			err = p.deleteProfile(ctx, profile)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
