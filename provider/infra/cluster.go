package infra

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// ErrClusterNotFound means that EKS answered, and has no such cluster.
var ErrClusterNotFound = errors.New("no such EKS cluster")

// Cluster describes a cluster. A missing one gives ErrClusterNotFound, with the names of those that exist.
func (c *Clients) Cluster(ctx context.Context, name string) (*ekstypes.Cluster, error) {
	cluster, err := c.findCluster(ctx, name)
	if cluster != nil || err != nil {
		return cluster, err
	}
	var hint string
	names, err := collect(ctx, eks.NewListClustersPaginator(c.EKS, &eks.ListClustersInput{}),
		func(page *eks.ListClustersOutput) []string { return page.Clusters })
	switch {
	case err != nil: // The list is a courtesy, and needs a permission of its own.
	case len(names) == 0:
		hint = ", which has no clusters"
	default:
		hint = ", which has " + someOf(names)
	}
	return nil, fmt.Errorf("%w: %q is not in %s%s; check cluster_name and the provider's region and credentials", ErrClusterNotFound, name, c.Region, hint)
}

// findCluster returns nil for a cluster that does not exist.
func (c *Clients) findCluster(ctx context.Context, name string) (*ekstypes.Cluster, error) {
	out, err := c.EKS.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return out.Cluster, nil
}

// HasPodIdentityAgent reports whether the agent is installed as an EKS add-on. It can also be installed by hand.
func (c *Clients) HasPodIdentityAgent(ctx context.Context, cluster string) (bool, error) {
	_, err := c.EKS.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: &cluster, AddonName: aws.String("eks-pod-identity-agent")})
	return err == nil, ignoreNotFound(err)
}

// PodIdentityRole returns the ARN of the role that Pod Identity gives a service account, or "".
func (c *Clients) PodIdentityRole(ctx context.Context, cluster, namespace, serviceAccount string) (string, error) {
	found, err := c.associations(ctx, cluster, namespace, serviceAccount)
	if len(found) == 0 {
		return "", err
	}
	return aws.ToString(found[0].RoleArn), nil
}

// associations describes the Pod Identity associations of a service account, or with empty names all of the cluster's.
func (c *Clients) associations(ctx context.Context, cluster, namespace, serviceAccount string) ([]ekstypes.PodIdentityAssociation, error) {
	input := &eks.ListPodIdentityAssociationsInput{ClusterName: &cluster, Namespace: optional(namespace), ServiceAccount: optional(serviceAccount)}
	summaries, err := collect(ctx, eks.NewListPodIdentityAssociationsPaginator(c.EKS, input),
		func(page *eks.ListPodIdentityAssociationsOutput) []ekstypes.PodIdentityAssociationSummary {
			return page.Associations
		})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	var found []ekstypes.PodIdentityAssociation
	for _, summary := range summaries {
		out, err := c.EKS.DescribePodIdentityAssociation(ctx, &eks.DescribePodIdentityAssociationInput{ClusterName: &cluster, AssociationId: summary.AssociationId})
		if notFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		found = append(found, *out.Association)
	}
	return found, nil
}
