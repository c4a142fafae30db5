package virtual

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/disruption"
	"joiner.dev/joiner/internal/engine/model"
)

// The checker holds every write to the promises below. It judges by the cluster's true state and its own arithmetic,
// and calls nothing of the engine's.
type invariant string

const (
	keepsBudgets      invariant = "a voluntary removal keeps to its pool's budgets"
	keepsHourlyLimit  invariant = "a voluntary removal keeps to its pool's hourly limit"
	keepsPDBs         invariant = "no pod ends against its PodDisruptionBudget before a deadline"
	keepsDoNotDisrupt invariant = "do-not-disrupt holds until a deadline"
	keepsLimits       invariant = "no launch takes a pool past its limits"
	replacesFirst     invariant = "a node is tainted, and its replacements have joined, before it is removed"
	leavesRoom        invariant = "the pods of a node that is removed fit elsewhere"
	drainsFirst       invariant = "no instance is terminated under a running pod"
	keepsServing      invariant = "no voluntary move ends the last ready pod of a workload that can surge"
	leavesNoOrphan    invariant = "at rest, no pod is left out of its ReplicaSet"
	buysForPods       invariant = "no node is bought that nothing uses"
	keepsUsersCosts   invariant = "a pod whose template has a deletion cost keeps it"
	givesCauses       invariant = "a removal has the cause that its metric counts, and its move the saving that was measured"
	comesToRest       invariant = "a cluster comes to rest once load and faults stop"
	runsEveryPod      invariant = "at rest, every pod that can run does"
	leavesNoTaint     invariant = "at rest, no node is left tainted"
)

const annotationHourlyLimit = "joiner.dev/disruptions-per-hour"

type checker struct {
	// onViolation fails the test, unless it has planted a bug.
	onViolation func(broken invariant, detail string)

	// removals are the voluntary ones.
	removals     []removal
	taintedAt    map[string]time.Time
	replacements map[string][]string
	// forced are the nodes whose pods get no time, and leaving those that the present step means to remove.
	forced, leaving sets.Set[string]
	// chosen are the nodes of removals.
	chosen sets.Set[string]
	// evicting is set once the present step has evicted a pod, which its other decisions cannot have seen.
	evicting bool
	// largest is the most CPUs that each claim may get.
	largest map[string]int64
	// boughtFor is the last claim that was made for each pod.
	boughtFor map[podOnNode]string
	// unused counts the launched nodes that went as empty and had never run a pod. The scheduler may find a pod another
	// place while its node boots, so only their share says something.
	unused int
	// successors counts the pods that were detached, and undone has the moves that ended because a successor came back.
	successors int
	undone     []disruption.Move
	// disturbedAt is when the load last changed, or a fault struck.
	disturbedAt time.Time
}

type podOnNode struct {
	pod  *pod
	node *node
}

type removal struct {
	node, pool, reason string
	at                 time.Time
}

func newChecker(t *testing.T) checker {
	return checker{
		onViolation: func(broken invariant, detail string) { t.Fatalf("broken: %s: %s", broken, detail) },
		taintedAt:   map[string]time.Time{}, replacements: map[string][]string{}, forced: sets.New[string](), chosen: sets.New[string](),
		boughtFor: map[podOnNode]string{}, largest: map[string]int64{},
	}
}

func (w *world) violate(broken invariant, format string, args ...any) {
	w.logf("BROKEN")
	w.onViolation(broken, fmt.Sprintf(format, args...)+"\n"+strings.Join(slices.Concat(w.lines[max(0, len(w.lines)-60):], w.state()), "\n"))
}

func (w *world) disturbed() { w.disturbedAt = w.now }

func (w *world) disturbedSince(at time.Time) bool { return w.disturbedAt.After(at) }

