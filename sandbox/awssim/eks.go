package awssim

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

var eksOperations = []operation{
	rest("POST /clusters", (*request).createCluster),
	rest("GET /clusters", (*request).listClusters),
	rest("GET /clusters/{name}", (*request).describeCluster),
	rest("DELETE /clusters/{name}", (*request).deleteCluster),
	rest("POST /tags/{resourceArn}", (*request).tagEKSResource),
	rest("DELETE /tags/{resourceArn}", (*request).untagEKSResource),
	rest("GET /tags/{resourceArn}", (*request).listEKSTags),

	rest("GET /cluster-versions", (*request).describeClusterVersions),
	rest("POST /clusters/{name}/update-config", (*request).updateClusterConfig),
	rest("POST /clusters/{name}/updates", (*request).updateClusterVersion),
	rest("GET /clusters/{name}/updates", (*request).listUpdates),
	rest("GET /clusters/{name}/updates/{updateId}", (*request).describeUpdate),
	rest("POST /clusters/{clusterName}/insights", (*request).listInsights),

	rest("POST /clusters/{clusterName}/certificate-authorities", (*request).createAuthority),
	rest("GET /clusters/{clusterName}/certificate-authorities", (*request).listAuthorities),
	rest("GET /clusters/{clusterName}/certificate-authorities/{certificateAuthorityId}", (*request).describeAuthority),
	rest("POST /clusters/{clusterName}/certificate-authorities/{certificateAuthorityId}/activate", (*request).activateAuthority),
	rest("DELETE /clusters/{clusterName}/certificate-authorities/{certificateAuthorityId}", (*request).deleteAuthority),

	rest("POST /clusters/{clusterName}/access-entries", (*request).createAccessEntry),
	rest("GET /clusters/{clusterName}/access-entries", (*request).listAccessEntries),
	rest("GET /clusters/{clusterName}/access-entries/{principalArn}", (*request).describeAccessEntry),
	rest("POST /clusters/{clusterName}/access-entries/{principalArn}", (*request).updateAccessEntry),
	rest("DELETE /clusters/{clusterName}/access-entries/{principalArn}", (*request).deleteAccessEntry),
	rest("POST /clusters/{clusterName}/access-entries/{principalArn}/access-policies", (*request).associateAccessPolicy),
	rest("GET /clusters/{clusterName}/access-entries/{principalArn}/access-policies", (*request).listAssociatedAccessPolicies),
	rest("DELETE /clusters/{clusterName}/access-entries/{principalArn}/access-policies/{policyArn}", (*request).disassociateAccessPolicy),

	rest("POST /clusters/{clusterName}/pod-identity-associations", (*request).createAssociation),
	rest("GET /clusters/{clusterName}/pod-identity-associations", (*request).listAssociations),
	rest("GET /clusters/{clusterName}/pod-identity-associations/{associationId}", (*request).describeAssociation),
	rest("POST /clusters/{clusterName}/pod-identity-associations/{associationId}", (*request).updateAssociation),
	rest("DELETE /clusters/{clusterName}/pod-identity-associations/{associationId}", (*request).deleteAssociation),

	rest("POST /clusters/{clusterName}/addons", (*request).createAddon),
	rest("GET /clusters/{clusterName}/addons", (*request).listAddons),
	rest("GET /clusters/{clusterName}/addons/{addonName}", (*request).describeAddon),
	rest("DELETE /clusters/{clusterName}/addons/{addonName}", (*request).deleteAddon),
	rest("POST /clusters/{clusterName}/node-groups", (*request).createNodegroup),
	rest("GET /clusters/{clusterName}/node-groups", (*request).listNodegroups),
	rest("GET /clusters/{clusterName}/node-groups/{nodegroupName}", (*request).describeNodegroup),
	rest("DELETE /clusters/{clusterName}/node-groups/{nodegroupName}", (*request).deleteNodegroup),
	rest("POST /clusters/{clusterName}/fargate-profiles", (*request).createFargateProfile),
	rest("GET /clusters/{clusterName}/fargate-profiles", (*request).listFargateProfiles),
	rest("GET /clusters/{clusterName}/fargate-profiles/{fargateProfileName}", (*request).describeFargateProfile),
	rest("DELETE /clusters/{clusterName}/fargate-profiles/{fargateProfileName}", (*request).deleteFargateProfile),
}

const defaultKubernetesVersion = "1.34"

var (
	eksPages           = pageSizes{1, 100, 100}
	clusterNamePattern = regexp.MustCompile(`^[0-9A-Za-z][A-Za-z0-9_-]{0,99}$`)
)

type eksState struct {
	clusters map[string]*cluster
	calendar map[string]supportDates
}

// cluster keeps Cluster's three lists in its own tables.
type cluster struct {
	Cluster
	tagged
	seed    bool
	created time.Time
	status  types.ClusterStatus
	roleARN string
	network *types.VpcConfigResponse
	logging *types.Logging
	// ownGroupID is the security group that EKS made for the cluster, and deletes with it.
	ownGroupID string
	shift      *zonalShift
	rollback   *rollbackWindow
	// shiftConfigured is set once a call has mentioned zonal shift; until then EKS does not either.
	shiftConfigured bool
	// authorities are the cluster's trust bundle, the one that signs first.
	authorities []*authority

	updates      map[string]*types.Update
	entries      map[string]*accessEntry
	associations map[string]*association
	addons       map[string]*part[types.Addon]
	nodeGroups   map[string]*part[types.Nodegroup]
	fargate      map[string]*part[types.FargateProfile]
}

func (s *Sim) initEKS() {
	s.eksState = eksState{map[string]*cluster{}, s.defaultCalendar()}
}

