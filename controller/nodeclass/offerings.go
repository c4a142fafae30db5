package nodeclass

import (
	"context"
	"errors"
	"maps"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/engine/model"
)

// offeringWatcher wakes the engine when what a class can launch changes with no object changing, as when an offering becomes available again.
type offeringWatcher struct {
	svc *services.Services
	// seen holds the address of each class's first type, which only a change moves.
	seen map[string]**model.InstanceType
}

func (w *offeringWatcher) round(ctx context.Context) error {
	current := map[string]**model.InstanceType{}
	for _, class := range w.svc.Cluster.Classes() {
		// The class's conditions report any error.
		if types, _ := w.svc.Cloud.Offerings.InstanceTypes(ctx, class); len(types) > 0 {
			current[class.Name] = &types[0]
		}
	}
	if !maps.Equal(current, w.seen) {
		w.seen = current
		w.svc.Cluster.Touch()
	}
	return nil
}

// rereadCapacity keeps current, in observe mode, what a class's status does not hold.
func rereadCapacity(ctx context.Context, svc *services.Services) error {
	var errs []error
	for _, class := range svc.Cluster.Classes() {
		_, err := svc.Cloud.Reservations.Resolve(ctx, class)
		errs = append(errs, err, svc.Cloud.PlacementGroups.Resolve(ctx, class))
	}
	return errors.Join(errs...)
}
