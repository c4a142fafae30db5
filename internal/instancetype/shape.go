package instancetype

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/userdata"
)

// Settings are the controller's settings that bear on a node's size.
type Settings struct {
	// MemoryOverhead is the fraction of memory that the hypervisor and the kernel keep.
	MemoryOverhead float64
	ReservedENIs   int
}

// nodeShape sizes the nodes of one node class. It holds what is the same for every type.
type nodeShape struct {
	settings Settings
	spec     *awsv1.EC2NodeClassSpec
	network  awsv1.PodNetwork
	family   string
	windows  bool
	kubeletSettings

	dataBytes int64
	volumes   int
	// hugePages counts pages by their size.
	hugePages map[int64]int64
}

// resources is a comparable form of a resource list. CPU is in millicores, sizes are in bytes.
type resources struct {
	CPU, Memory, Storage, Pods               int64
	NVIDIA, AMD, Gaudi, Neurons, NeuronCores int64
	EFA, BranchInterfaces, WindowsAddresses  int64
	HugePages2Mi, HugePages1Gi               int64
}

func (r resources) hugePageBytes() int64 { return r.HugePages2Mi + r.HugePages1Gi }

// newShape reads a class. Its errors name the field at fault.
func newShape(class *awsv1.EC2NodeClass, settings Settings) (*nodeShape, error) {
	spec, own := &class.Spec, userdata.ReadSizing(&class.Spec)
	s := &nodeShape{settings: settings, spec: spec, network: class.PodNetwork(), family: spec.Family(), volumes: max(1, len(Disks(spec))), hugePages: own.HugePages}
	s.windows = WindowsBuild(s.family) != ""
	var err error
	if s.dataBytes, err = dataBytes(spec); err != nil {
		return nil, err
	}
	if s.kubeletSettings, err = readKubelet(spec, own); err != nil {
		return nil, err
	}
	return s, nil
}

// ShapeKey is equal for classes that give each type the same size, and rule out the same types.
func ShapeKey(class *awsv1.EC2NodeClass) any {
	spec := &class.Spec
	return []any{
		spec.Family(), spec.Kubelet, userdata.ReadSizing(spec), class.PodNetwork(), spec.BlockDeviceMappings, spec.InstanceStorePolicy,
		spec.NetworkInterfaces, spec.ConnectionTracking, spec.CPUOptions, spec.Enclaves(),
	}
}

// Capacity predicts what a node of the type reports.
func (s *nodeShape) Capacity(t *Type) resources {
	mib := float64(t.MemoryMiB)
	if t.Architecture == "arm64" {
		// Graviton kernels set this much aside for contiguous allocations.
		mib -= 64
	}
	r := resources{
		CPU:              int64(t.VCPUs) * 1000,
		Memory:           int64(mib-math.Ceil(mib*s.settings.MemoryOverhead)) * mebibyte,
		Storage:          s.dataBytes,
		Pods:             int64(s.MaxPods(t)),
		Neurons:          int64(t.Neuron.Count),
		NeuronCores:      int64(t.Neuron.Count * t.Neuron.Cores),
		EFA:              int64(t.EFAInterfaces),
		BranchInterfaces: int64(t.BranchInterfaces),
		HugePages2Mi:     s.hugePages[2*mebibyte] * 2 * mebibyte,
		HugePages1Gi:     s.hugePages[gibibyte] * gibibyte,
	}
	if s.spec.InstanceStorePolicy == awsv1.InstanceStorePolicyRAID0 && t.StorageGB > 0 {
		r.Storage = int64(t.StorageGB) * 1e9
	}
	if len(s.spec.NetworkInterfaces) > 0 {
		r.EFA = int64(s.efaOnly(func(int) bool { return true }))
	}
	if s.windows {
		r.WindowsAddresses = int64(s.addressesPerInterface(t))
	}
	switch strings.ToLower(t.GPU.Manufacturer) {
	case "nvidia":
		// The device plugin offers a slice of a GPU as one.
		r.NVIDIA = int64(max(1, t.GPU.Count))
	case "amd":
		r.AMD = int64(t.GPU.Count)
	case "habana":
		r.Gaudi = int64(t.GPU.Count)
	}
	return r
}

