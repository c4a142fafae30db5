package awsrenew_test

import (
	"context"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"joiner.dev/joiner/internal/awsrenew"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
)

func errorOf[Output any](_ Output, err error) error { return err }

func TestASessionThatEndsEarlyIsRenewed(t *testing.T) {
	ctx, cloud := t.Context(), awssimtest.Start(t, awssim.Config{}, awssim.Cluster{Name: "test"})
	admin := iam.NewFromConfig(cloud.Config)
	for _, err := range []error{
		errorOf(admin.CreateRole(ctx, &iam.CreateRoleInput{RoleName: new("caller"), AssumeRolePolicyDocument: new(
			`{"Version":"2012-10-17","Statement":{"Effect":"Allow","Principal":{"Service":"ec2.amazonaws.com"},"Action":"sts:AssumeRole"}}`)})),
		errorOf(admin.PutRolePolicy(ctx, &iam.PutRolePolicyInput{RoleName: new("caller"), PolicyName: new("all"), PolicyDocument: new(
			`{"Version":"2012-10-17","Statement":{"Effect":"Allow","Action":"*","Resource":"*"}}`)})),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for service, call := range map[string]func(aws.Config) error{
		"ec2": func(c aws.Config) error { return errorOf(ec2.NewFromConfig(c).DescribeSubnets(ctx, nil)) },
		"eks": func(c aws.Config) error { return errorOf(eks.NewFromConfig(c).ListClusters(ctx, nil)) },
		"iam": func(c aws.Config) error {
			return errorOf(iam.NewFromConfig(c).GetRole(ctx, &iam.GetRoleInput{RoleName: new("caller")}))
		},
		"sqs": func(c aws.Config) error {
			return errorOf(sqs.NewFromConfig(c).CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: new("notices")}))
		},
	} {
		t.Run(service, func(t *testing.T) {
			config, sessions := cloud.AsRole(t, "caller"), 0
			source := config.Credentials
			config.Credentials = aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
				sessions++
				return source.Retrieve(ctx)
			}))
			config = awsrenew.OnExpiry(config)
			if err := call(config); err != nil {
				t.Fatal(err)
			}
			cloud.ExpireCredentials()
			if err := call(config); !awsrenew.Expired(err) || sessions != 2 {
				t.Fatalf("with no new session to be had, got %v after asking %d times", err, sessions)
			}
			source = cloud.AsRole(t, "caller").Credentials
			if err := call(config); err != nil {
				t.Errorf("with a new session to be had, got %v", err)
			}
		})
	}
}
