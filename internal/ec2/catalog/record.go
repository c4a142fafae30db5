// Package catalog converts between EC2's DescribeInstanceTypes records and instancetype's facts, and reads
// catalog files, which hold such records. It makes no network calls.
package catalog

import (
	"math"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"joiner.dev/joiner/internal/instancetype"
)

const nestedVirtualization = "nested-virtualization"

// FromEC2 converts a DescribeInstanceTypes record, leaving the price and the zones empty. It reports
// false for a type that cannot be a node: one that is not HVM, or neither x86_64 nor arm64.
//
// Branch interfaces and network bandwidth come from built-in tables. A type that they lack
// has no branch interfaces, and the sum of its cards' baselines as its bandwidth.
func FromEC2(info ec2types.InstanceTypeInfo) (instancetype.Type, bool) {
	processor, ebs := value(info.ProcessorInfo), value(info.EbsInfo)
	network, storage := value(info.NetworkInfo), value(info.InstanceStorageInfo)
	t := instancetype.Type{
		Name:                 string(info.InstanceType),
		VCPUs:                int(value(value(info.VCpuInfo).DefaultVCpus)),
		Cores:                int(value(value(info.VCpuInfo).DefaultCores)),
		MemoryMiB:            int(value(value(info.MemoryInfo).SizeInMiB)),
		CPUManufacturer:      value(processor.Manufacturer),
		ClockMHz:             int(math.Round(value(processor.SustainedClockSpeedInGhz) * 1000)),
		Hypervisor:           string(info.Hypervisor),
		BareMetal:            value(info.BareMetal),
		Burstable:            value(info.BurstablePerformanceSupported),
		CurrentGeneration:    value(info.CurrentGeneration),
		FreeTier:             value(info.FreeTierEligible),
		NestedVirtualization: slices.Contains(processor.SupportedFeatures, nestedVirtualization),
		Enclaves:             info.NitroEnclavesSupport == ec2types.NitroEnclavesSupportSupported,
		UsageClasses:         convert[string](info.SupportedUsageClasses),
		PlacementStrategies:  convert[string](value(info.PlacementGroupInfo).SupportedStrategies),
		EBSOptimized:         string(ebs.EbsOptimizedSupport),
		EBSMaxMbps:           int(value(value(ebs.EbsOptimizedInfo).MaximumBandwidthInMbps)),
		EBSAttachments:       int(value(ebs.MaximumEbsAttachments)),
		EBSAttachmentsShared: ebs.AttachmentLimitType == ec2types.AttachmentLimitTypeShared,
		StorageGB:            int(value(storage.TotalSizeInGB)),
		StorageNVMe:          storage.NvmeSupport != "" && storage.NvmeSupport != ec2types.EphemeralNvmeSupportUnsupported,
		DefaultNetworkCard:   int(value(network.DefaultNetworkCardIndex)),
		IPv4PerInterface:     int(value(network.Ipv4AddressesPerInterface)),
		IPv6PerInterface:     int(value(network.Ipv6AddressesPerInterface)),
		EFAInterfaces:        int(value(value(network.EfaInfo).MaximumEfaInterfaces)),
		EncryptionInTransit:  value(network.EncryptionInTransitSupported),
	}
	for _, architecture := range processor.SupportedArchitectures {
		if architecture == ec2types.ArchitectureTypeX8664 || architecture == ec2types.ArchitectureTypeArm64 {
			t.Architecture = string(architecture)
		}
	}
	for _, disk := range storage.Disks {
		t.StorageDisks += int(value(disk.Count))
	}
	cards := slices.SortedStableFunc(slices.Values(network.NetworkCards), func(a, b ec2types.NetworkCardInfo) int {
		return int(value(a.NetworkCardIndex) - value(b.NetworkCardIndex))
	})
	for index, card := range cards {
		if len(card.InterfaceTypes) > 0 {
			if t.CardInterfaceTypes == nil {
				t.CardInterfaceTypes = map[int][]string{}
			}
			t.CardInterfaceTypes[index] = convert[string](card.InterfaceTypes)
		}
		t.NetworkCards = append(t.NetworkCards, int(value(card.MaximumNetworkInterfaces)))
		t.BandwidthMbps += int(math.Round(value(card.BaselineBandwidthInGbps) * 1000))
	}
	if t.DefaultNetworkCard < 0 || t.DefaultNetworkCard >= len(t.NetworkCards) {
		t.NetworkCards, t.DefaultNetworkCard = []int{int(value(network.MaximumNetworkInterfaces))}, 0
	}
	for _, gpu := range value(info.GpuInfo).Gpus {
		t.GPU = instancetype.GPU{
			Name:         value(gpu.Name),
			Manufacturer: value(gpu.Manufacturer),
			Count:        t.GPU.Count + int(value(gpu.Count)),
			MemoryMiB:    int(value(value(gpu.MemoryInfo).SizeInMiB)),
		}
	}
	for _, device := range value(info.NeuronInfo).NeuronDevices {
		t.Neuron = instancetype.Neuron{
			Name:  value(device.Name),
			Count: t.Neuron.Count + int(value(device.Count)),
			Cores: int(value(value(device.CoreInfo).Count)),
		}
	}
	if known, ok := instancetype.Builtin().Lookup(t.Name); ok {
		t.BandwidthMbps = known.BandwidthMbps
	}
	t.BranchInterfaces = instancetype.BranchInterfaces(t.Name)
	virtualization := info.SupportedVirtualizationTypes
	return t, t.Architecture != "" && (len(virtualization) == 0 || slices.Contains(virtualization, ec2types.VirtualizationTypeHvm))
}

