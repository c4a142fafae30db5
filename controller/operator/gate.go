package operator

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"joiner.dev/joiner/controller/autoscaler"
	"joiner.dev/joiner/controller/services"
)

// takeOverLimit is how long a leader may fail to catch up before its health check fails.
const takeOverLimit = 5 * time.Minute

// gatedManager holds back whatever needs the lease until the leader has the whole picture.
type gatedManager struct {
	manager.Manager
	open chan struct{}
}

func newGatedManager(mgr manager.Manager, svc *services.Services) (*gatedManager, error) {
	gated := &gatedManager{Manager: mgr, open: make(chan struct{})}
	return gated, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		defer svc.Health.Begin("taking the lead", takeOverLimit)()
		// Either wait fails only when the controller is stopping.
		_ = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) { return svc.Cluster.Loaded(), nil })
		_ = wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
			err := autoscaler.CatchUp(ctx, svc)
			if err != nil {
				log.FromContext(ctx).Error(err, "could not catch up with the last leader")
			}
			return err == nil, nil
		})
		if ctx.Err() == nil {
			log.FromContext(ctx).Info("started deciding")
			close(gated.open)
		}
		return nil
	}))
}

func (m *gatedManager) Add(runnable manager.Runnable) error {
	if r, ok := runnable.(manager.LeaderElectionRunnable); ok && !r.NeedLeaderElection() {
		return m.Manager.Add(runnable)
	}
	return m.Manager.Add(manager.RunnableFunc(func(ctx context.Context) error {
		select {
		case <-m.open:
			return runnable.Start(ctx)
		case <-ctx.Done():
			return nil
		}
	}))
}
