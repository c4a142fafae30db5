package operator

import (
	"context"
	"errors"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/metrics"
)

const (
	accessInterval   = 10 * time.Second
	caBundleInterval = 30 * time.Second
	scoringInterval  = 3 * time.Minute
)

var refusedByAWS = metrics.Gauge("joiner_aws_refuses_every_call", "1 while AWS refuses every call of this replica, and otherwise 0.")

// addCloudChecks runs on every replica, so that one which takes the lead has working credentials and today's bundle.
func addCloudChecks(mgr manager.Manager, svc *services.Services) error {
	checkAccess := func(ctx context.Context) error {
		err, refused := svc.Cloud.Access.Check(ctx), 0.0
		if err != nil {
			refused = 1
		}
		refusedByAWS.WithLabelValues().Set(refused)
		return err
	}
	refreshScoring := func(ctx context.Context) error {
		svc.Cloud.Cluster.RefreshScoring(ctx)
		return nil
	}
	return errors.Join(
		svc.Every(everyReplica{mgr}, "cloud.access", accessInterval, checkAccess),
		svc.Every(everyReplica{mgr}, "cloud.authorities", caBundleInterval, svc.Cloud.Cluster.RefreshCABundle),
		svc.Every(everyReplica{mgr}, "cloud.scoring", scoringInterval, refreshScoring),
		mgr.AddReadyzCheck("aws", func(*http.Request) error { return svc.Cloud.Access.Err() }),
	)
}

// everyReplica starts what is added to it without waiting for the lease.
type everyReplica struct{ manager.Manager }

func (m everyReplica) Add(runnable manager.Runnable) error {
	return m.Manager.Add(noLeaderElection{runnable})
}

type noLeaderElection struct{ manager.Runnable }

func (noLeaderElection) NeedLeaderElection() bool { return false }
