package eligibility

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/internal/engine/model"
)

// LocalVolumes finds the claimed PersistentVolumes whose data would be lost with a node.
type LocalVolumes struct {
	// byLabel holds each volume under the labels that its node affinity asks for.
	byLabel map[nodeLabel][]*corev1.PersistentVolume
	// byClaim holds those of the type local, which are on their pod's node whatever their affinity says.
	byClaim map[types.NamespacedName]*corev1.PersistentVolume
}

type nodeLabel struct{ key, value string }

// NewLocalVolumes indexes volumes.
func NewLocalVolumes(volumes iter.Seq[*corev1.PersistentVolume]) *LocalVolumes {
	l := &LocalVolumes{byLabel: map[nodeLabel][]*corev1.PersistentVolume{}, byClaim: map[types.NamespacedName]*corev1.PersistentVolume{}}
	for volume := range volumes {
		if !claimed(volume) {
			continue
		}
		if volume.Spec.Local != nil {
			l.byClaim[claimOf(volume)] = volume
		}
		for _, requirement := range slices.Concat(model.VolumeAffinity(volume)...) {
			if requirement.Operator != corev1.NodeSelectorOpIn || strings.HasSuffix(requirement.Key, "/zone") {
				continue
			}
			for _, value := range requirement.Values {
				label := nodeLabel{requirement.Key, value}
				l.byLabel[label] = append(l.byLabel[label], volume)
			}
		}
	}
	return l
}

// claimed is true from the moment at which binding begins, until the claim has been deleted.
func claimed(volume *corev1.PersistentVolume) bool {
	claim, phase := volume.Spec.ClaimRef, volume.Status.Phase
	return claim != nil && (phase == corev1.VolumeBound || claim.UID != "" && phase != corev1.VolumeReleased && phase != corev1.VolumeFailed)
}

func claimOf(volume *corev1.PersistentVolume) types.NamespacedName {
	return types.NamespacedName{Namespace: volume.Spec.ClaimRef.Namespace, Name: volume.Spec.ClaimRef.Name}
}

// Holds returns a blocker if a volume keeps the node, which may be nil. It does so with or without a pod that uses it.
func (l *LocalVolumes) Holds(node *corev1.Node, pods []*corev1.Pod) *Blocker {
	if node == nil || len(l.byLabel)+len(l.byClaim) == 0 {
		return nil
	}
	held := slices.Clone(l.byLabel[nodeLabel{metav1.ObjectNameField, node.Name}])
	for key, value := range node.Labels {
		if model.NamesNode(key) || value == node.Name {
			held = append(held, l.byLabel[nodeLabel{key, value}]...)
		}
	}
	for _, pod := range pods {
		for claim := range model.VolumeClaims(pod) {
			if volume := l.byClaim[claim]; volume != nil {
				held = append(held, volume)
			}
		}
	}
	held = slices.DeleteFunc(held, func(volume *corev1.PersistentVolume) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return model.IsEphemeral(volume, pod) })
	})
	if len(held) == 0 {
		return nil
	}
	volume := slices.MinFunc(held, func(a, b *corev1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
	return block(ReasonLocalVolume, time.Time{}, "the node holds the local volume %s, whose data would be lost with it; "+
		"to let it go, delete PersistentVolumeClaim %s or the node itself", volume.Name, claimOf(volume))
}

func (r *Rules) localVolume(node *model.Node) *Blocker {
	if r.volumes == nil {
		r.volumes = NewLocalVolumes(maps.Values(r.snapshot.Storage.Volumes))
	}
	return r.volumes.Holds(node.Node, node.Pods)
}
