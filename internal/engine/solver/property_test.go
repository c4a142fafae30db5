package solver_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

var seeds = flag.Uint64("seeds", 150, "how many random clusters each property is tried on")

func seedCount() uint64 {
	if testing.Short() {
		return min(*seeds, 24)
	}
	return *seeds
}

const teamKey = "example.com/team"

func forEachSeed(t *testing.T, property func(t *testing.T, random *rand.Rand)) {
	forSeeds(t, seedCount(), property)
}

func forSeeds(t *testing.T, count uint64, property func(t *testing.T, random *rand.Rand)) {
	for seed := range count {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { property(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func randomMachines(random *rand.Rand) []*model.InstanceType {
	instanceTypes := slices.DeleteFunc(machines(), func(*model.InstanceType) bool { return random.IntN(3) == 0 })
	arm, accelerated := machine("a", 8, 32, 0.3), machine("g", 8, 32, 1)
	arm.Labels[archKey] = "arm64"
	accelerated.Labels[v1.LabelInstanceGPUCount], accelerated.Allocatable[gpu] = "2", resources("n", "2")["n"]
	if instanceTypes = append(instanceTypes, arm, accelerated); random.IntN(2) == 0 {
		withSpot(instanceTypes)
	}
	for _, instanceType := range instanceTypes {
		instanceType.VolumeLimits = map[string]int{ebs: 2 + random.IntN(4)}
		for i := range instanceType.Offerings {
			instanceType.Offerings[i].Available = random.IntN(10) > 0
			instanceType.Offerings[i].Marginal *= 1 + random.Float64()/20
		}
	}
	return instanceTypes
}

func randomPool(random *rand.Rand, name string, instanceTypes []*model.InstanceType) model.Pool {
	var requirements []v1.Requirement
	varied := need(v1.LabelInstanceFamily, "Exists")
	varied.MinValues = new(2)
	for _, r := range []v1.Requirement{
		need(zoneKey, "In", zones[random.IntN(2):]...), need(archKey, "NotIn", "arm64"), need(v1.LabelInstanceCPU, "Gt", "2"),
		need(v1.LabelInstanceCPU, v1.OperatorLte, "16"), need(v1.LabelCapacityType, "In", "on-demand"), need(teamKey, "In", "red", "blue"), varied,
	} {
		if random.IntN(5) == 0 {
			requirements = append(requirements, r)
		}
	}
	pool := newPool(name, instanceTypes, requirements...)
	pool.NodePool.Spec.Weight = new(int32(1 + random.IntN(3)))
	if random.IntN(5) == 0 {
		pool.NodePool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "special", Effect: pick(random, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule)}}
	}
	if random.IntN(4) == 0 {
		pool.NodePool.Spec.Limits = pick(random, resources("cpu", "20"), resources("cpu", "50"), resources("nodes", "3"))
	}
	return pool
}

func randomWorkload(random *rand.Rand, app string, apps int, storage model.Storage) []*corev1.Pod {
	other := fmt.Sprint("app", random.IntN(apps))
	var options []podOption
	for _, group := range [][]podOption{
		{selecting(zoneKey, pick(random, zones...)), selecting(archKey, "arm64"), selecting(teamKey, pick(random, "red", "blue")), selecting(v1.LabelCapacityType, "on-demand")},
		{requiring(term(v1.LabelInstanceFamily, "In", "x"), term(v1.LabelInstanceCPU, "Lt", "9")), requiring(term(zoneKey, "NotIn", "a")), requiring(term(teamKey, "DoesNotExist"))},
		{preferring(1, term(zoneKey, "In", pick(random, "a", "nowhere"))), ratherAwayFrom(app, zoneKey), spreadOver(archKey, 1, anyway), ratherAwayFrom(app, hostKey)},
		{spreadOver(zoneKey, 1), spreadOver(zoneKey, 2), spreadOver(teamKey, 1), spreadOver(zoneKey, 1, func(r *corev1.TopologySpreadConstraint) { r.MinDomains = new(int32(3)) })},
		{spreadOver(hostKey, 1), spreadOver(hostKey, 2), spreadOver(v1.LabelCapacityType, 1)},
		{awayFrom(app, hostKey), awayFrom(other, hostKey), awayFrom(other, zoneKey)},
		{beside(app, zoneKey), beside(other, zoneKey), beside(other, hostKey), beside("agent", hostKey)},
		{tolerating("special")},
		{withPriority(-5), withPriority(100)},
		{onPort(pick[int32](random, 80, 9100)), requesting(gpu, "1")},
		{mounting(storage, "", ""), mounting(storage, "", pick(random, zones...)), mounting(storage, app, ""), mountingOnce(storage, "once-"+other, "")},
	} {
		if random.IntN(5) == 0 {
			options = append(options, pick(random, group...))
		}
	}
	return replicas(app, 1+random.IntN(10), pick(random, "100m", "500m", "1", "3", "7"), pick(random, "128Mi", "1Gi", "3Gi", "14Gi"), options...)
}

// randomCluster has some of each workload's pods running, wherever chance put them.
func randomCluster(random *rand.Rand) *model.Snapshot {
	s := &model.Snapshot{Storage: newStorage()}
	instanceTypes := randomMachines(random)
	for i := range 1 + random.IntN(3) {
		s.Pools = append(s.Pools, randomPool(random, fmt.Sprint("pool", i), instanceTypes))
	}
	s.Daemons = []*corev1.Pod{
		daemonPod("agent", "100m", "100Mi", tolerating("special")),
		daemonPod("exporter", "500m", "1Gi", onPort(9100), pick(random, selecting(archKey, "amd64"), selecting(zoneKey, "b"))),
	}[:random.IntN(3)]
	for i := range random.IntN(5) {
		s.Nodes = append(s.Nodes, running(fmt.Sprint("node", i), pick(random, s.Pools...), pick(random, instanceTypes...).Name, pick(random, zones...)))
	}
	apps := 1 + random.IntN(7)
	for i := range apps {
		for _, pod := range randomWorkload(random, fmt.Sprint("app", i), apps, s.Storage) {
			if len(s.Nodes) > 0 && random.IntN(8) == 0 {
				n := &s.Nodes[random.IntN(len(s.Nodes))]
				n.Pods = append(n.Pods, pod)
			} else {
				s.Pending = append(s.Pending, pod)
			}
		}
	}
	return s
}

func plannedPods(plan model.Plan) []string {
	var names []string
	for _, n := range plan.NewNodes {
		names = append(names, podNames(n.Pods)...)
	}
	for _, placement := range plan.Placements {
		names = append(names, placement.Pod.Name)
	}
	for _, left := range plan.Unschedulable {
		names = append(names, left.Pod.Name)
	}
	return slices.Sorted(slices.Values(names))
}

func podNames(pods []*corev1.Pod) []string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return slices.Sorted(slices.Values(names))
}

func checkNoNodeIsEmpty(t *testing.T, plan model.Plan) {
	t.Helper()
	if slices.ContainsFunc(plan.NewNodes, func(n *model.NewNode) bool { return len(n.Pods) == 0 }) {
		t.Error("a new node has no pods")
	}
}

func TestRandomPlansKeepEveryRuleAndStrandNoPlaceablePod(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		s := randomCluster(random)
		plan := solver.Provision(s, model.Settings{})
		if got, want := plannedPods(plan), podNames(s.Pending); !slices.Equal(got, want) {
			t.Fatalf("the plan covers %v, want %v", got, want)
		}
		checkNoNodeIsEmpty(t, plan)
		w := newWorld(s)
		if err := w.check(plan, random); err != nil {
			t.Fatal(err)
		}
		for _, left := range plan.Unschedulable {
			if place := w.placeFor(left.Pod); place != "" {
				t.Fatalf("%s was refused (%s), but fits on %s", left.Pod.Name, left.Reason.Message, place)
			}
		}
		if again := solver.Provision(s, model.Settings{}); !reflect.DeepEqual(plan, again) {
			t.Error("the same snapshot gave another plan")
		}
	})
}

