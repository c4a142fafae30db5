package v1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotations on a pool or class that govern its removal.
const (
	// AnnotationRetiring asks the controller to delete the object once nothing uses it. A pool that has it launches
	// nothing and gives up its nodes; a class works as before. Unlike a deletion it can be taken back, and it loosens no
	// budget. The value says when it was set.
	AnnotationRetiring = "joiner.dev/retiring"
	// AnnotationDrainTimeout is how long a retirement may stall before its nodes are drained by force.
	AnnotationDrainTimeout = "joiner.dev/drain-timeout"
	// AnnotationDeletionProtection, when "true", keeps Terraform from removing a pool that runs workloads.
	AnnotationDeletionProtection = "joiner.dev/deletion-protection"
)

// ConditionRetiring is on a pool whose retirement the controller has taken up.
const ConditionRetiring = "Retiring"

// IsRetiring reports whether a pool or class has AnnotationRetiring and has not been deleted.
func IsRetiring(object metav1.Object) bool {
	return object.GetDeletionTimestamp() == nil && object.GetAnnotations()[AnnotationRetiring] != ""
}

// IsLeaving reports whether a pool or class is retiring or has been deleted.
func IsLeaving(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil || IsRetiring(object)
}

// DrainTimeout returns the value of AnnotationDrainTimeout, if the object has a valid one.
func DrainTimeout(object metav1.Object) (timeout time.Duration, set bool) {
	timeout, err := time.ParseDuration(object.GetAnnotations()[AnnotationDrainTimeout])
	return timeout, err == nil && timeout >= 0
}

// HasDeletionProtection reports whether a pool has AnnotationDeletionProtection.
func HasDeletionProtection(pool metav1.Object) bool {
	return pool.GetAnnotations()[AnnotationDeletionProtection] == "true"
}