// ToEC2 returns the parts of a type's DescribeInstanceTypes record that the catalog keeps.
func ToEC2(t *instancetype.Type) ec2types.InstanceTypeInfo {
	info := ec2types.InstanceTypeInfo{
		InstanceType:                  ec2types.InstanceType(t.Name),
		Hypervisor:                    ec2types.InstanceTypeHypervisor(t.Hypervisor),
		BareMetal:                     new(t.BareMetal),
		BurstablePerformanceSupported: new(t.Burstable),
		CurrentGeneration:             new(t.CurrentGeneration),
		FreeTierEligible:              new(t.FreeTier),
		InstanceStorageSupported:      new(t.StorageGB > 0),
		NitroEnclavesSupport:          ec2types.NitroEnclavesSupportUnsupported,
		SupportedUsageClasses:         convert[ec2types.UsageClassType](t.UsageClasses),
		SupportedVirtualizationTypes:  []ec2types.VirtualizationType{ec2types.VirtualizationTypeHvm},
		PlacementGroupInfo:            &ec2types.PlacementGroupInfo{SupportedStrategies: convert[ec2types.PlacementGroupStrategy](t.PlacementStrategies)},
		VCpuInfo:                      &ec2types.VCpuInfo{DefaultVCpus: new(int32(t.VCPUs)), DefaultCores: new(int32(t.Cores))},
		MemoryInfo:                    &ec2types.MemoryInfo{SizeInMiB: new(int64(t.MemoryMiB))},
		ProcessorInfo: &ec2types.ProcessorInfo{
			Manufacturer:           new(t.CPUManufacturer),
			SupportedArchitectures: []ec2types.ArchitectureType{ec2types.ArchitectureType(t.Architecture)},
		},
		EbsInfo: &ec2types.EbsInfo{
			EbsOptimizedSupport:   ec2types.EbsOptimizedSupport(t.EBSOptimized),
			MaximumEbsAttachments: new(int32(t.EBSAttachments)),
			AttachmentLimitType:   ec2types.AttachmentLimitTypeDedicated,
		},
		NetworkInfo: networkInfo(t),
	}
	if t.Enclaves {
		info.NitroEnclavesSupport = ec2types.NitroEnclavesSupportSupported
	}
	if t.ClockMHz > 0 {
		info.ProcessorInfo.SustainedClockSpeedInGhz = new(float64(t.ClockMHz) / 1000)
	}
	if t.NestedVirtualization {
		info.ProcessorInfo.SupportedFeatures = append(info.ProcessorInfo.SupportedFeatures, nestedVirtualization)
	}
	if t.EBSAttachmentsShared {
		info.EbsInfo.AttachmentLimitType = ec2types.AttachmentLimitTypeShared
	}
	if t.EBSMaxMbps > 0 {
		info.EbsInfo.EbsOptimizedInfo = &ec2types.EbsOptimizedInfo{MaximumBandwidthInMbps: new(int32(t.EBSMaxMbps))}
	}
	if t.StorageDisks > 0 {
		info.InstanceStorageInfo = &ec2types.InstanceStorageInfo{
			TotalSizeInGB: new(int64(t.StorageGB)),
			Disks:         []ec2types.DiskInfo{{Count: new(int32(t.StorageDisks)), SizeInGB: new(int64(t.StorageGB / t.StorageDisks))}},
			NvmeSupport:   ec2types.EphemeralNvmeSupportUnsupported,
		}
		if t.StorageNVMe {
			info.InstanceStorageInfo.NvmeSupport = ec2types.EphemeralNvmeSupportRequired
		}
	}
	if t.GPU.Name != "" {
		info.GpuInfo = &ec2types.GpuInfo{Gpus: []ec2types.GpuDeviceInfo{{
			Name:         new(t.GPU.Name),
			Manufacturer: new(t.GPU.Manufacturer),
			Count:        new(int32(t.GPU.Count)),
			MemoryInfo:   &ec2types.GpuDeviceMemoryInfo{SizeInMiB: new(int32(t.GPU.MemoryMiB))},
		}}}
	}
	if t.Neuron.Name != "" {
		info.NeuronInfo = &ec2types.NeuronInfo{NeuronDevices: []ec2types.NeuronDeviceInfo{{
			Name:     new(t.Neuron.Name),
			Count:    new(int32(t.Neuron.Count)),
			CoreInfo: &ec2types.NeuronDeviceCoreInfo{Count: new(int32(t.Neuron.Cores))},
		}}}
	}
	return info
}

