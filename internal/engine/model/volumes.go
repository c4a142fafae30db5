package model

import (
	"iter"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// EBSDriver is the CSI driver under whose name an instance type's VolumeLimits count EBS volumes.
const EBSDriver = "ebs.csi.aws.com"

// VolumeClaims yields the PersistentVolumeClaims of the pod, those of its ephemeral volumes included.
func VolumeClaims(pod *corev1.Pod) iter.Seq[types.NamespacedName] {
	return func(yield func(types.NamespacedName) bool) {
		for i := range pod.Spec.Volumes {
			name := types.NamespacedName{Namespace: pod.Namespace}
			switch volume := &pod.Spec.Volumes[i]; {
			case volume.PersistentVolumeClaim != nil:
				name.Name = volume.PersistentVolumeClaim.ClaimName
			case volume.Ephemeral != nil:
				name.Name = pod.Name + "-" + volume.Name
			default:
				continue
			}
			if !yield(name) {
				return
			}
		}
	}
}

// NamesNode reports whether each node has a value of its own for a key of a volume's node affinity. CSI drivers for
// local disks bring their own keys, such as topology.topolvm.io/node and openebs.io/nodename.
func NamesNode(key string) bool {
	name := strings.ReplaceAll(strings.ToLower(path.Base(key)), "-", "")
	return key == metav1.ObjectNameField || slices.Contains([]string{"hostname", "host", "node", "nodename", "nodeid"}, name)
}

// IsEphemeral reports whether the volume serves one of the pod's generic ephemeral volumes, and so ends with the pod.
func IsEphemeral(volume *corev1.PersistentVolume, pod *corev1.Pod) bool {
	claim := volume.Spec.ClaimRef
	return claim != nil && claim.Namespace == pod.Namespace && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Ephemeral != nil && claim.Name == pod.Name+"-"+v.Name
	})
}

// VolumeAffinity returns the terms of the volume's node affinity. Each holds its fields among its expressions.
func VolumeAffinity(volume *corev1.PersistentVolume) [][]corev1.NodeSelectorRequirement {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return nil
	}
	var terms [][]corev1.NodeSelectorRequirement
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		terms = append(terms, slices.Concat(term.MatchExpressions, term.MatchFields))
	}
	return terms
}
