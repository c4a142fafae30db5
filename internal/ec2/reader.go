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

// Reader makes a Cloud's look-ups for a program that launches nothing, and so needs neither types nor prices.
type Reader struct {
	Images         *Images
	Subnets        *Subnets
	SecurityGroups *SecurityGroups
	Reservations   *Reservations

	cluster   *Cluster
	instances *Instances
}

// NewReader calls nothing yet.
func NewReader(sdk awssdk.Config, cluster string) *Reader {
	c := newCloud(sdk, Options{ClusterName: cluster, ReservedCapacity: true})
	return &Reader{c.Images, c.Subnets, c.SecurityGroups, c.Reservations, c.Cluster, c.Instances}
}

// CABundle returns the certificate authority that a controller with that setting, which may be empty, gives new nodes.
func (r *Reader) CABundle(ctx context.Context, setting string) (string, error) {
	if setting != "" {
		return setting, nil
	}
	facts, err := r.cluster.describe(ctx)
	return facts.caBundle, err
}

// Instances returns, by claim name, what EC2 reports of the claims' instances. Those that it does not list are left out.
func (r *Reader) Instances(ctx context.Context, claims []*v1.NodeClaim) (map[string]*drift.Instance, error) {
	byID := map[string]*v1.NodeClaim{}
	for _, claim := range claims {
		if id, err := InstanceID(claim.Status.ProviderID); err == nil {
			byID[id] = claim
		}
	}
	found := map[string]*drift.Instance{}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(byID)), mostFilterValues) {
		err := r.instances.describe(ctx, func(instance *Instance) {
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

// ResolveImages returns the images that a class would select on a Kubernetes version such as 1.35,
// newest first. It returns none, and no error, when nothing matches or the alias does not serve that version.
// inUse are the images in the class's status.
func ResolveImages(ctx context.Context, sdk awssdk.Config, spec *awsv1.EC2NodeClassSpec, kubernetesVersion string, inUse ...awsv1.AMI) ([]awsv1.AMI, error) {
	cloud := newCloud(sdk, Options{KubernetesVersion: func() string { return kubernetesVersion }})
	images, err := cloud.Images.Resolve(ctx, &awsv1.EC2NodeClass{Spec: *spec, Status: awsv1.EC2NodeClassStatus{AMIs: inUse}})
	if IsNotFound(err) || ReasonOf(err) == reasonUnsupportedAlias {
		return nil, nil
	}
	return images, err
}
