package install

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/compat"
)

// OlderReleases lists the releases, other than its own, of which a controller's Deployment still has pods. After a
// rollout that stalled, they are what runs.
func (c *Cluster) OlderReleases(ctx context.Context, controller FoundController) ([]string, error) {
	sets, err := c.Typed.AppsV1().ReplicaSets(controller.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, c.explain(err)
	}
	var releases []string
	for _, set := range sets.Items {
		owner := metav1.GetControllerOf(&set)
		if owner == nil || owner.Kind != deploymentKind.Kind || owner.Name != controller.Name || set.Status.Replicas == 0 {
			continue
		}
		for _, container := range set.Spec.Template.Spec.Containers {
			if container.Name != containerName && len(set.Spec.Template.Spec.Containers) > 1 {
				continue
			}
			if version, err := compat.ParseVersion(container.Image); err == nil && version.String() != controller.Version {
				releases = append(releases, version.String())
			}
		}
	}
	slices.Sort(releases)
	return slices.Compact(releases), nil
}
