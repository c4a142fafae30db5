package nodeclass

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// conditionCleanedUp is False on a deleted class, and says what keeps it.
const conditionCleanedUp = "CleanedUp"

const waitingOnClaims = "WaitingOnNodeClaimTermination"

func classOfRemovedClaim(svc *services.Services) func(before, after client.Object) []string {
	return func(before, after client.Object) []string {
		if claim, ok := before.(*v1.NodeClaim); ok && after == nil {
			if class := svc.Cluster.Class(claim.Spec.NodeClassRef.Name); class != nil && class.DeletionTimestamp != nil {
				return []string{class.Name}
			}
		}
		return nil
	}
}

func (r *reconciler) finalize(ctx context.Context, class *awsv1.EC2NodeClass) (time.Duration, error) {
	if !controllerutil.ContainsFinalizer(class, v1.FinalizerNodeClass) {
		return 0, nil
	}
	claims, err := r.remainingClaims(ctx, class)
	if err != nil {
		return 0, err
	}
	if len(claims) > 0 {
		message := fmt.Sprintf("waiting for %d NodeClaims to go, such as %s; delete their NodePools or point them at another class", len(claims), strings.Join(claims[:min(5, len(claims))], ", "))
		r.svc.Events.Publish(model.Event{Object: class, Reason: waitingOnClaims, Message: message, Key: string(class.UID)})
		return refreshInterval, r.blockedBy(ctx, class, waitingOnClaims, message)
	}
	r.svc.Cloud.Offerings.Forget(class)
	r.svc.Cloud.Validator.Forget(class)
	// One failure must not keep the rest from being cleaned up.
	err = r.svc.Cloud.LaunchTemplates.Delete(ctx, class)
	if managesProfile(class) {
		err = errors.Join(err, r.svc.Cloud.InstanceProfiles.Delete(ctx, class, profilesInUse(r.svc, class.Name)))
	}
	if err != nil {
		r.svc.Events.Warning(class, "CleanupFailed", "The class is not deleted until its launch templates and instance profile are: %v", err)
		return 0, errors.Join(err, r.blockedBy(ctx, class, "CleanupFailed", err.Error()))
	}
	before := class.DeepCopy()
	controllerutil.RemoveFinalizer(class, v1.FinalizerNodeClass)
	return 0, r.svc.Client.Patch(ctx, class, lockedFrom(before))
}

// remainingClaims asks the API server before it says that there are none.
func (r *reconciler) remainingClaims(ctx context.Context, class *awsv1.EC2NodeClass) ([]string, error) {
	var names []string
	for _, claim := range claimsOf(r.svc, class.Name) {
		names = append(names, claim.Name)
	}
	for next := ""; len(names) == 0; {
		var page v1.NodeClaimList
		if err := r.svc.Reader.List(ctx, &page, client.Limit(200), client.Continue(next)); err != nil {
			return nil, err
		}
		for i := range page.Items {
			if page.Items[i].Spec.NodeClassRef == v1.EC2NodeClassRef(class.Name) {
				names = append(names, page.Items[i].Name)
			}
		}
		next = page.Continue
		if next == "" {
			break
		}
	}
	return names, nil
}

func (r *reconciler) blockedBy(ctx context.Context, class *awsv1.EC2NodeClass, reason, message string) error {
	before := class.DeepCopy()
	if !condition.SetFalse(class, conditionCleanedUp, reason, message, r.svc.Clock.Now()) {
		return nil
	}
	return r.svc.Client.Status().Patch(ctx, class, lockedFrom(before))
}

func managesProfile(class *awsv1.EC2NodeClass) bool {
	return class.Spec.Role != "" || class.Annotations[annotationManagesProfile] == "true"
}

// profilesInUse returns the profiles that any claim, or any class but one, names.
func profilesInUse(svc *services.Services, except string) map[string]bool {
	inUse := map[string]bool{}
	for _, class := range svc.Cluster.Classes() {
		if class.Name != except {
			inUse[class.Status.InstanceProfile], inUse[class.Spec.InstanceProfile] = true, true
		}
	}
	for _, claim := range svc.Cluster.Claims() {
		inUse[claim.Annotations[v1.AnnotationInstanceProfileName]] = true
	}
	return inUse
}
