package drain

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// volumesDetached returns the claim's condition of that name, which is Unknown while the drain must wait. Terminating
// before the volumes are off would leave their pods waiting minutes for a forced detach.
func (d *drain) volumesDetached() metav1.Condition {
	attached := sets.New(d.node.Attachments...)
	// A pod that the drain left behind will never let go of its volumes.
	for _, pod := range d.node.Pods {
		for name := range model.VolumeClaims(pod) {
			if claim := d.Storage.Claims[name]; claim != nil && !model.Finished(pod) {
				attached.Delete(claim.Spec.VolumeName)
			}
		}
	}
	if len(attached) == 0 {
		return metav1.Condition{Type: v1.ConditionVolumesDetached, Status: metav1.ConditionTrue, Reason: v1.ConditionVolumesDetached}
	}
	message := "still attached: " + strings.Join(sets.List(attached), ", ")
	if !d.deadline.IsZero() && d.Due(d.deadline) {
		return metav1.Condition{Type: v1.ConditionVolumesDetached, Status: metav1.ConditionFalse, Reason: "TerminationGracePeriodElapsed", Message: message}
	}
	d.Events = append(d.Events, model.Event{Object: d.node.Node, Reason: "AwaitingVolumeDetachment", Message: "Volumes are " + message})
	return metav1.Condition{Type: v1.ConditionVolumesDetached, Status: metav1.ConditionUnknown, Reason: "AwaitingVolumeDetachment", Message: message}
}
