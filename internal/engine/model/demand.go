package model

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Demand says how a pool's pods have been changing. The zero value is a pool at rest.
type Demand struct {
	// Churn goes from 0, for pods that change seldom, to 1 for pods that come and go all the time.
	Churn float64 `json:"churn"`
	// Direction goes from -1, if every recent change was a fall, to 1 if every one was a rise.
	Direction float64 `json:"direction"`
	// Growth is the share by which the pods' requests have risen in about the last three minutes. A fall is negative.
	Growth float64 `json:"-"`
}

// An instance's price goes with its CPUs, and a CPU costs about as much as this much memory. A device costs many CPUs.
const (
	bytesPerCPU   = 12 << 30
	cpusPerDevice = 16
)

// CPUEquivalent compares amounts of resources by what they roughly cost.
func CPUEquivalent(resources corev1.ResourceList) float64 {
	// The sum is of whole numbers, so that the order of the map cannot change it.
	var devices int64
	for name, amount := range resources {
		if IsDevice(name) {
			devices += amount.Value()
		}
	}
	cpu, memory := resources[corev1.ResourceCPU], resources[corev1.ResourceMemory]
	return cpu.AsApproximateFloat64() + memory.AsApproximateFloat64()/bytesPerCPU + cpusPerDevice*float64(devices)
}

// IsDevice tells extended resources such as GPUs from standard ones and from network interfaces.
func IsDevice(name corev1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.HasPrefix(string(name), "vpc.amazonaws.com/")
}
