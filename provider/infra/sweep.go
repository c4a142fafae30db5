package infra

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	cloud "joiner.dev/joiner/internal/ec2"
)

// Scope selects what a controller made for a cluster, or for one of its pools or classes.
type Scope struct{ Cluster, NodePool, NodeClass string }

// Swept lists what a sweep removed.
type Swept struct {
	Instances, LaunchTemplates, InstanceProfiles, Interfaces []string
	// ForeignInterfaces are detached and carry the cluster's name, but nothing shows that they were
	// on one of our instances. They were left alone, and may keep the VPC from being deleted.
	ForeignInterfaces []string
}

// owns checks an EC2 object's tags. Managed node groups have the cluster tag too, but never the pool tag.
func (s Scope) owns(list []ec2types.Tag) bool {
	tags := fromEC2Tags(list)
	return tags[clusterTagPrefix+s.Cluster] == "owned" && tags[nodePoolTag] != "" &&
		(tags[clusterNameTag] == "" || tags[clusterNameTag] == s.Cluster) &&
		(s.NodePool == "" || tags[nodePoolTag] == s.NodePool) &&
		(s.NodeClass == "" || tags[nodeClassTag] == s.NodeClass)
}

func (s Scope) filters() []ec2types.Filter {
	return []ec2types.Filter{filter("tag:"+clusterTagPrefix+s.Cluster, "owned"), filter("tag-key", nodePoolTag)}
}

// Instances returns the ids of the scope's instances that are not terminated yet.
func (c *Clients) Instances(ctx context.Context, scope Scope) ([]string, error) {
	instances, err := c.scopeInstances(ctx, scope)
	var ids []string
	for _, instance := range instances {
		if instance.State.Name != ec2types.InstanceStateNameTerminated {
			ids = append(ids, aws.ToString(instance.InstanceId))
		}
	}
	slices.Sort(ids)
	return ids, err
}

// scopeInstances includes the terminated instances that EC2 still remembers.
func (c *Clients) scopeInstances(ctx context.Context, scope Scope) ([]ec2types.Instance, error) {
	instances, err := c.describeInstances(ctx, scope.filters()...)
	return slices.DeleteFunc(instances, func(instance ec2types.Instance) bool {
		autoMode := instance.Operator != nil && aws.ToBool(instance.Operator.Managed)
		return autoMode || !scope.owns(instance.Tags)
	}), err
}

func (c *Clients) describeInstances(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.Instance, error) {
	pages := ec2.NewDescribeInstancesPaginator(c.EC2, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(1000)})
	return collect(ctx, pages, func(page *ec2.DescribeInstancesOutput) (instances []ec2types.Instance) {
		for _, reservation := range page.Reservations {
			instances = append(instances, reservation.Instances...)
		}
		return instances
	})
}

// Sweep terminates the scope's instances without draining them, waits until they are gone and
// deletes the interfaces that they left. Unless the scope is a pool, it also deletes the launch
// templates and instance profiles that the controller made. It can be repeated.
func (c *Clients) Sweep(ctx context.Context, scope Scope) (Swept, error) {
	var swept Swept
	if scope.Cluster == "" {
		return swept, errors.New("a sweep needs a cluster name")
	}
	ours, err := c.terminate(ctx, scope, &swept)
	if err != nil {
		return swept, err
	}
	err = c.sweepInterfaces(ctx, scope, ours, &swept)
	if scope.NodePool == "" {
		err = errors.Join(err, c.sweepLaunchTemplates(ctx, scope, &swept), c.sweepProfiles(ctx, scope, &swept))
	}
	return swept, err
}

// terminate returns every instance that the scope is known to have had.
func (c *Clients) terminate(ctx context.Context, scope Scope, swept *Swept) (map[string]bool, error) {
	ours := map[string]bool{}
	err := poll(ctx, func() (string, error) {
		instances, err := c.scopeInstances(ctx, scope)
		if err != nil {
			return "", err
		}
		var running, left []string
		for _, instance := range instances {
			id := aws.ToString(instance.InstanceId)
			ours[id] = true
			if instance.State.Name == ec2types.InstanceStateNameTerminated {
				continue
			}
			left = append(left, id)
			if instance.State.Name != ec2types.InstanceStateNameShuttingDown {
				running = append(running, id)
			}
		}
		if len(left) == 0 {
			return "", nil
		}
		var failures []error
		for batch := range slices.Chunk(running, 500) {
			failures = append(failures, c.terminateBatch(ctx, batch, swept))
		}
		return "still waiting for EC2 to terminate " + someOf(left), errors.Join(failures...)
	})
	slices.Sort(swept.Instances)
	swept.Instances = slices.Compact(swept.Instances)
	return ours, err
}