func networkInfo(t *instancetype.Type) *ec2types.NetworkInfo {
	network := &ec2types.NetworkInfo{
		DefaultNetworkCardIndex:      new(int32(t.DefaultNetworkCard)),
		MaximumNetworkCards:          new(int32(len(t.NetworkCards))),
		MaximumNetworkInterfaces:     new(int32(0)),
		Ipv4AddressesPerInterface:    new(int32(t.IPv4PerInterface)),
		Ipv6AddressesPerInterface:    new(int32(t.IPv6PerInterface)),
		Ipv6Supported:                new(t.IPv6PerInterface > 0),
		EfaSupported:                 new(t.EFAInterfaces > 0),
		EncryptionInTransitSupported: new(t.EncryptionInTransit),
	}
	for index, interfaces := range t.NetworkCards {
		*network.MaximumNetworkInterfaces += int32(interfaces)
		network.NetworkCards = append(network.NetworkCards, ec2types.NetworkCardInfo{
			NetworkCardIndex:         new(int32(index)),
			MaximumNetworkInterfaces: new(int32(interfaces)),
			InterfaceTypes:           convert[ec2types.NetworkCardInterfaceType](t.CardInterfaceTypes[index]),
			BaselineBandwidthInGbps:  new(float64(t.BandwidthMbps) / 1000 / float64(len(t.NetworkCards))),
		})
	}
	if t.EFAInterfaces > 0 {
		network.EfaInfo = &ec2types.EfaInfo{MaximumEfaInterfaces: new(int32(t.EFAInterfaces))}
	}
	return network
}

func value[T any](pointer *T) (v T) {
	if pointer != nil {
		v = *pointer
	}
	return v
}

func convert[To, From ~string](words []From) []To {
	var converted []To
	for _, word := range words {
		converted = append(converted, To(word))
	}
	return converted
}
