package services

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/telemetry/health"
)

// watchedQueue shows the health check each request that a worker has taken and not finished.
type watchedQueue struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	name   string
	health *health.Monitor
	ends   sync.Map
}

func (s *Services) newQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{Name: name})
	return &watchedQueue{TypedRateLimitingInterface: queue, name: name, health: s.Health}
}

func (q *watchedQueue) Get() (reconcile.Request, bool) {
	request, shutdown := q.TypedRateLimitingInterface.Get()
	if !shutdown {
		q.ends.Store(request, q.health.Begin(q.name+" of "+request.Name, roundTimeout+roundGrace))
	}
	return request, shutdown
}

func (q *watchedQueue) Done(request reconcile.Request) {
	if end, ok := q.ends.LoadAndDelete(request); ok {
		end.(func())()
	}
	q.TypedRateLimitingInterface.Done(request)
}

// jittered keeps requests that were throttled together from retrying together.
type jittered struct {
	workqueue.TypedRateLimiter[reconcile.Request]
}

func (j jittered) When(request reconcile.Request) time.Duration {
	return wait.Jitter(j.TypedRateLimiter.When(request), 0.5)
}
