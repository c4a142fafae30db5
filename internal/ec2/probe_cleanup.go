package ec2

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"joiner.dev/joiner/internal/ec2/internal/discover"
)

// OwnInstances returns the instances of every run of joiner check in the cluster: those that EC2 lists with its tags, in any
// state, and those of this run that are too new to be listed.
func (p *Probe) OwnInstances(ctx context.Context) (instances []*Instance, err error) {
	unlisted := p.Instances.fresh.All()
	err = p.Instances.describe(ctx, func(instance *Instance) {
		if p.owns(instance) {
			delete(unlisted, instance.ID)
			instances = append(instances, instance)
		}
	}, discover.Filter("tag:"+TagCluster, p.clusterName), discover.Filter("tag-key", TagCheck))
	return slices.AppendSeq(instances, maps.Values(unlisted)), err
}

// OwnTemplates returns the names of the launch templates of every run in the cluster, with those of this run that EC2 may
// not list yet.
func (p *Probe) OwnTemplates(ctx context.Context) ([]string, error) {
	names := slices.Collect(maps.Keys(p.LaunchTemplates.ready.All()))
	templates, err := p.LaunchTemplates.list(ctx, TagCheck)
	for _, template := range templates {
		if p.madeByProbe(tagMap(template.Tags)) {
			names = append(names, value(template.LaunchTemplateName))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// DeleteTemplates deletes the OwnTemplates.
func (p *Probe) DeleteTemplates(ctx context.Context) error {
	names, err := p.OwnTemplates(ctx)
	errs := []error{err}
	for _, name := range names {
		p.LaunchTemplates.ready.Delete(name)
		if _, err := p.api.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateName: &name}); ReasonOf(err) != reasonTemplateNotFound {
			errs = append(errs, called("ec2:DeleteLaunchTemplate", err))
		}
	}
	return errors.Join(errs...)
}
