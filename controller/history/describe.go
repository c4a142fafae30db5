package history

import (
	"cmp"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/history"
	"joiner.dev/joiner/internal/nodesync"
)

// noteLifetime is how soon after its end note a claim must have been deleted. An older note is from a deletion that failed
// or that a crash cut off, and says nothing about a later one.
const noteLifetime = 2 * time.Minute

// describe returns what the node's objects say of it, less its price and its end.
func describe(node model.Node) history.Record {
	record := history.Record{
		NodePool: node.Label(v1.LabelNodePool), InstanceType: node.Label(corev1.LabelInstanceTypeStable),
		Zone: node.Label(corev1.LabelTopologyZone), CapacityType: node.Label(v1.LabelCapacityType),
	}
	var providerID string
	if node.Node != nil {
		record.Node, providerID = node.Node.Name, node.Node.Spec.ProviderID
	}
	if claim := node.Claim; claim != nil {
		record.NodeClaim, record.ImageID, record.Launch = claim.Name, claim.Status.ImageID, launchOf(claim)
		record.Node, providerID = cmp.Or(record.Node, claim.Status.NodeName), claim.Status.ProviderID
	}
	record.InstanceID, _ = ec2.InstanceID(providerID) // A claim may have no instance.
	return record
}

func launchOf(claim *v1.NodeClaim) *history.Change {
	note := noteOf(claim, history.AnnotationLaunch)
	switch {
	case note != nil:
	case claim.Annotations[nodesync.AnnotationAdopted] != "":
		note = &history.Change{Cause: model.Because(model.CauseAdopted, "the running node had lost its claim, and was given this one")}
	default:
		note = &history.Change{Cause: model.Because(model.CauseUnrecorded, "the claim was created by hand, by another controller, or by a release that kept no history")}
	}
	return history.NewChange(claim.CreationTimestamp.Time, note.Cause, note.Pods)
}

// noteOf returns nil for an annotation that is missing or is not ours.
func noteOf(claim *v1.NodeClaim, annotation string) *history.Change {
	var note history.Change
	if json.Unmarshal([]byte(claim.Annotations[annotation]), &note) != nil || note.Code == "" {
		return nil
	}
	return &note
}

// endNote returns the note that explains a deleted claim, or nil.
func (r *Recorder) endNote(claim *v1.NodeClaim) *history.Change {
	note := noteOf(claim, history.AnnotationEnd)
	if kept, found := r.endNotes.Load(claim.UID); found {
		note = kept.(*history.Change)
	}
	if note == nil || claim.DeletionTimestamp.Sub(note.At) > noteLifetime {
		return nil
	}
	return note
}

// endOf returns nil for a claim that has not been deleted.
func (r *Recorder) endOf(node model.Node) *history.Change {
	claim := node.Claim
	if claim.DeletionTimestamp == nil {
		return nil
	}
	if note := r.endNote(claim); note != nil {
		return history.NewChange(claim.DeletionTimestamp.Time, note.Cause, note.Pods)
	}
	cause := model.Because(model.CauseClaimDeleted, "something other than Joiner deleted the claim; the API server's audit log says what")
	if marked := condition.Get(claim, v1.ConditionDisruptionReason); marked != nil && noteOf(claim, history.AnnotationLaunch) == nil {
		cause = model.Because(model.CauseUnrecorded, "an earlier controller had begun to remove the node as %s", marked.Reason)
	} else if owner := ownerPool(claim); owner != nil {
		if pool := r.svc.Cluster.Pool(owner.Name); pool == nil || pool.DeletionTimestamp != nil && !claim.DeletionTimestamp.Before(pool.DeletionTimestamp) {
			cause = model.Because(model.CausePoolRemoved, "pool %s was deleted, and something other than Joiner deleted its claim", owner.Name)
		}
	}
	return history.NewChange(claim.DeletionTimestamp.Time, cause, r.podsOf(node))
}

func ownerPool(claim *v1.NodeClaim) *metav1.OwnerReference {
	for i, owner := range claim.OwnerReferences {
		if owner.Kind == "NodePool" {
			return &claim.OwnerReferences[i]
		}
	}
	return nil
}

// podsOf names the pods that lose their place with the node.
func (r *Recorder) podsOf(node model.Node) history.Pods {
	var name string
	switch {
	case node.Node != nil:
		name = node.Node.Name
	case node.Claim != nil:
		name = node.Claim.Status.NodeName
	}
	if name == "" {
		return history.Pods{}
	}
	var moved []*corev1.Pod
	for _, pod := range r.svc.Cluster.PodsOn(name) {
		if model.Movable(pod) || model.Detached(pod) {
			moved = append(moved, pod)
		}
	}
	return history.NamePods(moved, history.PodsNamedAtEnd)
}
