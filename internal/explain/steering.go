package explain

import (
	"fmt"
	"strings"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// Steering is how Joiner has Kubernetes empty a node without evictions.
type Steering struct {
	// AvoidTaints keep new pods away, and OrderedPods have a deletion cost of Joiner's.
	AvoidTaints int    `json:"avoidTaints"`
	OrderedPods int    `json:"orderedPods"`
	Message     string `json:"message"`
}

// steeringOf reads what the controller has written, and returns nil if that is nothing.
func steeringOf(node *model.Node) *Steering {
	if node.Node == nil {
		return nil
	}
	s := &Steering{AvoidTaints: model.Avoidance(node.Node.Spec.Taints)}
	for _, pod := range node.Pods {
		if cost, foreign := model.DeletionCost(pod); cost != 0 && !foreign && model.Movable(pod) {
			s.OrderedPods++
		}
	}
	var effects []string
	if s.AvoidTaints > 0 {
		effects = append(effects, fmt.Sprintf("New pods prefer other nodes (%d of %d joiner.dev/avoid taints), because %s", s.AvoidTaints, model.MaxAvoidance, whyAvoided(node, s.AvoidTaints)))
	}
	if s.OrderedPods > 0 {
		effects = append(effects, fmt.Sprintf("Joiner has set the deletion cost of %s here, so that scale-downs first empty the nodes that should go", count(s.OrderedPods, "pod")))
	}
	if len(effects) == 0 {
		return nil
	}
	s.Message = strings.Join(effects, ". ") + "."
	return s
}

func whyAvoided(node *model.Node, taints int) string {
	switch {
	case node.Removing || model.HasTaint(node.Node, v1.DisruptedTaint()):
		return "it is leaving"
	case model.HasTaint(node.Node, model.RetiringTaint()):
		return "it waits for its turn to be removed"
	case node.Is(v1.ConditionDrifted):
		return "it has drifted and will be replaced"
	case taints >= model.MaxAvoidance/2:
		return "its pool could do without it once its pods have ended or been rolled out elsewhere"
	}
	return "it is among the next that its pool would give up"
}
