package awsv1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Conditions of a class.
const (
	ConditionAMIsReady                 = "AMIsReady"
	ConditionSubnetsReady              = "SubnetsReady"
	ConditionSecurityGroupsReady       = "SecurityGroupsReady"
	ConditionInstanceProfileReady      = "InstanceProfileReady"
	ConditionCapacityReservationsReady = "CapacityReservationsReady"
	ConditionPlacementGroupReady       = "PlacementGroupReady"
	ConditionValidationSucceeded       = "ValidationSucceeded"
)

// EC2NodeClassStatus is what the class's selectors found in AWS.
type EC2NodeClassStatus struct {
	// The selected subnets.
	Subnets []Subnet `json:"subnets,omitempty"`
	// The selected security groups.
	SecurityGroups []SecurityGroup `json:"securityGroups,omitempty"`
	// The selected capacity reservations.
	CapacityReservations []CapacityReservation `json:"capacityReservations,omitempty"`
	// The selected images.
	AMIs []AMI `json:"amis,omitempty"`
	// The instance profile that launches use.
	InstanceProfile string `json:"instanceProfile,omitempty"`
	// Whether the class can launch, and if not, why.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Subnet is a selected subnet.
type Subnet struct {
	// The subnet's id.
	ID string `json:"id"`
	// The name of its zone.
	Zone string `json:"zone"`
	// The id of its zone, which is the same in every account.
	ZoneID string `json:"zoneID,omitempty"`
}

// SecurityGroup is a selected security group.
type SecurityGroup struct {
	// The group's id.
	ID string `json:"id"`
	// The group's name.
	Name string `json:"name,omitempty"`
}

// AMI is a selected image.
type AMI struct {
	// The image's id.
	ID string `json:"id"`
	// Whether its publisher has deprecated it.
	Deprecated bool `json:"deprecated,omitempty"`
	// The image's name.
	Name string `json:"name,omitempty"`
	// The labels that an instance type needs to boot it.
	Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
}

// Values of a reservation's type and state.
const (
	ReservationTypeDefault       = "default"
	ReservationTypeCapacityBlock = "capacity-block"
	ReservationStateActive       = "active"
	ReservationStateExpiring     = "expiring"
)

// CapacityReservation is a selected reservation.
type CapacityReservation struct {
	// The zone that it is in.
	AvailabilityZone string `json:"availabilityZone"`
	// When it ends, if it does.
	EndTime *metav1.Time `json:"endTime,omitempty"`
	// The reservation's id.
	// +kubebuilder:validation:Pattern="^cr-[0-9a-z]+$"
	ID string `json:"id"`
	// Whether any matching instance can use it, or only one that names it.
	// +kubebuilder:validation:Enum=open;targeted
	InstanceMatchCriteria string `json:"instanceMatchCriteria"`
	// The type that is reserved.
	InstanceType string `json:"instanceType"`
	// Whether its owner can take the capacity back.
	Interruptible bool `json:"interruptible,omitempty"`
	// The account that owns it.
	// +kubebuilder:validation:Pattern="^[0-9]{12}$"
	OwnerID string `json:"ownerID"`
	// An ordinary reservation, or a capacity block.
	// +kubebuilder:default=default
	// +kubebuilder:validation:Enum=default;capacity-block
	ReservationType string `json:"reservationType,omitempty"`
	// An expiring reservation takes no more launches.
	// +kubebuilder:default=active
	// +kubebuilder:validation:Enum=active;expiring
	State string `json:"state,omitempty"`
}

// StatusConditions gives package condition access to the class's conditions.
func (c *EC2NodeClass) StatusConditions() *[]metav1.Condition { return &c.Status.Conditions }

// ReadyDependsOn lists the conditions that make up Ready.
func (*EC2NodeClass) ReadyDependsOn() []string {
	return []string{
		ConditionAMIsReady, ConditionSubnetsReady, ConditionSecurityGroupsReady, ConditionInstanceProfileReady,
		ConditionCapacityReservationsReady, ConditionPlacementGroupReady, ConditionValidationSucceeded,
	}
}
