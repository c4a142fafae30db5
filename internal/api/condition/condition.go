// Package condition reads and writes status conditions by the API's conventions: each carries the
// generation it was observed at, a true one has its type as its reason, and Ready sums up the
// conditions that it depends on.
package condition

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Ready is the condition that is derived from the others.
const Ready = "Ready"

// Reasons that this package writes.
const (
	ReasonAwaitingReconciliation = "AwaitingReconciliation"
	ReasonReconcilingDependents  = "ReconcilingDependents"
	ReasonUnhealthyDependents    = "UnhealthyDependents"
)

// maxMessageBytes is the schema's limit. A longer message would fail the whole status write.
const maxMessageBytes = 32768

// Object is any of the API's kinds.
type Object interface {
	GetGeneration() int64
	StatusConditions() *[]metav1.Condition
	// ReadyDependsOn is empty for a kind that has no Ready condition.
	ReadyDependsOn() []string
}

// Get returns the condition of that type, or nil. The result points into the object.
func Get(object Object, conditionType string) *metav1.Condition {
	return meta.FindStatusCondition(*object.StatusConditions(), conditionType)
}

// IsTrue reports whether the condition is present and True.
func IsTrue(object Object, conditionType string) bool {
	return meta.IsStatusConditionTrue(*object.StatusConditions(), conditionType)
}

// IsFalse reports whether the condition is present and False.
func IsFalse(object Object, conditionType string) bool {
	return meta.IsStatusConditionFalse(*object.StatusConditions(), conditionType)
}

// IsCurrent reports whether the condition is present and was observed at the object's generation.
func IsCurrent(object Object, conditionType string) bool {
	found := Get(object, conditionType)
	return found != nil && found.ObservedGeneration == object.GetGeneration()
}

// Initialize adds Ready and whichever of its dependents are missing, as Unknown. Like every writer
// here, it reports whether the object changed.
func Initialize(object Object, now time.Time) bool {
	dependents := object.ReadyDependsOn()
	if len(dependents) == 0 {
		return false
	}
	changed := false
	var failed, waiting []string
	for _, dependent := range dependents {
		if Get(object, dependent) == nil {
			changed = write(object, dependent, metav1.ConditionUnknown, ReasonAwaitingReconciliation, "not examined yet", now)
		}
		switch status := Get(object, dependent).Status; status {
		case metav1.ConditionTrue:
		case metav1.ConditionFalse:
			failed = append(failed, dependent+"="+string(status))
		default:
			waiting = append(waiting, dependent+"="+string(status))
		}
	}
	status, reason := metav1.ConditionTrue, Ready
	if len(failed) > 0 {
		status, reason = metav1.ConditionFalse, ReasonUnhealthyDependents
	} else if len(waiting) > 0 {
		status, reason = metav1.ConditionUnknown, ReasonReconcilingDependents
	}
	return write(object, Ready, status, reason, strings.Join(slices.Concat(failed, waiting), ", "), now) || changed
}

// Set writes a condition and brings Ready up to date. The transition time moves only with the status.
func Set(object Object, conditionType string, status metav1.ConditionStatus, reason, message string, now time.Time) bool {
	changed := write(object, conditionType, status, reason, message, now)
	if slices.Contains(object.ReadyDependsOn(), conditionType) {
		return Initialize(object, now) || changed
	}
	return changed
}

// SetTrue marks a condition True, with its type as the reason.
func SetTrue(object Object, conditionType string, now time.Time) bool {
	return Set(object, conditionType, metav1.ConditionTrue, conditionType, "", now)
}

// SetFalse marks a condition False.
func SetFalse(object Object, conditionType, reason, message string, now time.Time) bool {
	return Set(object, conditionType, metav1.ConditionFalse, reason, message, now)
}

// SetUnknown marks a condition Unknown.
func SetUnknown(object Object, conditionType, reason, message string, now time.Time) bool {
	return Set(object, conditionType, metav1.ConditionUnknown, reason, message, now)
}

// Remove drops a condition that Ready does not depend on.
func Remove(object Object, conditionType string) bool {
	return meta.RemoveStatusCondition(object.StatusConditions(), conditionType)
}

func write(object Object, conditionType string, status metav1.ConditionStatus, reason, message string, now time.Time) bool {
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "")
	}
	return meta.SetStatusCondition(object.StatusConditions(), metav1.Condition{
		Type:               conditionType,
		Status:             status,
		Reason:             reason,
		Message:            message,
		ObservedGeneration: object.GetGeneration(),
		LastTransitionTime: metav1.NewTime(now),
	})
}
