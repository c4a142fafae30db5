package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// Reasons for which an overlay's ValidationSucceeded is False.
const (
	ReasonConflict          = "Conflict"
	ReasonRuntimeValidation = "RuntimeValidation"
)

// NodeOverlay changes the price of instance types, or adds resources to them, in Joiner's decisions.
// It does not change the machines.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nodeoverlays,scope=Cluster,categories=karpenter,shortName=overlays
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name=Weight,type=integer,JSONPath=".spec.weight",priority=1
type NodeOverlay struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeOverlaySpec `json:"spec"`
	// +optional
	Status NodeOverlayStatus `json:"status,omitzero"`
}

// NodeOverlaySpec says what changes, and for which machines.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.priceAdjustment) && has(self.price))",message="set price or priceAdjustment, not both"
type NodeOverlaySpec struct {
	// Selects by the labels of instance types, offerings and pools. An empty list selects everything.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:XValidation:rule="self.all(r, r.operator != 'NotIn' || has(r.values) && size(r.values) > 0)",message="NotIn needs at least one value"
	Requirements []Requirement `json:"requirements"`
	// A signed change to the price, in dollars an hour (+0.05) or as a percentage (-20%).
	// +kubebuilder:validation:Pattern=`^(([+-]{1}(\d*\.?\d+))|(\+{1}\d*\.?\d+%)|(^(-\d{1,2}(\.\d+)?%)$)|(-100%))$`
	PriceAdjustment string `json:"priceAdjustment,omitempty"`
	// The price to assume, in dollars an hour.
	// +kubebuilder:validation:Pattern=`^\d+(\.\d+)?$`
	Price string `json:"price,omitempty"`
	// Extended resources that the nodes will turn out to have.
	// +kubebuilder:validation:XValidation:rule="!['pods', 'ephemeral-storage', 'memory', 'cpu'].exists(name, name in self)",message="an overlay adds extended resources only, never cpu, memory, ephemeral-storage or pods"
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
	// Where overlays change the same thing, the heaviest wins. One without a weight is the lightest.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	Weight *int32 `json:"weight,omitempty"`
}

// Requirement selects by one label.
type Requirement struct {
	// The label that is tested.
	// +kubebuilder:validation:MaxLength=316
	Key string `json:"key"`
	// How the label is compared with the values.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist;Gt;Lt;Gte;Lte
	Operator corev1.NodeSelectorOperator `json:"operator"`
	// A set for In and NotIn; one whole number for Gt, Lt, Gte and Lte.
	// +listType=atomic
	Values []string `json:"values,omitempty"`
}

// NodeOverlayStatus is what the controller made of an overlay.
type NodeOverlayStatus struct {
	// Whether the overlay is in effect, and if not, why.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeOverlayList is a list of overlays.
//
// +kubebuilder:object:root=true
type NodeOverlayList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeOverlay `json:"items"`
}

// Selector returns the overlay's requirements in the form that pools use.
func (o *NodeOverlay) Selector() []v1.Requirement {
	selector := make([]v1.Requirement, len(o.Spec.Requirements))
	for i, r := range o.Spec.Requirements {
		selector[i] = v1.Requirement{Key: r.Key, Operator: r.Operator, Values: r.Values}
	}
	return selector
}

// StatusConditions gives package condition access to the overlay's conditions.
func (o *NodeOverlay) StatusConditions() *[]metav1.Condition { return &o.Status.Conditions }

// ReadyDependsOn lists the conditions that make up Ready.
func (*NodeOverlay) ReadyDependsOn() []string { return []string{v1.ConditionValidationSucceeded} }
