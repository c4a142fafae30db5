// Package install puts Joiner into a cluster and takes it out again: the connection, the manifests, server-side
// apply, waiting for what was applied, and teardown. It knows nothing of Terraform.
package install

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"joiner.dev/joiner/internal/version"
	"joiner.dev/joiner/provider/infra"
)

const (
	requestTimeout = 30 * time.Second
	// A new cluster's DNS name and access entries take a moment to work.
	connectPatience = 20 * time.Second
)

// Override changes how the API server is reached. Empty fields keep what EKS reports.
type Override struct {
	Host, ClusterCACertificate, TLSServerName, ProxyURL, Token string
}

// Cluster is a connection to one EKS cluster.
type Cluster struct {
	Name string
	// Version is the Kubernetes version that EKS reports.
	Version string
	// Config serves clients of other kinds. Its transport renews the token.
	Config  *rest.Config
	Typed   kubernetes.Interface
	Dynamic dynamic.Interface

	aws *infra.Clients
}

// Connect finds a cluster through EKS and checks that its API server answers. It reads no kubeconfig.
func Connect(ctx context.Context, clients *infra.Clients, name string, override Override) (*Cluster, error) {
	described, err := describe(ctx, clients, name)
	if err != nil {
		return nil, err
	}
	config, err := restConfig(described, override)
	if err != nil {
		return nil, err
	}
	if override.Token == "" {
		tokens := transport.NewCachedTokenSource(&tokenSource{clients: clients, cluster: name})
		config.Wrap(transport.ResettableTokenSourceWrapTransport(tokens))
	}
	c := &Cluster{Name: name, Version: aws.ToString(described.Version), Config: config, aws: clients}
	if c.Typed, err = kubernetes.NewForConfig(config); err == nil {
		c.Dynamic, err = dynamic.NewForConfig(config)
	}
	if err != nil {
		return nil, fmt.Errorf("preparing the connection to cluster %q: %w", name, err)
	}
	// Every authenticated user may read this path and nobody else may, so it tests the token too.
	if err := c.Typed.Discovery().RESTClient().Get().AbsPath("/api").MaxRetries(1).Do(ctx).Error(); err != nil {
		return nil, c.explain(err)
	}
	return c, nil
}

// ConnectWhenReady is Connect for a cluster that may have been made a moment ago.
func ConnectWhenReady(ctx context.Context, clients *infra.Clients, name string, override Override) (c *Cluster, err error) {
	giveUp := time.Now().Add(connectPatience)
	// The last attempt's error says more than that ctx ended.
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		c, err = Connect(ctx, clients, name, override)
		if errors.Is(err, errCreating) {
			giveUp = time.Now().Add(connectPatience)
		}
		passing := errors.Is(err, ErrUnreachable) || errors.Is(err, ErrForbidden)
		return !passing || time.Now().After(giveUp), nil
	})
	return c, err
}

// AWS returns the clients through which the cluster was found.
func (c *Cluster) AWS() *infra.Clients { return c.aws }

// Region returns the cluster's AWS region.
func (c *Cluster) Region() string { return c.aws.Region }

func describe(ctx context.Context, clients *infra.Clients, name string) (*ekstypes.Cluster, error) {
	described, err := clients.Cluster(ctx, name)
	switch {
	case errors.Is(err, infra.ErrClusterNotFound):
		return nil, noCluster{err}
	case err != nil:
		return nil, err
	case described.Status == ekstypes.ClusterStatusDeleting:
		return nil, noCluster{fmt.Errorf("EKS is deleting cluster %q", name)}
	case described.Status == ekstypes.ClusterStatusCreating:
		return nil, errCreating
	case described.Endpoint == nil:
		return nil, fmt.Errorf("%w: cluster %q is %s and has no endpoint", ErrUnreachable, name, described.Status)
	}
	return described, nil
}

func restConfig(described *ekstypes.Cluster, override Override) (*rest.Config, error) {
	config := &rest.Config{
		Host:        aws.ToString(described.Endpoint),
		BearerToken: override.Token,
		UserAgent:   "terraform-provider-joiner/" + version.Release,
		Timeout:     requestTimeout,
		QPS:         100,
		Burst:       200,
		// Deprecation notices would go to the plugin's standard error, which nobody reads.
		WarningHandler:  rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{ServerName: override.TLSServerName, CAData: []byte(override.ClusterCACertificate)},
	}
	if override.ClusterCACertificate == "" && described.CertificateAuthority != nil {
		authority, err := base64.StdEncoding.DecodeString(aws.ToString(described.CertificateAuthority.Data))
		if err != nil {
			return nil, fmt.Errorf("reading the certificate authority that EKS reports: %w", err)
		}
		config.CAData = authority
		// Through a tunnel the server still presents the certificate of its own name.
		if endpoint, err := url.Parse(config.Host); err == nil && override.Host != "" && config.ServerName == "" {
			config.ServerName = endpoint.Hostname()
		}
	}
	if override.Host != "" {
		config.Host = override.Host
	}
	if override.ProxyURL != "" {
		proxy, err := url.Parse(override.ProxyURL)
		if err != nil || proxy.Host == "" {
			return nil, errors.New(`kubernetes.proxy_url is not a URL; write one like "socks5://127.0.0.1:1080"`)
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	return config, nil
}
