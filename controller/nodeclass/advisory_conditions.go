package nodeclass

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/condition"
	"joiner.dev/joiner/internal/price"
)

// These conditions are on a class only while they are False, and are no part of Ready.
const (
	conditionLaunchesHealthy  = "LaunchesHealthy"
	conditionSpotAvailable    = "SpotAvailable"
	conditionImageOwnersNamed = "ImageOwnersNamed"
	conditionPricesCurrent    = "PricesCurrent"
)

const stalePrices = 90 * 24 * time.Hour

// setAdvisoryConditions shows on each class what keeps it from launching.
func setAdvisoryConditions(ctx context.Context, svc *services.Services) error {
	now := svc.Clock.Now()
	var errs []error
	for _, class := range svc.Cluster.Classes() {
		if class.DeletionTimestamp != nil || condition.Get(class, condition.Ready) == nil {
			continue
		}
		next, changed := class.DeepCopy(), false
		set := func(conditionType, reason, message string) {
			if message == "" {
				changed = condition.Remove(next, conditionType) || changed
			} else {
				changed = condition.SetFalse(next, conditionType, reason, message, now) || changed
			}
		}
		set(conditionLaunchesHealthy, "BackingOff", svc.Cluster.Memory().ClassBackoff(class, svc.Clock.Now()))
		set(conditionSpotAvailable, "SpotSLRCreationFailed", svc.Cloud.UnavailableOfferings.SpotError())
		set(conditionImageOwnersNamed, "OwnerMissing", svc.Cloud.Images.UnnamedOwners(class))
		set(conditionPricesCurrent, "PricesStale", staleness(svc.Cloud.Prices.Sources(), now))
		if !changed {
			continue
		}
		if err := svc.Client.Status().Patch(ctx, next, lockedFrom(class)); !apierrors.IsConflict(err) {
			errs = append(errs, client.IgnoreNotFound(err))
		}
	}
	return errors.Join(errs...)
}

func staleness(sources []price.Source, now time.Time) string {
	for _, source := range sources {
		if now.Sub(source.Date) > stalePrices {
			return fmt.Sprintf("the %s prices date from %s, so the instances chosen may not be the cheapest; let the controller reach AWS's pricing API, or give it a newer price table", source.Name, source.Date.Format(time.DateOnly))
		}
	}
	return ""
}
