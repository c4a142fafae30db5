package install

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/infra"
)

// Cleared is what Clear had to do itself.
type Cleared struct {
	infra.Swept
	// Stranded names the pods that could not be evicted and went down with their nodes.
	Stranded []string
	// Obstacles are the controller's own accounts of clean-up that it could not do.
	Obstacles []string
}

// Clear removes a scope's pools, classes, claims, nodes and instances by force, and needs no controller. It stops
// launches, drains until no pod has left for the length of patience, terminates what remains, and only then lets the
// objects go. It can be interrupted anywhere and called again.
func (c *Cluster) Clear(ctx context.Context, scope infra.Scope, patience time.Duration) (Cleared, error) {
	var cleared Cleared
	d := drain{cluster: c, scope: scope, progress: progress{patience: patience}}
	err := c.await(ctx, func() (string, error) { return d.step(ctx) })
	if err != nil && !errors.Is(err, ErrNoCluster) {
		return cleared, err
	}
	if err == nil {
		cleared.Stranded, cleared.Obstacles = podNames(d.fleet.Pods), obstacles(d.fleet.Classes)
	}

	// Each round lets go only of objects that were seen before a sweep, so no instance loses its claim.
	fleet, deleted := d.fleet, err != nil
	for {
		swept, err := c.aws.Sweep(ctx, scope)
		cleared.Instances = append(cleared.Instances, swept.Instances...)
		cleared.ForeignInterfaces = append(cleared.ForeignInterfaces, swept.ForeignInterfaces...)
		if err != nil || deleted {
			return cleared, err
		}
		if len(fleet.objects()) == 0 {
			return cleared, nil
		}
		err = c.release(ctx, fleet.objects())
		if err == nil {
			fleet, err = c.Survey(ctx, scope)
		}
		if errors.Is(err, ErrNoCluster) || err == nil && len(fleet.objects()) == 0 {
			return cleared, nil
		}
		if err != nil {
			return cleared, err
		}
	}
}

// ClearIfUnused removes a pool or class that has neither nodes nor instances and that no pool names. It reports
// whether the object was unused.
func (c *Cluster) ClearIfUnused(ctx context.Context, scope infra.Scope) (cleared Cleared, unused bool, err error) {
	if fleet, err := c.Survey(ctx, scope); err != nil || fleet.Size()+len(fleet.Users) > 0 {
		return cleared, false, err
	}
	if instances, err := c.aws.Instances(ctx, scope); err != nil || len(instances) > 0 {
		return cleared, false, err
	}
	cleared, err = c.Clear(ctx, scope, 0)
	return cleared, true, err
}

// release deletes objects whose instances are gone, and removes the finalizers that waited for that. Finalizers of
// other controllers stay.
func (c *Cluster) release(ctx context.Context, objects []*Object) error {
	return c.await(ctx, func() (string, error) {
		var held []*Object
		var waitingFor []string
		for _, object := range objects {
			if err := c.startDeleting(ctx, object); err != nil {
				return "", err
			}
			live, err := c.Get(ctx, object)
			if err != nil {
				return "", err
			}
			if live == nil || live.GetUID() != object.GetUID() {
				continue
			}
			others, err := c.dropFinalizers(ctx, live, ourFinalizer)
			if err != nil {
				return "", err
			}
			if len(others) > 0 {
				held, waitingFor = append(held, live), append(waitingFor, heldBy(live))
			}
		}
		objects = held
		return phrase.Some(waitingFor), nil
	})
}

func ourFinalizer(name string) bool {
	domain, _, _ := strings.Cut(name, "/")
	return domain == NodePool.Group || domain == NodeClass.Group || domain == "joiner.dev"
}

func obstacles(classes []*Object) []string {
	var found []string
	for _, class := range classes {
		for _, condition := range conditionsOf(class) {
			if condition.Type == "CleanedUp" && condition.Reason == "CleanupFailed" {
				found = append(found, Title(class)+": "+condition.Message)
			}
		}
	}
	return found
}

func podNames(pods []*corev1.Pod) []string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Namespace+"/"+pod.Name)
	}
	return names
}
