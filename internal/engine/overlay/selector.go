package overlay

import (
	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/api/v1alpha1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// selector is an overlay's requirements, ready to be tried on every offering of every pool.
type selector []labelTest

type labelTest struct {
	key          string
	values       solver.Requirements
	allowsAbsent bool
}

func newSelector(overlay *v1alpha1.NodeOverlay) selector {
	var tests selector
	for _, requirement := range overlay.Selector() {
		requirement.Key = v1.NormalizeLabel(requirement.Key)
		tests = append(tests, labelTest{
			key:          requirement.Key,
			values:       solver.NewRequirements(requirement),
			allowsAbsent: requirement.Operator == corev1.NodeSelectorOpNotIn || requirement.Operator == corev1.NodeSelectorOpDoesNotExist,
		})
	}
	return tests
}

func (s selector) matches(pool *v1.NodePool, instanceType *model.InstanceType, offering *model.Offering) bool {
	for _, test := range s {
		value, present := label(test.key, pool, instanceType, offering)
		if present && !test.values.Allows(test.key, value) || !present && !test.allowsAbsent {
			return false
		}
	}
	return true
}

// label looks up what a node would be labelled, without building the node's labels.
func label(key string, pool *v1.NodePool, instanceType *model.InstanceType, offering *model.Offering) (string, bool) {
	switch key {
	case v1.LabelNodePool:
		return pool.Name, true
	case v1.LabelCapacityType:
		return offering.CapacityType, true
	case corev1.LabelTopologyZone:
		return offering.Zone, true
	case corev1.LabelInstanceTypeStable:
		return instanceType.Name, true
	}
	for _, labels := range [...]map[string]string{instanceType.Labels, offering.Labels, pool.Spec.Template.Metadata.Labels} {
		if value, ok := labels[key]; ok {
			return value, true
		}
	}
	return "", false
}
