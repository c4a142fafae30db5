package awssim

import (
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// The calls in this file let Terraform's AWS provider manage a VPC and its subnets.

func (r *request) describeVPCAttribute(in *ec2.DescribeVpcAttributeInput) (any, error) {
	v, err := use(r, vpcKind, r.vpcs, in.VpcId, in.DryRun)
	if err != nil {
		return nil, err
	}
	value, set := v.attributes[in.Attribute]
	answer := &types.AttributeBooleanValue{Value: new(value || !set && in.Attribute == types.VpcAttributeNameEnableDnsSupport)}
	out := &ec2.DescribeVpcAttributeOutput{VpcId: &v.id}
	switch in.Attribute {
	case types.VpcAttributeNameEnableDnsSupport:
		out.EnableDnsSupport = answer
	case types.VpcAttributeNameEnableDnsHostnames:
		out.EnableDnsHostnames = answer
	case types.VpcAttributeNameEnableNetworkAddressUsageMetrics:
		out.EnableNetworkAddressUsageMetrics = answer
	default:
		return nil, r.invalid("Value (%s) for parameter attribute is invalid.", in.Attribute)
	}
	return out, nil
}

func (r *request) modifyVPCAttribute(in *ec2.ModifyVpcAttributeInput) (any, error) {
	v, err := use(r, vpcKind, r.vpcs, in.VpcId, nil)
	if err != nil {
		return nil, err
	}
	for name, change := range map[types.VpcAttributeName]*types.AttributeBooleanValue{
		types.VpcAttributeNameEnableDnsSupport:                 in.EnableDnsSupport,
		types.VpcAttributeNameEnableDnsHostnames:               in.EnableDnsHostnames,
		types.VpcAttributeNameEnableNetworkAddressUsageMetrics: in.EnableNetworkAddressUsageMetrics,
	} {
		if change != nil {
			v.attributes[name] = aws.ToBool(change.Value)
		}
	}
	return returned, nil
}

func (r *request) modifySubnetAttribute(in *ec2.ModifySubnetAttributeInput) (any, error) {
	n, err := use(r, subnetKind, r.subnets, in.SubnetId, nil)
	if err != nil {
		return nil, err
	}
	if in.MapPublicIpOnLaunch == nil {
		return nil, notSimulated("subnet attributes other than MapPublicIpOnLaunch")
	}
	n.public = aws.ToBool(in.MapPublicIpOnLaunch.Value)
	return returned, nil
}
