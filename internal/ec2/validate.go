package ec2

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
)

// Validate tries a launch of a class whose status is resolved, without starting an instance: it makes
// a launch template, then dry-runs CreateFleet and RunInstances. A Configuration error is a verdict
// against the class, and any other error is no verdict. A pass is kept for 30 minutes or until the
// class changes. A failure is not kept, because the cure is often an IAM change.
//
// pools are those that use the class. They guide the choice of an instance type to try.
func (c *Cloud) Validate(ctx context.Context, class *awsv1.EC2NodeClass, pools ...*v1.NodePool) error {
	status := class.Status
	status.Conditions = nil
	status.Subnets = slices.SortedFunc(slices.Values(status.Subnets), func(a, b awsv1.Subnet) int { return cmp.Compare(a.ID, b.ID) })
	annotations := map[string]string{}
	for key, text := range class.Annotations {
		if key != instancetype.AnnotationObservedNodes {
			annotations[key] = text
		}
	}
	_, err := c.verdicts.Load(digest(class.UID, class.Name, class.Spec, annotations, status), func() (bool, error) { return true, c.validate(ctx, class, pools) })
	return err
}

func (c *Cloud) validate(ctx context.Context, class *awsv1.EC2NodeClass, pools []*v1.NodePool) error {
	if err := checkTags(class.Spec.Tags); err != nil {
		return &Error{Kind: Configuration, Reason: "TagValidationFailed", Err: err}
	}
	option, err := c.trialOption(ctx, class, pools)
	if err != nil {
		return err
	}
	claim := &v1.NodeClaim{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1.LabelNodePool: "validation", v1.LabelNodeClass: class.Name}}}
	// A policy that allows only dedicated instances would refuse any other trial.
	if slices.ContainsFunc(pools, func(pool *v1.NodePool) bool { return tenancyOf(claimLike(pool)) == v1.TenancyDedicated }) {
		claim.Labels[v1.LabelInstanceTenancy] = v1.TenancyDedicated
	}
	b, err := c.newBlueprint(ctx, claim, class, v1.CapacityTypeOnDemand)
	if err != nil {
		return err
	}
	if _, err := b.userData(int(option.InstanceType.Capacity.Pods().Value())); err != nil || c.options.DisableDryRun {
		return err
	}
	o := &order{blueprint: b, request: LaunchRequest{Claim: claim}, options: []model.Option{option}}
	// A policy may admit only some subnets, and one is enough.
	for _, subnet := range class.Status.Subnets {
		t, _ := c.market.Load().types.Lookup(option.InstanceType.Name)
		if t == nil || !slices.Contains(t.Zones, subnet.Zone) {
			continue
		}
		o.options[0].Offering = &model.Offering{Zone: subnet.Zone, CapacityType: v1.CapacityTypeOnDemand, Price: option.Offering.Price}
		o.subnets, o.fleet, o.templates = map[string]string{subnet.Zone: subnet.ID}, ec2.CreateFleetInput{}, nil
		if err = c.fillFleet(ctx, o); err != nil {
			return verdict("CreateLaunchTemplate", err)
		}
		if err = c.dryRun(ctx, o, subnet.ID); err == nil || KindOf(err) != Configuration {
			break
		}
	}
	if err != nil && ReasonOf(err) == reasonTemplateNotFound {
		c.templates.ready.Delete(o.templates[0])
	}
	c.noteTrial(class, option.InstanceType, err)
	return err
}

func (c *Cloud) dryRun(ctx context.Context, o *order, subnet string) error {
	token := uuid.NewString()
	fleet := o.input(token, 1)
	fleet.DryRun = new(true)
	if _, err := c.ec2.CreateFleet(ctx, fleet); !hasCode(err, "DryRunOperation") {
		return verdict("CreateFleet", called("ec2:CreateFleet", err))
	}
	// Unlike a fleet, RunInstances wants the subnet on each interface.
	var interfaces []ec2types.InstanceNetworkInterfaceSpecification
	for _, nic := range o.networkInterfaces(0) {
		interfaces = append(interfaces, ec2types.InstanceNetworkInterfaceSpecification{
			NetworkCardIndex: nic.NetworkCardIndex, DeviceIndex: nic.DeviceIndex, InterfaceType: nic.InterfaceType,
			SubnetId: &subnet, Groups: nic.Groups, AssociatePublicIpAddress: nic.AssociatePublicIpAddress,
		})
	}
	// A dry run of CreateFleet does not check what the fleet does in our name, such as passing the role.
	_, err := c.ec2.RunInstances(ctx, &ec2.RunInstancesInput{
		DryRun: new(true), MinCount: new(int32(1)), MaxCount: new(int32(1)),
		LaunchTemplate:    &ec2types.LaunchTemplateSpecification{LaunchTemplateName: &o.templates[0], Version: new("$Latest")},
		InstanceType:      ec2types.InstanceType(o.options[0].InstanceType.Name),
		NetworkInterfaces: interfaces,
		TagSpecifications: []ec2types.TagSpecification{
			{ResourceType: ec2types.ResourceTypeInstance, Tags: ec2Tags(o.instanceTags(token))},
			{ResourceType: ec2types.ResourceTypeVolume, Tags: ec2Tags(o.tags)},
			{ResourceType: ec2types.ResourceTypeNetworkInterface, Tags: ec2Tags(o.tags)},
		},
	})
	if hasCode(err, "DryRunOperation") {
		return nil
	}
	return verdict("RunInstances", called("ec2:RunInstances", err))
}

// verdict passes a shortage or a quota, which are met only by a request that is in order.
func verdict(action string, err error) error {
	switch {
	case IsUnauthorized(err):
		return &Error{Kind: Configuration, Reason: action + "AuthCheckFailed", Err: err}
	case IsUnavailable(err):
		return nil
	case KindOf(err) == Configuration:
		return &Error{Kind: Configuration, Reason: ReasonOf(err), Err: err}
	}
	return err
}
