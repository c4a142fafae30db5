package e2e

import (
	"fmt"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "joiner.dev/joiner/internal/api/v1"
)

func TestDeletingAPoolReplacesItsNodesFirstAndInTurn(t *testing.T) {
	s := shared(t).scenario(t)
	// Neither a standing budget of nothing nor the nodes' own annotation may keep a deleted pool.
	pool := s.pool("old", onLargeNodes, frozen, func(pool *v1.NodePool) {
		pool.Spec.Template.Metadata.Annotations = map[string]string{v1.AnnotationDoNotDisrupt: "true"}
	})
	_, old := s.occupy(2)
	s.pool("new", onLargeNodes)
	eventually(t, "the pool to be held", func() error {
		if err := s.kube.Get(t.Context(), client.ObjectKeyFromObject(pool), pool); err != nil || !slices.Contains(pool.Finalizers, v1.FinalizerRetirement) {
			return fmt.Errorf("it has the finalizers %v (%w)", pool.Finalizers, err)
		}
		return nil
	})
	h := s.record()
	must(t, s.kube.Delete(t.Context(), pool))
	s.requireRolled(h, old...)
	eventually(t, "the pool to be gone", func() error {
		if err := s.kube.Get(t.Context(), client.ObjectKeyFromObject(pool), pool); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it has the finalizers %v (%w)", pool.Finalizers, err)
		}
		return nil
	})
}