// noteStep takes in a step's tasks, which may run in any order.
func (w *world) noteStep(result engine.Result) {
	w.leaving, w.evicting = sets.New[string](), false
	for _, task := range result.Tasks {
		for _, next := range task.Actions {
			if deletion, deletes := next.(action.DeleteClaims); deletes {
				for _, claim := range deletion.Claims {
					w.leaving.Insert(claim.Name)
					if cause := deletion.Causes[claim.Name]; cause.Message == "" || cause.Code != causeByReason[deletion.Reason] {
						w.violate(givesCauses, "%s is deleted as %q with the cause %+v", w.alias(claim.Name), deletion.Reason, cause)
					}
				}
			}
		}
	}
	if result.Disruption == nil {
		return
	}
	for _, move := range result.Disruption.Abandoned {
		if slices.ContainsFunc(move.Remove, w.hasReturnedSuccessor) {
			w.undone = append(w.undone, move)
		}
	}
	for _, move := range result.Disruption.Finished {
		saving := move.Summary.Saving
		if whole := len(move.Summary.Removed) == len(move.Remove); whole && move.Cause.Consolidates() && saving.Realized != nil &&
			(math.Abs(*saving.Realized-move.Result.Saving) > 1e-6 || !slices.Equal(move.Summary.Unplanned, move.Result.ExtraNodes)) {
			w.violate(givesCauses, "the move to %s saved %v, and its summary says %v", &move, move.Result.Saving, *saving.Realized)
		}
	}
}

// hasReturnedSuccessor reports whether the node runs a pod that tolerates its taint, and was made after that was set.
func (w *world) hasReturnedSuccessor(name string) bool {
	n := w.node(name)
	return n != nil && slices.ContainsFunc(n.pods, func(p *pod) bool {
		return w.apps[appOf(p)].Tolerant && p.CreationTimestamp.After(w.taintedAt[name])
	})
}

var causeByReason = map[string]model.CauseCode{
	"": "NodeDeleted", "empty": "Empty", "underutilized": "Underutilized", "drifted": "Drifted", "expired": "Expired", "unhealthy": "Unhealthy",
	"nodepool_deleted": "PoolRemoved", "drain_timeout": "DrainTimeout", "scaled_down": "ScaledDown", "abandoned": "MoveAbandoned",
	"launch_failed": "LaunchFailed", "launch_timeout": "LaunchFailed", "registration_timeout": "RegistrationFailed", "failed_launch": "NodeFailed",
	"spot_interrupted": "SpotInterrupted", "instance_status": "StatusCheckFailed", "system_status": "StatusCheckFailed", "event_status": "ScheduledMaintenance",
}

// check comes just before a write.
func (w *world) check(task action.Task, write action.Action) {
	switch a := write.(type) {
	case action.MarkDisrupted:
		name := a.Nodes[0].Name
		w.taintedAt[name], w.replacements[name] = w.now, nil
		if launch, launches := task.Actions[len(task.Actions)-1].(action.CreateClaims); launches {
			for _, created := range launch.Claims {
				w.replacements[name] = append(w.replacements[name], created.Claim.Name)
			}
		}
	case action.CreateClaims:
		w.checkDemand(a.Claims[0])
		w.checkLimits(a.Claims[0])
	case action.DeleteClaims:
		if n := w.node(a.Claims[0].Name); n != nil {
			w.checkDeletion(n, a.Reason)
		}
	case action.SetDeletionCosts:
		for _, edit := range a.Pods {
			if p := w.pods[edit.Pod.UID]; p != nil && p.group.home == nil && w.apps[appOf(p)].Annotations[corev1.PodDeletionCost] != "" {
				w.violate(keepsUsersCosts, "a pod of %s is given the cost %d", appOf(p), edit.Cost)
			}
		}
	case action.DetachPod:
		w.successors++
	case action.SetDeadline:
		// Repair hurries the drain of a dead node that was deleted already.
		if n := w.node(a.Claim.Name); n.unreachable || n.object != nil && len(n.object.Status.Conditions) > 1 {
			w.forced.Insert(a.Claim.Name)
		}
	case action.EvictPods:
		if p := w.pods[slices.Concat(a.Evict, a.Delete)[0].UID]; p != nil && p.DeletionTimestamp == nil {
			w.checkEviction(p, len(a.Delete) > 0)
			w.evicting = true
		}
	case action.Terminate:
		n := w.node(a.Node.Name)
		for _, p := range n.pods {
			// Every pod gets a second, however late it is deleted.
			if !n.unreachable && !w.apps[appOf(p)].Tolerant && (p.DeletionTimestamp == nil || p.DeletionTimestamp.Sub(w.now) > 0 && !w.pastDeadline(n, 0)) {
				w.violate(drainsFirst, "%s still runs on %s", appOf(p), w.alias(n.claim.Name))
			}
		}
	}
}

