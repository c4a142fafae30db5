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
	// accessProofLife is how long an accepted call spares CheckAccess from making one.
	accessProofLife = time.Minute
)

// rejectedCodes are each service's ways to refuse the credentials themselves.
var rejectedCodes = []string{
	"AuthFailure", "InvalidClientTokenId", "UnrecognizedClientException", "SignatureDoesNotMatch", "InvalidSignatureException", "MissingAuthenticationToken",
}

// refusalLog holds the calls that AWS has refused since it last accepted one. Throttling and outages count as neither.
type refusalLog struct {
	clock clock.PassiveClock

	mu          sync.Mutex
	accepted    time.Time
	first, last time.Time
	actions     sets.Set[string]
	cause       error
}

func (l *refusalLog) instrument(sdk awssdk.Config) awssdk.Config {
	record := middleware.InitializeMiddlewareFunc("JoinerRefusals", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		l.record(awsmiddleware.GetOperationName(ctx), err)
		return out, metadata, err
	})
	sdk.APIOptions = append(slices.Clone(sdk.APIOptions), func(stack *middleware.Stack) error { return stack.Initialize.Add(record, middleware.After) })
	return sdk
}

func (l *refusalLog) record(action string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch now := l.clock.Now(); {
	case err == nil:
		l.accepted, l.actions = now, nil
	case isRefusal(err):
		if l.actions == nil {
			l.first, l.actions = now, sets.New[string]()
		}
		l.last, l.cause = now, called(action, err)
		l.actions.Insert(action)
	}
}

func isRefusal(err error) bool {
	// The SDK has no error type for credentials that could not be had.
	missing := strings.Contains(err.Error(), "get identity: get credentials") && !errors.Is(err, context.Canceled)
	return missing || IsUnauthorized(err) || awsrenew.Expired(err) || hasCode(err, rejectedCodes...)
}

func (l *refusalLog) inDoubt() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.actions != nil || l.clock.Since(l.accepted) >= accessProofLife
}

// Refusal is nil unless AWS has refused every call for a while, and more than one action among them.
func (c *Cloud) Refusal() error {
	l := &c.refusals
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.actions) < 2 || l.last.Sub(l.first) < refusalPeriod {
		return nil
	}
	return fmt.Errorf("AWS has refused every call since %s; check the controller's role and its Pod Identity association or IRSA trust: %w",
		l.first.UTC().Format(time.RFC3339), l.cause)
}

// CheckAccess keeps Refusal current, also on a replica that has nothing else to ask of AWS, and returns it. While calls
// are refused it drops the credentials, which the SDK would keep for hours after their role had gone.
func (c *Cloud) CheckAccess(ctx context.Context) error {
	if !c.refusals.inDoubt() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	fewest := new(int32(5))
	_, err := c.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{MaxResults: fewest})
	if err != nil && isRefusal(err) {
		_, err = c.ec2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{MaxResults: fewest})
	}
	if cache, renewable := c.config.Credentials.(*awssdk.CredentialsCache); renewable && err != nil && isRefusal(err) {
		cache.Invalidate()
	}
	return c.Refusal()
}