func (s *Sim) newCluster(spec Cluster) (*cluster, error) {
	spec.Version = cmp.Or(spec.Version, defaultKubernetesVersion)
	spec.ServiceCIDR = cmp.Or(spec.ServiceCIDR, "10.100.0.0/16")
	spec.SupportType = cmp.Or(spec.SupportType, string(types.SupportTypeExtended))
	spec.AuthenticationMode = cmp.Or(spec.AuthenticationMode, string(types.AuthenticationModeApiAndConfigMap))
	spec.Scoring = cmp.Or(spec.Scoring, string(types.ScoringStrategyTypeLeastAllocated))
	spec.Issuer = cmp.Or(spec.Issuer, fmt.Sprintf("https://oidc.eks.%s.%s/id/%016X%016X", s.region, s.dnsSuffix, s.ids.Uint64(), s.ids.Uint64()))
	if !clusterNamePattern.MatchString(spec.Name) {
		return nil, fmt.Errorf("the cluster name %q must match %s", spec.Name, clusterNamePattern)
	}
	if _, err := netip.ParsePrefix(spec.ServiceCIDR); err != nil {
		return nil, fmt.Errorf("the service CIDR: %w", err)
	}
	if err := cmp.Or(
		checkVersion(spec.Version),
		CheckScoring(spec.Scoring),
		oneOf("support type", types.SupportType(spec.SupportType)),
		oneOf("authentication mode", types.AuthenticationMode(spec.AuthenticationMode)),
	); err != nil {
		return nil, err
	}
	if spec.Endpoint == "" && s.config.ControlPlane != nil {
		spec.Endpoint, spec.CAPEM = s.config.ControlPlane(spec.Name)
	}
	spec.Endpoint = cmp.Or(spec.Endpoint, "https://127.0.0.1:1")
	return &cluster{
		Cluster: spec, tagged: tagged{s.arn("eks", "cluster/"+spec.Name), map[string]string{}}, created: s.now(),
		authorities: []*authority{s.firstAuthority(spec.CAPEM)},
		updates:     map[string]*types.Update{}, entries: map[string]*accessEntry{}, associations: map[string]*association{},
		addons: map[string]*part[types.Addon]{}, nodeGroups: map[string]*part[types.Nodegroup]{}, fargate: map[string]*part[types.FargateProfile]{},
	}, nil
}

// oneOf checks a value of one of the SDK's enumerations. An empty value passes.
func oneOf[T interface {
	~string
	Values() []T
}](what string, value T) error {
	if value != "" && !slices.Contains(value.Values(), value) {
		return fmt.Errorf("the %s %q is not one of %v", what, value, value.Values())
	}
	return nil
}

// AddCluster seeds an active cluster, its network (see AddNetwork), its IAM OIDC provider, and an access entry
// that makes the administrator its admin.
func (s *Sim) AddCluster(spec Cluster) error {
	defer s.lock()()
	if s.clusters[spec.Name] != nil {
		return fmt.Errorf("the cluster %q exists already", spec.Name)
	}
	c, err := s.newCluster(spec)
	if err != nil {
		return err
	}
	c.seed, c.status, c.roleARN = true, types.ClusterStatusActive, s.arn("iam", "role/eks-cluster")
	network := s.addNetwork(c.Name)
	c.network = &types.VpcConfigResponse{
		VpcId: &s.seedVPC.id, SubnetIds: network.subnetIDs, ClusterSecurityGroupId: &network.groupID, EndpointPublicAccess: true,
	}
	provider := s.newOIDCProvider(c.Issuer, []string{WebIdentityAudience})
	provider.seed = true
	s.oidcProviders[provider.arn] = provider
	s.addCreatorEntry(c, s.admin)
	s.seedParts(c)
	s.clusters[c.Name] = c
	s.clusterChanged(c)
	return nil
}

// Cluster describes a cluster as it is now.
func (s *Sim) Cluster(name string) (Cluster, bool) {
	defer s.lock()()
	if c := s.clusters[name]; c != nil {
		return c.snapshot(), true
	}
	return Cluster{}, false
}

// RemoveCluster deletes a cluster and all that EKS holds for it at once. Instances stay, as they do in AWS.
func (s *Sim) RemoveCluster(name string) error {
	return s.withCluster(name, func(c *cluster) error {
		s.removeCluster(c)
		return nil
	})
}

func (s *Sim) withCluster(name string, use func(*cluster) error) error {
	defer s.lock()()
	c, err := s.clusterNamed(name)
	if err != nil {
		return err
	}
	return use(c)
}

func (s *Sim) clusterNamed(name string) (*cluster, error) {
	if c := s.clusters[name]; c != nil {
		return c, nil
	}
	return nil, fmt.Errorf("there is no cluster named %q; there are %q", name, sortedKeys(s.clusters))
}

func (s *Sim) removeCluster(c *cluster) {
	if s.clusters[c.Name] == c {
		delete(s.clusters, c.Name)
		if group := s.groups[c.ownGroupID]; group != nil && !s.groupInUse(group) {
			delete(s.groups, group.id)
		}
		c.Deleted = true
		callHook(s, s.config.OnClusterChange, c.snapshot())
	}
}

func (s *Sim) clusterChanged(c *cluster) {
	if !c.Deleted {
		callHook(s, s.config.OnClusterChange, c.snapshot())
	}
}

func (c *cluster) snapshot() Cluster {
	snapshot := c.Cluster
	snapshot.Addons, snapshot.NodeGroups, snapshot.FargateNamespaces = sortedKeys(c.addons), sortedKeys(c.nodeGroups), nil
	for _, name := range sortedKeys(c.fargate) {
		for _, selector := range c.fargate[name].record.Selectors {
			snapshot.FargateNamespaces = append(snapshot.FargateNamespaces, aws.ToString(selector.Namespace))
		}
	}
	return snapshot
}
