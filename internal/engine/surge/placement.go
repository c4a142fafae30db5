package surge

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"joiner.dev/joiner/internal/engine/cycle"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// Placeable reports whether the successors that the named nodes' pods would need could run beside those pods, and backs
// off the workloads of those that could not. A move is planned as if its pods had gone, so it cannot tell.
func Placeable(c *cycle.Cycle, names []string) bool {
	if !slices.ContainsFunc(names, func(name string) bool { return slices.ContainsFunc(c.Node(name).Pods, dependsOnOtherPods) }) {
		return true
	}
	trial := c.Fork()
	for _, name := range names {
		trial.Node(name).Removing = true
	}
	trial.Pending = nil
	planner, predecessors := NewPlanner(trial), map[types.NamespacedName]*corev1.Pod{}
	for _, name := range names {
		node := trial.Node(name)
		node.Pods = slices.Clone(node.Pods)
		for i, pod := range node.Pods {
			if !dependsOnOtherPods(pod) || MustGo(c, node) || planner.Decide(node, pod).Verdict != Detach {
				continue
			}
			node.Pods[i] = pod.DeepCopy()
			model.Detach(node.Pods[i], planner.workloadOf(pod).deployment, c.Now)
			successor := pod.DeepCopy()
			successor.Spec.NodeName, successor.Status = "", corev1.PodStatus{}
			trial.Pending, predecessors[model.PodName(pod)] = append(trial.Pending, successor), pod
		}
	}
	if len(trial.Pending) == 0 {
		return true
	}
	left := solver.Provision(trial.Snapshot, c.Settings.Solver).Unschedulable
	for _, successor := range left {
		pod := predecessors[model.PodName(successor.Pod)]
		BackOff(c, c.NodeOf(pod), pod, Decision{Verdict: Failed, Other: successor.Pod, Reason: fmt.Sprintf(
			"no node could take the successor of pod %s while that pod runs: %s. Otherwise %s", model.PodName(pod), successor.Reason.Message, optOut)}, false)
	}
	return len(left) == 0
}

// dependsOnOtherPods reports whether the pod has a hard rule that a pod on another node could break.
func dependsOnOtherPods(pod *corev1.Pod) bool {
	a := pod.Spec.Affinity
	return a != nil && a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a != nil && a.PodAntiAffinity != nil && slices.ContainsFunc(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
			func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname }) ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(spread corev1.TopologySpreadConstraint) bool {
			return spread.WhenUnsatisfiable == corev1.DoNotSchedule
		})
}
