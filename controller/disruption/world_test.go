package disruption

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/settings"
)

var errInjected = errors.New("the API server did not answer")

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// fakeWorld runs a driver against a fakeCluster, and holds every deletion to the promises that the
// package makes. It judges by the cluster's true state and by its own arithmetic.
type fakeWorld struct {
	*fakeCluster
	t        failer
	settings *settings.Settings
	driver   *driver
	shifted  []string

	// failAt is the number of writes after which one fails, or with crash all do until a restart.
	failAt  int
	crash   bool
	crashed bool
	// undeletable names a claim whose deletion is always refused.
	undeletable string

	taintedAt    map[string]time.Time
	replacements map[string][]string
	removals     []removal
	events       []string
	rounds       int
	wake         time.Time
	revision     uint64
}

type removal struct {
	node, pool, reason string
	at                 time.Time
}

func newFakeWorld(t failer) *fakeWorld {
	w := &fakeWorld{fakeCluster: newFakeCluster(), t: t, settings: settings.Default(), taintedAt: map[string]time.Time{}, replacements: map[string][]string{}}
	w.restart()
	return w
}

func (w *fakeWorld) restart() {
	w.loadCache()
	w.crashed, w.wake = false, time.Time{}
	w.driver = &driver{world: w, memory: newMemory(w.now()), report: reporter{events: events.NewRecorder(w, w.clock)}}
}

func (w *fakeWorld) Event(object runtime.Object, _, reason, message string) {
	w.events = append(w.events, object.(client.Object).GetName()+" "+reason+" "+message)
}

// run lets time pass. The driver gets a round only when the real loop would give it one.
func (w *fakeWorld) run(span time.Duration) {
	for end := w.now().Add(span); w.now().Before(end); {
		before := w.state.Revision()
		w.step()
		w.round()
		stride := time.Second
		if before == w.state.Revision() && w.quiet() {
			stride = max(stride, min(w.wake.Sub(w.now()), end.Sub(w.now()), 30*time.Second))
		}
		w.clock.Step(stride)
	}
}

func (w *fakeWorld) quiet() bool {
	return len(w.claims) == len(w.nodes) && !slices.ContainsFunc(inOrder(w.claims), func(claim *v1.NodeClaim) bool { return claim.DeletionTimestamp != nil })
}

func (w *fakeWorld) round() {
	if w.revision == w.state.Revision() && w.now().Before(w.wake) {
		return
	}
	w.revision = w.state.Revision()
	w.rounds++
	var err error
	if w.wake, err = w.driver.round(log.IntoContext(context.Background(), logr.Discard())); err != nil && !errors.Is(err, errInjected) {
		w.t.Fatalf("round failed: %v", err)
	}
	if w.crashed {
		w.restart()
	}
}

// write applies change to each node, as separate calls that may fail.
func (w *fakeWorld) write(nodes []*model.Node, change func(name string)) error {
	for _, node := range nodes {
		if err := w.call(); err != nil {
			return err
		}
		change(node.Name)
	}
	return nil
}

func (w *fakeWorld) call() error {
	if w.failAt--; w.failAt == 0 || w.crashed {
		w.crashed = w.crashed || w.crash
		return errInjected
	}
	return nil
}

func (w *fakeWorld) look() *view {
	return &view{snapshot: w.state.Snapshot(), pdbs: w.state.Budgets(), now: w.now(), settings: w.settings, nominatedUntil: w.state.NominatedUntil, shiftedZones: w.shifted}
}

func (w *fakeWorld) lookLive(_ context.Context, names []string) (*view, error) {
	v := w.look()
	v.pdbs = inOrder(w.pdbs)
	for i, pool := range v.snapshot.Pools {
		v.snapshot.Pools[i].NodePool = w.pools[pool.NodePool.Name]
	}
	for i := range v.snapshot.Nodes {
		node := &v.snapshot.Nodes[i]
		claim := w.claims[node.Name]
		if claim != nil && claim.DeletionTimestamp != nil && !deleted(node) {
			node.Claim, node.Removing = claim, true
		}
		if slices.Contains(names, node.Name) && !deleted(node) {
			if claim == nil {
				return nil, errInjected
			}
			node.Claim, node.Node, node.Pods = claim, w.nodes[node.Name], w.podsOn(node.Name)
		}
	}
	return v, w.call()
}

func (w *fakeWorld) taint(name string, taint corev1.Taint, present bool) {
	update(w.fakeCluster, w.nodes, name, func(node *corev1.Node) { machine.SetTaint(node, taint, present) })
}

