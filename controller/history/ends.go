package history

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/kube"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/history"
)

// This file implements services.History.

// Deleting notes the cause on a claim that is about to be deleted. It returns the claim with the version that this gave
// it, unless someone else has written it meanwhile.
func (r *Recorder) Deleting(ctx context.Context, claim *v1.NodeClaim, cause model.Cause) *v1.NodeClaim {
	node := model.Node{Claim: claim, Node: r.svc.Cluster.NodeOf(claim)}
	cause = r.refine(ctx, node, cause)
	note := history.NewChange(r.svc.Clock.Now(), cause, r.podsOf(node))
	readVersion, first := "", true
	noted, written := r.annotate(ctx, claim, func(live *v1.NodeClaim) *history.Change {
		if readVersion, first = live.ResourceVersion, live.DeletionTimestamp == nil; !first {
			return nil
		}
		return note
	})
	if first {
		r.endNotes.Store(claim.UID, note)
	}
	if !written || readVersion != claim.ResourceVersion {
		return claim
	}
	return noted
}

// Spared withdraws the note of a claim whose deletion was refused.
func (r *Recorder) Spared(ctx context.Context, claim *v1.NodeClaim) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	live := &v1.NodeClaim{}
	if r.svc.Reader.Get(ctx, client.ObjectKeyFromObject(claim), live) != nil || live.DeletionTimestamp != nil {
		return
	}
	r.endNotes.Delete(claim.UID)
	// A note that stays behind runs out by itself.
	_, _ = kube.Edit(ctx, r.svc, live, func(live *v1.NodeClaim) {
		if live.DeletionTimestamp == nil {
			delete(live.Annotations, history.AnnotationEnd)
		}
	})
}

// annotate writes the note that choose returns for the live claim, if it returns one, and reports whether that went well.
func (r *Recorder) annotate(ctx context.Context, claim *v1.NodeClaim, choose func(*v1.NodeClaim) *history.Change) (*v1.NodeClaim, bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var err error
	if key := client.ObjectKeyFromObject(claim); claim.ResourceVersion == "" {
		claim = &v1.NodeClaim{} // It was only assumed.
		err = r.svc.Reader.Get(ctx, key, claim)
	}
	if err == nil {
		claim, err = kube.Edit(ctx, r.svc, claim, func(live *v1.NodeClaim) {
			if note := choose(live); note != nil {
				metav1.SetMetaDataAnnotation(&live.ObjectMeta, history.AnnotationEnd, note.Note())
			}
		})
	}
	if client.IgnoreNotFound(err) != nil {
		log.FromContext(ctx).Error(err, "could not note on a claim why it goes")
		return claim, false
	}
	return claim, true
}

// refine asks EC2 about an instance that may have ended. Kubernetes deletes the Node of such an instance, which is then
// not the cause, and a spot instance may be taken back with no notice seen.
func (r *Recorder) refine(ctx context.Context, node model.Node, cause model.Cause) model.Cause {
	suspect := cause.Code == model.CauseNodeDeleted && !eligibility.Ready(node.Node)
	id, err := ec2.InstanceID(node.Claim.Status.ProviderID)
	if err != nil || !suspect && cause.Code != model.CauseInstanceTerminated {
		return cause
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	instance, err := r.instances.Get(ctx, id)
	switch {
	case err == nil && strings.HasPrefix(instance.StateReason, "Server.SpotInstance"):
		return model.Because(model.CauseSpotInterrupted, "EC2 took this spot instance back: %s", instance.StateReason)
	case err == nil && instance.Gone() && !instance.TerminatedOnRequest() && !node.Is(v1.ConditionRegistered):
		return model.Because(model.CauseRegistrationFailed, "the instance ended before it joined: %s", cmp.Or(instance.StateReason, "EC2 gives no reason"))
	case err == nil && instance.Gone() && instance.StateReason != "":
		return model.Because(model.CauseInstanceTerminated, "something other than Joiner terminated the instance: %s", instance.StateReason)
	case ec2.Ended(instance, err):
		return model.Because(model.CauseInstanceTerminated, "something other than Joiner terminated the instance, and EC2 gives no reason")
	}
	return cause
}

// Draining notes the pods of a node that someone else deleted, before the first of them is evicted.
func (r *Recorder) Draining(ctx context.Context, node *corev1.Node) {
	claim := r.svc.Cluster.ClaimOf(node)
	if claim == nil {
		r.Unclaimed(ctx, node)
		return
	}
	if claim.DeletionTimestamp == nil || r.endNote(claim) != nil {
		return
	}
	note := r.endOf(model.Node{Claim: claim, Node: node})
	if _, written := r.annotate(ctx, claim, func(*v1.NodeClaim) *history.Change { return note }); !written {
		r.endNotes.Store(claim.UID, note)
	}
}

// Unclaimed records the removal of an instance that has no claim to carry its cause. A Node that never was has no name.
func (r *Recorder) Unclaimed(ctx context.Context, node *corev1.Node) {
	if record := r.unclaimed(node); record.InstanceID != "" {
		r.put(record)
		r.flushSoon(ctx)
	}
}

func (r *Recorder) unclaimed(node *corev1.Node) history.Record {
	record := describe(model.Node{Node: node})
	cause := model.Because(model.CauseUnclaimed, "the instance had no claim, and was not adopted")
	record.End = history.NewChange(r.svc.Clock.Now(), cause, r.podsOf(model.Node{Node: node}))
	return record
}

// Releasing records that a node has gone, while its finalizer still keeps what is known of it.
func (r *Recorder) Releasing(ctx context.Context, node model.Node) {
	var record history.Record
	if node.Claim != nil {
		record = describe(node)
		record.End = r.endOf(node)
	} else if record = r.unclaimed(node.Node); record.InstanceID == "" {
		return
	}
	record.GoneAt = r.now()
	if record.InstanceID != "" && !r.knows(record.Key(), priced) {
		record.HourlyCost = priceOf(r.svc.Cluster.Fleet(), node)
	}
	r.put(record)
	r.flushSoon(ctx)
}

// Landed corrects the saving of a move whose pods needed more nodes than were planned.
func (r *Recorder) Landed(claims []*v1.NodeClaim, move *model.MoveSummary) {
	for _, claim := range claims {
		// The correction amends an end, so that must come first.
		if live := r.svc.Cluster.Claim(claim.Name); live != nil && live.UID == claim.UID {
			r.put(r.describeClaim(live))
		}
		record := describe(model.Node{Claim: claim}).WithoutPodNames()
		record.End = history.NewChange(r.svc.Clock.Now(), model.Cause{Code: model.CauseUnderutilized, Move: move}, history.Pods{})
		r.mu.Lock()
		r.enqueue(record)
		r.mu.Unlock()
	}
}
