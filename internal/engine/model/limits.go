package model

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// UnknownLimits lists the pool's limits that name nothing a node could have, and so limit nothing.
func UnknownLimits(pool *v1.NodePool) []corev1.ResourceName {
	standard := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods, corev1.ResourceEphemeralStorage, v1.ResourceNodes}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(pool.Spec.Limits)), func(name corev1.ResourceName) bool {
		return slices.Contains(standard, name) || strings.Contains(string(name), "/") || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
	})
}