// checkDemand holds a launch to its pods: each must need a place, and have no other node on its way.
func (w *world) checkDemand(created action.NewClaim) {
	if len(created.Plan.Pods) == 0 && !created.Plan.Pool.IsStatic() {
		w.violate(buysForPods, "a node is launched for no pod, with the requests %v", created.Plan.Requests)
	}
	served := 0
	for _, planned := range created.Plan.Pods {
		p := w.pods[planned.UID]
		if p == nil {
			continue // It is a buffer's, or has just been evicted.
		}
		if p.node != nil && !tainted(p.node) && !deleted(p.node) && !w.leaving.Has(p.node.claim.Name) && !w.lagging {
			w.violate(buysForPods, "a node is launched for %s on %s, which stays", appOf(p), w.alias(p.node.claim.Name))
		}
		served += number(w.awaitsNode(p))
		w.boughtFor[podOnNode{p, p.node}] = created.Claim.Name
	}
	if served > 0 && served == len(created.Plan.Pods) {
		w.violate(buysForPods, "a second node is launched for pods whose first is booting")
	}
}

// awaitsNode reports whether a node is booting that was bought for the pod where it now is, with no disturbance since.
func (w *world) awaitsNode(p *pod) bool {
	n := w.node(w.boughtFor[podOnNode{p, p.node}])
	return n != nil && n.object == nil && !deleted(n) && !w.leaving.Has(n.claim.Name) && !w.disturbedSince(n.claim.CreationTimestamp.Time)
}

func (w *world) checkLimits(created action.NewClaim) {
	pool := w.pools[created.Claim.Labels[v1.LabelNodePool]]
	for _, option := range created.Plan.Options {
		w.largest[created.Claim.Name] = max(w.largest[created.Claim.Name], option.InstanceType.Capacity.Cpu().Value())
	}
	used := map[corev1.ResourceName]int64{corev1.ResourceCPU: w.largest[created.Claim.Name], v1.ResourceNodes: 1}
	for _, n := range w.nodes {
		// Only a static pool's limit counts the nodes that are on their way out.
		if poolOf(n) == pool.Name && (pool.IsStatic() || !deleted(n) && !tainted(n) && !w.leaving.Has(n.claim.Name)) {
			used[corev1.ResourceCPU] += cmp.Or(n.claim.Status.Capacity.Cpu().Value(), w.largest[n.claim.Name])
			used[v1.ResourceNodes]++
		}
	}
	for name, limit := range pool.Spec.Limits {
		if _, stale := w.stalePools[pool.Name]; used[name] > limit.Value() && !stale {
			w.violate(keepsLimits, "pool %s would have %d %s of %s", pool.Name, used[name], name, limit.String())
		}
	}
}

