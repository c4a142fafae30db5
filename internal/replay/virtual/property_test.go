package virtual

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first random day")
	seeds     = flag.Uint64("seeds", 0, "how many random days to play; by default 16, or 4 with -short")
)

// day is a world with a source of load and faults.
type day struct {
	*world
	dice *rand.Rand
}

func pick[T any](d day, choices ...T) T { return choices[d.dice.IntN(len(choices))] }

func (d day) budgets() []v1.Budget {
	budgets := []v1.Budget{{Nodes: pick(d, "1", "2", "10%", "34%", "100%")}}
	for range d.dice.IntN(3) {
		budget := v1.Budget{Nodes: pick(d, "0", "1", "20%")}
		if pick(d, true, false) {
			budget.Reasons = []v1.DisruptionReason{pick(d, v1.DisruptionReasonEmpty, v1.DisruptionReasonDrifted, v1.DisruptionReasonUnderutilized)}
		}
		if budget.Reasons == nil || pick(d, true, false) {
			budget.Schedule, budget.Duration = fmt.Sprint(d.dice.IntN(30), " * * * *"), pick[v1.Duration](d, "1m", "3m")
		}
		budgets = append(budgets, budget)
	}
	return budgets
}

func (d day) anyApp() string { return fmt.Sprint("app", d.dice.IntN(6)) }

// newDay has two pools. The second has no limit, so every pod can run.
func newDay(t *testing.T, seed uint64) day {
	d := day{newWorld(t), rand.New(rand.NewPCG(seed, 0))}
	d.MostAllocated = pick(d, false, true)
	for _, name := range []string{"one", "two"} {
		d.editPool(name, func(pool *v1.NodePool) {
			pool.Spec.Disruption = v1.Disruption{
				Budgets: d.budgets(), ConsolidateAfter: pick[v1.Duration](d, "0s", "0s", "30s"),
				ConsolidationPolicy: pick(d, v1.ConsolidationPolicyWhenEmptyOrUnderutilized, v1.ConsolidationPolicyWhenEmptyOrUnderutilized,
					v1.ConsolidationPolicyBalanced, v1.ConsolidationPolicyWhenEmpty),
			}
			template := &pool.Spec.Template.Spec
			template.TerminationGracePeriod = pick[v1.Duration](d, "", "", "1m")
			if name == "one" && pick(d, true, false) {
				template.Requirements[0].Values = []string{v1.CapacityTypeSpot, v1.CapacityTypeOnDemand}
			}
			if pick(d, true, false, false, false) {
				pool.Annotations = map[string]string{annotationHourlyLimit: "4"}
			}
		})
	}
	for i := range 6 {
		d.editApp(fmt.Sprint("app", i), func(a *app) {
			a.MilliCPU, a.MiB = pick[int64](d, 250, 500, 1000, 2000), pick[int64](d, 256, 1024, 4096)
			a.Annotations = map[string]string{AnnotationStartSeconds: pick(d, "0", "0", "20"), AnnotationShutdownSeconds: pick(d, "0", "0", "15")}
			switch d.dice.IntN(10) {
			case 0:
				a.Annotations[v1.AnnotationDoNotDisrupt] = pick(d, "true", "2m", "2m")
			case 1, 2:
				a.MaxUnavailable, a.Tolerant = new(pick(d, 0, 1, 1, 2)), i%2 == 0
			case 3:
				a.Stubborn = pick(d, true, false, false)
			case 4:
				a.Annotations[corev1.PodDeletionCost] = "-2000000000"
			case 5:
				a.Stateful = true
			case 6:
				a.Apart = true
			case 7:
				a.MinAvailable = new(1)
			case 8:
				a.Recreate = pick(d, true, false)
			}
		})
	}
	d.playAll("workload guarded {milliCPU: 10, miB: 10, annotations: {karpenter.sh/do-not-disrupt: 3m}}")
	if pick(d, true, false) {
		d.playAll("workload agent {daemon: true, milliCPU: 100, miB: 100}")
	}
	for i := range 6 + d.dice.IntN(8) {
		n := d.addNode(fmt.Sprint("node", i), d.pools[pick(d, "one", "two")], pick(d, "m.8", "c.8", "r.8", "m.16"))
		// Only the first nodes expire, or the cluster could never come to rest.
		n.claim.Spec.ExpireAfter = pick[v1.Duration](d, "", "", "1m", "90s", "4m", "10m")
		for range d.dice.IntN(4) {
			if name := d.anyApp(); !d.apps[name].Apart {
				d.addPod(name, n)
			}
		}
	}
	return d
}

