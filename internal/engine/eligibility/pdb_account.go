package eligibility

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// PDBAccount keeps PodDisruptionBudgets for the pods that a drain leaves, and that end with their node.
// They are never evicted, so the API server cannot keep their budgets.
type PDBAccount struct {
	rules *Rules
	lost  losses
}

type losses map[*policyv1.PodDisruptionBudget]int32

// PDBAccount returns a count that starts with the nodes that are already leaving.
func (r *Rules) PDBAccount() *PDBAccount { return &PDBAccount{r, maps.Clone(r.currentAccount().lost)} }

func (r *Rules) currentAccount() *PDBAccount {
	if r.account == nil {
		r.account = &PDBAccount{r, losses{}}
		for i := range r.snapshot.Nodes {
			if node := &r.snapshot.Nodes[i]; node.Removing {
				for _, pod := range node.Pods {
					budgets := r.account.budgets(pod)
					if ready, _ := model.PodReady(pod); ready && pod.DeletionTimestamp == nil && model.Detached(pod) {
						budgets = r.pdbs().matching(pod) // Its budgets still count it as healthy, beside its successor.
					}
					for _, budget := range budgets {
						r.account.lost[budget.PodDisruptionBudget]++
					}
				}
			}
		}
	}
	return r.account
}

// Take adds the nodes to the count, unless a budget cannot spare their pods as well.
func (t *PDBAccount) Take(cause Cause, nodes ...*model.Node) *Blocker {
	more, blocker := t.with(cause, nodes...)
	for budget, pods := range more {
		t.lost[budget] += pods
	}
	return blocker
}

func (t *PDBAccount) with(cause Cause, nodes ...*model.Node) (losses, *Blocker) {
	more := losses{}
	for _, node := range nodes {
		for _, pod := range node.Pods {
			for _, budget := range t.budgets(pod) {
				// The only replica gets a successor first, and is then evicted.
				if t.rules.SurgeMeetsPDB(pod) && Replicas(t.rules.Deployment(WorkloadOf(pod))) == 1 && !cause.Consolidates() {
					continue
				}
				key := budget.PodDisruptionBudget
				allowed := budget.Status.DisruptionsAllowed
				if cause.Consolidates() && budget.neverAllows() {
					allowed = 0
				}
				if more[key]++; t.lost[key]+more[key] > allowed && !t.rules.overridesPods(node, cause) {
					return nil, block(ReasonPDB, time.Time{}, "pod %s tolerates the taint of a draining node and would end with it, which PodDisruptionBudget %s/%s does not allow now; narrow the pod's tolerations, or relax the budget",
						podName(pod), budget.Namespace, budget.Name)
				}
			}
		}
	}
	return more, nil
}

// budgets returns those that the pod's end would draw on without an eviction.
func (t *PDBAccount) budgets(pod *corev1.Pod) []pdb {
	if len(t.rules.pdbs().index) == 0 || pod.DeletionTimestamp != nil || !LeftByDrain(pod) || !model.Movable(pod) {
		return nil
	}
	var budgets []pdb
	for _, budget := range t.rules.pdbs().matching(pod) {
		if !budget.waives(pod) {
			budgets = append(budgets, budget)
		}
	}
	return budgets
}
