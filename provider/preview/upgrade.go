package preview

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// ImagesOf returns the images that a class selects on one version of Kubernetes.
type ImagesOf func(*awsv1.EC2NodeClass) ([]awsv1.AMI, error)

// MoveKubernetes previews a change of the cluster's version, which replaces the nodes whose images follow it.
// It gives no paces, since it cannot know the budgets that the same plan sets.
func (c Cluster) MoveKubernetes(from, to ImagesOf) (*Impact, error) {
	if len(c.Classes) == 0 && slices.ContainsFunc(c.Nodes, func(node *corev1.Node) bool { return node.Labels[v1.LabelNodePool] != "" }) {
		return nil, errors.New("the cluster has nodes in pools, and no node class of version v1 to tell their images")
	}
	on := func(images ImagesOf) (s state, err error) {
		s.Survey = new(*c.Survey)
		s.Classes = make([]*awsv1.EC2NodeClass, len(c.Classes))
		for i, class := range c.Classes {
			s.Classes[i] = new(*class)
			if s.Classes[i].Status.AMIs, err = images(class); err != nil {
				return s, fmt.Errorf("looking up the images of class %s: %w", class.Name, err)
			}
		}
		return s, nil
	}
	before, err := on(from)
	if err != nil {
		return nil, err
	}
	after, err := on(to)
	if err != nil {
		return nil, err
	}
	impact := drifted(before, after, func(*v1.NodeClaim) bool { return true })
	impact.foresee(c.Survey, after.Survey)
	impact.Paces = nil
	return impact, nil
}
