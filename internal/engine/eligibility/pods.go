package eligibility

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// DoNotDisrupt returns a blocker while the pod's annotation protects it.
func DoNotDisrupt(pod *corev1.Pod, now time.Time) *Blocker {
	value, annotated := pod.Annotations[v1.AnnotationDoNotDisrupt]
	if !annotated || model.Finished(pod) || pod.DeletionTimestamp != nil || CheckDoNotDisrupt(pod) != nil {
		return nil
	}
	if value == "true" {
		return block(ReasonDoNotDisrupt, time.Time{}, "pod %s is annotated %s=true; remove the annotation or wait for the pod to end", podName(pod), v1.AnnotationDoNotDisrupt)
	}
	if pod.Status.StartTime == nil {
		return block(ReasonDoNotDisrupt, time.Time{}, "pod %s is annotated %s=%s and has not started yet", podName(pod), v1.AnnotationDoNotDisrupt, value)
	}
	period, _ := time.ParseDuration(value)
	if until := pod.Status.StartTime.Add(period); now.Before(until) {
		return block(ReasonDoNotDisrupt, until, "pod %s is annotated %s=%s, which protects it until %s", podName(pod), v1.AnnotationDoNotDisrupt, value, timestamp(until))
	}
	return nil
}

// CheckDoNotDisrupt returns an error if the pod has the annotation with a value that means nothing.
func CheckDoNotDisrupt(pod *corev1.Pod) error {
	value, annotated := pod.Annotations[v1.AnnotationDoNotDisrupt]
	if !annotated || value == "true" {
		return nil
	}
	if period, err := time.ParseDuration(value); err == nil && period > 0 {
		return nil
	}
	return fmt.Errorf("%s=%q does not protect the pod; use \"true\" or a positive duration such as \"30m\"", v1.AnnotationDoNotDisrupt, value)
}

// NoController returns a blocker for a pod that nothing would re-create, which consolidation spares.
func NoController(pod *corev1.Pod) *Blocker {
	if !model.Movable(pod) || metav1.GetControllerOfNoCopy(pod) != nil {
		return nil
	}
	return block(ReasonNoController, time.Time{}, "pod %s has no controller to re-create it, so its node is not consolidated; delete the pod or wait for it to end", podName(pod))
}

// LeftByDrain reports whether a drain never touches the pod: its node owns it, or it would come
// straight back because it tolerates the taint of a draining node. A detached pod would not.
func LeftByDrain(pod *corev1.Pod) bool {
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror || ownedBy(pod, "Node") {
		return true
	}
	taint := v1.DisruptedTaint()
	return !model.Detached(pod) && slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(klog.Logger{}, &taint, false)
	})
}

// DrainTier orders pods so that what others depend on goes last.
func DrainTier(pod *corev1.Pod) int {
	tier := 0
	if class := pod.Spec.PriorityClassName; class == "system-cluster-critical" || class == "system-node-critical" {
		tier += 2
	}
	if IsDaemon(pod) {
		tier++
	}
	return tier
}

// IsDaemon reports whether a DaemonSet owns the pod.
func IsDaemon(pod *corev1.Pod) bool { return ownedBy(pod, "DaemonSet") }

// RefusedDaemon reports whether an unbound pod is a DaemonSet's that the scheduler has refused, and is not preempting for.
func RefusedDaemon(pod *corev1.Pod) bool {
	verdict := model.ScheduledCondition(pod)
	return IsDaemon(pod) && verdict != nil && verdict.Reason == corev1.PodReasonUnschedulable && pod.DeletionTimestamp == nil && !model.Preempting(pod)
}

func ownedBy(pod *corev1.Pod, kind string) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == kind })
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// PDBs finds the PodDisruptionBudgets of a pod without trying every one.
type PDBs struct {
	// index holds each budget under one label that it requires, or under no label if it requires none.
	index map[pdbKey][]pdb
}

type pdbKey struct{ namespace, label, value string }

type pdb struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
}

// NewPDBs indexes budgets. One whose selector is invalid matches no pod, as in the API server.
func NewPDBs(budgets []*policyv1.PodDisruptionBudget) *PDBs {
	p := &PDBs{index: make(map[pdbKey][]pdb, len(budgets))}
	for _, budget := range budgets {
		if budget.Spec.Selector == nil {
			continue
		}
		// Most have only labels, which need no parsing. Every step indexes them all.
		var selector labels.Selector = labels.ValidatedSetSelector(budget.Spec.Selector.MatchLabels)
		if len(budget.Spec.Selector.MatchExpressions) > 0 {
			var err error
			if selector, err = metav1.LabelSelectorAsSelector(budget.Spec.Selector); err != nil {
				continue
			}
		}
		key := pdbKey{namespace: budget.Namespace}
		for label, value := range budget.Spec.Selector.MatchLabels {
			if label > key.label {
				key.label, key.value = label, value
			}
		}
		p.index[key] = append(p.index[key], pdb{budget, selector})
	}
	return p
}

