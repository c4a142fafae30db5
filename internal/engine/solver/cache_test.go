package solver_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// TestACacheChangesNoPlan edits one input at a time, so that a cache which overlooked it would answer from before the edit.
func TestACacheChangesNoPlan(t *testing.T) {
	forSeeds(t, max(1, seedCount()/6), func(t *testing.T, random *rand.Rand) {
		s, cache := randomCluster(random), &model.Cache{}
		pool, other := &s.Pools[0], randomCluster(random)
		for _, edit := range []struct {
			name  string
			apply func()
		}{
			{"nothing", func() {}},
			{"half of the pods", func() { s.Pending = s.Pending[:len(s.Pending)/2] }},
			{"other pods", func() { s.Pending, s.Storage = other.Pending, other.Storage }},
			{"a new DaemonSet", func() { s.Daemons = append(s.Daemons, daemonPod("logs", "100m", "100Mi")) }},
			{"a DaemonSet's requests", func() { s.Daemons[len(s.Daemons)-1] = daemonPod("logs", "1", "1Gi") }},
			{"a DaemonSet's ports", func() { s.Daemons[len(s.Daemons)-1] = daemonPod("logs", "1", "1Gi", onPort(80)) }},
			{"a DaemonSet's nodes", func() { selecting(zoneKey, "a")(s.Daemons[len(s.Daemons)-1]) }},
			{"a DaemonSet's labels", func() { s.Daemons[len(s.Daemons)-1].Labels["app"] = "app0" }},
			{"limits", func() { pool.NodePool.Spec.Limits = resources("memory", "100Gi") }},
			{"choices", func() { pool.Choices = map[string][]string{teamKey: {"red"}} }},
			{"requirements", func() {
				pool.NodePool.Spec.Template.Spec.Requirements = []v1.Requirement{need(v1.LabelInstanceFamily, corev1.NodeSelectorOpNotIn, "c")}
			}},
			{"instance types", func() { pool.InstanceTypes = other.Pools[0].InstanceTypes }},
			{"one instance type", func() { pool.InstanceTypes[0] = machine("x", 64, 256, 0.01) }},
		} {
			edit.apply()
			request := everyNode(s, 2)
			wantPlan, wantMoves := solver.Provision(s, model.Settings{}), solver.Consolidate(s, model.Settings{}, request)
			cached := *s
			cached.Pools = slices.Clone(s.Pools)
			for i := range cached.Pools {
				cached.Pools[i].Cache = cache
			}
			var both sync.WaitGroup
			both.Go(func() {
				if !reflect.DeepEqual(solver.Provision(&cached, model.Settings{}), wantPlan) {
					t.Errorf("after a change of %s, the cache gives another plan", edit.name)
				}
			})
			both.Go(func() {
				if !reflect.DeepEqual(solver.Consolidate(&cached, model.Settings{}, request), wantMoves) {
					t.Errorf("after a change of %s, the cache gives other moves", edit.name)
				}
			})
			both.Wait()
		}
	})
}
