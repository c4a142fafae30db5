package rollout

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/image"
)

// Condition returns the pool's condition RolloutHealthy, or nil if it has none. The class may be nil.
func (m *Memory) Condition(pool string, class *awsv1.EC2NodeClass) *metav1.Condition {
	r, c := m.Of(pool), &metav1.Condition{Type: v1.ConditionRolloutHealthy, Status: metav1.ConditionFalse}
	switch {
	case r != nil && r.Halt != nil:
		c.Reason, c.Message = v1.ReasonRolloutHalted, fmt.Sprintf("Halted with %s: %s", r.progress(), r.Halt.Reason)
	case class != nil && class.Annotations[image.AnnotationRejection] != "" && image.RecordOf(class).Skipping:
		rejection := image.RejectionOf(class)
		c.Reason, c.Message = v1.ReasonImageRejected, fmt.Sprintf("Halted, and class %s has gone back from image %s to the last good one: %s", class.Name, rejection.Image, rejection.Reason)
	case r == nil:
		return nil
	case len(r.Trials) == 0:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, v1.ReasonProgressing, r.progress()
	case r.Passed == 0:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, v1.ReasonCanary, r.progress()+"; trying a canary"+r.outlook()
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, v1.ReasonWave, r.progress()+r.outlook()
	}
	return c
}

// outlook says what a rollout with open trials waits for, where its progress does not.
func (r *Rollout) outlook() string {
	switch {
	case r.awaited != "":
		return fmt.Sprintf("; halts at %s unless %s becomes ready", r.haltsAt.Format(time.RFC3339), r.awaited)
	case r.relapse != "":
		return "; waiting, because " + r.relapse + " is no longer ready"
	case r.Left == 0:
		return "; ends once the new nodes and their pods have stayed ready"
	}
	return ""
}

func (r *Rollout) progress() string {
	return fmt.Sprintf("%d of %d nodes replaced", r.Nodes-r.Left, r.Nodes)
}
