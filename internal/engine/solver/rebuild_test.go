package solver_test

import (
	"fmt"
	"slices"
	"testing"

	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

func TestRebuildPricesWhatTheSchedulerStrands(t *testing.T) {
	pool := newPool("default", []*model.InstanceType{machine("m", 8, 32, 1)})
	s := &model.Snapshot{Pools: []model.Pool{pool}, Pending: replicas("huge", 1, "64", "1Gi")}
	for i := range 20 {
		pods := slices.Concat(replicas(fmt.Sprint("large-", i), 1, "5", "20Gi"), replicas(fmt.Sprint("small-", i), 3, "1", "4Gi"))
		s.Nodes = append(s.Nodes, running(fmt.Sprint("node-", i), pool, "m.8", "a", pods...))
	}
	spread := solver.Rebuild(s, model.Settings{})
	s.Scoring.MostAllocated = true
	packed := solver.Rebuild(s, model.Settings{})
	for _, got := range []solver.Rebuilt{spread, packed} {
		if got.Pods != 81 || got.Unplaced != 1 || got.HourlyCost < 20 {
			t.Errorf("got %+v, want 80 of 81 pods on at least 20 nodes at $1 each", got)
		}
	}
	if packed.HourlyCost >= spread.HourlyCost {
		t.Errorf("packed, the pods cost $%.2f, and spread $%.2f", packed.HourlyCost, spread.HourlyCost)
	}
	if len(s.Pending) != 1 || len(s.Nodes) != 20 || len(s.Nodes[0].Pods) != 4 {
		t.Error("the snapshot was changed")
	}
}

func TestRebuildLeavesNodesOfNoPoolAlone(t *testing.T) {
	pool := newPool("default", machines())
	foreign := running("foreign", newPool("other", machines()), "m.2", "a", replicas("system", 2, "1", "1Gi")...)
	s := &model.Snapshot{Pools: []model.Pool{pool}, Nodes: []model.Node{foreign, running("oversized", pool, "m.32", "a", replicas("web", 2, "1", "1Gi")...)}}
	if got := solver.Rebuild(s, model.Settings{}); got.Pods != 2 || got.Unplaced != 0 || fmt.Sprintf("%.3f", got.HourlyCost) != "0.080" {
		t.Errorf("got %+v, want 2 pods on one c.2 at $0.08", got)
	}
}
