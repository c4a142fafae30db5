package install

import (
	"context"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/awssim/awssimtest"
)

// tokenGate is an API server that does nothing but have EKS check each token.
func tokenGate(t *testing.T, cloud *awssimtest.AWS, cluster string) (*httptest.Server, Override) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := cloud.AuthenticateToken(cluster, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server, Override{Host: server.URL, ClusterCACertificate: string(authority)}
}

func TestDeletedUnreachableAndForbiddenAreToldApart(t *testing.T) {
	cloud := awssimtest.Start(t, awssim.Config{}, awssim.Cluster{Name: "a"}, awssim.Cluster{Name: "b"})
	server, override := tokenGate(t, cloud, "a")
	expect := func(name string, want error) {
		t.Helper()
		if _, err := Connect(t.Context(), infra.NewClients(cloud.Config), name, override); !errors.Is(err, want) {
			t.Errorf("cluster %s: got %v, want %v", name, err, want)
		}
	}
	expect("a", nil)
	expect("b", ErrForbidden) // A token is good for one cluster only.
	expect("c", ErrNoCluster)
	server.Close()
	expect("a", ErrUnreachable)
	if err := cloud.RemoveCluster("a"); err != nil {
		t.Fatal(err)
	}
	expect("a", ErrNoCluster)
}

func TestATokenDoesNotOutliveItsCredentials(t *testing.T) {
	cloud := awssimtest.Start(t, awssim.Config{}, awssim.Cluster{Name: "a"})
	_, override := tokenGate(t, cloud, "a")
	var revoked atomic.Bool
	config := cloud.Config.Copy()
	config.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		credentials, err := cloud.Config.Credentials.Retrieve(ctx)
		credentials.CanExpire, credentials.Expires = true, time.Now()
		if revoked.Load() {
			credentials.SecretAccessKey = "revoked"
		}
		return credentials, err
	})
	cluster, err := Connect(t.Context(), infra.NewClients(config), "a", override)
	if err != nil {
		t.Fatal(err)
	}
	// Only a connection that signs anew can notice either change.
	for _, state := range []bool{true, false} {
		revoked.Store(state)
		err := cluster.explain(cluster.Typed.Discovery().RESTClient().Get().AbsPath("/api").Do(t.Context()).Error())
		if errors.Is(err, ErrForbidden) != state || !state && err != nil {
			t.Errorf("with revoked = %t: got %v", state, err)
		}
	}
}

func TestTheTokenIgnoresEndpointSettings(t *testing.T) {
	cloud := awssimtest.Start(t, awssim.Config{}, awssim.Cluster{Name: "a"})
	_, override := tokenGate(t, cloud, "a")
	cloud.Setenv(t)
	for _, endpoints := range []map[string]string{nil, {"sts": cloud.URL}} {
		clients, err := infra.Connect(t.Context(), infra.Settings{Endpoints: endpoints})
		if err == nil {
			_, err = Connect(t.Context(), clients, "a", override)
		}
		if err != nil {
			t.Errorf("with the endpoints %v: %v", endpoints, err)
		}
	}
}
