package infra

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// Account is where ARNs point.
type Account struct{ Partition, Region, ID string }

// Account returns the account of the credentials.
func (c *Clients) Account(ctx context.Context) (Account, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.account.ID != "" {
		return c.account, nil
	}
	identity, err := c.STS.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return Account{}, err
	}
	caller, err := arn.Parse(aws.ToString(identity.Arn))
	if err != nil {
		return Account{}, fmt.Errorf("reading the caller's identity: %w", err)
	}
	c.account = Account{Partition: caller.Partition, Region: c.Region, ID: caller.AccountID}
	return c.account, nil
}

func (a Account) regional(service, resource string) string {
	return arn.ARN{Partition: a.Partition, Service: service, Region: a.Region, AccountID: a.ID, Resource: resource}.String()
}

func (a Account) iam(resource string) string {
	return arn.ARN{Partition: a.Partition, Service: "iam", AccountID: a.ID, Resource: resource}.String()
}

func (a Account) awsPolicy(name string) string {
	return arn.ARN{Partition: a.Partition, Service: "iam", AccountID: "aws", Resource: "policy/" + name}.String()
}

// ec2Principals are EC2's service principals. China has its own, and accepts the common one too.
func (a Account) ec2Principals() []string {
	if a.Partition == "aws-cn" {
		return []string{"ec2.amazonaws.com", "ec2.amazonaws.com.cn"}
	}
	return []string{"ec2.amazonaws.com"}
}
