package model

import (
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A detached pod has been taken out of its ReplicaSet, which therefore starts a successor. Services and
// PodDisruptionBudgets still select it. The pod holds all that is needed to put it back.
const (
	// LabelDetached holds the value of the label pod-template-hash, which the pod has lost.
	LabelDetached = "joiner.dev/detached"
	// AnnotationDetached holds, as JSON, the pod's ReplicaSet and when it was detached.
	AnnotationDetached = "joiner.dev/detached-from"
)

type detachment struct {
	ReplicaSet metav1.OwnerReference `json:"replicaSet"`
	At         time.Time             `json:"at"`
}

// Detached reports whether the pod has been taken out of its ReplicaSet.
func Detached(pod *corev1.Pod) bool { return pod.Labels[LabelDetached] != "" }

func detachmentOf(pod *corev1.Pod) (d detachment) {
	_ = json.Unmarshal([]byte(pod.Annotations[AnnotationDetached]), &d) // Without one the pod is overdue, and is adopted again by its label.
	return d
}

// DetachedAt is when a detached pod's successor was asked for.
func DetachedAt(pod *corev1.Pod) time.Time { return detachmentOf(pod).At }

// Detach edits a pod of the Deployment. The Deployment becomes an owner, so that its deletion still takes the pod.
func Detach(pod *corev1.Pod, deployment *appsv1.Deployment, now time.Time) {
	owner, hash := metav1.GetControllerOf(pod), pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if owner == nil || hash == "" || pod.DeletionTimestamp != nil {
		return
	}
	// Setting it again could need a permission on ReplicaSets.
	owner.BlockOwnerDeletion = nil
	record, _ := json.Marshal(detachment{*owner, now.UTC().Truncate(time.Second)})
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, AnnotationDetached, string(record))
	delete(pod.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	pod.Labels[LabelDetached] = hash
	pod.OwnerReferences = append(slices.DeleteFunc(pod.OwnerReferences, func(other metav1.OwnerReference) bool { return other.UID == owner.UID }),
		metav1.OwnerReference{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment", Name: deployment.Name, UID: deployment.UID})
}

// Reattach undoes Detach. The ReplicaSet then has a pod too many, and deletes one that is not ready before one that is.
// If it has itself been deleted meanwhile, Kubernetes deletes the pod as it would have then.
func Reattach(pod *corev1.Pod) {
	if !Detached(pod) {
		return
	}
	pod.OwnerReferences = slices.DeleteFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Deployment" })
	if owner := detachmentOf(pod).ReplicaSet; owner.UID != "" && metav1.GetControllerOfNoCopy(pod) == nil {
		pod.OwnerReferences = append(pod.OwnerReferences, owner)
	}
	pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = pod.Labels[LabelDetached]
	delete(pod.Labels, LabelDetached)
	delete(pod.Annotations, AnnotationDetached)
}
