package solver_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

func fleet(pool model.Pool, nodes ...model.Node) *model.Snapshot {
	return &model.Snapshot{Pools: []model.Pool{pool}, Nodes: nodes}
}

func describeMove(move model.Move) string {
	return fmt.Sprintf("%v -> %s", slices.Sorted(slices.Values(move.Remove)), strings.Join(summary(move.Plan), ", "))
}

func expectMoves(t *testing.T, s *model.Snapshot, request model.ConsolidationRequest, want ...string) model.Consolidation {
	t.Helper()
	result := solver.Consolidate(s, model.Settings{}, request)
	var got []string
	for _, move := range result.Moves {
		got = append(got, describeMove(move))
	}
	for name, reason := range result.Kept {
		got = append(got, fmt.Sprintf("%s stays: %s", name, reason.Code))
	}
	if diff := cmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
		t.Fatalf("outcome (-want +got):\n%s", diff)
	}
	return result
}

func TestANodeWhosePodsFitElsewhereIsDeleted(t *testing.T) {
	pool := defaultPool()
	s := fleet(pool, running("busy", pool, "c.8", "a", replicas("web", 6, "1", "1Gi")...), running("idle", pool, "c.8", "a", replicas("job", 2, "1", "1Gi")...))
	expectMoves(t, s, everyNode(s, 1), "[idle] -> busy: 2", "busy stays: NothingCheaper")

	s.Nodes[0].Unsettled = true
	request := everyNode(s, 1)
	request.Candidates = []string{"idle"}
	expectMoves(t, s, request, "[idle] -> default c.2: 2")
}

func TestPendingPodsKeepTheirRoom(t *testing.T) {
	pool := defaultPool()
	s := fleet(pool, running("one", pool, "c.2", "a", one()...), running("two", pool, "c.2", "a"))
	s.Pending = replicas("buffer", 1, "2", "1Gi")
	expectMoves(t, s, everyNode(s, 1), "one stays: NothingCheaper", "two stays: NothingCheaper")
}

func TestNodesAreMergedWithinEachFamily(t *testing.T) {
	s := &model.Snapshot{}
	var want []string
	for i := range 10 {
		name := fmt.Sprint("team", i)
		pool := defaultPool()
		pool.NodePool.Name, pool.InstanceTypes = name, []*model.InstanceType{machine("m", 8, 32, 0.33), machine("r", 8, 64, 0.43)}
		pods := replicas(name, 2, "3", "25Gi", selecting(v1.LabelNodePool, name))
		s.Pools = append(s.Pools, pool)
		s.Nodes = append(s.Nodes, running("a"+name, pool, "m.8", "a", pods[0]), running("b"+name, pool, "m.8", "b", pods[1]))
		want = append(want, fmt.Sprintf("[a%s b%[1]s] -> %[1]s r.8: 2", name))
	}
	expectMoves(t, s, everyNode(s, 2), want...)
}

func TestANodeIsSplit(t *testing.T) {
	pool := defaultPool()
	s := fleet(pool, running("large", pool, "c.32", "a", replicas("web", 9, "2", "1Gi")...))
	if move := solver.Consolidate(s, model.Settings{}, everyNode(s, 1)).Moves[0]; len(move.Plan.NewNodes) < 2 || move.Plan.HourlyCost() > 18*0.04+1e-9 {
		t.Errorf("move = %s, want 18 cores on several nodes", describeMove(move))
	}
}

func TestAMoveMustRepayItsEvictions(t *testing.T) {
	pool := defaultPool()
	s := fleet(pool, running("node", pool, "m.8", "a", replicas("web", 16, "500m", "1Gi")...))
	request := everyNode(s, 1)
	request.MinSavingPerEviction = 0.0041
	expectMoves(t, s, request, "node stays: SavingTooSmall")
	request.MinSavingPerEviction = 0.0039
	planned := expectMoves(t, s, request, "[node] -> default c.8: 16").Moves[0].Plan.NewNodes[0]
	if got := listed(planned, typeKey); !slices.Equal(got, []string{"c.8"}) {
		t.Errorf("the replacement may be %v, want only the type that saves enough", got)
	}
}

func TestTheBalancedPolicyWeighsSavingAgainstDisruption(t *testing.T) {
	pool := defaultPool()
	pool.NodePool.Spec.Disruption.ConsolidationPolicy = v1.ConsolidationPolicyBalanced
	// The only node is all of the pool's disruption cost, so a move must save half of its price.
	s := fleet(pool, running("node", pool, "m.8", "a", replicas("web", 8, "1", "1Gi")...))
	expectMoves(t, s, everyNode(s, 1), "node stays: SavingTooSmall")
	s.Nodes[0].Pods = s.Nodes[0].Pods[:4]
	expectMoves(t, s, everyNode(s, 1), "[node] -> default c.4: 4")
}

func TestSpotToSpot(t *testing.T) {
	var many []*model.InstanceType
	for i := range 20 {
		many = append(many, machine(fmt.Sprintf("f%02d", i), 2, 4, 0.08+float64(i)/1000))
	}
	build := func(instanceTypes []*model.InstanceType) *model.Snapshot {
		pool := newPool("default", withSpot(append(instanceTypes, machine("x", 16, 32, 1))))
		n := running("node", pool, "x.16", "a", one()...)
		n.Node.Labels[v1.LabelCapacityType] = v1.CapacityTypeSpot
		return fleet(pool, n)
	}
	s := build([]*model.InstanceType{machine("c", 2, 4, 0.08)})
	expectMoves(t, s, everyNode(s, 1), "node stays: SpotToSpotNotAllowed")

	s = build(many)
	request := everyNode(s, 1)
	planned := expectMoves(t, s, request, "[node] -> default f00.2: 1").Moves[0].Plan.NewNodes[0]
	if len(planned.Options) != 15 || !slices.Equal(listed(planned, v1.LabelCapacityType), []string{"spot"}) {
		t.Errorf("the replacement has %d options and allows %v, want 15, on spot only", len(planned.Options), listed(planned, v1.LabelCapacityType))
	}
	request.SpotToSpot = false
	expectMoves(t, s, request, "node stays: SpotToSpotNotAllowed")
}

