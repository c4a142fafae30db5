package drift

import (
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// Subject is what a claim is compared with. Whatever is left at its zero value is unknown, and the
// checks that need it are skipped: ignorance never replaces a node.
type Subject struct {
	Pool  *v1.NodePool
	Class *awsv1.EC2NodeClass
	// InstanceTypes are those that the class lists, available or not.
	InstanceTypes []*model.InstanceType
	// ImageID is the image that the claim's type would get now.
	ImageID string
	// PlacementGroupID is what the class's selector resolves to.
	PlacementGroupID string
	// ClusterCA is the bundle that a new node would trust.
	ClusterCA string
	Instance  *Instance
}

// Instance is what EC2 reports of the claim's machine.
type Instance struct {
	SubnetID         string
	SecurityGroupIDs []string
	ReservationID    string
}
