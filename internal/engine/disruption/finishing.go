package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/backoff"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	// nearlyEmpty is the share of every resource below which a node is worth emptying, once it is older than newNodeAge.
	nearlyEmpty = 0.25
	newNodeAge  = 2 * time.Minute
)

// finisher is a node that would go but for its protected jobs.
type finisher struct {
	*model.Node
	cause eligibility.Cause
	jobs  int
}

// reconcileCordons keeps new pods off the nodes that only protected jobs hold, so that those nodes come to an end. Without
// that a busy one always has another job before the last has finished.
func (c *chooser) reconcileCordons() {
	byPool := map[string][]finisher{}
	for i := range c.Nodes {
		if node := &c.Nodes[i]; !node.Removing && eligibility.Serving(node) && c.Paused == "" {
			if f, finishes := c.finisher(node); finishes {
				byPool[eligibility.PoolName(node)] = append(byPool[eligibility.PoolName(node)], f)
			}
		}
	}
	wanted := map[string]finisher{}
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		nodes, room := byPool[pool], c.rules.Policy(pool).MaxFinishing(c.rules.Usage(pool).Nodes)
		slices.SortStableFunc(nodes, func(a, b finisher) int {
			return cmp.Or(firstIf(!a.cause.Consolidates(), !b.cause.Consolidates()), firstIf(a.cordoned(), b.cordoned()), cmp.Compare(a.jobs, b.jobs))
		})
		for _, f := range nodes {
			if room > 0 && (f.cordoned() || !f.cause.Consolidates() || c.isSpare(f.Node)) {
				wanted[f.Name] = f
				room--
			}
		}
	}
	for i := range c.Nodes {
		node := &c.Nodes[i]
		f := wanted[node.Name]
		if node.Removing || model.Finishing(node.Node) == string(f.cause) {
			continue
		}
		task := action.Task{Key: "cordon " + node.Name, Actions: []action.Action{action.SetFinishing{Node: node.Node, Cause: string(f.cause)}}}
		if f.cause != "" {
			task.Events = node.Events(model.Event{Reason: "DisruptionWaitingForJobs",
				Message: fmt.Sprintf("The node takes no new pods. It is drained and terminated (%s) once its do-not-disrupt jobs have ended", f.cause)})
		}
		c.Do(task)
	}
}

func (f finisher) cordoned() bool { return model.Finishing(f.Node.Node) != "" }

func (c *chooser) finisher(node *model.Node) (f finisher, finishes bool) {
	f.Node = node
	isJob := func(pod *corev1.Pod) bool {
		blocker := eligibility.DoNotDisrupt(pod, c.Now)
		return blocker != nil && (eligibility.RunsToCompletion(pod) || !blocker.Until.IsZero())
	}
	for _, pod := range node.Pods {
		if isJob(pod) {
			f.jobs++
		}
	}
	pool := eligibility.PoolName(node)
	if !f.cordoned() && (f.jobs == 0 || node.Node.Spec.Unschedulable) || c.Pool(pool) == nil || c.memory.Rollouts.Halted(pool) || c.Shifted(node) {
		return f, false
	}
	rest := *node
	rest.Pods = slices.DeleteFunc(slices.Clone(node.Pods), isJob)
	if s, due := c.staleness(node); due {
		f.cause = s.cause
		return f, c.Pool(pool).Unusable == "" && c.rules.Allowance(pool, f.cause).Limit > 0 && passing(c.rules.Node(&rest, f.cause))
	}
	if f.cause = eligibility.Underutilized; !isNearlyEmpty(node) {
		return f, false
	}
	cause := savingCause(&rest)
	blocker, kept := c.rules.Node(&rest, cause), c.report.Blockers[node.Name]
	return f, (passing(blocker) || blocker.Code == eligibility.ReasonRecentPods || blocker.Code == eligibility.ReasonRollout) &&
		// The search has found that the node stays even without its jobs, or the provisioner needs its room.
		(kept == nil || kept.Code != model.ReasonSavingTooSmall && kept.Code != model.ReasonSavingTooBrief && kept.Code != model.ReasonNothingCheaper && kept.Code != model.ReasonPodsDoNotFit) &&
		!c.Now.Before(c.provisioning.NominatedUntil(node.Name)) &&
		c.rules.Allowance(pool, cause).Limit > 0 &&
		c.Due(condition.Get(node.Claim, v1.ConditionInitialized).LastTransitionTime.Add(newNodeAge))
}

// isNearlyEmpty counts the requests of the node's movable pods.
func isNearlyEmpty(node *model.Node) bool {
	var requests corev1.ResourceList
	used := map[corev1.ResourceName]float64{}
	for _, pod := range node.Pods {
		if !model.Movable(pod) {
			continue
		}
		requests = model.PodRequestsInto(pod, requests)
		for name, amount := range requests {
			used[name] += amount.AsApproximateFloat64()
			if all := node.Node.Status.Allocatable[name]; !all.IsZero() && used[name] >= nearlyEmpty*all.AsApproximateFloat64() {
				return false
			}
		}
	}
	return true
}

// isSpare reports whether other nodes have room for pods like the node's, so that cordoning it buys no other.
func (c *chooser) isSpare(node *model.Node) bool {
	key := backoff.Key{Kind: backoff.NodeNeeded, Name: node.Name}
	if entry, active := c.Backoff.Active(key, 0, c.Now); active {
		c.WakeAt(entry.Until)
		return false
	}
	c.count(replacementWork)
	if move, reason := solver.Replace(c.destinations(), c.Settings.Solver, []string{node.Name}); reason == nil && len(move.Plan.NewNodes) == 0 && !c.wanted().Has(node.Name) {
		return true
	}
	c.WakeAt(c.Backoff.Fail(key, backoff.NodeStillNeeded, backoff.Failure{}, c.Now).Until)
	return false
}
