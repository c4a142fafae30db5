package v1

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const awsGroup = "karpenter.k8s.aws"

// Labels that tie a node to its pool and class, and record its progress.
const (
	LabelNodePool        = Group + "/nodepool"
	LabelNodeClass       = awsGroup + "/ec2nodeclass"
	LabelCapacityType    = Group + "/capacity-type"
	LabelRegistered      = Group + "/registered"
	LabelInitialized     = Group + "/initialized"
	LabelDoNotSyncTaints = Group + "/do-not-sync-taints"
	LabelZoneID          = "topology.k8s.aws/zone-id"
)

// Labels that describe an instance type.
const (
	LabelInstanceCategory                     = awsGroup + "/instance-category"
	LabelInstanceFamily                       = awsGroup + "/instance-family"
	LabelInstanceGeneration                   = awsGroup + "/instance-generation"
	LabelInstanceSize                         = awsGroup + "/instance-size"
	LabelInstanceCPU                          = awsGroup + "/instance-cpu"
	LabelInstanceCPUManufacturer              = awsGroup + "/instance-cpu-manufacturer"
	LabelInstanceCPUSustainedClockSpeedMhz    = awsGroup + "/instance-cpu-sustained-clock-speed-mhz"
	LabelInstanceMemory                       = awsGroup + "/instance-memory"
	LabelInstanceHypervisor                   = awsGroup + "/instance-hypervisor"
	LabelInstanceEncryptionInTransitSupported = awsGroup + "/instance-encryption-in-transit-supported"
	LabelInstanceCapabilityFlex               = awsGroup + "/instance-capability-flex"
	LabelInstanceLocalNVMe                    = awsGroup + "/instance-local-nvme"
	LabelInstanceEBSBandwidth                 = awsGroup + "/instance-ebs-bandwidth"
	LabelInstanceNetworkBandwidth             = awsGroup + "/instance-network-bandwidth"
	LabelInstanceGPUName                      = awsGroup + "/instance-gpu-name"
	LabelInstanceGPUManufacturer              = awsGroup + "/instance-gpu-manufacturer"
	LabelInstanceGPUCount                     = awsGroup + "/instance-gpu-count"
	LabelInstanceGPUMemory                    = awsGroup + "/instance-gpu-memory"
	LabelInstanceAcceleratorName              = awsGroup + "/instance-accelerator-name"
	LabelInstanceAcceleratorManufacturer      = awsGroup + "/instance-accelerator-manufacturer"
	LabelInstanceAcceleratorCount             = awsGroup + "/instance-accelerator-count"
)

// Labels that depend on how an instance was launched.
const (
	LabelInstanceTenancy                  = awsGroup + "/instance-tenancy"
	LabelCapacityReservationID            = awsGroup + "/capacity-reservation-id"
	LabelCapacityReservationType          = awsGroup + "/capacity-reservation-type"
	LabelCapacityReservationInterruptible = awsGroup + "/capacity-reservation-interruptible"
	LabelPlacementGroupID                 = awsGroup + "/placement-group-id"
	LabelPlacementGroupPartition          = awsGroup + "/placement-group-partition"
)

// Values of LabelCapacityType.
const (
	CapacityTypeOnDemand = "on-demand"
	CapacityTypeSpot     = "spot"
	CapacityTypeReserved = "reserved"
)

// Values of LabelInstanceTenancy.
const (
	TenancyDefault   = "default"
	TenancyDedicated = "dedicated"
)

var wellKnownLabels = map[string]bool{
	corev1.LabelArchStable:                    true,
	corev1.LabelOSStable:                      true,
	corev1.LabelInstanceTypeStable:            true,
	corev1.LabelWindowsBuild:                  true,
	corev1.LabelTopologyZone:                  true,
	corev1.LabelTopologyRegion:                true,
	LabelZoneID:                               true,
	LabelNodePool:                             true,
	LabelCapacityType:                         true,
	LabelInstanceCategory:                     true,
	LabelInstanceFamily:                       true,
	LabelInstanceGeneration:                   true,
	LabelInstanceSize:                         true,
	LabelInstanceCPU:                          true,
	LabelInstanceCPUManufacturer:              true,
	LabelInstanceCPUSustainedClockSpeedMhz:    true,
	LabelInstanceMemory:                       true,
	LabelInstanceHypervisor:                   true,
	LabelInstanceEncryptionInTransitSupported: true,
	LabelInstanceCapabilityFlex:               true,
	LabelInstanceLocalNVMe:                    true,
	LabelInstanceEBSBandwidth:                 true,
	LabelInstanceNetworkBandwidth:             true,
	LabelInstanceGPUName:                      true,
	LabelInstanceGPUManufacturer:              true,
	LabelInstanceGPUCount:                     true,
	LabelInstanceGPUMemory:                    true,
	LabelInstanceAcceleratorName:              true,
	LabelInstanceAcceleratorManufacturer:      true,
	LabelInstanceAcceleratorCount:             true,
	LabelInstanceTenancy:                      true,
	LabelCapacityReservationID:                true,
	LabelCapacityReservationType:              true,
	LabelCapacityReservationInterruptible:     true,
	LabelPlacementGroupID:                     true,
	LabelPlacementGroupPartition:              true,
}

// IsWellKnownLabel reports whether a label's value comes from the machine, so that pods may select
// on it although their pool does not mention it. Pass aliases through NormalizeLabel first.
func IsWellKnownLabel(key string) bool { return wellKnownLabels[key] }

// WellKnownLabels lists the well-known labels in order.
func WellKnownLabels() []string { return slices.Sorted(maps.Keys(wellKnownLabels)) }

// IsRestrictedLabel reports whether neither pools nor pods may ask for a label: the host name, and
// whatever is in or under the API's own domains without being well known.
func IsRestrictedLabel(key string) bool {
	if wellKnownLabels[key] {
		return false
	}
	domain, _, qualified := strings.Cut(key, "/")
	return key == corev1.LabelHostname || qualified && (within(domain, Group) || within(domain, awsGroup))
}

func within(domain, parent string) bool {
	return domain == parent || strings.HasSuffix(domain, "."+parent)
}

var labelAliases = map[string]string{
	corev1.LabelFailureDomainBetaZone:   corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
	corev1.LabelInstanceType:            corev1.LabelInstanceTypeStable,
	"beta.kubernetes.io/arch":           corev1.LabelArchStable,
	"beta.kubernetes.io/os":             corev1.LabelOSStable,
	"topology.ebs.csi.aws.com/zone":     corev1.LabelTopologyZone,
}

// NormalizeLabel returns the well-known label that key is an alias of, or else key.
func NormalizeLabel(key string) string {
	if stable, ok := labelAliases[key]; ok {
		return stable
	}
	return key
}
