package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeClaim asks for one machine, and follows it from launch to termination.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nodeclaims,scope=Cluster,categories=karpenter
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.metadata.labels.node\.kubernetes\.io/instance-type`
// +kubebuilder:printcolumn:name=Capacity,type=string,JSONPath=`.metadata.labels.karpenter\.sh/capacity-type`
// +kubebuilder:printcolumn:name=Zone,type=string,JSONPath=`.metadata.labels.topology\.kubernetes\.io/zone`
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=".status.nodeName"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name=ImageID,type=string,JSONPath=".status.imageID",priority=1
// +kubebuilder:printcolumn:name=ID,type=string,JSONPath=".status.providerID",priority=1
// +kubebuilder:printcolumn:name=NodePool,type=string,JSONPath=`.metadata.labels.karpenter\.sh/nodepool`,priority=1
// +kubebuilder:printcolumn:name=NodeClass,type=string,JSONPath=".spec.nodeClassRef.name",priority=1
// +kubebuilder:printcolumn:name=Drifted,type=string,JSONPath=`.status.conditions[?(@.type=="Drifted")].status`,priority=1
type NodeClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="oldSelf == self",message="a claim's spec cannot change; delete the claim to have its node replaced"
	Spec NodeClaimSpec `json:"spec"`
	// +optional
	Status NodeClaimStatus `json:"status,omitzero"`
}

// NodeClaimSpec is fixed when the claim is created.
type NodeClaimSpec struct {
	// Taints that the node keeps.
	// +listType=atomic
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Taints that must be lifted before the node counts as initialized.
	// +listType=atomic
	StartupTaints []corev1.Taint `json:"startupTaints,omitempty"`
	// Constraints on the node's labels, all of which must hold.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Requirements []Requirement `json:"requirements"`
	// The room that the node must have.
	// +optional
	Resources ResourceRequirements `json:"resources,omitzero"`
	// The class that supplies image, network and role.
	NodeClassRef NodeClassReference `json:"nodeClassRef"`
	// The longest that a drain may take before remaining pods are deleted. Without it a drain can wait for ever.
	// +kubebuilder:validation:Pattern=`^([0-9]+(s|m|h))+$`
	TerminationGracePeriod Duration `json:"terminationGracePeriod,omitempty"`
	// The age at which the node is removed, or Never.
	// +kubebuilder:default="720h"
	// +kubebuilder:validation:Pattern=`^(([0-9]+(s|m|h))+|Never)$`
	ExpireAfter Duration `json:"expireAfter,omitempty"`
}

// ResourceRequirements is the room that a claim asks for.
type ResourceRequirements struct {
	// The least that must be allocatable, by resource.
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// NodeClaimStatus is what the controller has observed of the machine.
type NodeClaimStatus struct {
	// The Node, once it has joined.
	NodeName string `json:"nodeName,omitempty"`
	// The instance, as aws:///ZONE/ID.
	ProviderID string `json:"providerID,omitempty"`
	// The AMI that the instance booted from.
	ImageID string `json:"imageID,omitempty"`
	// The machine's predicted resources.
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// The part of the capacity that is left for pods.
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// How far the machine has come, and whether it is due to go.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// When a pod last arrived on the node or left it.
	// +optional
	LastPodEventTime metav1.Time `json:"lastPodEventTime,omitzero"`
}

// NodeClaimList is a list of claims.
//
// +kubebuilder:object:root=true
type NodeClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeClaim `json:"items"`
}

// StatusConditions gives package condition access to the claim's conditions.
func (c *NodeClaim) StatusConditions() *[]metav1.Condition { return &c.Status.Conditions }

// ReadyDependsOn lists the conditions that make up Ready.
func (*NodeClaim) ReadyDependsOn() []string {
	return []string{ConditionLaunched, ConditionRegistered, ConditionInitialized}
}
