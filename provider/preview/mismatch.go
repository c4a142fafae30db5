package preview

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/internal/instancetype"
)

var (
	// accountLabels have values that only the account knows.
	accountLabels = []string{
		v1.LabelCapacityReservationID, v1.LabelCapacityReservationType, v1.LabelCapacityReservationInterruptible,
		v1.LabelPlacementGroupID, v1.LabelPlacementGroupPartition,
	}
	// placeLabels are known once a class has subnets.
	placeLabels = []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion, v1.LabelZoneID}
)

// Mismatch says why no instance type of the built-in catalog suits the pool, or returns "". Its class may be nil or
// unresolved: whatever is not known counts in the pool's favour.
func Mismatch(pool *v1.NodePool, class *awsv1.EC2NodeClass) string {
	unknown := accountLabels
	if class == nil || len(class.Status.Subnets) == 0 {
		unknown = slices.Concat(unknown, placeLabels)
	}
	if class == nil {
		unknown = slices.Concat(unknown, []string{corev1.LabelOSStable, corev1.LabelWindowsBuild})
	}
	pool = pool.DeepCopy()
	pool.Spec.Limits, pool.DeletionTimestamp, pool.Annotations = nil, nil, nil
	template := &pool.Spec.Template
	template.Spec.Requirements = slices.DeleteFunc(template.Spec.Requirements, func(r v1.Requirement) bool {
		return slices.Contains(unknown, v1.NormalizeLabel(r.Key)) || r.Key == v1.LabelCapacityType && allowsOnlyReserved(r)
	})
	for key := range template.Metadata.Labels {
		if slices.Contains(unknown, v1.NormalizeLabel(key)) || key == v1.LabelCapacityType {
			delete(template.Metadata.Labels, key)
		}
	}
	types, err := instancetype.Offline(class, instancetype.OfflineOptions{})
	if err != nil {
		return "" // The class is at fault, and says so itself.
	}
	source := &model.Pool{NodePool: pool, InstanceTypes: types, Choices: instancetype.OfflineChoices()}
	_, reason := solver.StaticNode(&model.Snapshot{}, source, model.Settings{BestEffortMinValues: true})
	if reason == nil || reason.Code != model.ReasonRequirements {
		return ""
	}
	return reason.Message
}

func allowsOnlyReserved(requirement v1.Requirement) bool {
	allows := func(capacityType string) bool {
		_, violated := solver.NewRequirements(requirement).Violated(map[string]string{v1.LabelCapacityType: capacityType})
		return !violated
	}
	return allows(v1.CapacityTypeReserved) && !allows(v1.CapacityTypeOnDemand) && !allows(v1.CapacityTypeSpot)
}
