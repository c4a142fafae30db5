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

// templateBook is keyed by name.
type templateBook struct {
	// ready holds templates known to exist, and used those that a sweep must spare.
	ready, used *memo.Map[bool]
	// deleting keeps a launch from choosing a template between a sweep's check and its deletion.
	deleting sync.RWMutex
}

// ensureTemplate returns the name of a template with the machine's settings. The name is a digest of
// the content, so making one twice is harmless.
func (c *Cloud) ensureTemplate(ctx context.Context, b *blueprint, m machine) (string, error) {
	data, err := c.templateData(b, m)
	if err != nil {
		return "", err
	}
	if data.BlockDeviceMappings, err = c.withImageDisks(ctx, m.image, data.BlockDeviceMappings); err != nil {
		return "", err
	}
	name := templatePrefix + digest(data)
	c.templates.deleting.RLock()
	c.templates.used.Set(name, true)
	c.templates.deleting.RUnlock()
	_, err = c.templates.ready.Load(name, func() (bool, error) {
		_, err := c.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
			LaunchTemplateName: &name,
			LaunchTemplateData: data,
			TagSpecifications:  []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeLaunchTemplate, Tags: ec2Tags(b.tags)}},
		})
		if hasCode(err, "InvalidLaunchTemplateName.AlreadyExistsException") {
			err = nil
		}
		return true, called("ec2:CreateLaunchTemplate", err)
	})
	return name, err
}

// SweepLaunchTemplates deletes the cluster's templates that no launch has used for a minute,
// whichever controller made them.
func (c *Cloud) SweepLaunchTemplates(ctx context.Context) error {
	return c.deleteTemplates(ctx, func(template ec2types.LaunchTemplate) bool {
		_, used := c.templates.used.Get(value(template.LaunchTemplateName))
		return used || c.clock.Since(value(template.CreateTime)) < templateIdle
	})
}

// DeleteLaunchTemplates deletes the templates of a class.
func (c *Cloud) DeleteLaunchTemplates(ctx context.Context, class *awsv1.EC2NodeClass) error {
	c.menus.Delete(class.Name)
	return c.deleteTemplates(ctx, func(template ec2types.LaunchTemplate) bool {
		return tagMap(template.Tags)[v1.LabelNodeClass] != class.Name
	})
}

func (c *Cloud) deleteTemplates(ctx context.Context, keep func(ec2types.LaunchTemplate) bool) error {
	var templates []ec2types.LaunchTemplate
	// Managed node groups' templates carry the cluster's tag too, but not the class's.
	input := &ec2.DescribeLaunchTemplatesInput{
		Filters:    []ec2types.Filter{discover.Filter("tag:"+tagCluster, c.options.ClusterName), discover.Filter("tag-key", v1.LabelNodeClass)},
		MaxResults: new(int32(200)),
	}
	err := discover.Pages(ctx, ec2.NewDescribeLaunchTemplatesPaginator(c.ec2, input), func(page *ec2.DescribeLaunchTemplatesOutput) {
		templates = append(templates, page.LaunchTemplates...)
	})
	errs := []error{called("ec2:DescribeLaunchTemplates", err)}
	for _, template := range templates {
		if err := c.deleteTemplate(ctx, template, keep); err != nil && len(errs) == 1 {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (c *Cloud) deleteTemplate(ctx context.Context, template ec2types.LaunchTemplate, keep func(ec2types.LaunchTemplate) bool) error {
	c.templates.deleting.Lock()
	defer c.templates.deleting.Unlock()
	if keep(template) {
		return nil
	}
	// Launches wait on the lock.
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	c.templates.ready.Delete(value(template.LaunchTemplateName))
	_, err := c.ec2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: template.LaunchTemplateId})
	if err != nil && ReasonOf(err) == reasonTemplateNotFound {
		return nil
	}
	return called("ec2:DeleteLaunchTemplate", err)
}
