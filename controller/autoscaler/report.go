package autoscaler

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/model"
)

// reporter tells people what the engine decided, in events, logs and metrics.
type reporter struct {
	svc         *services.Services
	nominations *rate.Limiter
	// observed is the last plan logged in observe mode, where the same one comes back every time.
	observed string
	// pools are those that have series in the allowed metric.
	pools sets.Set[string]
}

func newReporter(svc *services.Services) *reporter {
	return &reporter{svc: svc, nominations: rate.NewLimiter(5, 10)}
}

func (r *reporter) report(ctx context.Context, snapshot *model.Snapshot, result engine.Result, took time.Duration) {
	for _, event := range result.Events {
		r.svc.Events.Publish(event)
	}
	as := func(name string) context.Context {
		return log.IntoContext(ctx, log.FromContext(ctx).WithValues("controller", name))
	}
	if result.Provisioning != nil {
		r.provisioning(as(provisioner), snapshot, result.Provisioning, took)
	}
	r.disruption(as(disrupter), snapshot.Now, result.Disruption, took)
}
