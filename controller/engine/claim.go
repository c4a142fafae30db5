package engine

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/controller/api/v1"
)

// AnnotationVolumeDrivers lists on a claim, with commas between them, the CSI drivers that should
// register on its node before any pod is bound there.
const AnnotationVolumeDrivers = "joiner.dev/volume-drivers"

// NodeClaim is the claim that launches the node. It has a generated name and no drift stamps.
func (n *NewNode) NodeClaim() *v1.NodeClaim {
	template := n.Pool.Spec.Template.DeepCopy()
	claim := &v1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: n.Pool.Name + "-",
			Labels:       map[string]string{},
			Annotations:  map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{
				APIVersion: v1.GroupVersion.String(), Kind: "NodePool", Name: n.Pool.Name, UID: n.Pool.UID, BlockOwnerDeletion: new(true),
			}},
		},
		Spec: v1.NodeClaimSpec{
			Taints:                 template.Spec.Taints,
			StartupTaints:          template.Spec.StartupTaints,
			Requirements:           n.Requirements,
			Resources:              v1.ResourceRequirements{Requests: n.Requests},
			NodeClassRef:           template.Spec.NodeClassRef,
			TerminationGracePeriod: template.Spec.TerminationGracePeriod,
			ExpireAfter:            template.Spec.ExpireAfter,
		},
	}
	maps.Copy(claim.Labels, n.Labels)
	claim.Labels[v1.LabelNodePool], claim.Labels[v1.LabelNodeClass] = n.Pool.Name, template.Spec.NodeClassRef.Name
	maps.Copy(claim.Annotations, template.Metadata.Annotations)
	claim.Annotations[v1.AnnotationMinValuesRelaxed] = strconv.FormatBool(n.MinValuesRelaxed)
	if len(n.VolumeDrivers) > 0 {
		claim.Annotations[AnnotationVolumeDrivers] = strings.Join(n.VolumeDrivers, ",")
	}
	for _, option := range n.Options {
		if slices.ContainsFunc(option.InstanceType.Offerings, func(o Offering) bool { return o.PriceOverlaid }) {
			claim.Annotations[v1.AnnotationPriceOverlayApplied] = "true"
		}
		if option.InstanceType.CapacityOverlaid {
			claim.Annotations[v1.AnnotationCapacityOverlayApplied] = "true"
		}
	}
	return claim.DeepCopy()
}

// LaunchOptions returns every available offering that meets the claim's requirements and holds its
// requests, cheapest first. Labels that no instance type decides, such as the user's own, are left
// to the caller.
func LaunchOptions(claim *v1.NodeClaim, types []*InstanceType) []Option {
	requirements := NewRequirements(claim.Spec.Requirements...)
	names := requirements.get(corev1.LabelInstanceTypeStable)
	conditions := slices.DeleteFunc(slices.Clone(requirements.conditions), func(c condition) bool { return !v1.IsWellKnownLabel(c.key) })
	var options []Option
	for _, kind := range types {
		if !names.has(kind.Name) || !holdsRequests(claim, kind) {
			continue
		}
		for i := range kind.Offerings {
			option := Option{kind, &kind.Offerings[i]}
			if option.Offering.Available && !slices.ContainsFunc(conditions, func(c condition) bool {
				value, present := option.label(c.key)
				return (present || !chosenAtLaunch(c.key)) && !c.set.admits(value, present)
			}) {
				options = append(options, option)
			}
		}
	}
	slices.SortFunc(options, compareOptions)
	return options
}

func chosenAtLaunch(key string) bool {
	return key == v1.LabelNodePool || key == v1.LabelInstanceTenancy || key == v1.LabelPlacementGroupPartition || key == v1.LabelPlacementGroupID
}

func holdsRequests(claim *v1.NodeClaim, kind *InstanceType) bool {
	overlaid := claim.Annotations[v1.AnnotationCapacityOverlayApplied] == "true"
	for name, requested := range claim.Spec.Resources.Requests {
		// The caller's types may be without the overlay; the claim lists only types that it covers.
		if allocatable, has := kind.Allocatable[name]; (has || !overlaid) && requested.Cmp(allocatable) > 0 {
			return false
		}
	}
	return true
}

// StaticNode plans one more node for a pool with a fixed number of them, within its limits.
func StaticNode(s *Snapshot, source *Pool, settings Settings) (*NewNode, *Reason) {
	pool := source.NodePool
	view := &Snapshot{Pools: []Pool{*source}, Daemons: s.Daemons}
	for _, n := range s.Nodes {
		if n.label(v1.LabelNodePool) == pool.Name {
			n.Pods = nil
			view.Nodes = append(view.Nodes, n)
		}
	}
	// A pod that asks for nothing but its slot stands in for the node.
	view.Pending = []*corev1.Pod{{Spec: corev1.PodSpec{Tolerations: tolerateEverything}}}
	m := newModel(view, settings, nil)
	if p := m.pools[0]; p.unusable == staticPool {
		p.unusable = ""
	}
	standIn := m.cohorts[0]
	m.want(standIn.loosest(), 1)
	solver := &solver{model: m, style: styles[0], seat: func([]*class) {}, pools: m.usablePools()}
	if left := solver.solve([]*class{standIn.loosest()}); len(left) > 0 {
		return nil, new(m.diagnose(standIn))
	}
	planned, _ := m.describe(m.openedSince(0)[0], leeway{})
	return planned, nil
}