// Allocatable is what remains of a capacity for pods.
func (s *nodeShape) Allocatable(t *Type, capacity resources) resources {
	// Amazon Linux sizes its reservation by the type's addresses, whatever maxPods says.
	pods := secondaryIPPods(t, 0)
	if s.windows {
		pods = s.wantedPods(t)
	} else if s.family == awsv1.AMIFamilyBottlerocket {
		pods = s.MaxPods(t)
	} else if s.nodeadmPods != nil {
		// nodeadm keeps its own figure if the expression fails.
		if own, err := s.nodeadmPods.MaxPods(t.Machine(pods)); err == nil && *own > 0 {
			pods = *own
		}
	}
	reserved := func(name corev1.ResourceName, scale resource.Scale, kube int64) int64 {
		if quantity, set := s.kubeReserved[name]; set {
			kube = quantity.ScaledValue(scale)
		}
		system := s.systemReserved[name]
		return kube + system.ScaledValue(scale)
	}
	r := capacity
	r.CPU = max(0, r.CPU-reserved(corev1.ResourceCPU, resource.Milli, reservedMillicores(t.VCPUs)))
	if s.reservedCPUs > 0 {
		r.CPU = max(0, capacity.CPU-int64(s.reservedCPUs)*1000)
	}
	r.Memory = max(0, r.Memory-reserved(corev1.ResourceMemory, 0, int64(255+11*pods)*mebibyte)-s.memoryEviction.of(r.Memory)-r.hugePageBytes())
	r.Storage = max(0, r.Storage-reserved(corev1.ResourceEphemeralStorage, 0, gibibyte)-s.storageEviction.of(r.Storage))
	return r
}

// reservedMillicores is 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
func reservedMillicores(cores int) int64 {
	within := func(from, to int) int { return min(max(cores, from), to) - from }
	return int64(60*within(0, 1) + 10*within(1, 2) + 5*within(2, 4) + 5*within(4, math.MaxInt)/2)
}

func (s *nodeShape) efaOnly(onCard func(int) bool) (count int) {
	for _, nic := range s.spec.NetworkInterfaces {
		if nic.InterfaceType == awsv1.InterfaceTypeEFAOnly && onCard(int(nic.NetworkCardIndex)) {
			count++
		}
	}
	return count
}

// VolumeSlots predicts how many EBS volumes pods can attach to a node of the type.
func (s *nodeShape) VolumeSlots(t *Type) int {
	// EC2's figure already leaves out the first network interface and the instance store.
	limit, shared := t.driverVolumeLimit()
	slots := limit - s.volumes
	if shared {
		// The CNI attaches enough interfaces for those pods, and keeps one more warm.
		addresses := max(1, t.IPv4PerInterface-1)
		interfaces := min((slots+addresses-1)/addresses+1, t.NetworkCards[t.DefaultNetworkCard])
		slots -= max(0, interfaces-1) + max(0, len(s.spec.NetworkInterfaces)-1)
	}
	return max(0, slots)
}

// driverVolumeLimit is the limit from which the EBS CSI driver starts, and whether interfaces count against it. The
// scheduler goes by what the driver reports, even where EC2 would attach more.
func (t *Type) driverVolumeLimit() (limit int, shared bool) {
	switch {
	case t.Hypervisor == "xen":
		return min(t.EBSAttachments, 39), false
	case t.Name == "dl1.24xlarge":
		// The driver does not list this type, and its default is lower than EC2's figure.
		return min(t.EBSAttachments, 27), true
	}
	// EC2 calls the limit of some sized metal types shared, although none is.
	return t.EBSAttachments, t.EBSAttachmentsShared && !strings.Contains(t.Name, ".metal-")
}

