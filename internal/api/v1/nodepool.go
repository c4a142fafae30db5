package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodePool describes a family of nodes: what may be launched, how much of it, and when it may go.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nodepools,scope=Cluster,categories=karpenter
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.nodes
// +kubebuilder:printcolumn:name=NodeClass,type=string,JSONPath=".spec.template.spec.nodeClassRef.name"
// +kubebuilder:printcolumn:name=Nodes,type=string,JSONPath=".status.nodes"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name=Rollout,type=string,JSONPath=`.status.conditions[?(@.type=="RolloutHealthy")].message`
// +kubebuilder:printcolumn:name=Weight,type=integer,JSONPath=".spec.weight",priority=1
// +kubebuilder:printcolumn:name=CPU,type=string,JSONPath=".status.resources.cpu",priority=1
// +kubebuilder:printcolumn:name=Memory,type=string,JSONPath=".status.resources.memory",priority=1
type NodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodePoolSpec `json:"spec"`
	// +optional
	Status NodePoolStatus `json:"status,omitzero"`
}

// NodePoolSpec is what the pool's owner asks for.
//
// +kubebuilder:validation:XValidation:rule="has(oldSelf.replicas) ? has(self.replicas) : !has(self.replicas)",message="replicas cannot be added to a pool or taken from it; create another pool"
// +kubebuilder:validation:XValidation:rule="has(self.replicas) && has(self.limits) ? size(self.limits) == ('nodes' in self.limits ? 1 : 0) : true",message="a pool with replicas can limit nodes and nothing else"
// +kubebuilder:validation:XValidation:rule="!(has(self.weight) && has(self.replicas))",message="a pool with replicas takes no weight"
type NodePoolSpec struct {
	// What each node of the pool looks like.
	Template NodeClaimTemplate `json:"template"`
	// When, and how many at a time, nodes may be removed or replaced by choice.
	// +kubebuilder:default={consolidateAfter: "0s"}
	// +optional
	Disruption Disruption `json:"disruption,omitzero"`
	// Ceilings on the summed capacity of the pool's nodes, by resource. The key nodes caps their number.
	Limits corev1.ResourceList `json:"limits,omitempty"`
	// Heavier pools are tried first. A pool without a weight comes last.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Weight *int32 `json:"weight,omitempty"`
	// Makes the pool static: it keeps this many nodes whatever pods exist, and is never consolidated.
	// +kubebuilder:validation:Minimum=0
	Replicas *int64 `json:"replicas,omitempty"`
}

// NodeClaimTemplate is the pattern for a pool's claims.
type NodeClaimTemplate struct {
	// Labels and annotations for each claim and its node.
	// +optional
	Metadata TemplateMetadata `json:"metadata,omitzero"`
	// The machine and its lifetime.
	Spec NodeClaimTemplateSpec `json:"spec"`
}

// TemplateMetadata is copied to claims and nodes.
type TemplateMetadata struct {
	// Labels that every node gets, and that pods can select.
	// +mapType=atomic
	// +kubebuilder:validation:MaxProperties=100
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations that every node gets.
	// +mapType=granular
	Annotations map[string]string `json:"annotations,omitempty"`
}

// NodeClaimTemplateSpec is a claim's spec without the requests, which come from pods.
type NodeClaimTemplateSpec struct {
	// Taints that a pod must tolerate to be given one of these nodes.
	// +listType=atomic
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Taints that a node boots with and that some agent then lifts. Pods need not tolerate them.
	// +listType=atomic
	StartupTaints []corev1.Taint `json:"startupTaints,omitempty"`
	// Constraints on the nodes' labels, all of which must hold.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Requirements []Requirement `json:"requirements"`
	// The class that supplies image, network and role.
	// +kubebuilder:validation:XValidation:rule="oldSelf.group == self.group",message="the class's group cannot change; create another pool"
	// +kubebuilder:validation:XValidation:rule="oldSelf.kind == self.kind",message="the class's kind cannot change; create another pool"
	NodeClassRef NodeClassReference `json:"nodeClassRef"`
	// The longest that a drain may take before remaining pods are deleted. Without it a drain can wait for ever.
	// +kubebuilder:validation:Pattern=`^([0-9]+(s|m|h))+$`
	TerminationGracePeriod Duration `json:"terminationGracePeriod,omitempty"`
	// The age at which a node is removed, or Never.
	// +kubebuilder:default="720h"
	// +kubebuilder:validation:Pattern=`^(([0-9]+(s|m|h))+|Never)$`
	ExpireAfter Duration `json:"expireAfter,omitempty"`
}

