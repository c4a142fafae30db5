package install

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/provider/infra"
)

// Retire asks the controller to remove a pool or class once nothing uses it. An empty drainTimeout never forces that.
// It does nothing, and returns false, unless allowed accepts the very version of the object that is marked.
func (c *Cluster) Retire(ctx context.Context, object *Object, drainTimeout string, allowed func(live *Object) bool) (marked bool, err error) {
	annotations := map[string]any{v1.AnnotationRetiring: time.Now().UTC().Format(time.RFC3339), v1.AnnotationDrainTimeout: nil}
	if drainTimeout != "" {
		annotations[v1.AnnotationDrainTimeout] = drainTimeout
	}
	err = c.await(ctx, func() (string, error) {
		live, err := c.Get(ctx, object)
		if marked = err == nil && allowed(live); !marked || live == nil {
			return "", err
		}
		return "", c.mergePatch(ctx, live, map[string]any{"metadata": map[string]any{"annotations": annotations, "resourceVersion": live.GetResourceVersion()}})
	})
	return marked, err
}

// CancelRetirement takes back Retire, and what the controller has done to force it. The object is left adoptable.
func (c *Cluster) CancelRetirement(ctx context.Context, object *Object) error {
	return c.annotate(ctx, object, map[string]any{
		v1.AnnotationRetiring: nil, v1.AnnotationDrainTimeout: nil, eligibility.AnnotationRetireAnyTime: nil, adoptableAnnotation: "true",
	})
}

// Retirement is how far a retirement has come.
type Retirement struct {
	// Gone means that the object and its nodes are.
	Gone bool
	// Forced means that some of its nodes were drained to a deadline.
	Forced bool
	// Unattended means that no controller is at work on it.
	Unattended bool
}

// lastPoolPatience is how long to watch a retirement with no pool left for its pods, as in a destroy.
const lastPoolPatience = 3 * time.Second

// AwaitRetirement watches until the retirement ends, nothing has moved for the length of patience, or ctx ends.
func (c *Cluster) AwaitRetirement(ctx context.Context, scope infra.Scope, patience time.Duration) (Retirement, error) {
	var result Retirement
	started, moved := time.Now(), progress{patience: patience}
	err := c.await(ctx, func() (string, error) {
		fleet, err := c.Survey(ctx, scope)
		if err != nil {
			return "", err
		}
		running, err := c.controllerRunning(ctx)
		if err != nil {
			return "", err
		}
		now := time.Now()
		moved.observe(fleet, now)
		for _, claim := range fleet.Claims {
			if claim.GetDeletionTimestamp() == nil && hasCondition(claim, v1.ConditionDisruptionReason) {
				moved.extend(now) // Its replacement is starting.
			}
			result.Forced = result.Forced || claim.GetAnnotations()[v1.AnnotationTerminationTimestamp] != ""
		}
		if slices.ContainsFunc(fleet.Pools, isOnTrial) && !slices.ContainsFunc(fleet.Claims, func(claim *Object) bool { return claim.GetDeletionTimestamp() != nil }) {
			moved.extend(now)
		}
		result.Gone = len(fleet.objects()) == 0
		result.Unattended = !running || slices.ContainsFunc(fleet.Pools, IgnoredRetirement)
		if result.Gone || result.Unattended || moved.stalled(now) || !fleet.poolRemains && !result.Forced && now.Sub(started) > lastPoolPatience {
			return "", nil
		}
		return "the retirement", nil
	})
	if errors.Is(err, errTimeout) {
		err = nil
	}
	return result, err
}

// isOnTrial reports whether the pool's rollout waits for the pods that it has moved to stay ready.
func isOnTrial(pool *Object) bool {
	return slices.ContainsFunc(conditionsOf(pool), func(c metav1.Condition) bool {
		return c.Type == v1.ConditionRolloutHealthy && (c.Reason == v1.ReasonCanary || c.Reason == v1.ReasonWave)
	})
}

// IgnoredRetirement is true of a retiring pool that the controller has had time to take up, and has not.
func IgnoredRetirement(object *Object) bool {
	since, err := time.Parse(time.RFC3339, object.GetAnnotations()[v1.AnnotationRetiring])
	return err == nil && time.Since(since) > briefPatience && object.GroupVersionKind() == NodePool && v1.IsRetiring(object) && !hasCondition(object, v1.ConditionRetiring)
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
