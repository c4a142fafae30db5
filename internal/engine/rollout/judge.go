package rollout

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	// landing lets the pods evicted last be made again.
	landing = 3 * time.Second
	// drainTimeout is how long a trial waits for a drain, before it is judged by the pods that have moved.
	drainTimeout = 5 * time.Minute
	// notReadyTimeout lets a new node come back from a restart of its kubelet.
	notReadyTimeout = time.Minute
	// unhealthyAfter tells a pod that is broken from one that is starting.
	unhealthyAfter = 2 * time.Minute
	// A new node gets maxJoinTimeout to become Ready. If only its image is new it gets joinRatio times as long as the
	// slowest old one took, because pending pods may be waiting for the same image.
	minJoinTimeout = 2 * time.Minute
	maxJoinTimeout = 10 * time.Minute
	joinRatio      = 3
)

// judge looks once at the nodes and pods of a rollout that has not halted.
type judge struct {
	*cycle.Cycle
	*Rollout
	pool                  *v1.NodePool
	rules                 *eligibility.Rules
	wasUnstable, unstable map[types.UID]time.Time

	// excused are the workload revisions that fail on other nodes too.
	excused sets.Set[uint32]
	// unsettled is the creation of the oldest new node or moved pod that has yet to prove itself.
	unsettled time.Time
	// proven is set if some node of the new kind has.
	proven bool
}

func (j *judge) run() {
	j.relapse, j.awaited, j.haltsAt = "", "", time.Time{}
	if len(j.Moved) > 0 {
		j.excused = unhealthyRevisions(j.Cycle, func(node *model.Node) bool { return !isTarget(node, j.pool) })
	}
	for _, pod := range j.Unbound {
		j.judgePod(nil, pod)
	}
	joinTimeout := j.joinTimeout()
	for i := range j.Cycle.Nodes {
		node := &j.Cycle.Nodes[i]
		if node.Deleted() && node.Claim != nil || slices.Contains(j.Failed, node.Name) {
			continue
		}
		stable := isTarget(node, j.pool) && j.judgeNode(node, joinTimeout)
		j.proven = j.proven || stable && len(j.Moved) == 0
		for _, pod := range node.Pods {
			j.proven = j.judgePod(node, pod) && stable || j.proven
		}
	}
	var open []Trial
	for _, trial := range j.Trials {
		if trial = j.follow(trial); len(trial.Nodes) > 0 && !j.ends(trial) {
			open = append(open, trial)
		}
	}
	j.Trials = open
}

// isTarget reports whether the node is of the kind that the pool's pods are moving to.
func isTarget(node *model.Node, pool *v1.NodePool) bool {
	return node.Claim != nil && !node.Is(v1.ConditionDrifted) && (eligibility.PoolName(node) == pool.Name) != v1.IsRetiring(pool)
}

func (j *judge) joinTimeout() time.Duration {
	if !j.Image || !eligibility.PolicyOf(j.pool).Retry.IsZero() {
		return maxJoinTimeout
	}
	var slowest time.Duration
	for i := range j.Cycle.Nodes {
		if node := &j.Cycle.Nodes[i]; eligibility.PoolName(node) == j.pool.Name && node.Is(v1.ConditionInitialized) {
			slowest = max(slowest, condition.Get(node.Claim, v1.ConditionInitialized).LastTransitionTime.Sub(node.Claim.CreationTimestamp.Time))
		}
	}
	return min(max(joinRatio*slowest, minJoinTimeout), maxJoinTimeout)
}

// judgeNode reports whether a node of the new kind is steadily Ready.
func (j *judge) judgeNode(node *model.Node, joinTimeout time.Duration) (stable bool) {
	created := node.Claim.CreationTimestamp.Time
	since := eligibility.ReadySince(node.Node)
	switch {
	case created.Before(j.Started):
		return eligibility.Serving(node)
	case eligibility.Serving(node):
		if j.Due(since.Add(j.Settings.RolloutWindow)) {
			return true
		}
	case !node.Is(v1.ConditionLaunched) || j.Shifted(node):
		return false
	case !node.Is(v1.ConditionInitialized):
		deadline := condition.Get(node.Claim, v1.ConditionLaunched).LastTransitionTime.Add(joinTimeout)
		if j.await("new node "+node.Name, deadline); j.Due(deadline) {
			j.fail(j.Cycle, j.pool, node, fmt.Sprintf("new node %s was not Ready within %s: %s", node.Name, joinTimeout.Round(time.Second), eligibility.Awaited(node)))
		}
	case j.Due(since.Add(notReadyTimeout)):
		j.fail(j.Cycle, j.pool, node, fmt.Sprintf("new node %s joined, and has not been Ready since %s", node.Name, since.UTC().Format(time.RFC3339)))
	default:
		j.relapse = "node " + node.Name
	}
	j.unsettled = model.Earliest(j.unsettled, created)
	return false
}