func (w *world) checkDeletion(n *node, reason string) {
	if reason == "unhealthy" || reason == "drain_timeout" || reason == "failed_launch" {
		w.forced.Insert(n.claim.Name)
	}
	counted, voluntary := map[string]v1.DisruptionReason{
		"empty": "Empty", "underutilized": "Underutilized", "drifted": "Drifted", "expired": "Drifted", "nodepool_deleted": "Drifted",
	}[reason]
	lifetime, finite := n.claim.Spec.ExpireAfter.Value()
	expired := reason == "expired" && finite && w.now.Sub(n.claim.CreationTimestamp.Time) >= lifetime
	if !voluntary || deleted(n) || expired || reason == "nodepool_deleted" && (n.object == nil || n.unreachable) {
		return
	}
	name, pool := w.alias(n.claim.Name), w.pools[poolOf(n)]
	w.chosen.Insert(n.claim.Name)
	w.removals = append(w.removals, removal{name, pool.Name, reason, w.now})
	if !tainted(n) || w.now.Sub(w.taintedAt[n.claim.Name]) < 5*time.Second {
		w.violate(replacesFirst, "%s has not been tainted for 5 s", name)
	}
	for _, replacement := range w.replacements[n.claim.Name] {
		if r := w.node(replacement); r == nil || r.object == nil || r.unreachable {
			w.violate(replacesFirst, "%s goes while %s is not Ready", name, w.alias(replacement))
		}
	}
	w.checkBudgets(n, pool, counted)
	if pool.DeletionTimestamp != nil {
		return // Its pods may have nowhere to go, and their protections hold the drain instead.
	}
	w.checkProtections(n, reason)
	if !pool.IsStatic() && reason != "empty" {
		w.checkRoom(n)
	}
	w.unused += number(reason == "empty" && name != n.claim.Name && n.claim.Status.LastPodEventTime.IsZero())
}

// checkBudgets understands schedules of the form "MINUTE * * * *", and leaves others to the stories.
func (w *world) checkBudgets(going *node, pool *v1.NodePool, reason v1.DisruptionReason) {
	total, unavailable := 0, 0
	for _, n := range w.nodes {
		if poolOf(n) == pool.Name && n.object != nil && !slices.ContainsFunc(n.claim.Status.Conditions, isTerminating) {
			total++
			unavailable += number(n == going || deleted(n) || n.unreachable)
		}
	}
	budgets := pool.Spec.Disruption.Budgets
	if budgets == nil {
		budgets = []v1.Budget{{Nodes: "10%"}}
	}
	for _, budget := range budgets {
		if budget.Schedule != "" {
			minute, err := strconv.Atoi(strings.TrimSuffix(budget.Schedule, " * * * *"))
			length, _ := budget.Duration.Value()
			if err != nil || (w.now.Minute()+60-minute)%60 >= int(length.Minutes()) {
				continue
			}
		}
		amount, percent := strings.CutSuffix(budget.Nodes, "%")
		limit, _ := strconv.Atoi(amount)
		exceeded := unavailable > limit
		if percent {
			exceeded = (unavailable-1)*100 >= limit*total
		}
		if exceeded && (len(budget.Reasons) == 0 || slices.Contains(budget.Reasons, reason)) {
			w.violate(keepsBudgets, "%d of pool %s's %d nodes are unavailable after a removal as %s, against %+v", unavailable, pool.Name, total, reason, budget)
		}
	}
	if limit, err := strconv.Atoi(pool.Annotations[annotationHourlyLimit]); err == nil {
		if recent := count(w.removals, func(r removal) bool { return r.pool == pool.Name && w.now.Sub(r.at) < time.Hour }); recent > limit {
			w.violate(keepsHourlyLimit, "pool %s lost %d nodes in an hour, against %d", pool.Name, recent, limit)
		}
	}
}

func isTerminating(c metav1.Condition) bool {
	return c.Type == v1.ConditionInstanceTerminating && c.Status == metav1.ConditionTrue
}

func (w *world) checkProtections(n *node, reason string) {
	name := w.alias(n.claim.Name)
	if n.object.Annotations[v1.AnnotationDoNotDisrupt] == "true" {
		w.violate(keepsDoNotDisrupt, "node %s is annotated", name)
	}
	if reason == "drifted" && n.claim.Spec.TerminationGracePeriod != "" {
		return
	}
	for _, p := range n.pods {
		if p.DeletionTimestamp != nil {
			continue
		}
		if w.protected(p) {
			w.violate(keepsDoNotDisrupt, "%s is removed with %s on it", name, appOf(p))
		}
		// Tolerant pods are never evicted, so nothing but the order of the nodes keeps their budget.
		ending := 1
		if w.apps[appOf(p)].Tolerant {
			ending = count(p.group.owner.base().pods(), func(other *pod) bool { return other.ready && (other.node == n || deleted(other.node)) })
		}
		if p.ready && (!w.canSurge(p) || w.apps[appOf(p)].Tolerant && !model.Detached(&p.Pod)) && ending > w.spare(p) && (w.apps[appOf(p)].Tolerant || !w.evicting) {
			w.violate(keepsPDBs, "%s is removed, and %d of %s would end where %d may", name, ending, appOf(p), w.spare(p))
		}
		if limit := w.apps[appOf(p)].MaxUnavailable; reason == "underutilized" && limit != nil && *limit == 0 && p.ready {
			w.violate(keepsPDBs, "%s is consolidated with %s on it, which may not move", name, appOf(p))
		}
		if reason == "empty" && !p.group.isDaemon() && p.group.home == nil && !strings.HasPrefix(p.group.prototype.Annotations[corev1.PodDeletionCost], "-") {
			w.violate(leavesRoom, "%s is removed as empty with %s on it", name, appOf(p))
		}
	}
}

