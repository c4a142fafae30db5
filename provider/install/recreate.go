package install

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// OrphanPool deletes a pool and leaves its claims and nodes running, so that it can be made anew with a change that the
// API refuses in place.
func (c *Cluster) OrphanPool(ctx context.Context, pool *Object) error {
	return c.await(ctx, func() (string, error) {
		live, err := c.Get(ctx, pool)
		if err != nil || live == nil {
			return "", err
		}
		if live.GetDeletionTimestamp() == nil {
			return heldBy(live), c.resourceOf(live).Delete(ctx, live.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)})
		}
		_, err = c.dropFinalizers(ctx, live, func(name string) bool { return name == v1.FinalizerRetirement })
		return heldBy(live), err
	})
}

// GetOnceDeleted is Get, but first waits for an object that is being deleted to go.
func (c *Cluster) GetOnceDeleted(ctx context.Context, object *Object) (live *Object, err error) {
	err = c.await(ctx, func() (string, error) {
		if live, err = c.Get(ctx, object); err != nil || live == nil || live.GetDeletionTimestamp() == nil {
			return "", err
		}
		return heldBy(live), nil
	})
	return live, err
}

// AdoptClaims makes a pool the owner of the claims that carry its name and have none.
func (c *Cluster) AdoptClaims(ctx context.Context, pool *Object) error {
	claims, err := c.list(ctx, NodeClaim, poolLabel+"="+pool.GetName())
	if err != nil {
		return err
	}
	owners := []metav1.OwnerReference{{APIVersion: pool.GetAPIVersion(), Kind: pool.GetKind(), Name: pool.GetName(), UID: pool.GetUID(), BlockOwnerDeletion: new(true)}}
	for _, claim := range claims {
		if len(claim.GetOwnerReferences()) == 0 {
			if err := c.mergePatch(ctx, claim, map[string]any{"metadata": map[string]any{"ownerReferences": owners}}); err != nil {
				return err
			}
		}
	}
	return nil
}
