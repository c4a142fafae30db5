package model

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// AnnotationFinishing is on a Node that Joiner has cordoned so that its jobs can finish. The value is why it is to go.
const AnnotationFinishing = "joiner.dev/finishing"

// excludedByDrain is the value that a drain gives the label corev1.LabelNodeExcludeBalancers.
const excludedByDrain = "karpenter"

// Finishing returns the value of AnnotationFinishing. The Node may be nil.
func Finishing(node *corev1.Node) string {
	if node == nil {
		return ""
	}
	return node.Annotations[AnnotationFinishing]
}

// SetFinishing cordons the Node, or without a cause uncordons it. It leaves alone a cordon that someone else set.
func SetFinishing(node *corev1.Node, cause string) {
	switch ours := Finishing(node) != ""; {
	case cause != "" && (ours || !node.Spec.Unschedulable):
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, AnnotationFinishing, cause)
	case cause == "" && ours:
		node.Spec.Unschedulable = false
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeUnschedulable })
		delete(node.Annotations, AnnotationFinishing)
	}
}

// SetDraining keeps pods and load balancers away from the Node, or lets them back.
func SetDraining(node *corev1.Node, draining bool) {
	SetTaint(node, v1.DisruptedTaint(), draining)
	switch value, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; {
	case draining && !excluded:
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, excludedByDrain)
	case !draining && value == excludedByDrain:
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
}

// Draining reports whether SetDraining has been applied to the Node.
func Draining(node *corev1.Node) bool {
	return HasTaint(node, v1.DisruptedTaint()) && metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
}

// WasBalanced reports whether it was a drain, and not the Node's owner, that took it out of load balancers.
func WasBalanced(node *corev1.Node) bool {
	return node.Labels[corev1.LabelNodeExcludeBalancers] == excludedByDrain
}