// boot replaces the plan's new nodes by running ones, and binds every pod that it placed.
func boot(s *model.Snapshot, plan model.Plan, prefix string) {
	for _, placement := range plan.Placements {
		n := &s.Nodes[slices.IndexFunc(s.Nodes, func(n model.Node) bool { return n.Name == placement.Node })]
		n.Pods = append(slices.Clip(n.Pods), placement.Pod)
	}
	for i, planned := range plan.NewNodes {
		pool := s.Pools[slices.IndexFunc(s.Pools, func(p model.Pool) bool { return p.NodePool == planned.Pool })]
		s.Nodes = append(s.Nodes, launched(fmt.Sprint(prefix, i), pool, planned, planned.Options[0]))
	}
	s.Pending = nil
}

func fleetPrice(s *model.Snapshot) float64 {
	var total float64
	for i := range s.Nodes {
		price, _ := model.NodePrice(s, &s.Nodes[i])
		total += price
	}
	return total
}

func everyNode(s *model.Snapshot, allowance int) model.ConsolidationRequest {
	request := model.ConsolidationRequest{Allowance: map[string]int{}, SpotToSpot: true}
	for _, n := range s.Nodes {
		request.Candidates = append(request.Candidates, n.Name)
	}
	for _, pool := range s.Pools {
		request.Allowance[pool.NodePool.Name] = allowance
	}
	return request
}

