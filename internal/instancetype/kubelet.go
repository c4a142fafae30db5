package instancetype

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/kubeletconfig"
	"joiner.dev/joiner/internal/userdata"
)

// kubeletSettings are those that size a node, from a class's kubelet field and its user data together.
type kubeletSettings struct {
	kubeReserved, systemReserved    corev1.ResourceList
	memoryEviction, storageEviction threshold
	maxPods                         *int
	// reservedCPUs counts the cores that are set aside by number. They stand in for both CPU reservations.
	podsPerCore, reservedCPUs int

	// expressions is nil if there are none. The user data's overriding settings prevail over their results too.
	expressions *kubeletconfig.Expressions
	overriding  userdata.KubeletSizing
	// nodeadmPods is the user data's maxPodsExpression, or nil.
	nodeadmPods *kubeletconfig.Expressions
}

// threshold is an eviction threshold: a size or a fraction of capacity.
type threshold struct {
	bytes    int64
	fraction float64
}

func (t threshold) of(capacity int64) int64 {
	return t.bytes + int64(math.Ceil(float64(capacity)*t.fraction))
}

// readKubelet's errors name the field at fault.
func readKubelet(spec *awsv1.EC2NodeClassSpec, own userdata.Sizing) (kubeletSettings, error) {
	k := kubeletSettings{
		kubeReserved: corev1.ResourceList{}, systemReserved: corev1.ResourceList{},
		memoryEviction: threshold{bytes: 100 * mebibyte}, storageEviction: threshold{fraction: 0.1},
	}
	path := field.NewPath("kubelet")
	if errs := kubeletconfig.Validate(spec, path); len(errs) > 0 {
		return k, errs[0]
	}
	k.expressions, _ = kubeletconfig.Compile(spec.Kubelet, path)
	k.overriding = own.Over
	if own.PodsExpression != "" {
		k.nodeadmPods, _ = kubeletconfig.Compile(&awsv1.KubeletConfiguration{MaxPods: new(intstr.FromString(own.PodsExpression))}, path)
	}
	class := ptr.Deref(spec.Kubelet, awsv1.KubeletConfiguration{})
	// An amount in the user data that does not parse is a script's variable. The first real node shows its value.
	_ = k.apply(own.Under)
	// We always write the limit, so the user data's does not last.
	k.maxPods = nil
	layer := userdata.KubeletSizing{KubeReserved: class.KubeReserved, SystemReserved: class.SystemReserved, EvictionHard: class.EvictionHard}
	_ = json.Unmarshal(class.Other["reservedSystemCPUs"], &layer.ReservedCPUs) // It is a string or absent.
	err := k.apply(layer)
	if class.MaxPods != nil && class.MaxPods.Type == intstr.Int {
		k.maxPods = new(class.MaxPods.IntValue())
	}
	if class.PodsPerCore != nil && spec.Family() != awsv1.AMIFamilyBottlerocket {
		k.podsPerCore = int(*class.PodsPerCore)
	}
	_ = k.apply(own.Over)
	return k, err
}

// on returns the shape with its expressions evaluated for a type.
func (s *nodeShape) on(t *Type) (*nodeShape, error) {
	if s.expressions == nil {
		return s, nil
	}
	resolved := *s
	resolved.kubeReserved, resolved.systemReserved = maps.Clone(s.kubeReserved), maps.Clone(s.systemReserved)
	pods, err := s.expressions.MaxPods(t.Machine(s.defaultPods(t)))
	if err != nil {
		return nil, err
	}
	resolved.maxPods = cmp.Or(s.maxPods, pods)
	reserved, err := s.expressions.Reserved(t.Machine(resolved.MaxPods(t)))
	if err != nil {
		return nil, err
	}
	_ = resolved.apply(userdata.KubeletSizing{KubeReserved: reserved.Kube, SystemReserved: reserved.System})
	_ = resolved.apply(s.overriding)
	return &resolved, nil
}

// Machine returns what kubelet expressions know of a node of the type.
func (t *Type) Machine(maxPods int) kubeletconfig.Machine {
	return kubeletconfig.Machine{
		InstanceType: t.Name, VCPUs: t.VCPUs, MemoryMiB: t.MemoryMiB,
		DefaultENIs: t.NetworkCards[t.DefaultNetworkCard], IPsPerENI: t.IPv4PerInterface, MaxPods: maxPods,
	}
}

// apply takes every setting that parses, and reports the first amount that does not.
func (k *kubeletSettings) apply(layer userdata.KubeletSizing) error {
	if pods, err := strconv.ParseUint(layer.MaxPods, 10, 31); err == nil {
		k.maxPods = new(int(pods))
	}
	if pods, err := strconv.ParseUint(layer.PodsPerCore, 10, 31); err == nil {
		k.podsPerCore = int(pods)
	}
	if cores := countCPUs(layer.ReservedCPUs); cores > 0 {
		k.reservedCPUs = cores
	}
	return cmp.Or(
		parseReserved(k.kubeReserved, "kubeReserved", layer.KubeReserved),
		parseReserved(k.systemReserved, "systemReserved", layer.SystemReserved),
		k.memoryEviction.parse(layer.EvictionHard, "memory.available"),
		k.storageEviction.parse(layer.EvictionHard, "nodefs.available"),
	)
}

// countCPUs reads a list such as 0-1,4. No CPU has a number of five digits, and the library would list such a range.
func countCPUs(list string) int {
	if slices.ContainsFunc(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '-' }), func(number string) bool { return len(number) > 4 }) {
		return 0
	}
	cores, _ := cpuset.Parse(list)
	return cores.Size()
}

// parseReserved passes over what is not a quantity, which in a class is an expression.
func parseReserved(into corev1.ResourceList, table string, values map[string]string) (fault error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if quantity, err := resource.ParseQuantity(values[name]); err == nil && quantity.Sign() >= 0 {
			into[corev1.ResourceName(name)] = quantity
		} else if err == nil && fault == nil {
			fault = fmt.Errorf("kubelet.%s.%s is %q; write a quantity such as 100m or 1Gi", table, name, values[name])
		}
	}
	return fault
}

func (t *threshold) parse(thresholds map[string]string, signal string) error {
	text, set := thresholds[signal]
	if !set {
		return nil
	}
	if number, relative := strings.CutSuffix(text, "%"); relative {
		if percent, err := strconv.ParseFloat(number, 64); err == nil && percent >= 0 && percent <= 100 {
			// The kubelet reads 100% as "off".
			*t = threshold{fraction: math.Mod(percent, 100) / 100}
			return nil
		}
	} else if quantity, err := resource.ParseQuantity(text); err == nil && quantity.Sign() >= 0 {
		*t = threshold{bytes: quantity.Value()}
		return nil
	}
	return fmt.Errorf("kubelet.evictionHard[%s] is %q; write a size such as 500Mi, or 0%% to 100%%", signal, text)
}