// terminateBatch halves a batch that one instance spoils, so that the others stop billing.
func (c *Clients) terminateBatch(ctx context.Context, ids []string, swept *Swept) error {
	_, err := c.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	protected := hasCode(err, "OperationNotPermitted")
	switch {
	case err == nil:
		swept.Instances = append(swept.Instances, ids...)
		return nil
	case len(ids) > 1 && (protected || notFound(err)):
		return errors.Join(c.terminateBatch(ctx, ids[:len(ids)/2], swept), c.terminateBatch(ctx, ids[len(ids)/2:], swept))
	case protected:
		return fmt.Errorf("instance %s has termination protection; turn it off and run Terraform again: %w", ids[0], err)
	case notFound(err):
		return nil
	}
	return fmt.Errorf("terminating %s: %w", someOf(ids), err)
}

func (c *Clients) sweepInterfaces(ctx context.Context, scope Scope, ours map[string]bool, swept *Swept) error {
	return poll(ctx, func() (string, error) {
		input := &ec2.DescribeNetworkInterfacesInput{Filters: []ec2types.Filter{filter("tag-key", cloud.TagCNIInstance, nodePoolTag)}, MaxResults: aws.Int32(1000)}
		interfaces, err := collect(ctx, ec2.NewDescribeNetworkInterfacesPaginator(c.EC2, input),
			func(page *ec2.DescribeNetworkInterfacesOutput) []ec2types.NetworkInterface {
				return page.NetworkInterfaces
			})
		if err != nil {
			return "", err
		}
		var detaching []string
		swept.ForeignInterfaces = nil
		for _, eni := range interfaces {
			id, tags := aws.ToString(eni.NetworkInterfaceId), fromEC2Tags(eni.TagSet)
			detached := eni.Status == ec2types.NetworkInterfaceStatusAvailable
			switch {
			case !ours[tags[cloud.TagCNIInstance]] && !scope.owns(eni.TagSet):
				if detached && tags[cloud.TagCNICluster] == scope.Cluster && scope.NodePool == "" && scope.NodeClass == "" {
					swept.ForeignInterfaces = append(swept.ForeignInterfaces, id)
				}
			case detached:
				_, err := c.EC2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &id})
				if hasCode(err, "InvalidNetworkInterface.InUse") {
					detaching = append(detaching, id)
					continue
				} else if ignoreNotFound(err) != nil {
					return "", fmt.Errorf("deleting the leftover network interface %s: %w", id, err)
				}
				swept.Interfaces = append(swept.Interfaces, id)
			case eni.Attachment != nil && ours[aws.ToString(eni.Attachment.InstanceId)]:
				detaching = append(detaching, id)
			}
		}
		if len(detaching) > 0 {
			return "still waiting for EC2 to detach " + someOf(detaching), nil
		}
		return "", nil
	})
}

func (c *Clients) sweepLaunchTemplates(ctx context.Context, scope Scope, swept *Swept) error {
	templates, err := collect(ctx, ec2.NewDescribeLaunchTemplatesPaginator(c.EC2, &ec2.DescribeLaunchTemplatesInput{Filters: scope.filters()}),
		func(page *ec2.DescribeLaunchTemplatesOutput) []ec2types.LaunchTemplate { return page.LaunchTemplates })
	if err != nil {
		return err
	}
	for _, template := range templates {
		if !scope.owns(template.Tags) {
			continue
		}
		name := aws.ToString(template.LaunchTemplateName)
		if _, err := c.EC2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: template.LaunchTemplateId}); ignoreNotFound(err) != nil {
			return fmt.Errorf("deleting the launch template %s: %w", name, err)
		}
		swept.LaunchTemplates = append(swept.LaunchTemplates, name)
	}
	return nil
}

func (c *Clients) sweepProfiles(ctx context.Context, scope Scope, swept *Swept) error {
	profiles, err := collect(ctx, iam.NewListInstanceProfilesPaginator(c.IAM, &iam.ListInstanceProfilesInput{MaxItems: aws.Int32(1000)}),
		func(page *iam.ListInstanceProfilesOutput) []iamtypes.InstanceProfile { return page.InstanceProfiles })
	if err != nil {
		return err
	}
	for _, listed := range profiles {
		name := aws.ToString(listed.InstanceProfileName)
		// A list has no tags, so fetch only the likely ones. Karpenter before 1.7 used no path.
		if !strings.HasPrefix(aws.ToString(listed.Path), controllerProfilePath(c.Region, scope.Cluster)) && !strings.HasPrefix(name, scope.Cluster+"_") {
			continue
		}
		profile, err := c.findProfile(ctx, name)
		if err != nil {
			return err
		}
		if profile == nil || !c.madeByController(scope, profile) {
			continue
		}
		if err := c.deleteProfile(ctx, profile); err != nil {
			return fmt.Errorf("deleting the instance profile %s: %w", name, err)
		}
		swept.InstanceProfiles = append(swept.InstanceProfiles, name)
	}
	return nil
}

func filter(name string, values ...string) ec2types.Filter {
	return ec2types.Filter{Name: &name, Values: values}
}