// combine marks the moves' nodes as being removed, and returns their plans as one.
func combine(s *model.Snapshot, moves ...model.Move) (plan model.Plan, displaced []*corev1.Pod) {
	for _, move := range moves {
		plan.NewNodes = append(plan.NewNodes, move.Plan.NewNodes...)
		plan.Placements = append(plan.Placements, move.Plan.Placements...)
		for i := range s.Nodes {
			if slices.Contains(move.Remove, s.Nodes[i].Name) {
				s.Nodes[i].Removing, displaced = true, append(displaced, s.Nodes[i].Pods...)
			}
		}
	}
	return plan, displaced
}

func dropRemoved(s *model.Snapshot) {
	s.Nodes = slices.DeleteFunc(s.Nodes, func(n model.Node) bool { return n.Removing })
}

func TestRandomConsolidationsKeepEveryRuleSaveMoneyAndEnd(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		s := randomCluster(random)
		boot(s, solver.Provision(s, model.Settings{}), "first")
		for i := range s.Nodes {
			s.Nodes[i].Pods = slices.DeleteFunc(slices.Clone(s.Nodes[i].Pods), func(*corev1.Pod) bool { return random.IntN(2) == 0 })
		}
		allowance := 1 + random.IntN(4)
		for round := 0; ; round++ {
			request := everyNode(s, allowance)
			result := solver.Consolidate(s, model.Settings{}, request)
			removed := map[string]int{}
			for m, move := range result.Moves {
				if m == 0 {
					if reason := solver.Recheck(s, model.Settings{}, move); reason != nil {
						t.Fatalf("a fresh move fails its recheck: %s", reason.Message)
					}
				}
				before := fleetPrice(s)
				plan, displaced := combine(s, move)
				checkNoNodeIsEmpty(t, plan)
				if got, want := plannedPods(plan), podNames(displaced); !slices.Equal(got, want) || move.Evictions != len(want) {
					t.Fatalf("the move places %v and counts %d evictions, but displaces %v", got, move.Evictions, want)
				}
				if err := newWorld(s).check(plan, random); err != nil {
					t.Fatalf("round %d, removing %v: %v", round, move.Remove, err)
				}
				for _, n := range s.Nodes {
					if n.Removing {
						removed[n.Node.Labels[v1.LabelNodePool]]++
					}
				}
				dropRemoved(s)
				boot(s, plan, fmt.Sprintf("round%d-move%d-", round, m))
				if saved := before - fleetPrice(s); saved <= 0 || saved < move.HourlySaving-1e-9 {
					t.Fatalf("removing %v saved %g, and promised %g", move.Remove, saved, move.HourlySaving)
				}
			}
			total := 0
			for pool, count := range removed {
				if total += count; count > allowance {
					t.Fatalf("%d nodes of %s go at once, over the allowance of %d", count, pool, allowance)
				}
			}
			if total+len(result.Kept) != len(request.Candidates) {
				t.Fatalf("of %d candidates %d go, and %d have a reason to stay", len(request.Candidates), total, len(result.Kept))
			}
			if len(result.Moves) == 0 {
				return
			}
			if round > 50 {
				t.Fatal("the moves do not end")
			}
		}
	})
}

