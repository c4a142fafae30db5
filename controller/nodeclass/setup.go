// Package nodeclass keeps EC2NodeClasses and what they own in AWS in order: it resolves a class's
// selectors into its status, validates it, cleans up after it, keeps its instances' tags current,
// and records the size of its nodes.
package nodeclass

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// Setup adds the package's reconcilers and loops to the manager.
func Setup(mgr manager.Manager, svc *services.Services) error {
	cloud := svc.Cloud
	errs := []error{
		svc.Every(mgr, "cloud.market", 5*time.Minute, cloud.Offerings.Refresh),
		svc.Every(mgr, "cloud.zonalshift", 30*time.Second, cloud.ZonalShift.Refresh),
		svc.Every(mgr, "nodeclass.changes", time.Second, (&offeringWatcher{svc: svc}).round),
	}
	if svc.Settings.Observe {
		return errors.Join(append(errs, svc.Every(mgr, "nodeclass.observe", time.Minute, func(ctx context.Context) error { return rereadCapacity(ctx, svc) }))...)
	}
	// Deletion moves the generation too.
	edited := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, annotationsEdited())
	collector := &garbageCollector{svc: svc}
	return errors.Join(append(errs,
		mgr.Add(manager.RunnableFunc(func(context.Context) error { cloud.Instances.Lead(); return nil })),
		svc.Controller(mgr, "nodeclass", 10).For(&awsv1.EC2NodeClass{}, builder.WithPredicates(edited)).
			WatchesRawSource(svc.Changes(classOfRemovedClaim(svc))).Complete(&reconciler{svc: svc}),
		svc.Controller(mgr, "nodeclaim.tagging", 20).WatchesRawSource(svc.Changes(claimsToTag(svc))).Complete(tagger{svc}),
		svc.Controller(mgr, "nodeclass.learning", 2).WatchesRawSource(svc.Changes(classOfJoinedClaim)).Complete(nodeObserver{svc}),
		svc.Every(mgr, "nodeclass.notices", 2*time.Second, func(ctx context.Context) error { return setAdvisoryConditions(ctx, svc) }),
		svc.Every(mgr, "nodeclaim.reservations", time.Minute, func(ctx context.Context) error { return endReservations(ctx, svc) }),
		svc.Every(mgr, "cloud.templates", time.Minute, cloud.LaunchTemplates.GarbageCollect),
		svc.Every(mgr, "cloud.profiles", 30*time.Minute, collector.profiles),
		svc.Every(mgr, "cloud.interfaces", 5*time.Second, collector.interfaces),
	)...)
}

func claimsOf(svc *services.Services, class string) []*v1.NodeClaim {
	var claims []*v1.NodeClaim
	for _, claim := range svc.Cluster.Claims() {
		if claim.Spec.NodeClassRef == v1.EC2NodeClassRef(class) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// lockedFrom makes a patch that fails if the object has changed since before was read.
func lockedFrom(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}