// unsuitable names the setting with which EC2 cannot launch the type, or the node cannot start on it, or is empty.
func (s *nodeShape) unsuitable(t *Type) string {
	switch {
	case s.family == awsv1.AMIFamilyAL2023 && strings.HasPrefix(t.Name, "a1."):
		return "the AL2023 of its amiSelectorTerms does not run on a1"
	case s.windows && t.Architecture != "x86_64":
		return "the Windows of its amiSelectorTerms needs amd64"
	case s.spec.ConnectionTracking != nil && t.Hypervisor != "nitro":
		return "connectionTracking needs a Nitro hypervisor"
	case s.spec.CPUOptions != nil && s.spec.CPUOptions.NestedVirtualization == "enabled" && !t.NestedVirtualization:
		return "cpuOptions needs a type with nested virtualization"
	case s.spec.Enclaves() && !t.Enclaves:
		return "enclaveOptions needs a type with Nitro Enclaves"
	case s.efaOnly(func(int) bool { return true }) > t.EFAInterfaces:
		return "networkInterfaces has more EFA interfaces than the type"
	}
	for _, nic := range s.spec.NetworkInterfaces {
		card := int(nic.NetworkCardIndex)
		if card < 0 || card >= len(t.NetworkCards) || int(nic.DeviceIndex) >= t.NetworkCards[card] ||
			nic.InterfaceType != "" && !t.CardTakes(card, nic.InterfaceType) {
			return "networkInterfaces has an interface that the type's cards do not take"
		}
	}
	// A kubelet that must reserve more than the machine has refuses to start.
	switch left := s.Allocatable(t, s.Capacity(t)); {
	case left.CPU <= 0:
		return "what kubelet and userData reserve leaves no CPU"
	case left.Memory <= 0:
		return "what kubelet and userData reserve leaves no memory"
	case left.Storage <= 0:
		return "what kubelet and userData reserve leaves nothing of the disk in blockDeviceMappings"
	}
	return ""
}

// faultOn is unsuitable for the results of on.
func faultOn(shape *nodeShape, t *Type, err error) string {
	if err != nil {
		return err.Error()
	}
	return shape.unsuitable(t)
}

// List converts to Kubernetes's form, leaving out extended resources that the node lacks.
func (r resources) List() corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(r.CPU, resource.DecimalSI),
		corev1.ResourceMemory:           byteQuantity(r.Memory),
		corev1.ResourceEphemeralStorage: byteQuantity(r.Storage),
		corev1.ResourcePods:             *resource.NewQuantity(r.Pods, resource.DecimalSI),
	}
	add := func(name corev1.ResourceName, count int64) {
		if count > 0 {
			list[name] = *resource.NewQuantity(count, resource.DecimalSI)
		}
	}
	add(v1.ResourceNVIDIAGPU, r.NVIDIA)
	add(v1.ResourceAMDGPU, r.AMD)
	add(v1.ResourceHabanaGaudi, r.Gaudi)
	add(v1.ResourceNeuron, r.Neurons)
	add(v1.ResourceNeuronCore, r.NeuronCores)
	add(v1.ResourceEFA, r.EFA)
	add(v1.ResourcePodENI, r.BranchInterfaces)
	add(v1.ResourcePrivateIPv4Address, r.WindowsAddresses)
	if r.HugePages2Mi > 0 {
		list[corev1.ResourceHugePagesPrefix+"2Mi"] = byteQuantity(r.HugePages2Mi)
	}
	if r.HugePages1Gi > 0 {
		list[corev1.ResourceHugePagesPrefix+"1Gi"] = byteQuantity(r.HugePages1Gi)
	}
	return list
}

func byteQuantity(count int64) resource.Quantity {
	if count%mebibyte != 0 && count%1e9 == 0 {
		return *resource.NewQuantity(count, resource.DecimalSI)
	}
	return *resource.NewQuantity(count, resource.BinarySI)
}
