package moto

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go/middleware"
)

// addProfileFilter applies on the client's side a filter of DescribeInstances that EC2 has and moto crashes on.
func addProfileFilter(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("ProfileFilter", filterByProfile), middleware.Before)
}

func filterByProfile(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	input, ok := in.Parameters.(*ec2.DescribeInstancesInput)
	if !ok {
		return next.HandleInitialize(ctx, in)
	}
	at := slices.IndexFunc(input.Filters, func(f types.Filter) bool { return aws.ToString(f.Name) == "iam-instance-profile.arn" })
	if at < 0 {
		return next.HandleInitialize(ctx, in)
	}
	reduced := *input
	reduced.Filters = slices.Delete(slices.Clone(input.Filters), at, at+1)
	out, metadata, err := next.HandleInitialize(ctx, middleware.InitializeInput{Parameters: &reduced})
	if output, ok := out.Result.(*ec2.DescribeInstancesOutput); ok {
		for i := range output.Reservations {
			output.Reservations[i].Instances = slices.DeleteFunc(output.Reservations[i].Instances, func(instance types.Instance) bool {
				return instance.IamInstanceProfile == nil || !slices.Contains(input.Filters[at].Values, aws.ToString(instance.IamInstanceProfile.Arn))
			})
		}
	}
	return out, metadata, err
}