func (w *world) protected(p *pod) bool {
	value := p.Annotations[v1.AnnotationDoNotDisrupt]
	period, _ := time.ParseDuration(value)
	return value == "true" || w.now.Sub(p.Status.StartTime.Time) < period
}

// spare is how many more of the app's ready pods may end.
func (w *world) spare(p *pod) int {
	a := w.apps[appOf(p)]
	if a.MaxUnavailable == nil {
		return len(w.pods)
	}
	return count(p.group.owner.base().pods(), func(other *pod) bool { return other.ready }) - max(0, int(a.Replicas)-*a.MaxUnavailable)
}

func (w *world) canSurge(p *pod) bool {
	a := w.apps[appOf(p)]
	return !a.Job && !a.Stateful && !a.Daemon && !a.Recreate && !a.Exclusive && a.Annotations["joiner.dev/successor-first"] != "false"
}

func (w *world) pastDeadline(n *node, lead time.Duration) bool {
	period, finite := n.claim.Spec.TerminationGracePeriod.Value()
	return w.forced.Has(n.claim.Name) || finite && deleted(n) && w.now.Sub(n.claim.DeletionTimestamp.Time) >= period-lead
}

func (w *world) checkEviction(p *pod, outright bool) {
	name := w.alias(p.node.claim.Name)
	switch {
	case !deleted(p.node):
		w.violate(replacesFirst, "%s is evicted from %s, which stays", appOf(p), name)
	case w.pastDeadline(p.node, p.group.grace), p.node.ended:
	case w.protected(p):
		w.violate(keepsDoNotDisrupt, "%s is evicted from %s", appOf(p), name)
	case outright:
		w.violate(keepsPDBs, "%s is deleted from %s past the Eviction API", appOf(p), name)
	}
}

// checkServing comes just after a write that may have ended a pod that was ready.
func (w *world) checkServing(p *pod) {
	n, owner := p.node, p.group.owner.base()
	pool := w.pools[poolOf(n)]
	goesAnyway := w.pastDeadline(n, p.group.grace) || n.claim.Annotations[model.AnnotationReclaimTime] != "" ||
		pool == nil || pool.DeletionTimestamp != nil || pool.Annotations["joiner.dev/terminate-first"] != ""
	if w.chosen.Has(n.claim.Name) && !goesAnyway && w.canSurge(p) && owner.replicas > 0 && owner.ready() == 0 {
		w.violate(keepsServing, "%s has no ready pod after one was evicted from %s", appOf(p), w.alias(n.claim.Name))
	}
}

