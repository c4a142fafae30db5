package ec2

import (
	"cmp"
	"context"
	"net/netip"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

type clusterFacts struct {
	arn, endpoint, caBundle, version, serviceCIDR string
	ipv6                                          bool
}

func (c *Cloud) describeCluster(ctx context.Context) (clusterFacts, error) {
	return c.cluster.Load("", func() (clusterFacts, error) { return c.readCluster(ctx) })
}

func (c *Cloud) readCluster(ctx context.Context) (clusterFacts, error) {
	out, err := c.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &c.options.ClusterName})
	if err != nil {
		return clusterFacts{}, called("eks:DescribeCluster", err)
	}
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
func (c *Cloud) CABundle() string { return cmp.Or(c.options.ClusterCABundle, value(c.caBundle.Load())) }

// RefreshCABundle follows a rotation. EKS lists a successor in the cluster's bundle from the moment that it is added,
// so nodes trust it before it signs. Without an answer the last bundle stays.
func (c *Cloud) RefreshCABundle(ctx context.Context) error {
	if c.options.ClusterCABundle != "" {
		return nil
	}
	facts, err := c.readCluster(ctx)
	if facts.caBundle != "" && facts.caBundle != c.CABundle() {
		c.caBundle.Store(&facts.caBundle)
		c.log.Info("the cluster's certificate authorities have changed")
	}
	return err
}

// lastingFacts serves the facts that are fixed when a cluster is made, so that an outage of EKS
// stops no launch.
func (c *Cloud) lastingFacts(ctx context.Context) (clusterFacts, error) {
	if facts := c.firstFacts.Load(); facts != nil {
		return *facts, nil
	}
	facts, err := c.describeCluster(ctx)
	if err == nil {
		c.firstFacts.Store(&facts)
	}
	return facts, err
}

// ControlPlaneVersion asks EKS for the cluster's Kubernetes version, such as 1.34.
func (c *Cloud) ControlPlaneVersion(ctx context.Context) (string, error) {
	facts, err := c.readCluster(ctx)
	return facts.version, err
}

// kubernetesMinor returns the version as image names spell it.
func (c *Cloud) kubernetesMinor(ctx context.Context) (string, error) {
	var version string
	if c.options.KubernetesVersion != nil {
		version = c.options.KubernetesVersion()
	}
	if version == "" {
		facts, err := c.describeCluster(ctx)
		if err != nil {
			return "", err
		}
		version = facts.version
	}
	parts := strings.Split(strings.TrimPrefix(version, "v"), ".")
	return strings.TrimSuffix(strings.Join(parts[:min(2, len(parts))], "."), "+"), nil
}

// dnsAddress returns the DNS service's last known address, which is empty until that service exists.
func (c *Cloud) dnsAddress(ctx context.Context) string {
	if c.options.ClusterDNS == nil {
		return ""
	}
	address, _ := c.clusterDNS.Load("", func() (string, error) {
		if address, err := c.options.ClusterDNS(ctx); err != nil {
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
