package instancetype

import "slices"

// Type is one EC2 instance type. A zero count or an empty name means that the type lacks the part.
type Type struct {
	Name string
	// Architecture is EC2's word: x86_64 or arm64.
	Architecture    string
	VCPUs           int
	Cores           int
	MemoryMiB       int
	CPUManufacturer string
	ClockMHz        int
	// Hypervisor is nitro or xen, and empty on bare metal.
	Hypervisor string

	BareMetal            bool
	Burstable            bool
	CurrentGeneration    bool
	FreeTier             bool
	NestedVirtualization bool
	Enclaves             bool
	// UsageClasses are among on-demand, spot and capacity-block.
	UsageClasses []string
	// PlacementStrategies are among cluster, partition and spread.
	PlacementStrategies []string

	// EBSOptimized is default, supported or unsupported.
	EBSOptimized   string
	EBSMaxMbps     int
	EBSAttachments int
	// EBSAttachmentsShared is set when network interfaces take from the same slots as volumes.
	EBSAttachmentsShared bool
	// StorageGB is the total of all instance-store disks.
	StorageGB    int
	StorageDisks int
	StorageNVMe  bool

	// NetworkCards holds the most interfaces that each card takes, by card index.
	NetworkCards []int
	// CardInterfaceTypes holds, by card index, the types of interface that a card takes. Only EC2's records have it.
	CardInterfaceTypes  map[int][]string
	DefaultNetworkCard  int
	IPv4PerInterface    int
	IPv6PerInterface    int
	EFAInterfaces       int
	EncryptionInTransit bool
	// BranchInterfaces and BandwidthMbps are not in EC2's API; they come from built-in tables.
	BranchInterfaces int
	BandwidthMbps    int

	GPU    GPU
	Neuron Neuron

	// OnDemandPrice is the Linux list price in dollars an hour, or 0 when it is not known.
	OnDemandPrice float64
	// Zones are the names of the zones that offer the type.
	Zones []string
}

// CardTakes reports whether a network card takes a type of interface. A card of which nothing is known takes any.
func (t *Type) CardTakes(card int, interfaceType string) bool {
	taken := t.CardInterfaceTypes[card]
	return len(taken) == 0 || slices.Contains(taken, interfaceType)
}

// GPU describes a type's graphics processors. A type with a fraction of one has a Name and no Count.
type GPU struct {
	Name         string
	Manufacturer string
	Count        int
	// MemoryMiB is that of one device.
	MemoryMiB int
}

// Neuron describes a type's Inferentia or Trainium devices.
type Neuron struct {
	Name  string
	Count int
	// Cores is the number in one device.
	Cores int
}
