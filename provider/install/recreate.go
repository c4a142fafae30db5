package install

import (
	"context"
	"slices"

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
			// The garbage collector orphans only the claims that it has seen, and would later delete the others.
			if err := c.setOwners(ctx, live.GetName(), nil); err != nil {
				return "", err
			}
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

// AdoptClaims makes a pool the owner of the claims that carry its name.
func (c *Cluster) AdoptClaims(ctx context.Context, pool *Object) error {
	owner := metav1.OwnerReference{APIVersion: pool.GetAPIVersion(), Kind: pool.GetKind(), Name: pool.GetName(), UID: pool.GetUID(), BlockOwnerDeletion: new(true)}
	return c.setOwners(ctx, pool.GetName(), []metav1.OwnerReference{owner})
}

// setOwners leaves alone a claim that something other than a pool owns.
func (c *Cluster) setOwners(ctx context.Context, pool string, owners []metav1.OwnerReference) error {
	claims, err := c.list(ctx, NodeClaim, poolLabel+"="+pool)
	if err != nil {
		return err
	}
	for _, claim := range claims {
		if slices.ContainsFunc(claim.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind != NodePool.Kind }) {
			continue
		}
		if err := c.mergePatch(ctx, claim, map[string]any{"metadata": map[string]any{"ownerReferences": owners}}); err != nil {
			return err
		}
	}
	return nil
}