func (p *PDBs) matching(pod *corev1.Pod) []pdb {
	if len(p.index) == 0 {
		return nil
	}
	var found []pdb
	try := func(key pdbKey) {
		for _, budget := range p.index[key] {
			if budget.selector.Matches(labels.Set(pod.Labels)) {
				found = append(found, budget)
			}
		}
	}
	try(pdbKey{namespace: pod.Namespace})
	for label, value := range pod.Labels {
		try(pdbKey{pod.Namespace, label, value})
	}
	return found
}

// Blocks returns a blocker if a drain would try to evict the pod and the API server would say no.
func (p *PDBs) Blocks(pod *corev1.Pod) *Blocker {
	if model.Finished(pod) || pod.DeletionTimestamp != nil {
		return nil
	}
	budgets := p.matching(pod)
	if len(budgets) == 0 || LeftByDrain(pod) {
		return nil
	}
	if len(budgets) > 1 {
		names := make([]string, len(budgets))
		for i, budget := range budgets {
			names[i] = budget.Name
		}
		slices.Sort(names)
		return block(ReasonPDB, time.Time{}, "pod %s matches several PodDisruptionBudgets (%s), so Kubernetes refuses to evict it; narrow their selectors to one", podName(pod), strings.Join(names, ", "))
	}
	budget := budgets[0]
	if budget.Status.DisruptionsAllowed > 0 || budget.waives(pod) {
		return nil
	}
	if budget.neverAllows() {
		return budget.neverAllowsBlocker(pod)
	}
	return block(ReasonPDB, time.Time{}, "PodDisruptionBudget %s/%s allows no eviction of pod %s now; add a replica, repair its unready pods or relax the budget", budget.Namespace, budget.Name, pod.Name)
}

// Displaced returns the pods of a node that is being removed for which room should be found.
func (p *PDBs) Displaced(node *model.Node, now time.Time) []*corev1.Pod {
	// Nothing keeps a pod on an instance that EC2 takes back.
	if node.Claim != nil && node.Claim.Annotations[model.AnnotationReclaimTime] != "" {
		return node.MovablePods()
	}
	// A stuck pod also holds back the later tiers, and the pods that end only with their node.
	heldAt, held := 0, false
	for _, pod := range node.Pods {
		// A detached pod's successor overcomes its PDB.
		awaited := pod.DeletionTimestamp == nil && !model.Finished(pod) && !LeftByDrain(pod) && !model.Detached(pod)
		if awaited && p.Stuck(pod, now) && (!held || DrainTier(pod) < heldAt) {
			heldAt, held = DrainTier(pod), true
		}
	}
	return slices.DeleteFunc(node.MovablePods(), func(pod *corev1.Pod) bool {
		return p.Stuck(pod, now) || held && pod.DeletionTimestamp == nil && (LeftByDrain(pod) || DrainTier(pod) > heldAt)
	})
}

// Covers reports whether any PodDisruptionBudget selects the pod.
func (p *PDBs) Covers(pod *corev1.Pod) bool { return len(p.matching(pod)) > 0 }

// Stuck reports whether a drain would wait on the pod with no end in sight, so that launching
// capacity for it would be a waste.
func (p *PDBs) Stuck(pod *corev1.Pod, now time.Time) bool {
	if DoNotDisrupt(pod, now) != nil {
		return true
	}
	budgets := p.matching(pod)
	return len(budgets) > 1 || len(budgets) == 1 && budgets[0].neverAllows() && !budgets[0].waives(pod)
}

// waives reports whether the API server evicts the pod without drawing on the budget, because it is not ready.
func (b pdb) waives(pod *corev1.Pod) bool {
	if ready, _ := model.PodReady(pod); ready {
		return false
	}
	return ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow || b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}

func (b pdb) neverAllowsBlocker(pod *corev1.Pod) *Blocker {
	return block(ReasonPDB, time.Time{}, "PodDisruptionBudget %s/%s can never allow the eviction of pod %s; let it have one pod unavailable", b.Namespace, b.Name, pod.Name)
}

func (b pdb) neverAllows() bool {
	is := func(value *intstr.IntOrString, spellings ...string) bool {
		return value != nil && slices.Contains(spellings, value.String())
	}
	return is(b.Spec.MaxUnavailable, "0", "0%") || is(b.Spec.MinAvailable, "100%")
}
