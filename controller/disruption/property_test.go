package disruption

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/engine/eligibility"
)

var seeds = flag.Uint64("seeds", 40, "how many random histories to play")

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomBudgets(random *rand.Rand) []v1.Budget {
	budgets := []v1.Budget{{Nodes: pick(random, "1", "2", "10%", "34%", "100%")}}
	for range random.IntN(3) {
		budget := v1.Budget{Nodes: pick(random, "0", "1", "20%")}
		if random.IntN(2) == 0 {
			budget.Reasons = []v1.DisruptionReason{pick(random, v1.DisruptionReasonEmpty, v1.DisruptionReasonDrifted, v1.DisruptionReasonUnderutilized)}
		}
		if budget.Reasons == nil || random.IntN(2) == 0 {
			budget.Schedule, budget.Duration = fmt.Sprint(random.IntN(12), " * * * *"), pick[v1.Duration](random, "1m", "3m")
		}
		budgets = append(budgets, budget)
	}
	return budgets
}

func randomCluster(w *fakeWorld, random *rand.Rand) {
	for _, name := range []string{"one", "two"} {
		w.editPool(name, func(pool *v1.NodePool) {
			pool.Spec.Disruption.Budgets = randomBudgets(random)
			pool.Spec.Disruption.ConsolidateAfter = pick[v1.Duration](random, "0s", "0s", "30s")
			pool.Spec.Disruption.ConsolidationPolicy = pick(random, v1.ConsolidationPolicyWhenEmptyOrUnderutilized, v1.ConsolidationPolicyWhenEmptyOrUnderutilized,
				v1.ConsolidationPolicyBalanced, v1.ConsolidationPolicyWhenEmpty)
			pool.Spec.Template.Spec.TerminationGracePeriod = pick[v1.Duration](random, "", "", "1m")
			pool.Spec.Template.Spec.ExpireAfter = pick[v1.Duration](random, "", "1m", "90s", "4m")
			if random.IntN(4) == 0 {
				pool.Annotations = map[string]string{eligibility.AnnotationHourlyLimit: "4"}
			}
		})
	}
	for i := range 6 {
		app := &workload{MilliCPU: pick[int64](random, 250, 500, 1000, 2000), MiB: pick[int64](random, 256, 1024, 4096)}
		switch random.IntN(8) {
		case 0:
			app.Annotations = map[string]string{v1.AnnotationDoNotDisrupt: pick(random, "true", "2m", "2m")}
		case 1, 2:
			app.MaxUnavailable = new(pick(random, 0, 1, 1, 2))
			app.Tolerant = i%2 == 0
		case 3:
			app.Stubborn = random.IntN(2) == 0
		case 4:
			app.Annotations = map[string]string{corev1.PodDeletionCost: "-2000000000"}
		}
		w.workloads[fmt.Sprint("app", i)] = app
	}
	w.workloads["guarded"] = &workload{MilliCPU: 10, MiB: 10, Annotations: map[string]string{v1.AnnotationDoNotDisrupt: "3m"}}
	for i := range 6 + random.IntN(8) {
		name := fmt.Sprint("node", i)
		w.addNode(name, pick(random, "one", "two"), pick(random, "m.8", "c.8", "r.8", "m.16"), v1.CapacityTypeOnDemand)
		for range random.IntN(4) {
			app := fmt.Sprint("app", random.IntN(6))
			w.workloads[app].replicas++
			w.addPod(app, name)
		}
	}
	// Only the first nodes expire, or the cluster could never come to rest.
	for name := range maps.Clone(w.pools) {
		w.editPool(name, func(pool *v1.NodePool) { pool.Spec.Template.Spec.ExpireAfter = "" })
	}
}

// disturb does one thing that users, AWS or the network might.
func disturb(w *fakeWorld, random *rand.Rand) {
	names := slices.Sorted(maps.Keys(w.nodes))
	// Interference matters most on the nodes that are about to go.
	if waiting := w.driver.memory.waiting(); len(waiting) > 0 && random.IntN(2) == 0 {
		names = slices.DeleteFunc(slices.Clone(waiting[0].Remove), func(name string) bool { return w.nodes[name] == nil })
	}
	if len(names) == 0 {
		return
	}
	node := pick(random, names...)
	w.hidden = random.IntN(3) == 0
	switch random.IntN(12) {
	case 0, 1:
		w.workloads[fmt.Sprint("app", random.IntN(6))].replicas = random.IntN(8)
	case 2:
		for name := range w.claims {
			w.setDrifted(name, drift.ReasonNodePool)
		}
	case 3:
		w.setDrifted(node, pick(random, "", drift.ReasonNodePool))
	case 4:
		w.workloads["guarded"].replicas++
		w.addPod("guarded", node)
	case 5:
		_ = w.play(pick(random, "protect ", "delete ", "delete ") + node)
	case 6:
		w.editPool(pick(random, "one", "two"), func(pool *v1.NodePool) { pool.Spec.Disruption.Budgets = randomBudgets(random) })
	case 7:
		w.restart()
	case 8, 9:
		w.failAt, w.crash = 1+random.IntN(8), random.IntN(2) == 0
	case 10:
		w.bootTime = pick(random, 5*time.Second, 5*time.Second, 40*time.Second)
	case 11:
		for _, claim := range inOrder(w.claims) {
			if w.nodes[claim.Name] == nil {
				w.hidden = false
				w.deleteClaim(claim.Name)
			}
		}
	}
	if w.hidden {
		// Only the controller acts while its cache is behind.
		for range 4 {
			w.round()
			w.clock.Step(time.Second)
		}
	}
	_ = w.play("catch-up")
}

