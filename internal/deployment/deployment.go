// Package deployment recognises the Deployments of Joiner and Karpenter, and says where the controller's pods can run.
package deployment

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// The names in Joiner's Deployment.
const (
	AppName       = "joiner"
	ContainerName = "controller"
	NameLabel     = "app.kubernetes.io/name"
	InstanceLabel = "app.kubernetes.io/instance"
	VersionLabel  = "app.kubernetes.io/version"
)

// StoppedAnnotation is on a Deployment of Karpenter that a takeover scaled to zero. It holds the former replicas.
const StoppedAnnotation = "joiner.dev/stopped-replicas"

// IRSAAnnotation on a service account names the role that its pods assume by web identity.
const IRSAAnnotation = "eks.amazonaws.com/role-arn"

// SelectorLabels are on the controller's objects and pods.
func SelectorLabels() map[string]string {
	return map[string]string{NameLabel: AppName, InstanceLabel: AppName}
}

// IsJoiner reports whether the Deployment is Joiner's own.
func IsJoiner(d *appsv1.Deployment) bool {
	return d.Labels[NameLabel] == AppName && d.Labels[InstanceLabel] == AppName
}

// Controller returns the container that runs Joiner or Karpenter, or nil. It knows Karpenter under any name and from any registry.
func Controller(d *appsv1.Deployment) *corev1.Container {
	containers := d.Spec.Template.Spec.Containers
	i := slices.IndexFunc(containers, func(container corev1.Container) bool {
		chartSetting := slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "KARPENTER_SERVICE" })
		return chartSetting || strings.Contains(container.Image, "karpenter/controller")
	})
	if i < 0 && (IsJoiner(d) || d.Labels[NameLabel] == "karpenter") {
		i = max(0, slices.IndexFunc(containers, func(container corev1.Container) bool { return container.Name == ContainerName }))
	}
	if i < 0 || len(containers) == 0 {
		return nil
	}
	return &containers[i]
}

// Stopped is true for as long as nothing has scaled the Deployment up again since a takeover.
func Stopped(d *appsv1.Deployment) bool {
	return ptr.Deref(d.Spec.Replicas, 1) == 0 && d.Annotations[StoppedAnnotation] != ""
}
