package snapshot

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// poolProblem does not read the pool's conditions, which lag behind both the pool and its class.
func poolProblem(pool *v1.NodePool) string {
	if pool.DeletionTimestamp != nil {
		return "it is being deleted"
	}
	if v1.IsRetiring(pool) {
		return "it is retiring"
	}
	if faults := pool.Validate(); len(faults) > 0 {
		return "it is invalid: " + faults.ToAggregate().Error()
	}
	return ""
}

// ClassProblem says why the named class, which is nil when missing, cannot launch, or returns "".
func ClassProblem(name string, class *awsv1.EC2NodeClass) string {
	if class == nil {
		return fmt.Sprintf("its node class %s does not exist", name)
	}
	ready := meta.FindStatusCondition(class.Status.Conditions, v1.ConditionReady)
	switch {
	case class.DeletionTimestamp != nil:
		return fmt.Sprintf("its node class %s is being deleted", name)
	case ready == nil || ready.Status == metav1.ConditionUnknown || ready.ObservedGeneration != class.Generation:
		return fmt.Sprintf("its node class %s is still being resolved", name)
	case ready.Status == metav1.ConditionFalse:
		return fmt.Sprintf("its node class %s is not ready: %s", name, Cause(class.Status.Conditions).Message)
	}
	return ""
}

// Cause returns the condition that explains a Ready that is False. Ready must be among them.
func Cause(conditions []metav1.Condition) metav1.Condition {
	for _, c := range conditions {
		if c.Type != v1.ConditionReady && c.Status == metav1.ConditionFalse && c.Reason != "DependenciesNotReady" {
			return c
		}
	}
	return *meta.FindStatusCondition(conditions, v1.ConditionReady)
}