func TestNoPodMovesToANodeThatGoesLater(t *testing.T) {
	pool := defaultPool()
	s := fleet(pool)
	for i := range 8 {
		s.Nodes = append(s.Nodes, running(fmt.Sprint("node", i), pool, "c.8", "a", replicas(fmt.Sprint("app", i), 4, "1", "1Gi")...))
	}
	result := solver.Consolidate(s, model.Settings{}, everyNode(s, 1))
	if len(result.Moves) != 1 || len(result.Deferred) != 3 {
		t.Fatalf("%d moves and %d deferred nodes, want 1 and 3", len(result.Moves), len(result.Deferred))
	}
	for _, placement := range result.Moves[0].Plan.Placements {
		if slices.Contains(result.Deferred, placement.Node) {
			t.Errorf("%s moves to %s, which is deferred", placement.Pod.Name, placement.Node)
		}
	}
}

func TestMovesThatWouldChainAreMadeAsOne(t *testing.T) {
	pool := defaultPool()
	s := fleet(pool)
	for i, pods := range []int{2, 3, 3} {
		s.Nodes = append(s.Nodes, running(fmt.Sprint("node", i), pool, "r.8", "a", replicas(fmt.Sprint("app", i), pods, "1", "1Gi")...))
	}
	expectMoves(t, s, everyNode(s, 3), "[node0 node1 node2] -> default c.8: 8")
}

func TestAMoveThatOnlyATightPackingWouldSurviveIsNotMade(t *testing.T) {
	pool := newPool("default", []*model.InstanceType{machine("c", 12, 24, 0.5)})
	// 3+3 and 2+2+2 would fill the two gaps of 6, but the scheduler spreads the large pods first.
	s := fleet(pool,
		running("left", pool, "c.12", "a", replicas("x", 1, "6", "1Gi")...), running("right", pool, "c.12", "a", replicas("y", 1, "6", "1Gi")...),
		running("node", pool, "c.12", "a", slices.Concat(replicas("large", 2, "3", "1Gi"), replicas("small", 3, "2", "1Gi"))...))
	request := everyNode(s, 1)
	request.Candidates = []string{"node"}
	expectMoves(t, s, request, "node stays: NothingCheaper")
}

func TestANodeWithAnUnplaceablePodSaysWhich(t *testing.T) {
	pool := defaultPool()
	s := fleet(pool, running("node", pool, "c.32", "a", one(selecting(teamKey, "red"))...))
	reason := expectMoves(t, s, everyNode(s, 1), "node stays: PodsDoNotFit").Kept["node"]
	if !strings.Contains(reason.Message, "pod default/web-0") || !strings.Contains(reason.Message, teamKey) {
		t.Errorf("the reason %q names neither pod nor label", reason.Message)
	}
}

func TestReplacementRepacksAndAvoidsDriftedNodes(t *testing.T) {
	pool := defaultPool()
	s := fleet(pool, running("spare", pool, "r.32", "a"))
	s.Nodes[0].Claim.Status.Conditions = []metav1.Condition{{Type: v1.ConditionDrifted, Status: metav1.ConditionTrue}}
	var names []string
	for i := range 8 {
		names = append(names, fmt.Sprint("node", i))
		s.Nodes = append(s.Nodes, running(names[i], pool, "c.2", "a", replicas(names[i], 1, "250m", "2Gi")...))
	}
	move, reason := solver.Replace(s, model.Settings{}, names)
	if got := summary(move.Plan); reason != nil || !slices.Equal(got, []string{"default r.2: 8"}) {
		t.Errorf("got %v, %v; want one r.2", got, reason)
	}
}

func TestRecheckSeesPodsThatArrived(t *testing.T) {
	pool := defaultPool()
	s := fleet(pool, running("node", pool, "c.8", "a", replicas("web", 2, "1", "1Gi")...))
	move := expectMoves(t, s, everyNode(s, 1), "[node] -> default c.2: 2").Moves[0]
	s.Nodes[0].Pods = append(s.Nodes[0].Pods, replicas("late", 1, "3", "1Gi")...)
	if reason := solver.Recheck(s, model.Settings{}, move); reason == nil || !strings.Contains(reason.Message, "default/late-0") {
		t.Errorf("got %v, want the late pod named", reason)
	}
	s.Nodes[0].Pods[2].Status.Phase = corev1.PodSucceeded
	if reason := solver.Recheck(s, model.Settings{}, move); reason != nil {
		t.Errorf("a finished pod blocks the move: %s", reason.Message)
	}
}

func TestRecheckSpreadsOnlyOverZonesWithNodes(t *testing.T) {
	pool, web := defaultPool(), replicas("web", 3, "1", "1Gi", spreadOver(zoneKey, 1))
	move := model.Move{Remove: []string{"going"}}
	for zone, fits := range map[string]bool{"a": true, "b": false} {
		s := fleet(pool, running("staying", pool, "c.8", "a", web[:2]...), running("going", pool, "c.8", zone, web[2]))
		if reason := solver.Recheck(s, model.Settings{}, move); (reason == nil) != fits {
			t.Errorf("with the node that goes in zone %s the recheck gives %v", zone, reason)
		}
	}
}
