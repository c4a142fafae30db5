package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/disruption"
	"joiner.dev/joiner/internal/engine/model"
)

func (e *Executor) deleteUnused(ctx context.Context, object model.Object) error {
	var pools v1.NodePoolList
	var claims v1.NodeClaimList
	if err := errors.Join(e.svc.Reader.List(ctx, &pools), e.svc.Reader.List(ctx, &claims)); err != nil {
		return fmt.Errorf("retiring %s: %w", object.GetName(), err)
	}
	if slices.ContainsFunc(pools.Items, func(pool v1.NodePool) bool { return disruption.PoolUses(&pool, object) }) ||
		slices.ContainsFunc(claims.Items, func(claim v1.NodeClaim) bool { return disruption.ClaimUses(&claim, object) }) {
		return apierrors.NewConflict(schema.GroupResource{}, object.GetName(), errors.New("it is still in use"))
	}
	unchanged := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	if err := e.svc.Client.Delete(ctx, object.DeepCopyObject().(client.Object), unchanged); err != nil {
		return fmt.Errorf("retiring %s: %w", object.GetName(), err)
	}
	e.svc.Events.Normal(object, "Retired", "Deleted, now that nothing uses it")
	return nil
}
