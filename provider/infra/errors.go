package infra

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"joiner.dev/joiner/internal/awsrenew"
	"joiner.dev/joiner/internal/phrase"
)

func hasCode(err error, codes ...string) bool {
	var api smithy.APIError
	return errors.As(err, &api) && slices.Contains(codes, api.ErrorCode())
}

// notFound recognises a missing object in each of the services that this package calls.
func notFound(err error) bool {
	return hasCode(err, "NoSuchEntity", "ResourceNotFoundException", "QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue",
		"InvalidInstanceID.NotFound", "InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateName.NotFoundException",
		"InvalidNetworkInterfaceID.NotFound", "ParameterNotFound", "RepositoryNotFoundException")
}

func ignoreNotFound(err error) error {
	if notFound(err) {
		return nil
	}
	return err
}

// Denied reports whether AWS refused a call for want of a permission.
func Denied(err error) bool {
	return hasCode(err, "AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
}

// FromAWS reports whether an error is that of a call to AWS, rather than a finding of ours.
func FromAWS(err error) bool { return errors.As(err, new(*smithy.OperationError)) }

// Explain returns an error's text and, for the failures that any AWS call can meet, what to do about it.
func Explain(err error) string {
	var (
		operation *smithy.OperationError
		send      *smithyhttp.RequestSendError
		advice    string
	)
	isCall := errors.As(err, &operation)
	switch {
	case isCall && Denied(err):
		advice = fmt.Sprintf("Allow %s for the identity that runs Terraform, then run it again.", deniedAction(operation))
	case awsrenew.Expired(err):
		advice = "The AWS credentials have expired. Renew them, then run Terraform again."
	case hasCode(err, "InvalidClientTokenId", "UnrecognizedClientException", "AuthFailure", "SignatureDoesNotMatch", "InvalidSignatureException"):
		advice = "AWS does not accept the credentials. Check the keys or the profile, and that the region is enabled for the account."
	// The SDK has no error type for a credential chain that came up empty.
	case isCall && strings.Contains(err.Error(), "get identity: get credentials"):
		advice = `No usable AWS credentials were found. Set profile in the provider "joiner" block, or the AWS_* environment variables.`
	case errors.Is(err, context.DeadlineExceeded):
		advice = "The operation timed out. Run Terraform again to continue, or raise the resource's timeouts."
	case isCall && errors.As(err, &send):
		advice = fmt.Sprintf("%s could not be reached. Check the network, the region and any endpoint settings.", operation.ServiceID)
	default:
		return err.Error()
	}
	return err.Error() + "\n\n" + advice
}

// deniedAction names the innermost call, which is sts:AssumeRole when the credentials could not be had.
func deniedAction(operation *smithy.OperationError) string {
	for inner := operation; errors.As(operation.Err, &inner); {
		operation = inner
	}
	service := strings.ToLower(operation.ServiceID)
	if service == "eventbridge" {
		service = "events"
	}
	return service + ":" + operation.OperationName
}

// someOf lists names in a message, however many there are.
func someOf(names []string) string { return phrase.AtMost(10, slices.Sorted(slices.Values(names))) }
