package boot

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"joiner.dev/joiner/internal/instancetype"
)

const (
	mebibyte = 1 << 20
	// kernelShare of the nominal memory never reaches the kubelet. Real types lose this much or less.
	kernelShare = 0.075
	// armFirmwareMiB is kept by the firmware of Graviton instances.
	armFirmwareMiB = 64
)

// Machine is the hardware and image under a kubelet.
type Machine struct {
	Type *instancetype.Type
	// VolumesGiB maps device names to sizes.
	VolumesGiB map[string]int
	// Drivers is whether the image can use GPUs and Neuron devices.
	Drivers bool
	// MemoryShortfall is the percentage by which memory is less than usual.
	MemoryShortfall float64
}

// Shape returns the capacity and allocatable resources that the kubelet reports.
func (s Settings) Shape(machine Machine) (capacity, allocatable corev1.ResourceList, err error) {
	t := machine.Type
	interfacePods := 2
	if t.DefaultNetworkCard < len(t.NetworkCards) {
		interfacePods += t.NetworkCards[t.DefaultNetworkCard] * (t.IPv4PerInterface - 1)
		interfacePods = s.nodeadmPods(t.NetworkCards[t.DefaultNetworkCard], t.IPv4PerInterface, interfacePods)
	}
	pods := cmp.Or(s.Kubelet.MaxPods, interfacePods)
	// Amazon Linux sizes its reservation by the interfaces, whatever the pod limit is set to.
	reservedPods := interfacePods
	if s.OS == Bottlerocket || s.OS == Windows {
		reservedPods = pods
	}
	if s.Kubelet.PodsPerCore > 0 {
		pods = min(pods, s.Kubelet.PodsPerCore*t.VCPUs)
	}

	capacity = s.devices(machine)
	capacity[corev1.ResourceCPU] = count(t.VCPUs)
	capacity[corev1.ResourcePods] = count(pods)
	capacity[corev1.ResourceMemory] = *resource.NewQuantity(machine.memoryMiB()*mebibyte, resource.BinarySI)
	capacity[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(s.storageBytes(machine), resource.BinarySI)

	kubeReserved := map[string]string{
		"cpu":               fmt.Sprintf("%dm", reservedMillicores(t.VCPUs)),
		"memory":            fmt.Sprintf("%dMi", 255+11*reservedPods),
		"ephemeral-storage": "1Gi",
	}
	maps.Copy(kubeReserved, s.Kubelet.KubeReserved)
	eviction := map[string]string{
		"memory":            cmp.Or(s.Kubelet.EvictionHard["memory.available"], "100Mi"),
		"ephemeral-storage": cmp.Or(s.Kubelet.EvictionHard["nodefs.available"], "10%"),
	}
	allocatable = capacity.DeepCopy()
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		left := allocatable[name]
		for _, reservation := range []map[string]string{kubeReserved, s.Kubelet.SystemReserved, eviction} {
			amount, err := parseAmount(reservation[string(name)], capacity[name])
			if err != nil {
				return nil, nil, fmt.Errorf("the kubelet cannot reserve %q of %s: %w", reservation[string(name)], name, err)
			}
			left.Sub(amount)
		}
		if left.Sign() < 0 {
			return nil, nil, fmt.Errorf("the kubelet is told to reserve more %s than a %s has", name, t.Name)
		}
		allocatable[name] = left
	}
	return capacity, allocatable, nil
}

// xenVolumeLimit is the EBS CSI driver's own, whatever EC2 says of the type.
const xenVolumeLimit = 39

// VolumeSlots is how many more EBS volumes the instance can attach.
func (m Machine) VolumeSlots() int {
	limit := m.Type.EBSAttachments
	if m.Type.Hypervisor == "xen" {
		limit = xenVolumeLimit
	}
	return max(1, limit-max(1, len(m.VolumesGiB)))
}

func (m Machine) memoryMiB() int64 {
	nominal := float64(m.Type.MemoryMiB)
	if m.Type.Architecture == "arm64" {
		nominal -= armFirmwareMiB
	}
	usual := nominal - math.Ceil(nominal*kernelShare)
	return int64(usual * (1 - m.MemoryShortfall/100))
}

func (s Settings) storageBytes(m Machine) int64 {
	if s.LocalDisks && m.Type.StorageGB > 0 {
		return int64(m.Type.StorageGB) * 1e9
	}
	gibibytes := cmp.Or(m.VolumesGiB["/dev/xvda"], m.VolumesGiB["/dev/sda1"])
	if s.OS == Bottlerocket {
		gibibytes = cmp.Or(m.VolumesGiB["/dev/xvdb"], 20)
	}
	if gibibytes == 0 {
		gibibytes = slices.Max(append(slices.Collect(maps.Values(m.VolumesGiB)), 20))
	}
	return int64(gibibytes) << 30
}

// devices returns what device plugins and the VPC resource controller would advertise.
func (s Settings) devices(m Machine) corev1.ResourceList {
	t := m.Type
	counts := map[corev1.ResourceName]int{"vpc.amazonaws.com/pod-eni": t.BranchInterfaces, "vpc.amazonaws.com/efa": t.EFAInterfaces}
	if s.OS == Windows {
		counts["vpc.amazonaws.com/PrivateIPv4Address"] = t.IPv4PerInterface - 1
	}
	if m.Drivers {
		gpus := map[string]corev1.ResourceName{"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "habana": "habana.ai/gaudi"}
		if name, known := gpus[strings.ToLower(t.GPU.Manufacturer)]; known {
			// A slice of a GPU appears to the device plugin as one device.
			counts[name] = max(1, t.GPU.Count)
		}
		counts["aws.amazon.com/neuron"] = t.Neuron.Count
		counts["aws.amazon.com/neuroncore"] = t.Neuron.Count * t.Neuron.Cores
	}
	devices := corev1.ResourceList{}
	for name, n := range counts {
		if n > 0 {
			devices[name] = count(n)
		}
	}
	return devices
}

// reservedMillicores is 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
func reservedMillicores(cores int) int {
	return 60 + 10*min(cores-1, 1) + 5*min(max(cores-2, 0), 2) + max(cores-4, 0)*5/2
}

func parseAmount(text string, whole resource.Quantity) (resource.Quantity, error) {
	number, isShare := strings.CutSuffix(text, "%")
	if !isShare {
		return resource.ParseQuantity(cmp.Or(text, "0"))
	}
	percent, err := strconv.ParseFloat(number, 64)
	if percent == 100 {
		percent = 0 // The kubelet's way to turn a threshold off.
	}
	return *resource.NewQuantity(int64(float64(whole.Value())*percent/100), resource.BinarySI), err
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
