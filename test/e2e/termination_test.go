package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

func TestDeletingANodeDrainsItAsItsPDBAllows(t *testing.T) {
	s := shared(t).scenario(t)
	s.pool("main", onLargeNodes)
	_, old := s.occupy(1)
	pdb, pod, node := s.pin(), s.pods()[0], s.nodes()[0]
	h := s.record()

	must(t, s.kube.Delete(t.Context(), &node))
	s.awaitClaim(v1.ConditionDrained, "Draining")
	consistently(t, 8*time.Second, "the pod to stay on the tainted node", func() error {
		nodes, pods := s.nodes(), s.pods()
		if len(nodes) != 1 || !slices.Contains(nodes[0].Spec.Taints, v1.DisruptedTaint()) || nodes[0].Labels[corev1.LabelNodeExcludeBalancers] == "" || pods[0].UID != pod.UID {
			return fmt.Errorf("the nodes are %v and the pods %v", nodes, pods)
		}
		return nil
	})

	s.patch(pdb, `{"spec":{"maxUnavailable":1}}`)
	s.awaitGone(old...)
	s.awaitRunning(1)
	s.awaitEvent("Evicted", node.Name)
	for _, step := range []string{v1.ConditionDrained, v1.ConditionVolumesDetached, v1.ConditionInstanceTerminating} {
		eventually(t, "the history to show "+step, func() error {
			if reasons := h.reasons(step); !slices.Contains(reasons, step) {
				return fmt.Errorf("its reasons were %v", reasons)
			}
			return nil
		})
	}
}

func TestAGracePeriodEndsADrainThatIsBlocked(t *testing.T) {
	s := shared(t).scenario(t)
	s.pool("main", onLargeNodes, func(pool *v1.NodePool) { pool.Spec.Template.Spec.TerminationGracePeriod = "45s" })
	_, old := s.occupy(1)
	s.pin()
	pod := s.pods()[0]
	s.patch(&pod, protect, `"true"`)

	deleted := time.Now()
	must(t, s.kube.Delete(t.Context(), &old[0]))
	s.awaitEvent("Disrupted", "must be terminated by")
	// The pod has the default 30 s to end, which leaves it 15 s, less the rounding of the deletion time.
	if waited := time.Since(deleted); waited < 14*time.Second {
		t.Errorf("the pod was deleted after only %s", waited)
	}
	s.awaitGone(old...)
	s.awaitRunning(1)
}