func (w *fakeWorld) cordon(_ context.Context, nodes []*model.Node, method eligibility.Method) error {
	err := w.write(nodes, func(name string) {
		w.taint(name, v1.DisruptedTaint(), true)
		w.taintedAt[name] = w.now()
	})
	return errors.Join(err, w.write(nodes, func(name string) {
		update(w.fakeCluster, w.claims, name, func(claim *v1.NodeClaim) {
			condition.Set(claim, v1.ConditionDisruptionReason, metav1.ConditionTrue, string(method.Reason()), "", w.now())
		})
	}))
}

func (w *fakeWorld) release(_ context.Context, nodes []*model.Node) error {
	return w.write(nodes, func(name string) {
		if claim := w.claims[name]; claim != nil && claim.DeletionTimestamp == nil {
			w.taint(name, v1.DisruptedTaint(), false)
			update(w.fakeCluster, w.claims, name, func(claim *v1.NodeClaim) { condition.Remove(claim, v1.ConditionDisruptionReason) })
		}
	})
}

func (w *fakeWorld) begin(_ context.Context, m *move) ([]string, error) {
	w.state.MarkRemoving(m.Remove...)
	if err := w.call(); err != nil {
		return nil, err
	}
	launched := w.carryOut(m.Plan)
	for _, name := range m.Remove {
		w.replacements[name] = launched
	}
	return launched, w.call()
}

func (w *fakeWorld) end(m *move) {
	w.state.UnmarkRemoving(m.Remove...)
	if len(w.podsOn("")) == 0 {
		w.state.Nominate(0, m.destinations()...)
	}
}

func (w *fakeWorld) retire(_ context.Context, nodes []*model.Node, retiring bool) error {
	return w.write(nodes, func(name string) { w.taint(name, retiringTaint, retiring) })
}

func (w *fakeWorld) record(_ context.Context, pool *v1.NodePool, recent string) error {
	if err := w.call(); err != nil {
		return err
	}
	update(w.fakeCluster, w.pools, pool.Name, func(pool *v1.NodePool) {
		metav1.SetMetaDataAnnotation(&pool.ObjectMeta, eligibility.AnnotationRecent, recent)
	})
	return nil
}

func (w *fakeWorld) remove(_ context.Context, nodes []*model.Node, reason string) error {
	if slices.ContainsFunc(nodes, func(node *model.Node) bool { return node.Name == w.undeletable }) {
		return errInjected
	}
	return w.write(nodes, func(name string) {
		claim := w.claims[name]
		if claim == nil || claim.DeletionTimestamp != nil {
			return
		}
		w.deleteClaim(name)
		if reason == "abandoned" {
			return
		}
		w.removals = append(w.removals, removal{name, claim.Labels[v1.LabelNodePool], reason, w.now()})
		w.checkOrder(name)
		w.checkProtections(claim, reason)
		w.checkBudgets(w.pools[claim.Labels[v1.LabelNodePool]], reason)
		if !w.pools[claim.Labels[v1.LabelNodePool]].IsStatic() && reason != "empty" {
			w.checkRoom(name)
		}
	})
}

func (w *fakeWorld) checkOrder(name string) {
	if !machine.HasTaint(w.nodes[name], v1.DisruptedTaint()) || w.now().Sub(w.taintedAt[name]) < 5*time.Second {
		w.t.Fatalf("%s was deleted without having been tainted for 5 s", name)
	}
	for _, replacement := range w.replacements[name] {
		if w.nodes[replacement] == nil {
			w.t.Fatalf("%s was deleted before its replacement %s had joined", name, replacement)
		}
	}
}

func (w *fakeWorld) checkProtections(claim *v1.NodeClaim, reason string) {
	if w.nodes[claim.Name].Annotations[v1.AnnotationDoNotDisrupt] == "true" {
		w.t.Fatalf("%s was deleted although it is protected", claim.Name)
	}
	if reason == "drifted" && claim.Spec.TerminationGracePeriod != "" {
		return
	}
	for _, pod := range w.podsOn(claim.Name) {
		value := pod.Annotations[v1.AnnotationDoNotDisrupt]
		period, _ := time.ParseDuration(value)
		if value == "true" || w.now().Sub(pod.Status.StartTime.Time) < period {
			w.t.Fatalf("%s was deleted with protected pod %s on it", claim.Name, pod.Name)
		}
		if pdb := w.pdbs[pod.Labels["app"]]; pdb != nil && pdb.Status.DisruptionsAllowed == 0 {
			w.t.Fatalf("%s was deleted although the PDB of %s allows no eviction", claim.Name, pod.Name)
		}
		if pdb := w.pdbs[pod.Labels["app"]]; pdb != nil && w.workloads[pdb.Name].Tolerant {
			doomed := slices.DeleteFunc(w.podsOf(pdb.Name), func(other *corev1.Pod) bool {
				return other.Spec.NodeName == "" || w.claims[other.Spec.NodeName].DeletionTimestamp == nil
			})
			if len(doomed) > int(pdb.Status.DisruptionsAllowed) {
				w.t.Fatalf("with %s, %d pods of %s end unevicted, against their PDB", claim.Name, len(doomed), pdb.Name)
			}
		}
		if reason == "empty" && model.EvictionCost(pod) > 0 {
			w.t.Fatalf("%s was deleted as empty with %s on it", claim.Name, pod.Name)
		}
	}
}