// checkRoom searches for a place for each of the node's pods. It is skipped while the cache is behind, since only the
// nodes that go are reread.
func (w *world) checkRoom(going *node) {
	if w.lagging || w.evicting || len(w.nodes) > 100 {
		return
	}
	var needs, free [][2]int64
	for _, n := range w.nodes {
		left := [2]int64{n.allocatable.milliCPU, n.allocatable.memory}
		for _, p := range n.pods {
			if need := [2]int64{p.group.requests.milliCPU, p.group.requests.memory}; p.DeletionTimestamp == nil {
				if left = [2]int64{left[0] - need[0], left[1] - need[1]}; n == going && !p.group.isDaemon() && p.group.home == nil {
					needs = append(needs, need)
				}
			}
		}
		if n.object != nil && !n.unreachable && n != going && !deleted(n) {
			free = append(free, left)
		}
	}
	slices.SortFunc(needs, func(a, b [2]int64) int { return slices.Compare(b[:], a[:]) })
	tries := 100_000
	var place func(i int) bool
	place = func(i int) bool {
		if tries--; i == len(needs) || tries < 0 {
			return true
		}
		for j, left := range free {
			if after := [2]int64{left[0] - needs[i][0], left[1] - needs[i][1]}; min(after[0], after[1]) >= 0 && !slices.Contains(free[:j], left) {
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
		w.violate(leavesRoom, "the pods of %s fit on no other nodes", w.alias(going.claim.Name))
	}
}

// checkRest is for a cluster whose load and faults have long stopped. It watches it for an hour more.
func (w *world) checkRest() {
	// Moves that the scheduler undoes are tried again, ever more rarely.
	allowed := 0
	for _, a := range w.apps {
		allowed = max(allowed, 4*number(a.Stubborn))
	}
	launches, removals, successors := w.totals.Launches, len(w.removals), w.successors
	w.undone = nil
	w.wait(time.Hour)
	launches, removals, successors = w.totals.Launches-launches, len(w.removals)-removals, w.successors-successors
	// So is a move whose successor tolerates the taint and lands on the same node: by now, once an hour at most.
	tried, boughtInVain := sets.New[string](), 0
	for _, move := range w.undone {
		if tried.HasAny(move.Remove...) {
			w.violate(comesToRest, "an hour of constant load had two attempts to remove %s", w.names(move.Remove))
		}
		tried.Insert(move.Remove...)
		boughtInVain += len(move.Replacements)
	}
	if max(launches, removals) > allowed+boughtInVain || successors > 0 && allowed+len(w.undone) == 0 {
		w.violate(comesToRest, "an hour of constant load had %d launches, %d removals and %d successors", launches, removals, successors)
	}
	if len(w.scheduler.queue) > 0 && allowed == 0 {
		w.violate(runsEveryPod, "pods are pending")
	}
	for _, p := range w.snapshot().Detached {
		if w.now.Sub(model.DetachedAt(p)) > 15*time.Minute && w.chosen.Has(p.Spec.NodeName) == deleted(w.node(p.Spec.NodeName)) {
			w.violate(leavesNoOrphan, "a pod of %s is detached", p.Labels["app"])
		}
	}
	for _, n := range w.nodes {
		if tainted(n) && !deleted(n) && w.now.Sub(w.taintedAt[n.claim.Name]) > 15*time.Minute {
			w.violate(leavesNoTaint, "%s is tainted", w.alias(n.claim.Name))
		}
		if model.HasTaint(n.object, v1.UnregisteredTaint()) && w.now.Sub(n.object.CreationTimestamp.Time) > time.Minute {
			w.violate(leavesNoTaint, "%s is not registered", w.alias(n.claim.Name))
		}
		if w.mayGoAsEmpty(n) && allowed == 0 {
			w.violate(buysForPods, "%s is left empty", w.alias(n.claim.Name))
		}
	}
}

// mayGoAsEmpty errs towards no: any unavailable node may have used up the pool's budget.
func (w *world) mayGoAsEmpty(n *node) bool {
	pool := w.pools[poolOf(n)]
	return n.object != nil && n.object.Annotations[v1.AnnotationDoNotDisrupt] == "" && pool.Annotations[v1.AnnotationPaused] == "" &&
		pool.Spec.Disruption.ConsolidateAfter != v1.Never &&
		count(n.pods, func(p *pod) bool { return !p.group.isDaemon() }) == 0 &&
		count(w.nodes, func(other *node) bool { return poolOf(other) == pool.Name && (other.unreachable || deleted(other)) }) == 0 &&
		count(pool.Spec.Disruption.Budgets, func(b v1.Budget) bool {
			return b.Nodes == "0" && b.Schedule == "" && (b.Reasons == nil || slices.Contains(b.Reasons, v1.DisruptionReasonEmpty))
		}) == 0
}
