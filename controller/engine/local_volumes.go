package engine

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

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

func pinsNode(r corev1.NodeSelectorRequirement) bool {
	return r.Operator == corev1.NodeSelectorOpIn && NamesNode(r.Key)
}

// placesOf returns where the pod can use the volume. lost names the nodes that it is pinned to, if none of them stays.
func (r *volumeReader) placesOf(volume *corev1.PersistentVolume, pod *corev1.Pod) (places []Requirements, lost []string) {
	reachable := false
	for _, term := range VolumeAffinity(volume) {
		// The successor of a running pod gets an ephemeral volume of its own.
		if pod.Spec.NodeName != "" && IsEphemeral(volume, pod) {
			term = slices.DeleteFunc(term, pinsNode)
		}
		if i := slices.IndexFunc(term, pinsNode); i < 0 {
			reachable = true
		} else {
			if term[i].Key == metav1.ObjectNameField {
				term[i].Key, term[i].Values = corev1.LabelHostname, r.hostnames(term[i].Values)
			}
			reachable = reachable || r.staying(term[i].Key).HasAny(term[i].Values...)
			lost = append(lost, term[i].Values...)
		}
		places = append(places, selectorRequirements(term))
	}
	if reachable {
		return places, nil
	}
	return places, lost
}

// hostnames gives each named Node's hostname label, or the name itself where there is no such Node.
func (r *volumeReader) hostnames(names []string) []string {
	hostnames := slices.Clone(names)
	for i := range r.nodes {
		if node := r.nodes[i].Node; node != nil {
			if at := slices.Index(names, node.Name); at >= 0 {
				hostnames[at] = node.Labels[corev1.LabelHostname]
			}
		}
	}
	return hostnames
}

// staying returns the values of a label on the Nodes that are not being removed.
func (r *volumeReader) staying(key string) sets.Set[string] {
	values, known := r.labelValues[key]
	if !known {
		values = sets.New[string]()
		for i := range r.nodes {
			if node := &r.nodes[i]; node.Node != nil && !node.Removing {
				values.Insert(node.Node.Labels[key])
			}
		}
		r.labelValues[key] = values
	}
	return values
}
