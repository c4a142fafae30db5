package solver

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"joiner.dev/joiner/internal/engine/model"
)

const ebsInTreeProvisioner = "kubernetes.io/aws-ebs"

// podVolumes is what a pod's volumes ask of its node.
type podVolumes struct {
	// alternatives are the places where all the volumes can be used. Nil means anywhere.
	alternatives []Requirements
	// drivers has one entry for each attachment that only this pod uses.
	drivers []string
	// shared are claims that other pods use too; a node attaches each once.
	shared []sharedVolume
	// problem is why the pod cannot start on any node.
	problem string
}

type sharedVolume struct {
	claim  types.NamespacedName
	driver string
}

// volumeReader resolves pods' claims.
type volumeReader struct {
	model.Storage
	users map[types.NamespacedName]int
	nodes []model.Node
	// labelValues is filled by staying.
	labelValues map[string]sets.Set[string]
}

func newVolumeReader(s *model.Snapshot) *volumeReader {
	reader := &volumeReader{Storage: s.Storage, users: map[types.NamespacedName]int{}, nodes: s.Nodes, labelValues: map[string]sets.Set[string]{}}
	count := func(pods []*corev1.Pod) {
		for _, pod := range pods {
			for claim := range model.VolumeClaims(pod) {
				reader.users[claim]++
			}
		}
	}
	if len(s.Storage.Claims) > 0 {
		count(s.Pending)
		for i := range s.Nodes {
			if !s.Nodes[i].Removing {
				count(s.Nodes[i].Pods)
			}
		}
	}
	return reader
}

func (r *volumeReader) read(pod *corev1.Pod) podVolumes {
	var volumes podVolumes
	var seen []types.NamespacedName
	for name := range model.VolumeClaims(pod) {
		if slices.Contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		driver, places, problem := r.resolve(name, pod)
		switch {
		case problem != "":
			volumes.problem = fmt.Sprintf("PersistentVolumeClaim %s %s", name, problem)
		case driver == "":
		case r.users[name] > 1:
			volumes.shared = append(volumes.shared, sharedVolume{name, driver})
		default:
			volumes.drivers = append(volumes.drivers, driver)
		}
		volumes.alternatives = crossAlternatives(volumes.alternatives, places)
	}
	return volumes
}

func (r *volumeReader) resolve(name types.NamespacedName, pod *corev1.Pod) (driver string, places []Requirements, problem string) {
	claim := r.Claims[name]
	switch {
	case claim == nil:
		return "", nil, "does not exist; create it"
	case claim.DeletionTimestamp != nil:
		return "", nil, "is being deleted; use another claim"
	case claim.Status.Phase == corev1.ClaimLost:
		return "", nil, "has lost its volume; recreate it"
	case claim.Spec.VolumeName != "":
		return r.resolveBound(claim, pod)
	}
	return r.resolveUnbound(claim)
}

func (r *volumeReader) resolveBound(claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) (driver string, places []Requirements, problem string) {
	volume := r.Volumes[claim.Spec.VolumeName]
	switch _, bound := claim.Annotations[volumehelper.AnnBindCompleted]; {
	case volume == nil || volume.DeletionTimestamp != nil:
		return "", nil, fmt.Sprintf("names PersistentVolume %s, which is missing or being deleted", claim.Spec.VolumeName)
	case !bound:
		return "", nil, fmt.Sprintf("is not bound to PersistentVolume %s yet", volume.Name)
	case volume.Spec.CSI != nil:
		driver = volume.Spec.CSI.Driver
	case volume.Spec.AWSElasticBlockStore != nil:
		driver = model.EBSDriver
	}
	places, lost := r.placesOf(volume, pod)
	if len(lost) > 0 {
		return "", nil, fmt.Sprintf("has its volume on node %s, which is gone or being removed; no other node can serve it, so delete the claim and the pod",
			strings.Join(lost, " or "))
	}
	return driver, places, ""
}

func (r *volumeReader) resolveUnbound(claim *corev1.PersistentVolumeClaim) (driver string, places []Requirements, problem string) {
	className := volumehelper.GetPersistentVolumeClaimClass(claim)
	class := r.Classes[className]
	switch {
	case className == "":
		return "", nil, "is unbound and has no storage class; set storageClassName"
	case class == nil:
		return "", nil, fmt.Sprintf("names StorageClass %s, which does not exist; create it", className)
	case class.VolumeBindingMode == nil || *class.VolumeBindingMode == storagev1.VolumeBindingImmediate:
		return "", nil, fmt.Sprintf("is unbound, and StorageClass %s binds immediately; wait for its volume, or use WaitForFirstConsumer", className)
	}
	for _, term := range class.AllowedTopologies {
		var place Requirements
		for _, expression := range term.MatchLabelExpressions {
			place = place.with(expression.Key, oneOf(expression.Values...))
		}
		places = append(places, place)
	}
	if class.Provisioner == ebsInTreeProvisioner {
		return model.EBSDriver, places, ""
	}
	return class.Provisioner, places, ""
}

// crossAlternatives is the conjunction of two disjunctions, either of which is nil for "anywhere".
// Contradictions are dropped, unless nothing else is left to explain the refusal with.
func crossAlternatives(a, b []Requirements) []Requirements {
	if len(a) == 0 {
		return b
	}
	if len(b) == 0 {
		return a
	}
	var both []Requirements
	seen := map[string]bool{}
	for _, x := range a {
		for _, y := range b {
			joint := x.and(y)
			contradictory := slices.ContainsFunc(joint.conditions, func(c condition) bool { return c.set.impossible() })
			if key := joint.String(); !contradictory && !seen[key] {
				seen[key] = true
				both = append(both, joint)
			}
		}
	}
	if both == nil {
		return []Requirements{a[0].and(b[0])}
	}
	return both
}