// Every removal in a history is checked by fakeWorld, against budgets, protections and room.
func TestRandomHistoriesKeepEveryPromiseAndComeToRest(t *testing.T) {
	removals := map[string]int{}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			w := newFakeWorld(t)
			randomCluster(w, random)
			for range 40 {
				w.run(time.Duration(1+random.IntN(12)) * time.Second)
				disturb(w, random)
			}

			// The hourly limit would spread the remaining work over as many hours as it likes.
			for name := range maps.Clone(w.pools) {
				w.editPool(name, func(pool *v1.NodePool) { pool.Annotations = nil })
			}
			w.failAt = 0
			stubborn := slices.ContainsFunc(inOrder(w.workloads), func(app *workload) bool { return app.Stubborn })
			w.run(3 * time.Hour)
			settled := len(w.removals)
			w.run(time.Hour)
			// Moves that the scheduler undoes are tried again, ever more rarely.
			if more := w.removals[settled:]; len(more) > 0 && (!stubborn || len(more) > 4) {
				t.Fatalf("moves go on under constant load: %+v", more)
			}
			if pending := len(w.podsOn("")); pending > 0 && !stubborn {
				t.Fatalf("%d pods are left pending", pending)
			}
			for name, claim := range w.claims {
				if claim.DeletionTimestamp == nil && len(w.driver.memory.moves) == 0 && slices.Contains(w.nodes[name].Spec.Taints, v1.DisruptedTaint()) {
					t.Fatalf("%s is left tainted", name)
				}
			}
			for _, r := range w.removals {
				removals[r.reason]++
			}
		})
	}
	t.Log("removals:", removals)
	for _, reason := range []string{"empty", "drifted", "underutilized", "expired"} {
		if removals[reason] < 20 {
			t.Errorf("the histories hold only %d removals as %s, too few to show anything", removals[reason], reason)
		}
	}
}

func TestAFailureAtAnyCallOfAMoveLosesNothing(t *testing.T) {
	for _, crash := range []bool{false, true} {
		for failAt := 1; ; failAt++ {
			w := newFakeWorld(t)
			for _, line := range []string{
				`pool default {spec: {disruption: {budgets: [{nodes: "2"}]}}, metadata: {annotations: {joiner.dev/disruptions-per-hour: "20"}}}`,
				"workload web {maxUnavailable: 1}", "node a default c.4 web web web web", "node b default c.4 web web web web", "drift pool *",
			} {
				if err := w.play(line); err != nil {
					t.Fatal(err)
				}
			}
			w.failAt, w.crash = failAt, crash
			w.run(10 * time.Minute)
			got := w.measures()
			if got["drifted"]+got["tainted"]+got["retiring"]+got["pending"] > 0 || got["cost"] > 0.321 {
				t.Errorf("after a failure of call %d (crash: %v) the roll ended as %v", failAt, crash, got)
			}
			if w.failAt > 0 {
				if failAt < 8 {
					t.Fatalf("the roll made only %d calls", failAt-1)
				}
				break
			}
		}
	}
}

func TestDriftOfAThousandNodesKeepsEachBudgetFull(t *testing.T) {
	w := newFakeWorld(t)
	budgets := map[string]int{"large": 140, "medium": 50, "small": 10}
	for name, budget := range budgets {
		w.editPool(name, func(pool *v1.NodePool) {
			pool.Spec.Disruption = v1.Disruption{ConsolidateAfter: v1.Never, Budgets: []v1.Budget{{Nodes: fmt.Sprint(budget)}}}
		})
		w.workloads[name] = &workload{MilliCPU: 12000, MiB: 1024, NodeSelector: map[string]string{v1.LabelNodePool: name}, replicas: 5 * budget}
		for i := range 5 * budget {
			node := fmt.Sprint(name, i)
			w.addNode(node, name, "c.16", v1.CapacityTypeOnDemand)
			w.addPod(name, node)
			w.setDrifted(node, drift.ReasonNodePool)
		}
	}
	w.run(driftSettle)
	for start := w.now(); w.drifted() > 0; {
		if w.now().Sub(start) > 2*time.Minute {
			t.Fatalf("%d nodes are still drifted after five waves' time", w.drifted())
		}
		w.run(time.Second)
		leaving, waiting := map[string]int{}, map[string]int{}
		for _, node := range w.state.Fleet().Nodes {
			switch pool := eligibility.PoolName(&node); {
			case node.Removing && !is(&node, v1.ConditionInstanceTerminating):
				leaving[pool]++
			case !node.Removing && is(&node, v1.ConditionDrifted):
				waiting[pool]++
			}
		}
		for pool, budget := range budgets {
			if leaving[pool] > budget || leaving[pool] < budget && waiting[pool] > 0 {
				t.Fatalf("after %s pool %s has %d nodes leaving and %d waiting, with a budget of %d", w.now().Sub(start), pool, leaving[pool], waiting[pool], budget)
			}
		}
	}
	if w.evictions != 1000 || w.launches != 1000 {
		t.Errorf("the roll took %d evictions and %d launches, want one of each for each node", w.evictions, w.launches)
	}
}
