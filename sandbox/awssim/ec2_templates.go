package awssim

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/sandbox/awssim/internal/wire"
)

const maxTemplates = 5000

const maxUserDataBytes = 16384

var templateNamePattern = regexp.MustCompile(`^[a-zA-Z0-9().\-/_]{3,128}$`)

type launchData = types.RequestLaunchTemplateData

// launchTemplate's default version is always its first.
type launchTemplate struct {
	resource
	name, creator string
	created       time.Time
	versions      []launchData
}

func (t *launchTemplate) describe() types.LaunchTemplate {
	return types.LaunchTemplate{
		LaunchTemplateId: &t.id, LaunchTemplateName: &t.name, CreatedBy: &t.creator, CreateTime: &t.created, Tags: t.tagList(),
		DefaultVersionNumber: aws.Int64(1), LatestVersionNumber: new(int64(len(t.versions))),
	}
}

func (t *launchTemplate) describeVersion(number int) types.LaunchTemplateVersion {
	return types.LaunchTemplateVersion{
		LaunchTemplateId: &t.id, LaunchTemplateName: &t.name, CreatedBy: &t.creator, CreateTime: &t.created,
		VersionNumber: new(int64(number)), DefaultVersion: new(number == 1),
		LaunchTemplateData: wire.Convert[types.ResponseLaunchTemplateData](t.versions[number-1]),
	}
}

func (t *launchTemplate) versionNumber(version string) (int, error) {
	switch version {
	case "", "$Default":
		return 1, nil
	case "$Latest":
		return len(t.versions), nil
	}
	number, err := strconv.Atoi(version)
	if err != nil || number < 1 || number > len(t.versions) {
		return 0, badRequest("InvalidLaunchTemplateId.VersionNotFound", "Could not find launch template version %s for template %s.", version, t.id)
	}
	return number, nil
}

func (s *Sim) findTemplate(id, name *string) (*launchTemplate, error) {
	if (id == nil) == (name == nil) {
		return nil, badRequest("InvalidParameterCombination", "Either a launch template ID or a launch template name must be specified, but not both.")
	}
	if id != nil {
		return find(templateKind, s.templates, *id)
	}
	for _, t := range s.templates {
		if t.name == *name {
			return t, nil
		}
	}
	return nil, badRequest("InvalidLaunchTemplateName.NotFoundException", "The specified launch template, with template name %s, does not exist.", *name)
}

func (r *request) useTemplate(id, name *string, dryRun *bool) (*launchTemplate, error) {
	t, err := r.findTemplate(id, name)
	if err != nil {
		return nil, err
	}
	return use(r, templateKind, r.templates, &t.id, dryRun)
}

// checkData makes the checks that EC2 makes on storing a template, and returns its tags. Whether the things that
// it names exist is found out only at launch.
func (r *request) checkData(data launchData) (tagsByKind, error) {
	userData, err := base64.StdEncoding.DecodeString(aws.ToString(data.UserData))
	if err != nil {
		return nil, badRequest("InvalidUserData.Malformed", "Invalid BASE64 encoding of user data.")
	}
	if len(userData) > maxUserDataBytes {
		return nil, badRequest("InvalidUserData.Malformed", "User data is limited to %d bytes.", maxUserDataBytes)
	}
	metadata := orZero(data.MetadataOptions)
	if hops := valueOr(metadata.HttpPutResponseHopLimit, 1); hops < 1 || hops > 64 {
		return nil, r.invalid("The metadata hop limit %d is not between 1 and 64.", hops)
	}
	problems := []error{
		oneOf("value of httpTokens", metadata.HttpTokens), oneOf("value of httpEndpoint", metadata.HttpEndpoint),
		oneOf("value of httpProtocolIpv6", metadata.HttpProtocolIpv6), oneOf("tenancy", orZero(data.Placement).Tenancy),
		oneOf("market type", orZero(data.InstanceMarketOptions).MarketType),
		oneOf("reservation preference", orZero(data.CapacityReservationSpecification).CapacityReservationPreference),
	}
	for _, mapping := range data.BlockDeviceMappings {
		problems = append(problems, oneOf("volume type", orZero(mapping.Ebs).VolumeType))
	}
	if err := cmp.Or(problems...); err != nil {
		return nil, r.invalid("%v", err)
	}
	return r.specifiedTags(*wire.Convert[[]types.TagSpecification](data.TagSpecifications),
		instanceKind.name, volumeKind.name, interfaceKind.name, spotRequestKind)
}

