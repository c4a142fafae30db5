package ec2

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go/middleware"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"joiner.dev/joiner/internal/awsrenew"
)

const (
	// refusalPeriod outlasts the seconds that IAM takes to spread a new role or policy.
	refusalPeriod = 30 * time.Second
	// accessProofLife is how long an accepted call spares Check from making one.
	accessProofLife = time.Minute
)

// rejectedCodes are each service's ways to refuse the credentials themselves.
var rejectedCodes = []string{
	"AuthFailure", "InvalidClientTokenId", "UnrecognizedClientException", "SignatureDoesNotMatch", "InvalidSignatureException", "MissingAuthenticationToken",
}

type accessAPI interface {
	ec2.DescribeSubnetsAPIClient
	ec2.DescribeSecurityGroupsAPIClient
}

// Access tells whether the controller's credentials still work. It holds the calls that AWS has refused since it last
// accepted one. Throttling and outages count as neither.
type Access struct {
	api         accessAPI
	credentials awssdk.CredentialsProvider
	clock       clock.PassiveClock

	mu          sync.Mutex
	accepted    time.Time
	first, last time.Time
	actions     sets.Set[string]
	cause       error
}

func (a *Access) instrument(sdk awssdk.Config) awssdk.Config {
	record := middleware.InitializeMiddlewareFunc("JoinerRefusals", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		a.record(awsmiddleware.GetOperationName(ctx), err)
		return out, metadata, err
	})
	sdk.APIOptions = append(slices.Clone(sdk.APIOptions), func(stack *middleware.Stack) error { return stack.Initialize.Add(record, middleware.After) })
	return sdk
}

func (a *Access) record(action string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch now := a.clock.Now(); {
	case err == nil:
		a.accepted, a.actions = now, nil
	case isRefusal(err):
		if a.actions == nil {
			a.first, a.actions = now, sets.New[string]()
		}
		a.last, a.cause = now, called(action, err)
		a.actions.Insert(action)
	}
}

func isRefusal(err error) bool {
	// The SDK has no error type for credentials that could not be had.
	missing := strings.Contains(err.Error(), "get identity: get credentials") && !errors.Is(err, context.Canceled)
	return missing || IsUnauthorized(err) || awsrenew.Expired(err) || hasCode(err, rejectedCodes...)
}

func (a *Access) needsProbe() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.actions != nil || a.clock.Since(a.accepted) >= accessProofLife
}

// Err is nil unless AWS has refused every call for a while, and more than one action among them.
func (a *Access) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.actions) < 2 || a.last.Sub(a.first) < refusalPeriod {
		return nil
	}
	return fmt.Errorf("AWS has refused every call since %s; check the controller's role and its Pod Identity association or IRSA trust: %w",
		a.first.UTC().Format(time.RFC3339), a.cause)
}

// Check keeps Err current, also on a replica that has nothing else to ask of AWS, and returns it. While calls
// are refused it drops the credentials, which the SDK would keep for hours after their role had gone.
func (a *Access) Check(ctx context.Context) error {
	if !a.needsProbe() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	fewest := new(int32(5))
	_, err := a.api.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{MaxResults: fewest})
	if err != nil && isRefusal(err) {
		_, err = a.api.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{MaxResults: fewest})
	}
	if cache, renewable := a.credentials.(*awssdk.CredentialsCache); renewable && err != nil && isRefusal(err) {
		cache.Invalidate()
	}
	return a.Err()
}
