package ec2

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/ec2/internal/memo"
)

const (
	templatePrefix = "karpenter.k8s.aws/"
	templateIdle   = time.Minute
)

type launchTemplateAPI interface {
	ec2.DescribeLaunchTemplatesAPIClient
	CreateLaunchTemplate(context.Context, *ec2.CreateLaunchTemplateInput, ...func(*ec2.Options)) (*ec2.CreateLaunchTemplateOutput, error)
	DeleteLaunchTemplate(context.Context, *ec2.DeleteLaunchTemplateInput, ...func(*ec2.Options)) (*ec2.DeleteLaunchTemplateOutput, error)
}

// LaunchTemplates makes the templates that launches need, and deletes them once they are idle.
type LaunchTemplates struct {
	environment
	api              launchTemplateAPI
	cluster          *Cluster
	images           *Images
	placementGroups  *PlacementGroups
	reservedCapacity bool

	// ready holds the names of templates known to exist, and used those that garbage collection must spare.
	ready, used *memo.Map[bool]
	// deleting keeps a launch from choosing a template between the check that it is unused and its deletion.
	deleting sync.RWMutex
	// warned holds the versions of the classes whose user data has been logged as large.
	warned *memo.Map[bool]
}

// ensure returns the name of a template with the variant's settings. The name is a digest of
// the content, so making one twice is harmless.
func (t *LaunchTemplates) ensure(ctx context.Context, base *templateSpec, variant templateVariant) (string, error) {
	data, err := t.completeData(ctx, base, variant)
	if err != nil {
		return "", err
	}
	name := templatePrefix + digest(data)
	t.deleting.RLock()
	t.used.Set(name, true)
	t.deleting.RUnlock()
	_, err = t.ready.Load(name, func() (bool, error) {
		_, err := t.api.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
			LaunchTemplateName: &name,
			LaunchTemplateData: data,
			TagSpecifications:  []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeLaunchTemplate, Tags: ec2Tags(base.tags)}},
		})
		if hasCode(err, "InvalidLaunchTemplateName.AlreadyExistsException") {
			err = nil
		}
		return true, called("ec2:CreateLaunchTemplate", err)
	})
	return name, err
}

// completeData adds the image's own disks to templateData.
func (t *LaunchTemplates) completeData(ctx context.Context, base *templateSpec, variant templateVariant) (*ec2types.RequestLaunchTemplateData, error) {
	data, err := t.templateData(base, variant)
	if err != nil {
		return nil, err
	}
	if data.BlockDeviceMappings, err = t.images.encryptDisks(ctx, variant.image, data.BlockDeviceMappings); err != nil {
		return nil, err
	}
	if t.probeID != "" {
		data.BlockDeviceMappings = t.images.deleteDisksOnTermination(variant.image, data.BlockDeviceMappings)
	}
	return data, nil
}

// forget makes the next launch create the templates again, after EC2 has failed to find one of them.
func (t *LaunchTemplates) forget(names []string) {
	for _, name := range names {
		t.ready.Delete(name)
	}
}

// GarbageCollect deletes the cluster's templates that no launch has used for a minute,
// whichever controller made them.
func (t *LaunchTemplates) GarbageCollect(ctx context.Context) error {
	return t.deleteTemplates(ctx, v1.LabelNodeClass, func(template ec2types.LaunchTemplate) bool {
		_, used := t.used.Get(value(template.LaunchTemplateName))
		return used || t.clock.Since(value(template.CreateTime)) < templateIdle
	})
}

// Delete deletes the templates of a class.
func (t *LaunchTemplates) Delete(ctx context.Context, class *awsv1.EC2NodeClass) error {
	return t.deleteTemplates(ctx, v1.LabelNodeClass, func(template ec2types.LaunchTemplate) bool {
		return tagMap(template.Tags)[v1.LabelNodeClass] != class.Name
	})
}

// list returns the cluster's templates that have a tag. Managed node groups' templates carry the cluster's tag too, but none of ours.
func (t *LaunchTemplates) list(ctx context.Context, tagKey string) (templates []ec2types.LaunchTemplate, err error) {
	input := &ec2.DescribeLaunchTemplatesInput{
		Filters:    []ec2types.Filter{discover.Filter("tag:"+TagCluster, t.clusterName), discover.Filter("tag-key", tagKey)},
		MaxResults: new(int32(200)),
	}
	err = discover.Pages(ctx, ec2.NewDescribeLaunchTemplatesPaginator(t.api, input), func(page *ec2.DescribeLaunchTemplatesOutput) {
		templates = append(templates, page.LaunchTemplates...)
	})
	return templates, called("ec2:DescribeLaunchTemplates", err)
}

func (t *LaunchTemplates) deleteTemplates(ctx context.Context, tagKey string, keep func(ec2types.LaunchTemplate) bool) error {
	templates, err := t.list(ctx, tagKey)
	errs := []error{err}
	for _, template := range templates {
		if err := t.deleteTemplate(ctx, template, keep); err != nil && len(errs) == 1 {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (t *LaunchTemplates) deleteTemplate(ctx context.Context, template ec2types.LaunchTemplate, keep func(ec2types.LaunchTemplate) bool) error {
	t.deleting.Lock()
	defer t.deleting.Unlock()
	if keep(template) {
		return nil
	}
	// Launches wait on the lock.
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	t.ready.Delete(value(template.LaunchTemplateName))
	_, err := t.api.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: template.LaunchTemplateId})
	if err != nil && ReasonOf(err) == reasonTemplateNotFound {
		return nil
	}
	return called("ec2:DeleteLaunchTemplate", err)
}
