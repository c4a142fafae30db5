package install

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	v1 "joiner.dev/joiner/controller/api/v1"
	"joiner.dev/joiner/controller/engine/permit"
	"joiner.dev/joiner/internal/infra"
)

// DeletePoolInHaste starts to delete a pool. If that leaves no pool to take any pod, budgets would only slow the end,
// so it deletes the claims of all deleted pools too.
func (c *Cluster) DeletePoolInHaste(ctx context.Context, name string) error {
	if err := c.startDeleting(ctx, Named(NodePool, "", name)); err != nil {
		return err
	}
	fleet, err := c.Survey(ctx, infra.Scope{Cluster: c.Name})
	if err != nil || slices.ContainsFunc(fleet.Pools, func(pool *Object) bool { return pool.GetDeletionTimestamp() == nil }) {
		return err
	}
	for _, claim := range fleet.Claims {
		if _, pooled := fleet.poolClass[claim.GetLabels()[poolLabel]]; pooled {
			if err := c.startDeleting(ctx, claim); err != nil {
				return err
			}
		}
	}
	return nil
}

// liftSchedules has the controller go on with the deleted pools that only the time of day or an hourly limit holds, and
// reports whether there were any. The alternative is to drain all their nodes at once, with no room made for the pods.
func (c *Cluster) liftSchedules(ctx context.Context, fleet Fleet, now time.Time) (lifted bool, err error) {
	for _, object := range fleet.Pools {
		pool := &v1.NodePool{}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, pool) != nil || pool.DeletionTimestamp == nil ||
			!slices.Contains(pool.Finalizers, v1.FinalizerRetirement) ||
			permit.PolicyOf(pool).Allowance(v1.DisruptionReasonDrifted, permit.Usage{Nodes: 1}, now).Nodes > 0 {
			continue
		}
		metadata := map[string]any{"annotations": map[string]any{permit.AnnotationRetireAnyTime: "true"}}
		if err := c.mergePatch(ctx, object, map[string]any{"metadata": metadata}); err != nil {
			return false, err
		}
		lifted = true
	}
	return lifted, nil
}

// ReleasePools takes the controller's finalizer off the pools. Once the controller has gone nothing else would, and
// they could not be deleted.
func (c *Cluster) ReleasePools(ctx context.Context) error {
	return c.await(ctx, func() (string, error) {
		pools, err := c.list(ctx, NodePool, "")
		if err != nil {
			return "", err
		}
		for _, pool := range pools {
			others := slices.DeleteFunc(pool.GetFinalizers(), func(name string) bool { return name == v1.FinalizerRetirement })
			if len(others) == len(pool.GetFinalizers()) {
				continue
			}
			metadata := map[string]any{"finalizers": others, "resourceVersion": pool.GetResourceVersion()}
			if err := c.mergePatch(ctx, pool, map[string]any{"metadata": metadata}); err != nil {
				return "", err
			}
		}
		return "", nil
	})
}
