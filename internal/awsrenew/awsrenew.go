// Package awsrenew has AWS clients renew credentials when AWS says that they have expired. The SDK goes
// by its own clock, and would keep using a session that ended early for up to six hours.
package awsrenew

import (
	"context"
	"errors"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
)

// Expired recognises each service's way to refuse a session that has ended.
func Expired(err error) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains([]string{"ExpiredToken", "ExpiredTokenException", "RequestExpired"}, api.ErrorCode())
}

// OnExpiry returns a configuration whose clients repeat such a call once, with new credentials.
func OnExpiry(config aws.Config) aws.Config {
	cache, renewable := config.Credentials.(*aws.CredentialsCache)
	if !renewable {
		return config
	}
	renew := middleware.InitializeMiddlewareFunc("JoinerRenewCredentials", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		if !Expired(err) {
			return out, metadata, err
		}
		cache.Invalidate()
		return next.HandleInitialize(ctx, in)
	})
	config.APIOptions = append(slices.Clone(config.APIOptions), func(stack *middleware.Stack) error {
		return stack.Initialize.Add(renew, middleware.Before)
	})
	return config
}
