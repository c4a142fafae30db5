package ec2_test

import (
	"context"
	"errors"
	"testing"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/sandbox/awssim"
)

// refusedAfter makes the controller's rounds for a while, and reports whether it then counts as refused.
func (a *account) refusedAfter(span time.Duration) bool {
	for ; span > 0; span -= 10 * time.Second {
		a.pass(10 * time.Second)
		_ = a.cloud.Cluster.RefreshCABundle(a.ctx)
		_ = a.cloud.Access.Check(a.ctx)
	}
	return a.cloud.Access.Err() != nil
}

func TestOnlyTheRefusalOfEveryCallCounts(t *testing.T) {
	a := start(t)
	for name, c := range map[string]struct {
		faults []awssim.Fault
		want   bool
	}{
		"everything denied":                  {[]awssim.Fault{{Action: "*", Kind: awssim.Deny}}, true},
		"everything throttled":               {[]awssim.Fault{{Action: "*", Kind: awssim.Throttle}}, false},
		"an outage":                          {[]awssim.Fault{{Action: "*", Kind: awssim.Fail}}, false},
		"two actions denied":                 {[]awssim.Fault{{Action: "eks:*", Kind: awssim.Deny}, {Action: "ec2:DescribeSubnets", Kind: awssim.Deny}}, false},
		"one denied, and the rest throttled": {[]awssim.Fault{{Action: "eks:*", Kind: awssim.Deny}, {Action: "ec2:*", Kind: awssim.Throttle}}, false},
	} {
		for _, fault := range c.faults {
			check(a.Inject(fault))
		}
		equal(t, name+", briefly", a.refusedAfter(20*time.Second), false)
		equal(t, name, a.refusedAfter(time.Minute), c.want)
		a.ClearFaults()
		equal(t, name+", afterwards", a.refusedAfter(10*time.Second), false)
	}
}

func TestDeadCredentialsAreDroppedAndMissingOnesCount(t *testing.T) {
	a := start(t)
	config := a.controllerConfig()
	working := must(config.Credentials.Retrieve(a.ctx))
	served, fault := working, error(nil)
	cache := awssdk.NewCredentialsCache(awssdk.CredentialsProviderFunc(func(context.Context) (awssdk.Credentials, error) { return served, fault }))
	config.Credentials = cache
	a.cloud = must(ec2.New(a.ctx, config, a.options))
	for name, spoil := range map[string]func(){
		"dead":    func() { served.AccessKeyID = "ASIAOFADELETEDROLE" },
		"missing": func() { fault = errors.New("the agent has no credentials for this pod") },
	} {
		spoil()
		cache.Invalidate()
		equal(t, name, a.refusedAfter(time.Minute), true)
		served, fault = working, nil
		equal(t, name+", once new ones can be had", a.refusedAfter(10*time.Second), false)
	}
}
