package v1

// AnnotationPaused, on any pool, stops voluntary disruption in the whole cluster. The value says since when, and why.
const AnnotationPaused = "joiner.dev/cluster-paused"

// Conditions of a pool that are no part of Ready.
const (
	// ConditionRolloutHealthy is there while the pool's nodes are being replaced or disruption is paused. It is False once a
	// rollout has halted.
	ConditionRolloutHealthy = "RolloutHealthy"
	// ConditionDisruptionPaused is there while voluntary disruption is.
	ConditionDisruptionPaused = "DisruptionPaused"
)

// The reasons of ConditionRolloutHealthy. A move on trial is the canary, or part of a later wave.
const (
	ReasonCanary        = "Canary"
	ReasonWave          = "Wave"
	ReasonProgressing   = "Progressing"
	ReasonRolloutHalted = "RolloutHalted"
	ReasonImageRejected = "ImageRejected"
	// ReasonPaused is for a pool that has no rollout while disruption is paused.
	ReasonPaused = "Paused"
)

// PausedByHand returns the value of AnnotationPaused on the first pool that has one, or "".
func PausedByHand(pools []*NodePool) string {
	for _, pool := range pools {
		if value := pool.Annotations[AnnotationPaused]; value != "" {
			return value
		}
	}
	return ""
}