// disturb does one thing that users, AWS or the network might.
func (d day) disturb() {
	nodes := slices.DeleteFunc(slices.Clone(d.nodes), func(n *node) bool { return n.object == nil || n.unreachable })
	// Interference matters most on the nodes that are about to go.
	if going := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !tainted(n) || deleted(n) }); len(going) > 0 && pick(d, true, false) {
		nodes = going
	}
	if len(nodes) == 0 {
		d.playAll("scale " + d.anyApp() + " 3")
		return
	}
	n := pick(d, nodes...)
	name, lag := d.alias(n.claim.Name), pick(d, "", "", "unseen ")
	var command string
	switch d.dice.IntN(22) {
	case 0, 1, 2:
		command = fmt.Sprint("scale ", d.anyApp(), " ", d.dice.IntN(10))
	case 3:
		command = fmt.Sprintf(`workload %s {revision: "%d"}`, d.anyApp(), d.dice.IntN(3))
	case 4:
		command = "drift image *"
	case 5:
		command = pick(d, "drift none ", "drift image ") + name
	case 6:
		// The scheduler binds a pod to a tainted node only in the moment before it has seen the taint.
		if group := d.workloads[key{"Deployment", "default", "guarded"}].base().current(); !deleted(n) && n.holds(group) {
			command = lag + "bind " + name + " guarded"
		}
	case 7:
		command = pick(d, "protect ", "delete ", "delete ") + name
	case 8:
		budgets, _ := json.Marshal(d.budgets())
		command = fmt.Sprintf("%spool %s {spec: {disruption: {budgets: %s}}}", lag, pick(d, "one", "two"), budgets)
	case 9:
		command = pick(d, fmt.Sprintf(`pool one {spec: {limits: {cpu: "%d"}}}`, pick(d, 8, 32, 64)), fmt.Sprint("pool one {spec: {weight: ", 1+d.dice.IntN(9), "}}"))
	case 10, 11:
		command = "restart"
	case 12, 13, 14:
		d.failIn, d.crash = 1+d.dice.IntN(8), pick(d, true, false)
		d.logf("> write %d from now fails, with a crash: %v", d.failIn, d.crash)
	case 15:
		command = pick(d, "boot 5s", "boot 5s", "boot 40s", "boot 40s", "boot 1000h")
	case 16:
		command = pick(d, "sold-out", "sold-out", "sold-out c.*", "sold-out */spot", "sold-out * */spot")
	case 17:
		command = "kill-kubelet " + name
	case 18:
		command = "interrupt " + name
	case 20:
		command = pick(d, "pause", "resume", "resume", "retry one", "retry two")
	case 21:
		id := fmt.Sprint("ami-", d.dice.IntN(1000))
		d.playAll("break " + id + pick(d, " none", " never-joins", " turns-not-ready", " breaks-pods"))
		command = "release " + id + " 100h"
	case 19:
		if i := slices.IndexFunc(d.nodes, func(n *node) bool { return n.object == nil }); i >= 0 {
			command = "delete " + d.alias(d.nodes[i].claim.Name)
		}
	}
	if command != "" {
		d.logf("> %s", command)
		d.playAll(command)
	}
	if d.lagging {
		d.playAll("wait 4s", "catch-up")
	}
}

func (d day) disturbOften() {
	for range 50 {
		d.wait(time.Duration(1+d.dice.IntN(pick(d, 12, 12, 12, 120))) * time.Second)
		d.disturb()
	}
}

// run gives the cluster three hours to recover from the disturbances, and then one in which it must be at rest.
func (d day) run() {
	d.disturbOften()
	// The hourly limit would spread the remaining work over as many hours as it likes.
	for _, name := range slices.Sorted(maps.Keys(d.pools)) {
		d.editPool(name, func(pool *v1.NodePool) { delete(pool.Annotations, annotationHourlyLimit) })
	}
	d.failIn = 0
	d.logf("> load and faults stop")
	d.playAll("boot 5s", "sold-out", "resume", "release ami-mended 100h", "wait 20m")
	// A node that breaks pods is a fault that goes on, and their PDBs may rightly keep it for good.
	d.mendNodes()
	d.wait(3 * time.Hour)
	d.checkRest()
}

// These days offer a merge whose first node needs no new one, a move that the scheduler undoes every time, and a move
// that would launch for the pod of another whose taint fails to be written.
func TestDaysWithMovesThatShouldNotBeMade(t *testing.T) {
	for _, seed := range []uint64{311, 340, 391, 885} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { newDay(t, seed).run() })
	}
}