// Disruption governs the removals that Joiner chooses to make.
type Disruption struct {
	// How long a node's pods must stay unchanged before it may be consolidated, or Never.
	// +kubebuilder:validation:Pattern=`^(([0-9]+(s|m|h))+|Never)$`
	ConsolidateAfter Duration `json:"consolidateAfter"`
	// Which nodes consolidation may take: only empty ones, any that save money, or those whose saving outweighs the evictions.
	// +kubebuilder:default=WhenEmptyOrUnderutilized
	ConsolidationPolicy ConsolidationPolicy `json:"consolidationPolicy,omitempty"`
	// Caps on how many nodes are disrupted at once. The strictest active one applies.
	// +kubebuilder:default={{nodes: "10%"}}
	// +kubebuilder:validation:MaxItems=50
	// +kubebuilder:validation:XValidation:rule="!self.exists(b, has(b.duration) != has(b.schedule))",message="a budget takes schedule and duration together, or neither"
	// +listType=atomic
	// +optional
	Budgets []Budget `json:"budgets,omitzero"`
}

// ConsolidationPolicy says which nodes consolidation may take.
//
// +kubebuilder:validation:Enum=WhenEmpty;WhenEmptyOrUnderutilized;Balanced
type ConsolidationPolicy string

// The consolidation policies.
const (
	ConsolidationPolicyWhenEmpty                ConsolidationPolicy = "WhenEmpty"
	ConsolidationPolicyWhenEmptyOrUnderutilized ConsolidationPolicy = "WhenEmptyOrUnderutilized"
	ConsolidationPolicyBalanced                 ConsolidationPolicy = "Balanced"
)

// Budget caps concurrent disruption, always or in a recurring window.
type Budget struct {
	// The reasons that the cap covers; all of them when left out.
	// +listType=set
	// +kubebuilder:validation:MaxItems=50
	Reasons []DisruptionReason `json:"reasons,omitempty"`
	// A number of nodes, or a percentage of the pool's.
	// +kubebuilder:default="10%"
	// +kubebuilder:validation:Pattern=`^((100|[0-9]{1,2})%|[0-9]+)$`
	// +required
	Nodes string `json:"nodes,omitempty"`
	// When the window opens, as a cron expression in UTC.
	// +kubebuilder:validation:Pattern=`^(@(annually|yearly|monthly|weekly|daily|midnight|hourly))|((.+)\s(.+)\s(.+)\s(.+)\s(.+))$`
	Schedule string `json:"schedule,omitempty"`
	// How long the window stays open, in hours and minutes.
	// +kubebuilder:validation:Pattern=`^((([0-9]+(h|m))|([0-9]+h[0-9]+m))(0s)?)$`
	Duration Duration `json:"duration,omitempty"`
}

// DisruptionReason is why a node is removed by choice.
//
// +kubebuilder:validation:Enum=Underutilized;Empty;Drifted;Unhealthy
type DisruptionReason string

// The reasons that a budget can name.
const (
	DisruptionReasonUnderutilized DisruptionReason = "Underutilized"
	DisruptionReasonEmpty         DisruptionReason = "Empty"
	DisruptionReasonDrifted       DisruptionReason = "Drifted"
	DisruptionReasonUnhealthy     DisruptionReason = "Unhealthy"
)

// NodePoolStatus is what the controller has observed of a pool.
type NodePoolStatus struct {
	// The summed capacity of the nodes that are not being removed.
	Resources corev1.ResourceList `json:"resources,omitempty"`
	// How many nodes the pool has.
	// +kubebuilder:default=0
	// +optional
	Nodes int64 `json:"nodes"`
	// The generation of the class that registration health refers to.
	NodeClassObservedGeneration int64 `json:"nodeClassObservedGeneration,omitempty"`
	// Whether the pool can launch, and if not, why.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodePoolList is a list of pools.
//
// +kubebuilder:object:root=true
type NodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodePool `json:"items"`
}

// IsStatic reports whether the pool keeps a fixed number of nodes.
func (p *NodePool) IsStatic() bool { return p.Spec.Replicas != nil }

// StatusConditions gives package condition access to the pool's conditions.
func (p *NodePool) StatusConditions() *[]metav1.Condition { return &p.Status.Conditions }

// ReadyDependsOn lists the conditions that make up Ready.
func (*NodePool) ReadyDependsOn() []string {
	return []string{ConditionValidationSucceeded, ConditionNodeClassReady}
}
