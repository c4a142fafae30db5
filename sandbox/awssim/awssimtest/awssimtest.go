// Package awssimtest serves the simulated AWS on loopback for the length of a test.
package awssimtest

import (
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"joiner.dev/joiner/sandbox/awssim"
)

// AWS is a running simulator.
type AWS struct {
	*awssim.Sim
	URL string
	// Config makes SDK clients that call as the administrator.
	Config aws.Config
}

// Start serves a new account that has the given clusters and their networks.
func Start(t testing.TB, config awssim.Config, clusters ...awssim.Cluster) *AWS {
	t.Helper()
	sim, err := awssim.New(config)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(sim)
	t.Cleanup(func() {
		sim.Close()
		server.Close()
	})
	recordAuthorizations(t, sim)
	for _, cluster := range clusters {
		if cluster.Endpoint == "" && config.ControlPlane == nil {
			// The test's own server speaks no TLS, so to a client the cluster's API server is unreachable.
			cluster.Endpoint = "https://" + server.Listener.Addr().String()
		}
		if err := sim.AddCluster(cluster); err != nil {
			t.Fatal(err)
		}
	}
	a := &AWS{Sim: sim, URL: server.URL}
	a.Config = a.As(sim.Admin())
	return a
}

// As makes SDK clients that call with other keys. They retry as usual, but hardly wait in between.
func (a *AWS) As(keys awssim.Credentials) aws.Config {
	return aws.Config{
		Region:       a.Region(),
		BaseEndpoint: &a.URL,
		Credentials:  credentials.NewStaticCredentialsProvider(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken),
		Retryer: func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return time.Millisecond, nil })
			})
		},
	}
}

// AsRole makes SDK clients that call with a role's permissions.
func (a *AWS) AsRole(t testing.TB, roleName string) aws.Config {
	t.Helper()
	keys, err := a.RoleCredentials(roleName)
	if err != nil {
		t.Fatal(err)
	}
	return a.As(keys)
}

// Setenv points the SDK's default configuration at the simulator, as the administrator, and away from the user's own.
func (a *AWS) Setenv(t testing.TB) {
	t.Helper()
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL":            a.URL,
		"AWS_ENDPOINT_URL_STS":        a.URL, // The credential chain's own STS client reads only this one.
		"AWS_REGION":                  a.Region(),
		"AWS_ACCESS_KEY_ID":           a.Admin().AccessKeyID,
		"AWS_SECRET_ACCESS_KEY":       a.Admin().SecretAccessKey,
		"AWS_SESSION_TOKEN":           "",
		"AWS_PROFILE":                 "",
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_EC2_METADATA_DISABLED":   "true",
	} {
		t.Setenv(name, value)
	}
}
