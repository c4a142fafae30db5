package v1

import corev1 "k8s.io/api/core/v1"

// The inclusive comparisons that requirements have beyond Kubernetes' own operators.
const (
	OperatorGte corev1.NodeSelectorOperator = "Gte"
	OperatorLte corev1.NodeSelectorOperator = "Lte"
)

// Requirement narrows the values that one node label may take.
type Requirement struct {
	// The label that is constrained.
	// +kubebuilder:validation:MaxLength=316
	Key string `json:"key"`
	// How the label is compared with the values.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist;Gt;Lt;Gte;Lte
	Operator corev1.NodeSelectorOperator `json:"operator"`
	// A set for In and NotIn; one whole number for Gt, Lt, Gte and Lte.
	// +listType=atomic
	Values []string `json:"values,omitempty"`
	// The fewest different values of the label that a launch must be able to choose from.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=50
	MinValues *int `json:"minValues,omitempty"`
}

// NodeClassReference names the class that says how a node is built.
type NodeClassReference struct {
	// The class's API group, without a version: karpenter.k8s.aws.
	// +kubebuilder:validation:Pattern=`^[^/]*$`
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="give the class's API group, karpenter.k8s.aws"
	Group string `json:"group"`
	// The class's kind: EC2NodeClass.
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="give the class's kind, EC2NodeClass"
	Kind string `json:"kind"`
	// The class's name.
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="give the class's name"
	Name string `json:"name"`
}

// EC2NodeClassRef refers to the EC2NodeClass of that name.
func EC2NodeClassRef(name string) NodeClassReference {
	return NodeClassReference{Group: awsGroup, Kind: "EC2NodeClass", Name: name}
}

// IsEC2NodeClass reports whether the reference is to the one kind of class that Joiner handles.
func (r NodeClassReference) IsEC2NodeClass() bool {
	return r == EC2NodeClassRef(r.Name)
}
