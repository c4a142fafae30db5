package solver

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// Replace plans the removal of nodes that must go at any price, packing their pods together. It
// counts on no node that is itself due to go.
func Replace(s *model.Snapshot, settings model.Settings, names []string) (model.Move, *model.Reason) {
	pr, subset, reason := problemWithout(s, settings, names)
	if reason != nil {
		return model.Move{}, reason
	}
	pr.reserveForPending()
	destinations := slices.DeleteFunc(slices.Clone(pr.existing), func(n *node) bool {
		claim := n.source.Claim
		poolLeaving := n.pool != nil && v1.IsLeaving(n.pool.NodePool)
		return !n.source.Initialized() || n.retiring() || poolLeaving || claim != nil && meta.IsStatusConditionTrue(claim.Status.Conditions, v1.ConditionDrifted)
	})
	result, reason := (&mover{problem: pr, scheduler: pr.newScheduler(destinations)}).try(subset, true)
	if reason != nil {
		return model.Move{}, reason
	}
	return pr.move(result), nil
}

func problemWithout(s *model.Snapshot, settings model.Settings, names []string) (*problem, []*candidate, *model.Reason) {
	pr := newProblem(s, settings, nameSet(names))
	var subset []*candidate
	for _, name := range names {
		i := slices.IndexFunc(pr.existing, func(n *node) bool { return n.source.Name == name })
		if i < 0 {
			return nil, nil, &model.Reason{Code: model.ReasonPodsDoNotFit, Message: fmt.Sprintf("node %s is gone or already being removed", name)}
		}
		c, _ := pr.newCandidate(pr.existing[i])
		subset = append(subset, c)
	}
	return pr, subset, nil
}

// Recheck returns nil if the pods now on the move's nodes still fit on the snapshot's other nodes
// and the move's new ones. Leave the new nodes out of the move once they are in the snapshot.
func Recheck(s *model.Snapshot, settings model.Settings, move model.Move) *model.Reason {
	view := *s
	view.Nodes, view.Pending, view.Hints = slices.Clone(s.Nodes), nil, map[types.NamespacedName]model.Hint{}
	leaving := map[types.NamespacedName]bool{}
	for i := range view.Nodes {
		if n := &view.Nodes[i]; slices.Contains(move.Remove, n.Name) {
			n.Removing = true
			for _, pod := range n.Pods {
				if model.Movable(pod) {
					view.Pending, leaving[model.PodName(pod)] = append(view.Pending, pod), true
				}
			}
		}
	}
	for _, placement := range move.Plan.Placements {
		view.Hints[model.PodName(placement.Pod)] = model.Hint{Node: placement.Node}
	}
	for i, planned := range move.Plan.NewNodes {
		name := fmt.Sprintf("planned node %d", i)
		view.Nodes = append(view.Nodes, model.Node{Name: name, Claim: planned.NodeClaim()})
		for _, pod := range planned.Pods {
			view.Hints[model.PodName(pod)] = model.Hint{Node: name}
		}
	}
	for _, pod := range s.Pending {
		if name := model.PodName(pod); !leaving[name] {
			view.Pending, view.Hints[name] = append(view.Pending, pod), s.Hints[name]
		}
	}
	if len(leaving) == 0 {
		return nil
	}

	// Pods may have come and gone since the plan, so it is only the first guess.
	var stranded *corev1.Pod
	for _, hints := range []map[types.NamespacedName]model.Hint{view.Hints, nil} {
		view.Hints = hints
		pr := newProblem(&view, settings, nil)
		pr.dropDomainsWithoutNodes()
		pr.reserveForPending()
		hasNode := map[*corev1.Pod]bool{}
		for _, n := range pr.existing {
			for _, named := range n.pods {
				hasNode[named.pod] = true
			}
		}
		i := slices.IndexFunc(view.Pending, func(pod *corev1.Pod) bool { return leaving[model.PodName(pod)] && !hasNode[pod] })
		if i < 0 {
			return nil
		}
		stranded = view.Pending[i]
	}
	return &model.Reason{Code: model.ReasonPodsDoNotFit, Message: fmt.Sprintf("pod %s no longer fits on the nodes that would remain", model.PodName(stranded))}
}
