package install

import (
	"context"
	"encoding/base64"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/oauth2"

	"joiner.dev/joiner/provider/infra"
)

// EKS accepts a token for 15 minutes. Renewing far sooner leaves room for a clock that is off.
const tokenLifetime = 5 * time.Minute

// tokenSource mints EKS bearer tokens: presigned GetCallerIdentity requests that name the cluster.
type tokenSource struct {
	clients *infra.Clients
	cluster string
}

// tokenError is a failure to get AWS credentials, which the HTTP client would pass off as a network failure.
type tokenError struct{ cause error }

func (e tokenError) Error() string { return "signing a token for the API server: " + e.cause.Error() }
func (e tokenError) Unwrap() error { return e.cause }

// standardHost undoes the settings for our own way to STS. It is EKS that sends the request, and only to a host that it knows.
func standardHost(options *sts.Options) {
	options.BaseEndpoint = nil
	options.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateDisabled
}

func (s *tokenSource) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	credentials, err := s.clients.Config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, tokenError{err}
	}
	request, err := sts.NewPresignClient(s.clients.STS).PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{},
		sts.WithPresignClientFromClientOptions(standardHost, sts.WithAPIOptions(
			smithyhttp.SetHeaderValue("x-k8s-aws-id", s.cluster),
			smithyhttp.SetHeaderValue("X-Amz-Expires", "60"),
		)))
	if err != nil {
		return nil, tokenError{err}
	}
	expiry := time.Now().Add(tokenLifetime)
	if credentials.CanExpire && credentials.Expires.Before(expiry) {
		expiry = credentials.Expires
	}
	return &oauth2.Token{AccessToken: "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request.URL)), Expiry: expiry}, nil
}
