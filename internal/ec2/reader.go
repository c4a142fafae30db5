package ec2

import (
	"context"
	"maps"
	"slices"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/internal/discover"
	"joiner.dev/joiner/internal/engine/drift"
)

// Selectors resolves the selector terms of a class.
type Selectors interface {
	ResolveImages(context.Context, *awsv1.EC2NodeClass) ([]awsv1.AMI, error)
	ResolveSubnets(context.Context, *awsv1.EC2NodeClass) ([]awsv1.Subnet, error)
	ResolveSecurityGroups(context.Context, *awsv1.EC2NodeClass) ([]awsv1.SecurityGroup, error)
	ResolveReservations(context.Context, *awsv1.EC2NodeClass) ([]awsv1.CapacityReservation, error)
}

// Reader makes a Cloud's look-ups for a program that launches nothing, and so needs neither types nor prices.
type Reader struct {
	Selectors
	cloud *Cloud
}

// NewReader calls nothing yet.
func NewReader(sdk awssdk.Config, cluster string) *Reader {
	cloud := newCloud(sdk, Options{ClusterName: cluster, ReservedCapacity: true})
	return &Reader{cloud, cloud}
}

// CABundle returns the certificate authority that a controller with that setting, which may be empty, gives new nodes.
func (r *Reader) CABundle(ctx context.Context, setting string) (string, error) {
	if setting != "" {
		return setting, nil
	}
	facts, err := r.cloud.describeCluster(ctx)
	return facts.caBundle, err
}

// Instances returns, by claim name, what EC2 reports of the claims' machines. Those that it does not list are left out.
func (r *Reader) Instances(ctx context.Context, claims []*v1.NodeClaim) (map[string]*drift.Instance, error) {
	byID := map[string]*v1.NodeClaim{}
	for _, claim := range claims {
		if id, err := InstanceID(claim.Status.ProviderID); err == nil {
			byID[id] = claim
		}
	}
	found := map[string]*drift.Instance{}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(byID)), r.cloud.describes.Most) {
		err := r.cloud.describe(ctx, func(instance *Instance) {
			if claim := byID[instance.ID]; claim != nil && !instance.Gone() {
				found[claim.Name] = instance.DriftFacts(claim)
			}
		}, discover.Filter("instance-id", ids...))
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}
