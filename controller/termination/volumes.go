package termination

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/engine/model"
)

const attachmentsByNode = "spec.nodeName"

func attachmentNode(object client.Object) []string {
	return []string{object.(*storagev1.VolumeAttachment).Spec.NodeName}
}

// attachedVolumes names the volumes that are on their way off the node. Terminating before they are
// off would leave their pods waiting minutes for a forced detach.
func (t *termination) attachedVolumes(ctx context.Context) ([]string, error) {
	var attachments storagev1.VolumeAttachmentList
	if err := t.svc.Client.List(ctx, &attachments, client.MatchingFields{attachmentsByNode: t.node.Name}); err != nil {
		return nil, fmt.Errorf("listing volume attachments: %w", err)
	}
	volumes := sets.New[string]()
	for _, attachment := range attachments.Items {
		if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
			volumes.Insert(*name)
		}
	}
	if len(volumes) == 0 {
		return nil, nil
	}
	// A pod that the drain left behind will never let go of its volumes.
	for _, pod := range slices.DeleteFunc(t.svc.Cluster.PodsOn(t.node.Name), model.Finished) {
		for key := range model.VolumeClaims(pod) {
			var claim corev1.PersistentVolumeClaim
			if err := t.svc.Client.Get(ctx, key, &claim); client.IgnoreNotFound(err) != nil {
				return nil, fmt.Errorf("reading volume claim %s: %w", key, err)
			}
			volumes.Delete(claim.Spec.VolumeName)
		}
	}
	return sets.List(volumes), nil
}
