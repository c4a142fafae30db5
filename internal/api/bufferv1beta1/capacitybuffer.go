package bufferv1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConditionReadyForProvisioning says whether the buffer's shape and size are known. Its reasons follow.
const (
	ConditionReadyForProvisioning = "ReadyForProvisioning"

	ReasonResolved            = "Resolved"
	ReasonPodTemplateNotFound = "PodTemplateNotFound"
	ReasonScalableRefNotFound = "ScalableRefNotFound"
	ReasonResolutionFailed    = "ResolutionFailed"
)

// ConditionProvisioning says whether the buffer's room exists. Its reasons follow.
const (
	ConditionProvisioning = "Provisioning"

	ReasonFitsExistingCapacity    = "FitsExistingCapacity"
	ReasonRequiresNewCapacity     = "RequiresNewCapacity"
	ReasonBufferEmpty             = "BufferEmpty"
	ReasonNotReadyForProvisioning = "NotReadyForProvisioning"
)

// CapacityBuffer keeps room for a number of pods of one shape, so that real ones start without waiting for a node.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=capacitybuffers,scope=Namespaced,categories=autoscaling,shortName=cb
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Strategy,type=string,JSONPath=".spec.provisioningStrategy"
// +kubebuilder:printcolumn:name=PodTemplate,type=string,JSONPath=".status.podTemplateRef.name"
// +kubebuilder:printcolumn:name=Replicas,type=integer,JSONPath=".status.replicas"
// +kubebuilder:printcolumn:name=ConditionsType,type=string,JSONPath=".status.conditions[*].type"
// +kubebuilder:printcolumn:name=ConditionsStatus,type=string,JSONPath=".status.conditions[*].status"
// +kubebuilder:printcolumn:name=ConditionsReason,type=string,JSONPath=".status.conditions[*].reason"
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=".metadata.creationTimestamp"
type CapacityBuffer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CapacityBufferSpec `json:"spec"`
	// +optional
	Status CapacityBufferStatus `json:"status,omitzero"`
}

// CapacityBufferSpec gives the shape of the pods and their number.
//
// +kubebuilder:validation:XValidation:rule="has(self.podTemplateRef) ? has(self.limits) || has(self.replicas) : true",message="podTemplateRef needs replicas or limits to size the buffer"
// +kubebuilder:validation:XValidation:rule="!has(self.scalableRef) || !has(self.podTemplateRef)",message="take the shape from podTemplateRef or from scalableRef, not both"
type CapacityBufferSpec struct {
	// How the room is kept. Joiner always keeps it on running nodes.
	// +kubebuilder:default="buffer.x-k8s.io/active-capacity"
	ProvisioningStrategy string `json:"provisioningStrategy,omitempty"`
	// A PodTemplate in this namespace that gives the shape.
	PodTemplateRef *LocalObjectRef `json:"podTemplateRef,omitempty"`
	// A workload in this namespace whose template gives the shape.
	ScalableRef *ScalableRef `json:"scalableRef,omitempty"`
	// How many pods to keep room for. With percentage, the larger result applies.
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`
	// The room as a share of the workload's replicas, rounded up.
	// +kubebuilder:validation:Minimum=0
	Percentage *int32 `json:"percentage,omitempty"`
	// Ceilings on the summed requests. On their own, they make the buffer as large as fits.
	Limits corev1.ResourceList `json:"limits,omitempty"`
}

// LocalObjectRef names an object in the buffer's namespace.
type LocalObjectRef struct {
	// The object's name.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// ScalableRef names a workload in the buffer's namespace.
type ScalableRef struct {
	// The workload's API group: apps.
	APIGroup string `json:"apiGroup,omitempty"`
	// Deployment, StatefulSet or ReplicaSet.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`
	// The workload's name.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// CapacityBufferStatus is what the controller made of a buffer.
type CapacityBufferStatus struct {
	// The PodTemplate in use.
	PodTemplateRef *LocalObjectRef `json:"podTemplateRef,omitempty"`
	// How many pods room is kept for.
	Replicas *int32 `json:"replicas,omitempty"`
	// The generation of the PodTemplate that was read.
	PodTemplateGeneration *int64 `json:"podTemplateGeneration,omitempty"`
	// Whether the buffer was understood, and whether its room exists.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The strategy of the spec.
	ProvisioningStrategy string `json:"provisioningStrategy,omitempty"`
}

// CapacityBufferList is a list of buffers.
//
// +kubebuilder:object:root=true
type CapacityBufferList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CapacityBuffer `json:"items"`
}

// StatusConditions gives package condition access to the buffer's conditions.
func (b *CapacityBuffer) StatusConditions() *[]metav1.Condition { return &b.Status.Conditions }

// ReadyDependsOn is empty, because a buffer has no Ready condition.
func (*CapacityBuffer) ReadyDependsOn() []string { return nil }
