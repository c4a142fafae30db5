package ec2

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"joiner.dev/joiner/internal/ec2/internal/memo"
	"joiner.dev/joiner/internal/engine/model"
)

// Cluster knows what a node needs to join the EKS cluster: its endpoint, certificate authorities, version and DNS address.
type Cluster struct {
	environment
	api eks.DescribeClusterAPIClient
	// endpoint is fixed once New returns. The next four are as in Options.
	endpoint          string
	fixedCABundle     string
	kubernetesVersion func() string
	readDNS           func(context.Context) (string, error)
	isolatedVPC       bool

	facts      *memo.Map[clusterFacts]
	firstFacts atomic.Pointer[clusterFacts]
	caBundle   atomic.Pointer[string]
	dns        *memo.Map[string]
	lastDNS    atomic.Pointer[string]

	scoring       atomic.Pointer[model.Scoring]
	scoringUnread atomic.Bool
}

func newCluster(env environment, api eks.DescribeClusterAPIClient, options Options) *Cluster {
	return &Cluster{
		environment: env, api: api,
		endpoint: options.ClusterEndpoint, fixedCABundle: options.ClusterCABundle, kubernetesVersion: options.KubernetesVersion, readDNS: options.ClusterDNS,
		facts: memo.New[clusterFacts](env.clock, 5*time.Minute), dns: memo.New[string](env.clock, time.Minute), isolatedVPC: options.IsolatedVPC,
	}
}

// findAddress asks EKS for the endpoint and the certificate authorities, unless both were given.
func (c *Cluster) findAddress(ctx context.Context) error {
	if c.endpoint != "" && c.fixedCABundle != "" {
		return nil
	}
	facts, err := c.describe(ctx)
	if err != nil {
		return fmt.Errorf("finding the address of cluster %s in %s: %w", c.clusterName, c.region, err)
	}
	c.endpoint = cmp.Or(c.endpoint, facts.endpoint)
	c.caBundle.Store(&facts.caBundle)
	return nil
}

type clusterFacts struct {
	arn, endpoint, caBundle, version, serviceCIDR string
	ipv6                                          bool
}

func (c *Cluster) describe(ctx context.Context) (clusterFacts, error) {
	return c.facts.Load("", func() (clusterFacts, error) { return c.read(ctx) })
}

func (c *Cluster) read(ctx context.Context) (clusterFacts, error) {
	out, err := c.api.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &c.clusterName})
	if err != nil {
		return clusterFacts{}, called("eks:DescribeCluster", err)
	}
	c.noteScoring(ScoringOf(out.Cluster))
	cluster := value(out.Cluster)
	network := value(cluster.KubernetesNetworkConfig)
	return clusterFacts{
		arn:         awssdk.ToString(cluster.Arn),
		endpoint:    awssdk.ToString(cluster.Endpoint),
		caBundle:    awssdk.ToString(value(cluster.CertificateAuthority).Data),
		version:     awssdk.ToString(cluster.Version),
		serviceCIDR: cmp.Or(awssdk.ToString(network.ServiceIpv6Cidr), awssdk.ToString(network.ServiceIpv4Cidr)),
		ipv6:        network.IpFamily == ekstypes.IpFamilyIpv6,
	}, nil
}

// CABundle returns the certificate authorities that new nodes are given, in base64.
func (c *Cluster) CABundle() string { return cmp.Or(c.fixedCABundle, value(c.caBundle.Load())) }

// RefreshCABundle follows a rotation. EKS lists a successor in the cluster's bundle from the moment that it is added,
// so nodes trust it before it signs. Without an answer the last bundle stays.
func (c *Cluster) RefreshCABundle(ctx context.Context) error {
	if c.fixedCABundle != "" {
		return nil
	}
	facts, err := c.read(ctx)
	if facts.caBundle != "" && facts.caBundle != c.CABundle() {
		c.caBundle.Store(&facts.caBundle)
		c.log.Info("the cluster's certificate authorities have changed")
	}
	return err
}

// immutableFacts serves the facts that are fixed when a cluster is made, so that an outage of EKS
// stops no launch.
func (c *Cluster) immutableFacts(ctx context.Context) (clusterFacts, error) {
	if facts := c.firstFacts.Load(); facts != nil {
		return *facts, nil
	}
	facts, err := c.describe(ctx)
	if err == nil {
		c.firstFacts.Store(&facts)
	}
	return facts, err
}

// ControlPlaneVersion asks EKS for the cluster's Kubernetes version, such as 1.34.
func (c *Cluster) ControlPlaneVersion(ctx context.Context) (string, error) {
	facts, err := c.read(ctx)
	return facts.version, err
}

// kubernetesMinor returns the version as image names spell it.
func (c *Cluster) kubernetesMinor(ctx context.Context) (string, error) {
	var version string
	if c.kubernetesVersion != nil {
		version = c.kubernetesVersion()
	}
	if version == "" {
		facts, err := c.describe(ctx)
		if err != nil {
			return "", err
		}
		version = facts.version
	}
	parts := strings.Split(strings.TrimPrefix(version, "v"), ".")
	return strings.TrimSuffix(strings.Join(parts[:min(2, len(parts))], "."), "+"), nil
}

// dnsAddress returns the DNS service's last known address, which is empty until that service exists.
func (c *Cluster) dnsAddress(ctx context.Context) string {
	if c.readDNS == nil {
		return ""
	}
	address, _ := c.dns.Load("", func() (string, error) {
		if address, err := c.readDNS(ctx); err != nil {
			c.log.Info("cannot read the DNS service's address", "error", err.Error())
		} else {
			c.lastDNS.Store(&address)
		}
		return value(c.lastDNS.Load()), nil
	})
	return address
}

// dnsAddressIn returns the tenth address of the service range, which is where EKS puts the DNS service.
func dnsAddressIn(serviceCIDR string) string {
	services, err := netip.ParsePrefix(serviceCIDR)
	if err != nil {
		return ""
	}
	address := services.Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	return address.String()
}