// The checker judges every write of a day, and its end.
func TestRandomDaysKeepEveryPromiseAndComeToRest(t *testing.T) {
	days := cmp.Or(*seeds, map[bool]uint64{true: 4, false: 16}[testing.Short()])
	removals, struck, played := map[string]int{}, map[string]int{}, uint64(0)
	launches, unused := 0, 0
	for seed := *firstSeed; seed < *firstSeed+days; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			d := newDay(t, seed)
			d.run()
			for kind, times := range d.struck {
				struck[kind] += times
			}
			for _, r := range d.removals {
				removals[r.reason]++
			}
			played, launches, unused = played+1, launches+d.totals.Launches, unused+d.unused
		})
	}
	t.Logf("%d days passed; %d launches, of which %d ran no pod; voluntary removals: %v; faults: %v", played, launches, unused, removals, struck)
	for _, kind := range []string{
		"new leader", "crash at a write", "failed write", "step on a stale cache", "sold-out offering", "spot notice", "dead kubelet", "node with a bad image",
	} {
		if played >= 16 && struck[kind] == 0 {
			t.Errorf("no day met the fault %q", kind)
		}
	}
	if played >= 16 && unused*10 > launches {
		t.Errorf("%d of %d nodes never ran a pod", unused, launches)
	}
	for _, reason := range []string{"empty", "drifted", "underutilized", "expired"} {
		if played >= 16 && removals[reason] < 5 {
			t.Errorf("the days hold only %d removals as %s, too few to show anything", removals[reason], reason)
		}
	}
}

func TestADayRepeats(t *testing.T) {
	play := func() string {
		d := newDay(t, 1)
		for range 50 {
			d.wait(10 * time.Second)
			d.disturb()
		}
		return strings.Join(append(d.lines, d.state()...), "\n")
	}
	if diff := gocmp.Diff(play(), play()); diff != "" {
		t.Error(diff)
	}
}

func TestAFailureAtAnyWriteOfARollLosesNothing(t *testing.T) {
	for _, crash := range []bool{false, true} {
		for write := 1; ; write++ {
			w := newWorld(t)
			w.playAll(`pool default {spec: {disruption: {budgets: [{nodes: "2"}]}}, metadata: {annotations: {joiner.dev/disruptions-per-hour: "20"}}}`,
				"workload web {maxUnavailable: 1}", `workload solo {minAvailable: 1, annotations: {sandbox.joiner.dev/start-seconds: "20"}}`,
				"node a default c.4 web web web solo", "node b default c.4 web web web web", "wait 30s", "drift image *")
			w.failIn, w.crash = write, crash
			w.wait(15 * time.Minute)
			if got := w.measures(); got["drifted"]+got["tainted"]+got["retiring"]+got["pending"]+got["detached"]+got["outages"] > 0 || got["cost"] > 0.321 {
				t.Errorf("after a failure of write %d (crash: %v) the roll went:\n%s", write, crash, strings.Join(append(w.lines, w.state()...), "\n"))
			}
			if w.failIn > 0 {
				if write < 20 {
					t.Fatalf("the roll made only %d writes", write-1)
				}
				break
			}
		}
	}
}

func TestDriftOfAThousandNodesWidensUntilEachBudgetIsFull(t *testing.T) {
	w := newWorld(t)
	w.Settings.RolloutWindow = 0
	budgets := map[string]int{"large": 140, "medium": 50, "small": 10}
	if testing.Short() {
		budgets = map[string]int{"large": 14, "medium": 5, "small": 1}
	}
	for _, name := range slices.Sorted(maps.Keys(budgets)) {
		w.playAll(fmt.Sprintf(`pool %s {spec: {disruption: {consolidateAfter: Never, budgets: [{nodes: "%d"}]}}}`, name, budgets[name]),
			fmt.Sprintf("workload %s {milliCPU: 12000, nodeSelector: {karpenter.sh/nodepool: %[1]s}}", name))
		for i := range 5 * budgets[name] {
			w.playAll(fmt.Sprintf("node %s%d %[1]s c.16 %[1]s", name, i))
		}
	}
	nodes := len(w.nodes)
	w.playAll("drift image *", "wait 3s")
	// A few steps may lie between the end of one node and the start of the next.
	short := map[string]int{}
	for second := 0; count(w.nodes, drifted) > 0; second++ {
		if second > 240 {
			t.Fatalf("%d nodes are still drifted after ten waves' time", count(w.nodes, drifted))
		}
		w.wait(time.Second)
		for pool, budget := range budgets {
			leaving := count(w.nodes, func(n *node) bool { return poolOf(n) == pool && tainted(n) && !n.ended })
			waiting := count(w.nodes, func(n *node) bool { return poolOf(n) == pool && !tainted(n) && drifted(n) })
			short[pool] = (short[pool] + 1) * number(leaving < budget && waiting > 0 && waiting+leaving <= 3*budget)
			if leaving > budget || short[pool] > 3 {
				t.Fatalf("after %d s pool %s has %d nodes leaving and %d waiting, with a budget of %d", second, pool, leaving, waiting, budget)
			}
		}
	}
	if w.totals.Evictions != nodes || w.totals.Launches != nodes {
		t.Errorf("the roll of %d nodes took %d evictions and %d launches, want one of each for each", nodes, w.totals.Evictions, w.totals.Launches)
	}
}
