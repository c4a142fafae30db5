package model

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// avoidTaintPrefix begins the keys of the PreferNoSchedule taints that steer new pods away from a node. kube-scheduler
// counts such taints, and takes 300 points from the node with most and in proportion from the others.
const avoidTaintPrefix = "joiner.dev/avoid-"

// MaxAvoidance is the most of those taints that a node gets.
const MaxAvoidance = 8

// IsSteeringTaint reports whether the key is that of one of Joiner's own PreferNoSchedule taints.
func IsSteeringTaint(key string) bool {
	return key == RetiringTaintKey || strings.HasPrefix(key, avoidTaintPrefix)
}

func isForeignSoftTaint(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectPreferNoSchedule && !IsSteeringTaint(taint.Key)
}

// Avoidance counts the taints that SetAvoidance has set.
func Avoidance(taints []corev1.Taint) (count int) {
	for _, taint := range taints {
		if strings.HasPrefix(taint.Key, avoidTaintPrefix) {
			count++
		}
	}
	return count
}

// SetAvoidance leaves the Node with that many of the taints.
func SetAvoidance(node *corev1.Node, count int) {
	if Avoidance(node.Spec.Taints) == count {
		return
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, avoidTaintPrefix) })
	for i := range count {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: avoidTaintPrefix + strconv.Itoa(i+1), Effect: corev1.TaintEffectPreferNoSchedule})
	}
}

// AnyForeignSoftTaint reports whether any pool or Node has a PreferNoSchedule taint that is not Joiner's.
func AnyForeignSoftTaint(s *Snapshot) bool {
	return slices.ContainsFunc(s.Pools, func(p Pool) bool {
		return slices.ContainsFunc(p.NodePool.Spec.Template.Spec.Taints, isForeignSoftTaint)
	}) ||
		slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.Node != nil && slices.ContainsFunc(n.Node.Spec.Taints, isForeignSoftTaint) })
}
