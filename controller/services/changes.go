package services

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Changes is a source for a controller that reads Cluster. Unlike a watch, it fires only once Cluster
// shows the change. affected has the arguments of a cluster.Listener and names the objects to
// reconcile. At the start it is shown every pool, claim and Node as new.
func (s *Services) Changes(affected func(before, after client.Object) []string) source.Source {
	return source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		enqueue := func(before, after client.Object) {
			for _, name := range affected(before, after) {
				if name != "" {
					queue.Add(reconcile.Request{NamespacedName: types.NamespacedName{Name: name}})
				}
			}
		}
		s.Cluster.Listen(enqueue)
		for _, pool := range s.Cluster.Pools() {
			enqueue(nil, pool)
		}
		for _, claim := range s.Cluster.Claims() {
			enqueue(nil, claim)
		}
		for _, node := range s.Cluster.Nodes() {
			enqueue(nil, node)
		}
		return nil
	})
}
