package awssim

// Credentials sign requests.
type Credentials struct {
	AccessKeyID     string
	SecretAccessKey string
	SessionToken    string
}

// Cluster is an EKS cluster. AddCluster fills in whatever is left empty.
type Cluster struct {
	Name string
	// Version is the Kubernetes minor. Default: 1.34.
	Version string
	// Endpoint and CAPEM locate the API server. Default: Config.ControlPlane.
	Endpoint string
	CAPEM    []byte
	// ServiceCIDR makes the cluster IPv6 if it is an IPv6 range. Default: 10.100.0.0/16.
	ServiceCIDR string
	// Issuer is the OIDC issuer's URL.
	Issuer string
	// SupportType is EXTENDED (default) or STANDARD.
	SupportType string
	// AuthenticationMode is API_AND_CONFIG_MAP (default), API or CONFIG_MAP.
	AuthenticationMode string
	// Scoring is kube-scheduler's strategy: LeastAllocated (default) or MostAllocated.
	Scoring string
	// ScoringWeights are by resource. Default: 1 each for cpu and memory.
	ScoringWeights map[string]int32
	// Addons default to vpc-cni, kube-proxy, coredns and eks-pod-identity-agent when nil.
	Addons []string
	// NodeGroups default to one named "system" when nil.
	NodeGroups []string
	// FargateNamespaces each get a Fargate profile.
	FargateNamespaces []string
	// ZonalShift registers the cluster with Application Recovery Controller.
	ZonalShift bool
	// Deleted is set only in the last OnClusterChange call for a cluster.
	Deleted bool
}

// ServiceAccount is the holder of a Kubernetes token.
type ServiceAccount struct {
	Cluster   string
	Namespace string
	Name      string
}

// KubernetesUser is who an IAM principal is inside a cluster.
type KubernetesUser struct {
	Username string
	// Groups include system:masters when the cluster-admin access policy is associated.
	Groups       []string
	PrincipalARN string
}

// Instance is a copy of what the simulator knows about an EC2 instance.
type Instance struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	// State is pending, running, shutting-down, terminated, stopping or stopped.
	State  string `json:"state"`
	Region string `json:"region"`
	Zone   string `json:"zone"`
	ZoneID string `json:"zoneID"`
	// CapacityType is on-demand, spot or reserved.
	CapacityType  string  `json:"capacityType"`
	ReservationID string  `json:"reservationID,omitempty"`
	HourlyPrice   float64 `json:"hourlyPrice"`
	// Architecture is x86_64 or arm64.
	Architecture     string   `json:"architecture"`
	Image            Image    `json:"image"`
	SubnetID         string   `json:"subnetID"`
	SecurityGroupIDs []string `json:"securityGroupIDs"`
	PrivateIP        string   `json:"privateIP"`
	IPv6Address      string   `json:"ipv6Address,omitempty"`
	PrivateDNSName   string   `json:"privateDNSName"`
	// RoleARN is the role now in the instance's profile, if any.
	RoleARN string `json:"roleARN,omitempty"`
	// UserData is decoded.
	UserData []byte `json:"userData,omitempty"`
	// VolumesGiB maps device names to sizes.
	VolumesGiB    map[string]int    `json:"volumesGiB"`
	EFAInterfaces int               `json:"efaInterfaces,omitempty"`
	Tags          map[string]string `json:"tags"`
	// ClientToken is that of the call that launched it.
	ClientToken string `json:"clientToken,omitempty"`
}

// Image is what an instance boots.
type Image struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Family is AL2023, AL2, Bottlerocket, Windows2019, Windows2022 or Windows2025; empty for a user's own image.
	Family string `json:"family,omitempty"`
	// Variant is standard, nvidia or neuron. AL2's nvidia image also serves neuron.
	Variant string `json:"variant,omitempty"`
	// KubernetesVersion is the minor of the kubelet in it.
	KubernetesVersion string     `json:"kubernetesVersion,omitempty"`
	Fault             ImageFault `json:"fault,omitempty"`
}

// ImageFault is what is wrong with the nodes of an image.
type ImageFault string

// The faults.
const (
	NeverJoins    ImageFault = "never-joins"
	TurnsNotReady ImageFault = "turns-not-ready"
	BreaksPods    ImageFault = "breaks-pods"
)
