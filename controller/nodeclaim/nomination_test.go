package nodeclaim

import (
	"testing"
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

func TestANodeWhosePodsAreNeverNominatedIsRegisteredAnyway(t *testing.T) {
	w := newWorld(t)
	w.newClaim(func(claim *v1.NodeClaim) { claim.Annotations = map[string]string{model.AnnotationNominate: "true"} })
	w.pass(0)
	w.join("i-0")
	w.requireReason(w.pass(30*time.Second), v1.ConditionRegistered, model.ReasonNominating)
	if !model.HasTaint(w.Cluster.Node("i-0"), v1.UnregisteredTaint()) {
		t.Error("the node is open to pods")
	}
	w.requireReason(w.pass(30*time.Second), v1.ConditionInitialized, v1.ConditionInitialized)
}