// judgePod reports whether the pod is one that moved and is steadily ready. The node is nil for a pod that has none.
func (j *judge) judgePod(node *model.Node, pod *corev1.Pod) (stable bool) {
	created := pod.CreationTimestamp.Time
	if created.Before(j.Started) || pod.DeletionTimestamp != nil || model.Finished(pod) || !j.moved(pod) || j.excused.Has(revisionOf(pod)) {
		return false
	}
	onTarget := node != nil && isTarget(node, j.pool) && eligibility.Serving(node)
	ready, since := model.PodReady(pod)
	if ready && (!onTarget || j.Due(since.Add(j.Settings.RolloutWindow))) {
		return true
	}
	// The time of a pod that keeps restarting is not in its conditions.
	unstable, timeout := j.wasUnstable[pod.UID], j.rules.StartTimeout(eligibility.WorkloadOf(pod))
	if unstable.IsZero() {
		unstable = j.Now
	}
	if node != nil {
		j.unstable[pod.UID] = unstable
	}
	overdue := !ready && j.Due(since.Add(timeout)) || j.Due(unstable.Add(timeout+j.Settings.RolloutWindow))
	switch {
	case overdue && onTarget:
		j.fail(j.Cycle, j.pool, node, fmt.Sprintf("pod %s did not become and stay ready on new node %s within %s, though its workload was ready before",
			model.PodName(pod), node.Name, timeout))
	case overdue:
		return false // The new nodes are not to blame.
	case onTarget && !ready && created.Before(j.PassedAt) && since.After(j.PassedAt):
		j.relapse = "pod " + model.PodName(pod).String()
	case onTarget && !ready:
		j.await(fmt.Sprintf("pod %s on new node %s", model.PodName(pod), node.Name), model.Earliest(since, unstable.Add(j.Settings.RolloutWindow)).Add(timeout))
	}
	j.unsettled = model.Earliest(j.unsettled, created)
	return false
}

// await notes a node or pod that fails at the deadline. Only a canary's is named: its failure is sure to halt the rollout,
// and those of a wave would change the pool's status in every step.
func (j *judge) await(name string, deadline time.Time) {
	if j.Passed == 0 && (j.awaited == "" || deadline.Before(j.haltsAt)) {
		j.awaited, j.haltsAt = name, deadline.UTC()
	}
}

// follow drops the nodes of a move that was abandoned, and notes when the others have been drained.
func (j *judge) follow(trial Trial) Trial {
	trial.Nodes = slices.DeleteFunc(slices.Clone(trial.Nodes), func(name string) bool { return !j.Node(name).Deleted() && !j.Node(name).Removing })
	if trial.Drained.IsZero() && !slices.ContainsFunc(trial.Nodes, func(name string) bool {
		node := j.Node(name)
		if node == nil || node.Claim == nil {
			return false
		}
		return node.Claim.DeletionTimestamp == nil || !j.Due(node.Claim.DeletionTimestamp.Add(drainTimeout)) &&
			slices.ContainsFunc(node.Pods, func(pod *corev1.Pod) bool { return model.Movable(pod) && !eligibility.LeftByDrain(pod) })
	}) {
		trial.Drained = j.Now.UTC()
	}
	return trial
}

// ends reports whether the trial is over. It has passed only if that says something about the new nodes.
func (j *judge) ends(trial Trial) bool {
	landed := trial.Drained.Add(landing)
	if trial.Drained.IsZero() || !j.Due(landed) || !j.unsettled.IsZero() && !j.unsettled.After(landed) {
		return false
	}
	if j.proven {
		j.Passed, j.PassedAt = j.Passed+len(trial.Nodes), j.Now.UTC()
	}
	return true
}

// unhealthyRevisions finds the workload revisions that have a broken pod on one of those nodes, if the node is Ready.
func unhealthyRevisions(c *cycle.Cycle, among func(*model.Node) bool) sets.Set[uint32] {
	unhealthy := sets.New[uint32]()
	for i := range c.Nodes {
		if node := &c.Nodes[i]; eligibility.Ready(node.Node) && among(node) {
			for _, pod := range node.Pods {
				if ready, since := model.PodReady(pod); !ready && pod.DeletionTimestamp == nil && c.Now.Sub(since) >= unhealthyAfter && eligibility.Serves(pod) {
					unhealthy.Insert(revisionOf(pod))
				}
			}
		}
	}
	return unhealthy
}
