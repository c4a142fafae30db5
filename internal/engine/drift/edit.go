package drift

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/solver"
)

// AnnotationLabelsInPlace, set to "true" on a pool, applies edits of its template's labels to running
// nodes instead of replacing them, wherever no pod on the node selects on an edited label. It is not
// the default because changing a label is the customary way to ask for a roll.
const AnnotationLabelsInPlace = "joiner.dev/labels-in-place"

// annotationTemplate records which labels and annotations of a claim came from its pool.
const annotationTemplate = "joiner.dev/template-metadata"

// record holds a digest of each value by key.
type record struct {
	Labels      fields `json:"labels,omitempty"`
	Annotations fields `json:"annotations,omitempty"`
}

func recordOf(pool *v1.NodePool) record {
	digests := func(table map[string]string) fields {
		f := fields{}
		for key, value := range table {
			f[key] = digest(value)
		}
		return f
	}
	metadata := pool.Spec.Template.Metadata
	return record{digests(metadata.Labels), digests(metadata.Annotations)}
}

func (r record) encode() string {
	encoded, _ := json.Marshal(r) // maps of strings always encode
	return string(encoded)
}

// Edit is a change to the metadata of a claim and its Node. A nil value removes its key.
type Edit struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

// Applied returns the claim as the edit, which may be nil, would leave it.
func (e *Edit) Applied(claim *v1.NodeClaim) *v1.NodeClaim {
	if e == nil {
		return claim
	}
	apply := func(table map[string]string, patch map[string]*string) map[string]string {
		result := map[string]string{}
		maps.Copy(result, table)
		for key, value := range patch {
			if delete(result, key); value != nil {
				result[key] = *value
			}
		}
		return result
	}
	edited := *claim
	edited.Labels, edited.Annotations = apply(claim.Labels, e.Labels), apply(claim.Annotations, e.Annotations)
	return &edited
}

// InPlace returns the edit that brings a claim and its Node up to date with the pool's template
// without replacing them, or nil if there is none. Only keys that changed in the template are touched,
// so a value that someone set on one node stays. Write the Node first: the claim holds the record.
func InPlace(claim *v1.NodeClaim, pool *v1.NodePool, pods []*corev1.Pod) *Edit {
	var old record
	if claim.Annotations[poolScheme.version] != HashVersion || json.Unmarshal([]byte(claim.Annotations[annotationTemplate]), &old) != nil {
		return nil
	}
	current, metadata := recordOf(pool), pool.Spec.Template.Metadata
	edit := &Edit{Annotations: changes(old.Annotations.differences(current.Annotations), metadata.Annotations)}
	if labels := old.Labels.differences(current.Labels); relabels(claim, pool, labels, pods) {
		edit.Labels = changes(labels, metadata.Labels)
		for key, value := range poolScheme.stamp(poolFields(pool)) {
			edit.Annotations[key] = &value
		}
	} else {
		current.Labels = old.Labels
	}
	if len(edit.Annotations) == 0 {
		return nil
	}
	edit.Annotations[annotationTemplate] = new(current.encode())
	return edit
}

func changes(keys []string, wanted map[string]string) map[string]*string {
	patch := make(map[string]*string, len(keys))
	for _, key := range keys {
		patch[key] = nil
		if value, set := wanted[key]; set {
			patch[key] = &value
		}
	}
	return patch
}

func relabels(claim *v1.NodeClaim, pool *v1.NodePool, keys []string, pods []*corev1.Pod) bool {
	if len(keys) == 0 || pool.Annotations[AnnotationLabelsInPlace] != "true" {
		return false
	}
	if changed, _ := poolScheme.compare(claim, poolFields(pool)); !slices.Equal(changed, []string{fieldLabels}) {
		return false
	}
	// A well-known label describes the machine, and relabelling would not make it true.
	if slices.ContainsFunc(keys, func(key string) bool { return v1.IsWellKnownLabel(v1.NormalizeLabel(key)) }) {
		return false
	}
	return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(nodeLabelsUsed(pod), func(key string) bool { return slices.Contains(keys, key) })
	})
}

// nodeLabelsUsed lists the node labels that the pod's placement depends on.
func nodeLabelsUsed(pod *corev1.Pod) []string {
	keys := slices.Collect(maps.Keys(pod.Spec.NodeSelector))
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		keys = append(keys, spread.TopologyKey)
	}
	affinity := pod.Spec.Affinity
	if affinity == nil {
		return keys
	}
	for _, term := range solver.RequiredNodeAffinity(&pod.Spec) {
		for _, expression := range term.MatchExpressions {
			keys = append(keys, expression.Key)
		}
	}
	var terms []corev1.PodAffinityTerm
	if a := affinity.PodAffinity; a != nil {
		terms = append(terms, a.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		terms = append(terms, a.RequiredDuringSchedulingIgnoredDuringExecution...)
	}
	for _, term := range terms {
		keys = append(keys, term.TopologyKey)
	}
	return keys
}
