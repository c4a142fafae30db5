package disruption

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/services"
)

// Setup adds to the manager the loop that makes moves, and the controllers that mark drift and delete
// expired claims.
func Setup(mgr manager.Manager, svc *services.Services) error {
	exposeSeries()
	changes := make(chan struct{}, 1)
	svc.Cluster.Listen(func(_, _ client.Object) {
		select {
		case changes <- struct{}{}:
		default:
		}
	})
	err := mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		run(ctx, svc, changes)
		return nil
	}))
	if err = errors.Join(err, setupFloor(mgr, svc)); svc.Settings.Observe {
		return err
	}
	return errors.Join(err, setupMarker(mgr, svc), setupStamps(mgr, svc), setupExpiry(mgr, svc))
}

// run makes a round whenever the cluster has changed or a timer has run out, and sleeps otherwise.
func run(ctx context.Context, svc *services.Services, changes <-chan struct{}) {
	world := &kubernetes{svc: svc, shiftedZones: svc.Cloud.ShiftedZones}
	d := &driver{world: world, memory: newMemory(svc.Clock.Now()), report: reporter{events: svc.Events}}
	for ctx.Err() == nil {
		wake := svc.Clock.Now().Add(searchPause) // stands if the round panics
		world.looked, d.report.thought = 0, 0
		svc.Round(ctx, "disruption", func(ctx context.Context) (err error) {
			wake, err = d.round(ctx)
			return err
		})
		sleep(ctx, svc, d.rest(world.looked+d.report.thought), nil)
		sleep(ctx, svc, wake.Sub(svc.Clock.Now()), changes)
	}
}

func sleep(ctx context.Context, svc *services.Services, span time.Duration, interrupt <-chan struct{}) {
	timer := svc.Clock.NewTimer(span)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C():
	case <-interrupt:
	}
}

// reconciler lets a function reconcile objects of one type.
type reconciler[T client.Object] func(context.Context, T) (reconcile.Result, error)

func (r reconciler[T]) Reconcile(ctx context.Context, object T) (reconcile.Result, error) {
	return r(ctx, object)
}