func (r *request) createLaunchTemplate(in *ec2.CreateLaunchTemplateInput) (any, error) {
	res, err := r.create(templateKind, in.TagSpecifications, in.DryRun)
	if err != nil {
		return nil, err
	}
	return r.once(in.ClientToken, in, func() (any, error) {
		t := &launchTemplate{res, aws.ToString(in.LaunchTemplateName), r.caller.arn, r.now(), []launchData{orZero(in.LaunchTemplateData)}}
		if !templateNamePattern.MatchString(t.name) {
			return nil, badRequest("InvalidLaunchTemplateName.MalformedException", "A launch template name must match %s.", templateNamePattern)
		}
		if _, err := r.checkData(t.versions[0]); err != nil {
			return nil, err
		}
		if _, err := r.findTemplate(nil, &t.name); err == nil {
			return nil, badRequest("InvalidLaunchTemplateName.AlreadyExistsException", "Launch template name already in use.")
		}
		if len(r.templates) >= maxTemplates {
			return nil, badRequest("LaunchTemplateLimitExceeded", "You have reached the limit of %d launch templates.", maxTemplates)
		}
		r.templates[t.id] = t
		return &ec2.CreateLaunchTemplateOutput{LaunchTemplate: new(t.describe())}, nil
	})
}

func (r *request) createLaunchTemplateVersion(in *ec2.CreateLaunchTemplateVersionInput) (any, error) {
	t, err := r.useTemplate(in.LaunchTemplateId, in.LaunchTemplateName, in.DryRun)
	if err != nil {
		return nil, err
	}
	return r.once(in.ClientToken, in, func() (any, error) {
		data := orZero(in.LaunchTemplateData)
		if in.SourceVersion != nil {
			source, err := t.versionNumber(*in.SourceVersion)
			if err != nil {
				return nil, err
			}
			data = wire.Overlay(t.versions[source-1], data)
		}
		if _, err := r.checkData(data); err != nil {
			return nil, err
		}
		t.versions = append(t.versions, data)
		return &ec2.CreateLaunchTemplateVersionOutput{LaunchTemplateVersion: new(t.describeVersion(len(t.versions)))}, nil
	})
}

func (r *request) describeLaunchTemplates(in *ec2.DescribeLaunchTemplatesInput) (any, error) {
	ids := in.LaunchTemplateIds
	for _, name := range in.LaunchTemplateNames {
		t, err := r.findTemplate(nil, &name)
		if err != nil {
			return nil, cmp.Or(r.authorizeDescribe(in.DryRun), err)
		}
		ids = append(ids, t.id)
	}
	templates, next, err := describe(r, templateKind, r.templates, fields[*launchTemplate]{
		"launch-template-name": func(t *launchTemplate) []string { return one(t.name) },
	}, query{ids, in.Filters, in.NextToken, in.MaxResults, in.DryRun}, nil)
	return &ec2.DescribeLaunchTemplatesOutput{LaunchTemplates: each(templates, (*launchTemplate).describe), NextToken: next}, err
}

func (r *request) describeLaunchTemplateVersions(in *ec2.DescribeLaunchTemplateVersionsInput) (any, error) {
	t, err := r.findTemplate(in.LaunchTemplateId, in.LaunchTemplateName)
	if err := cmp.Or(r.authorizeDescribe(in.DryRun), err); err != nil {
		return nil, err
	}
	if len(in.Filters) > 0 || in.MinVersion != nil || in.MaxVersion != nil {
		return nil, notSimulated("filters and ranges of launch template versions")
	}
	var wanted, numbers []int
	for _, version := range in.Versions {
		number, err := t.versionNumber(version)
		if err != nil {
			return nil, err
		}
		wanted = append(wanted, number)
	}
	for i := range t.versions {
		numbers = append(numbers, i+1)
	}
	numbers = slices.DeleteFunc(numbers, func(number int) bool { return !listed(wanted, number) })
	numbers, next, err := page(r, numbers, func(number int) string { return fmt.Sprintf("%05d", number) }, in.NextToken, in.MaxResults, pageSizes{1, 200, 200})
	return &ec2.DescribeLaunchTemplateVersionsOutput{LaunchTemplateVersions: each(numbers, t.describeVersion), NextToken: next}, err
}

func (r *request) deleteLaunchTemplate(in *ec2.DeleteLaunchTemplateInput) (any, error) {
	t, err := r.useTemplate(in.LaunchTemplateId, in.LaunchTemplateName, in.DryRun)
	if err != nil {
		return nil, err
	}
	delete(r.templates, t.id)
	return &ec2.DeleteLaunchTemplateOutput{LaunchTemplate: new(t.describe())}, nil
}
