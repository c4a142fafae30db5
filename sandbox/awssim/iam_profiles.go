package awssim

import (
	"cmp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"
)

const maxProfiles = 1000

const ec2Service = "ec2.amazonaws.com"

type instanceProfile struct {
	entity
	role *role
	// known is when EC2 learns of the profile.
	known time.Time
}

// summary is a profile as lists show it, without tags.
func (p *instanceProfile) summary() types.InstanceProfile {
	summary := types.InstanceProfile{
		Arn: &p.arn, InstanceProfileName: &p.name, InstanceProfileId: &p.id, Path: &p.path, CreateDate: &p.created, Roles: []types.Role{},
	}
	if p.role != nil {
		summary.Roles = append(summary.Roles, p.role.summary())
	}
	return summary
}

func (p *instanceProfile) detail() *types.InstanceProfile {
	detail := p.summary()
	detail.Tags = p.iamTagList()
	return &detail
}

func (r *request) findProfile(name *string) (*instanceProfile, error) {
	p := r.profiles[strings.ToLower(aws.ToString(name))]
	if p == nil {
		return nil, cmp.Or(r.checkIAMName(aws.ToString(name), 128),
			r.missing(r.arn("iam", "instance-profile/"+aws.ToString(name)), "Instance Profile "+aws.ToString(name)))
	}
	return p, nil
}

func (r *request) useProfile(name *string) (*instanceProfile, error) {
	p, err := r.findProfile(name)
	if err != nil {
		return nil, err
	}
	return p, r.authorize(p.target())
}

func (r *request) createInstanceProfile(in *iam.CreateInstanceProfileInput) (any, error) {
	e, err := r.newEntity("instance-profile", in.InstanceProfileName, in.Path, in.Tags, nil)
	if err != nil {
		return nil, err
	}
	if r.profiles[strings.ToLower(e.name)] != nil {
		return nil, conflict("EntityAlreadyExists", "Instance Profile %s already exists.", e.name)
	}
	if len(r.profiles) >= maxProfiles {
		return nil, conflict("LimitExceeded", "Cannot exceed quota for InstanceProfilesPerAccount: %d", maxProfiles)
	}
	p := &instanceProfile{entity: e, known: r.now().Add(seconds(r.delays.ProfileSeconds))}
	r.profiles[strings.ToLower(e.name)] = p
	return &iam.CreateInstanceProfileOutput{InstanceProfile: p.detail()}, nil
}

func (r *request) getInstanceProfile(in *iam.GetInstanceProfileInput) (any, error) {
	p, err := r.useProfile(in.InstanceProfileName)
	if err != nil {
		return nil, err
	}
	return &iam.GetInstanceProfileOutput{InstanceProfile: p.detail()}, nil
}

func (r *request) deleteInstanceProfile(in *iam.DeleteInstanceProfileInput) (any, error) {
	p, err := r.useProfile(in.InstanceProfileName)
	if err != nil {
		return nil, err
	}
	if p.role != nil {
		return nil, conflict("DeleteConflict", "Cannot delete entity, must remove roles from instance profile first.")
	}
	delete(r.profiles, strings.ToLower(p.name))
	return nil, nil
}

func (r *request) listInstanceProfiles(in *iam.ListInstanceProfilesInput) (any, error) {
	prefix := valueOr(in.PathPrefix, "/")
	if err := r.authorize(anyResource); err != nil {
		return nil, err
	}
	under := func(p *instanceProfile) bool { return strings.HasPrefix(p.path, prefix) }
	profiles, next, err := pageOf(r, r.profiles, under, in.Marker, in.MaxItems, iamPages)
	return &iam.ListInstanceProfilesOutput{
		InstanceProfiles: each(profiles, (*instanceProfile).summary), Marker: next, IsTruncated: next != nil,
	}, err
}

func (r *request) listInstanceProfilesForRole(in *iam.ListInstanceProfilesForRoleInput) (any, error) {
	ro, err := r.useRole(in.RoleName)
	if err != nil {
		return nil, err
	}
	profiles, next, err := pageOf(r, r.profiles, func(p *instanceProfile) bool { return p.role == ro }, in.Marker, in.MaxItems, iamPages)
	return &iam.ListInstanceProfilesForRoleOutput{
		InstanceProfiles: each(profiles, (*instanceProfile).summary), Marker: next, IsTruncated: next != nil,
	}, err
}

func (r *request) addRoleToInstanceProfile(in *iam.AddRoleToInstanceProfileInput) (any, error) {
	p, err := r.useProfile(in.InstanceProfileName)
	if err != nil {
		return nil, err
	}
	ro := r.roles[strings.ToLower(aws.ToString(in.RoleName))]
	if ro == nil {
		return nil, notFound("NoSuchEntity", "The role with name %s cannot be found.", aws.ToString(in.RoleName))
	}
	if err := r.authorizePassRole(ro, ec2Service); err != nil {
		return nil, err
	}
	if p.role != nil {
		return nil, conflict("LimitExceeded", "Cannot exceed quota for InstanceSessionsPerInstanceProfile: 1")
	}
	p.role = ro
	return nil, nil
}

func (r *request) removeRoleFromInstanceProfile(in *iam.RemoveRoleFromInstanceProfileInput) (any, error) {
	p, err := r.useProfile(in.InstanceProfileName)
	if err != nil {
		return nil, err
	}
	if p.role == nil || !strings.EqualFold(p.role.name, aws.ToString(in.RoleName)) {
		return nil, notFound("NoSuchEntity", "The role with name %s cannot be found in the instance profile.", aws.ToString(in.RoleName))
	}
	p.role = nil
	return nil, nil
}

func (r *request) tagInstanceProfile(in *iam.TagInstanceProfileInput) (any, error) {
	return retagEntity(r, r.findProfile, in.InstanceProfileName, in.Tags, nil)
}

func (r *request) untagInstanceProfile(in *iam.UntagInstanceProfileInput) (any, error) {
	return retagEntity(r, r.findProfile, in.InstanceProfileName, nil, in.TagKeys)
}

func (r *request) listInstanceProfileTags(in *iam.ListInstanceProfileTagsInput) (any, error) {
	return listEntityTags(r, r.useProfile, in.InstanceProfileName, in.Marker, in.MaxItems)
}
