package snapshot

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// TrimForeign is Trim for a cluster that Karpenter may run. Where a class's Ready condition records no
// generation it is taken to be current, since nothing will ever date it.
func TrimForeign(object any) (any, error) {
	if class, ok := object.(*awsv1.EC2NodeClass); ok {
		if ready := meta.FindStatusCondition(class.Status.Conditions, v1.ConditionReady); ready != nil && ready.ObservedGeneration == 0 {
			ready.ObservedGeneration = class.Generation
		}
	}
	return Trim(object)
}
