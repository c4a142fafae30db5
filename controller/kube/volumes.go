package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/engine/eligibility"
)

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
	var volumes corev1.PersistentVolumeList
	if err := svc.Reader.List(ctx, &volumes); err != nil {
		return nil, fmt.Errorf("listing PersistentVolumes: %w", err)
	}
	return eligibility.NewLocalVolumes(slices.Values(Pointers(volumes.Items))).Holds(node, pods), nil
}