// checkBudgets understands schedules of the form "MINUTE * * * *", and leaves others to the stories.
func (w *fakeWorld) checkBudgets(pool *v1.NodePool, reason string) {
	total, gone := 0, 0
	for name, claim := range w.claims {
		if claim.Labels[v1.LabelNodePool] == pool.Name && w.nodes[name] != nil && !condition.IsTrue(claim, v1.ConditionInstanceTerminating) {
			if total++; claim.DeletionTimestamp != nil || !eligibility.Ready(w.state.Node(name)) {
				gone++
			}
		}
	}
	budgets := pool.Spec.Disruption.Budgets
	if budgets == nil {
		budgets = []v1.Budget{{Nodes: "10%"}}
	}
	counted := map[string]v1.DisruptionReason{"empty": "Empty", "underutilized": "Underutilized", "drifted": "Drifted", "expired": "Drifted"}[reason]
	for _, budget := range budgets {
		if budget.Schedule != "" {
			minute, err := strconv.Atoi(strings.TrimSuffix(budget.Schedule, " * * * *"))
			length, _ := budget.Duration.Value()
			if err != nil || (w.now().Minute()+60-minute)%60 >= int(length.Minutes()) {
				continue
			}
		}
		number, percent := strings.CutSuffix(budget.Nodes, "%")
		limit, _ := strconv.Atoi(number)
		exceeded := gone > limit
		if percent {
			exceeded = (gone-1)*100 >= limit*total
		}
		if exceeded && (len(budget.Reasons) == 0 || slices.Contains(budget.Reasons, counted)) {
			w.t.Fatalf("%d of pool %s's %d nodes are unavailable after a removal as %s, against budget %+v", gone, pool.Name, total, counted, budget)
		}
	}
	if limit, err := strconv.Atoi(pool.Annotations[eligibility.AnnotationHourlyLimit]); err == nil {
		recent := slices.DeleteFunc(slices.Clone(w.removals), func(r removal) bool { return r.pool != pool.Name || w.now().Sub(r.at) >= time.Hour })
		if len(recent) > limit {
			w.t.Fatalf("pool %s lost %d nodes in an hour, against a limit of %d", pool.Name, len(recent), limit)
		}
	}
}

// checkRoom searches for a place for each of the node's pods. It is skipped while the cache is behind,
// since only the nodes that go are read live.
func (w *fakeWorld) checkRoom(name string) {
	if w.hidden || len(w.nodes) > 100 {
		return
	}
	pods, free := largestFirst(w.podsOn(name)), inOrder(w.room())
	budget := 100_000
	var place func(i int) bool
	place = func(i int) bool {
		if budget--; i == len(pods) || budget < 0 {
			return true
		}
		for j, left := range free {
			if after := minus(left, needs(pods[i])); solvent(after) && !slices.Contains(free[:j], left) {
				free[j] = after
				placed := place(i + 1)
				if free[j] = left; placed {
					return true
				}
			}
		}
		return false
	}
	if !place(0) {
		w.t.Fatalf("%s was deleted although its %d pods fit on no other nodes", name, len(pods))
	}
}

func (w *fakeWorld) setDrifted(name string, reason string) {
	update(w.fakeCluster, w.claims, name, func(claim *v1.NodeClaim) {
		if condition.Remove(claim, v1.ConditionDrifted); reason != "" {
			condition.Set(claim, v1.ConditionDrifted, metav1.ConditionTrue, reason, reason, w.now())
		}
	})
}

func (w *fakeWorld) countNodes(matches func(*v1.NodeClaim) bool) (count int) {
	for _, claim := range w.claims {
		if matches(claim) {
			count++
		}
	}
	return count
}

func (w *fakeWorld) drifted() int {
	return w.countNodes(func(claim *v1.NodeClaim) bool { return condition.IsTrue(claim, v1.ConditionDrifted) })
}

func (w *fakeWorld) tainted(taint corev1.Taint) int {
	return w.countNodes(func(claim *v1.NodeClaim) bool { return machine.HasTaint(w.nodes[claim.Name], taint) })
}
