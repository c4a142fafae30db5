package solver_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
	"joiner.dev/joiner/internal/instancetype"
)

// services is many workloads, most of them small, with some spread over zones or kept apart.
func services(random *rand.Rand, pods int) []*corev1.Pod {
	var all []*corev1.Pod
	for i := 0; len(all) < pods; i++ {
		app := fmt.Sprint("service", i)
		count := min(pods-len(all), 400, int(2/math.Pow(1-random.Float64(), 1/1.1)))
		millicores := pick(random, 50, 100, 100, 250, 250, 500, 500, 1000, 1000, 2000, 4000)
		var options []podOption
		if random.Float64() < 0.4 {
			options = append(options, spreadOver(zoneKey, 1))
		}
		if count <= 10 && random.Float64() < 0.25 {
			options = append(options, awayFrom(app, hostKey))
		}
		mib := max(64, millicores*pick(random, 1, 2, 4, 4, 8, 8, 16)/2)
		all = append(all, replicas(app, count, fmt.Sprint(millicores, "m"), fmt.Sprint(mib, "Mi"), options...)...)
	}
	return all
}

func catalogPool(tb testing.TB) model.Pool {
	instanceTypes, err := instancetype.Offline(nil, instancetype.OfflineOptions{})
	if err != nil {
		tb.Fatal(err)
	}
	return newPool("default", instanceTypes, need(archKey, "In", "amd64"), need(v1.LabelCapacityType, "In", "on-demand"),
		need(v1.LabelInstanceCategory, "In", "c", "m", "r"), need(v1.LabelInstanceGeneration, "Gt", "2"))
}

// largeCluster assigns the same number of pods to each node, and gives it the cheapest type on which
// they take at most the given share of CPU and memory.
func largeCluster(tb testing.TB, nodes, podsPerNode int, share float64) *model.Snapshot {
	pool := catalogPool(tb)
	s := &model.Snapshot{Pools: []model.Pool{pool}, Daemons: []*corev1.Pod{daemonPod("agent", "300m", "456Mi")}}
	options := solver.LaunchOptions(&v1.NodeClaim{Spec: v1.NodeClaimSpec{Requirements: pool.NodePool.Spec.Template.Spec.Requirements}}, pool.InstanceTypes)
	assigned := make([][]*corev1.Pod, nodes)
	random := rand.New(rand.NewPCG(1, 0))
	next := 0
	for i, pod := range services(random, podsPerNode*nodes) {
		if i > 0 && pod.Name[len(pod.Name)-2:] == "-0" {
			next = random.IntN(nodes)
		}
		assigned[next%nodes], next = append(assigned[next%nodes], pod), next+1
	}
	for i, pods := range assigned {
		used := s.Daemons[0].Spec.Containers[0].Resources.Requests
		for _, pod := range pods {
			used = sum(used, model.PodRequests(pod))
		}
		zone := fmt.Sprint("us-east-1", zones[i%len(zones)])
		option := options[slices.IndexFunc(options, func(o model.Option) bool {
			room := o.InstanceType.Allocatable
			return o.Offering.Zone == zone && int64(len(pods)) < room.Pods().Value() &&
				float64(used.Cpu().MilliValue()) <= share*float64(room.Cpu().MilliValue()) && float64(used.Memory().Value()) <= share*float64(room.Memory().Value())
		})]
		s.Nodes = append(s.Nodes, running(fmt.Sprint("node", i), pool, option.InstanceType.Name, zone, pods...))
	}
	return s
}

// BenchmarkConsolidate searches every node of a cluster under a budget of 10%. In a half-empty
// cluster most trials succeed, and in a snug one most fail.
func BenchmarkConsolidate(b *testing.B) {
	for _, load := range []struct {
		name  string
		share float64
	}{{"half-empty", 0.55}, {"snug", 1}} {
		for _, nodes := range []int{500, 5000} {
			b.Run(fmt.Sprintf("%s/nodes=%d", load.name, nodes), func(b *testing.B) {
				s := largeCluster(b, nodes, 30, load.share)
				request := everyNode(s, nodes/10)
				request.MinSavingPerEviction = model.DefaultMinSavingPerEviction
				var result model.Consolidation
				for b.Loop() {
					result = solver.Consolidate(s, model.Settings{}, request)
				}
				removed := 0
				for _, move := range result.Moves {
					removed += len(move.Remove)
				}
				if removed+len(result.Kept) != nodes {
					b.Fatalf("%d of %d nodes have a verdict", removed+len(result.Kept), nodes)
				}
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.Sys>>20), "peak-MiB")
				b.ReportMetric(float64(removed), "removed")
				b.ReportMetric(float64(len(result.Deferred)), "deferred")
			})
		}
	}
}

// workingCluster is what a replay asks about many times a minute: nodes of ten pods that are mostly
// full, with four DaemonSets.
func workingCluster(tb testing.TB, pods int) *model.Snapshot {
	s := largeCluster(tb, pods/10, 10, 0.9)
	s.Pools[0].Cache = &model.Cache{}
	s.Daemons = []*corev1.Pod{
		daemonPod("cni", "50m", "64Mi"), daemonPod("proxy", "100m", "64Mi"), daemonPod("logs", "100m", "200Mi"), daemonPod("metrics", "50m", "128Mi"),
	}
	for i := range s.Nodes {
		for _, daemon := range s.Daemons {
			s.Nodes[i].Pods = append(s.Nodes[i].Pods, daemon.DeepCopy())
		}
	}
	return s
}

// BenchmarkSmallDecisions measures calls that decide little, so that building the problem is much of their cost.
func BenchmarkSmallDecisions(b *testing.B) {
	for _, pods := range []int{500, 5000} {
		s := workingCluster(b, pods)
		run := func(name string, decide func() bool) {
			b.Run(fmt.Sprintf("pods=%d/%s", pods, name), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if !decide() {
						b.Fatal("the decision is not the expected one")
					}
				}
			})
		}
		provision := func(name string, newNodes bool, pending ...[]*corev1.Pod) {
			view := *s
			view.Pending = slices.Concat(pending...)
			run(name, func() bool {
				plan := solver.Provision(&view, model.Settings{})
				return len(plan.Unschedulable) == 0 && len(plan.NewNodes) > 0 == newNodes
			})
		}
		provision("Provision/fits", false, replicas("web", 3, "100m", "128Mi", spreadOver(zoneKey, 1)))
		provision("Provision/one", true, replicas("job", 1, "30", "60Gi"))
		provision("Provision/ten", true, replicas("job", 1, "30", "60Gi"), replicas("web", 6, "4", "16Gi", spreadOver(zoneKey, 1)), replicas("db", 3, "2", "16Gi", awayFrom("db", hostKey)))

		request := everyNode(s, len(s.Nodes)/10)
		request.MinSavingPerEviction = model.DefaultMinSavingPerEviction
		run("Consolidate", func() bool { return len(solver.Consolidate(s, model.Settings{}, request).Kept) > 0 })
		var move model.Move
		replace := func() bool {
			var reason *model.Reason
			move, reason = solver.Replace(s, model.Settings{}, request.Candidates[:1])
			return reason == nil
		}
		replace()
		run("Replace", replace)
		run("Recheck", func() bool { return solver.Recheck(s, model.Settings{}, move) == nil })
		moves := solver.Consolidate(s, model.Settings{}, request).Moves
		if i := slices.IndexFunc(moves, func(move model.Move) bool { return len(move.Plan.NewNodes) > 0 }); i >= 0 {
			run("RecheckWithNewNode", func() bool { return solver.Recheck(s, model.Settings{}, moves[i]) == nil })
		}
	}
}
