package install

import (
	"context"
	"slices"

	v1 "joiner.dev/joiner/controller/api/v1"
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

// releasePools takes the controller's finalizer off the pools. Once the controller has gone nothing else would, and
// they could not be deleted.
func (c *Cluster) releasePools(ctx context.Context) error {
	return c.await(ctx, func() (string, error) {
		pools, err := c.list(ctx, NodePool, "")
		if err != nil {
			return "", err
		}
		for _, pool := range pools {
			if _, err := c.dropFinalizers(ctx, pool, func(name string) bool { return name == v1.FinalizerRetirement }); err != nil {
				return "", err
			}
		}
		return "", nil
	})
}
