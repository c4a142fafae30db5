package settings

import "joiner.dev/joiner/internal/api/awsv1"

// TrialVariable holds a Trial as JSON. It is no setting: only a takeover gives it, to the observer that it starts first.
const TrialVariable = "JOINER_TRIAL"

// Trial is what an observer must show before it becomes ready, and so before Karpenter is stopped.
type Trial struct {
	// Classes must resolve under the controller's own role. They have only their selectors and the ids of their images.
	Classes []*awsv1.EC2NodeClass `json:"classes"`
	// Idle means that the cluster's CRDs cannot be read until they have been moved, so there is nothing to observe.
	Idle bool `json:"idle"`
}