func TestRandomReplacementsKeepEveryRule(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		s := randomCluster(random)
		boot(s, solver.Provision(s, model.Settings{}), "first")
		names := everyNode(s, 0).Candidates
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		move, reason := solver.Replace(s, model.Settings{}, names[:min(len(names), 1+random.IntN(3))])
		if reason != nil {
			return
		}
		plan, displaced := combine(s, move)
		checkNoNodeIsEmpty(t, plan)
		if got, want := plannedPods(plan), podNames(displaced); !slices.Equal(got, want) {
			t.Fatalf("the move places %v, but displaces %v", got, want)
		}
		if err := newWorld(s).check(plan, random); err != nil {
			t.Fatal(err)
		}
	})
}

// optimum is the least cost of any partition of the pods, each part on its cheapest type.
func optimum(pods []*corev1.Pod, instanceTypes []*model.InstanceType) float64 {
	best := make([]float64, 1<<len(pods))
	for set := 1; set < len(best); set++ {
		var cpu, memory int64
		for i, pod := range pods {
			if requests := pod.Spec.Containers[0].Resources.Requests; set&(1<<i) != 0 {
				cpu, memory = cpu+requests.Cpu().MilliValue(), memory+requests.Memory().Value()
			}
		}
		best[set] = math.Inf(1)
		for _, instanceType := range instanceTypes {
			if cpu <= instanceType.Allocatable.Cpu().MilliValue() && memory <= instanceType.Allocatable.Memory().Value() {
				best[set] = min(best[set], instanceType.Offerings[0].Marginal)
			}
		}
		for part := (set - 1) & set; part > 0; part = (part - 1) & set {
			best[set] = min(best[set], best[part]+best[set^part])
		}
	}
	return best[len(best)-1]
}

func TestTinyPlansAreCloseToTheOptimum(t *testing.T) {
	var excess, worst float64
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		s := &model.Snapshot{Pools: []model.Pool{newPool("default", machines())}}
		for i := range 2 + random.IntN(7) {
			s.Pending = append(s.Pending, replicas(fmt.Sprint("app", i), 1, fmt.Sprintf("%dm", 100*(1+random.IntN(60))), fmt.Sprintf("%dMi", 256*(1+random.IntN(80))))...)
		}
		plan := solver.Provision(s, model.Settings{})
		over := plan.HourlyCost()/optimum(s.Pending, machines()) - 1
		if over < -1e-9 || over > 0.25 {
			t.Errorf("the plan costs %.1f%% more than the optimum", 100*over)
		}
		excess, worst = excess+over/float64(seedCount()), max(worst, over)
	})
	t.Logf("above the optimum: %.2f%% on average, %.1f%% at worst", 100*excess, 100*worst)
	if excess > 0.02 {
		t.Errorf("plans average %.2f%% above the optimum, want at most 2%%", 100*excess)
	}
}
