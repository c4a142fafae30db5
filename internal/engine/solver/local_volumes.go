package solver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/engine/model"
)

func pinsNode(r corev1.NodeSelectorRequirement) bool {
	return r.Operator == corev1.NodeSelectorOpIn && model.NamesNode(r.Key)
}

// placesOf returns where the pod can use the volume. lost names the nodes that it is pinned to, if none of them stays.
func (r *volumeReader) placesOf(volume *corev1.PersistentVolume, pod *corev1.Pod) (places []Requirements, lost []string) {
	reachable := false
	for _, term := range model.VolumeAffinity(volume) {
		// The successor of a running pod gets an ephemeral volume of its own.
		if pod.Spec.NodeName != "" && model.IsEphemeral(volume, pod) {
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
