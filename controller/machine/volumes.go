package machine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/engine/eligibility"
)

// LiveVolumes asks the API server for every PersistentVolume, by name.
func LiveVolumes(ctx context.Context, svc *services.Services) (map[string]*corev1.PersistentVolume, error) {
	var list corev1.PersistentVolumeList
	if err := svc.Reader.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing PersistentVolumes: %w", err)
	}
	volumes := make(map[string]*corev1.PersistentVolume, len(list.Items))
	for i := range list.Items {
		volumes[list.Items[i].Name] = &list.Items[i]
	}
	return volumes, nil
}

// LocalVolume returns a blocker if the Node, which may be nil, holds a local volume. The cache is believed when it
// shows one, and the API server is asked when it does not.
func LocalVolume(ctx context.Context, svc *services.Services, node *corev1.Node) (*eligibility.Blocker, error) {
	if node == nil {
		return nil, nil
	}
	pods := svc.Cluster.PodsOn(node.Name)
	if blocker := eligibility.NewLocalVolumes(slices.Values(svc.Cluster.Volumes())).Holds(node, pods); blocker != nil {
		return blocker, nil
	}
	volumes, err := LiveVolumes(ctx, svc)
	if err != nil {
		return nil, err
	}
	return eligibility.NewLocalVolumes(maps.Values(volumes)).Holds(node, pods), nil
}
