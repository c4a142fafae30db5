package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/internal/infra"
)

// terminationPatience is how long a running controller gets to finish with nodes that have no pods left to move.
const terminationPatience = time.Minute

// successorPatience is how long the same apply gets to make a pool for the pods of the last one.
const successorPatience = time.Minute

// Cleared is what Clear had to do itself.
type Cleared struct {
	infra.Swept
	// Stranded names the pods that could not be evicted and went down with their nodes.
	Stranded []string
	// Obstacles are the controller's own accounts of clean-up that it could not do.
	Obstacles []string
}

// Clear removes a scope's pools, classes, claims, nodes and instances, with or without a controller's help. It stops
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

// ClearIfUnused removes a pool or class that has neither nodes nor instances, and reports whether it did.
func (c *Cluster) ClearIfUnused(ctx context.Context, scope infra.Scope) bool {
	if fleet, err := c.Survey(ctx, scope); err != nil || len(fleet.Claims)+len(fleet.Nodes) > 0 {
		return false
	}
	if instances, err := c.aws.Instances(ctx, scope); err != nil || len(instances) > 0 {
		return false
	}
	_, err := c.Clear(ctx, scope, 0)
	return err == nil
}

// drain is the first half of Clear.
type drain struct {
	cluster  *Cluster
	scope    infra.Scope
	progress progress
	fleet    Fleet
	// poolSeen is when the drain began, or last saw a pool that is not deleted.
	poolSeen time.Time
}

func (d *drain) step(ctx context.Context) (waitingFor string, err error) {
	c := d.cluster
	if d.fleet, err = c.Survey(ctx, d.scope); err != nil {
		return "", err
	}
	for _, object := range slices.Concat(d.fleet.Pools, d.fleet.Classes) {
		if err := c.startDeleting(ctx, object); err != nil {
			return "", err
		}
	}
	running, err := c.controllerRunning(ctx)
	if err != nil {
		return "", err
	}
	now := time.Now()
	d.progress.observe(d.fleet, now)
	stalled := d.progress.stalled(now)
	if len(d.fleet.Claims)+len(d.fleet.Nodes) == 0 {
		// The controller gets a moment to clean up after a class, so that the sweep does not race with it.
		if running && len(d.fleet.Classes) > 0 && len(obstacles(d.fleet.Classes)) == 0 && now.Sub(d.progress.last) < briefPatience {
			return "the controller to release " + Title(d.fleet.Classes[0]), nil
		}
		return "", nil
	}

	if running && stalled {
		if lifted, err := c.liftSchedules(ctx, d.fleet, now); err != nil {
			return "", err
		} else if lifted {
			d.progress.extend(now)
			stalled = false
		}
	}

	// A running controller retires a deleted pool's nodes, and replaces those whose pool has moved to another class,
	// within the budgets. Any other claim is deleted here, and so are those once it stops making progress.
	// With no pool left to make room, pacing would only run a large fleet into the timeout.
	if d.fleet.poolRemains || d.poolSeen.IsZero() {
		d.poolSeen = now
	}
	paced, pacing := false, running && !stalled && now.Sub(d.poolSeen) < successorPatience
	for _, claim := range d.fleet.Claims {
		if claim.GetDeletionTimestamp() != nil {
			continue
		}
		class, pooled := d.fleet.poolClass[claim.GetLabels()[poolLabel]]
		if pacing && pooled && (len(d.fleet.Pools) > 0 || class != claimClass(claim)) {
			paced = true
			continue
		}
		if err := c.startDeleting(ctx, claim); err != nil {
			return "", err
		}
		d.progress.extend(now)
	}

	switch {
	case d.progress.stalled(now):
		return "", nil
	case len(d.fleet.Pods) == 0 && (!running || !paced && now.Sub(d.progress.last) > terminationPatience):
		return "", nil
	}
	// A controller drains only the nodes that have claims.
	if !running || len(d.fleet.Claims) == 0 {
		if err := c.evict(ctx, d.fleet); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("the drain (nodes left: %d; pods left: %s). Run Terraform again to carry on, or raise timeouts.delete",
		max(len(d.fleet.Nodes), len(d.fleet.Claims)), cmp.Or(Some(podNames(d.fleet.Pods)), "none")), nil
}

// progress tells a slow drain from a stuck one.
type progress struct {
	patience time.Duration
	// fewest is the smallest number of pods and machines seen, and last is when the drain last moved.
	fewest int
	last   time.Time
	// graceEnds is when the last of the pods that are shutting down must be gone.
	graceEnds time.Time
}

func (p *progress) observe(fleet Fleet, now time.Time) {
	if left := len(fleet.Pods) + len(fleet.Claims) + len(fleet.Nodes); p.last.IsZero() || left < p.fewest {
		p.fewest = left
		p.extend(now)
	}
	p.graceEnds = time.Time{}
	for _, pod := range fleet.Pods {
		if pod.DeletionTimestamp != nil && pod.DeletionTimestamp.After(p.graceEnds) {
			p.graceEnds = pod.DeletionTimestamp.Time
		}
	}
}

func (p *progress) extend(now time.Time) { p.last = now }

func (p *progress) stalled(now time.Time) bool {
	return now.Sub(p.last) > p.patience && now.After(p.graceEnds)
}

// evict does a dead controller's work. It honours disruption budgets and do-not-disrupt, as the controller would.
func (c *Cluster) evict(ctx context.Context, fleet Fleet) error {
	for _, node := range fleet.Nodes {
		if cordoned, _, _ := unstructured.NestedBool(node.Object, "spec", "unschedulable"); !cordoned {
			if err := c.mergePatch(ctx, node, map[string]any{"spec": map[string]any{"unschedulable": true}}); err != nil {
				return err
			}
		}
	}
	for _, pod := range fleet.Pods {
		if pod.DeletionTimestamp != nil || protected(pod, time.Now()) {
			continue
		}
		eviction := &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		}
		// Left to itself, the client would sleep through each Retry-After of a budget's refusal.
		err := c.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
			SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
		// Any other refusal is one pod's trouble, and ends with the patience for it.
		if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) && deniedByRBAC(err) {
			return err
		}
	}
	return nil
}

func protected(pod *corev1.Pod, now time.Time) bool {
	value := pod.Annotations["karpenter.sh/do-not-disrupt"]
	if period, err := time.ParseDuration(value); err == nil && period > 0 {
		return pod.Status.StartTime == nil || now.Before(pod.Status.StartTime.Add(period))
	}
	return value == "true"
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
			others := slices.DeleteFunc(live.GetFinalizers(), ourFinalizer)
			if len(others) < len(live.GetFinalizers()) {
				metadata := map[string]any{"finalizers": others, "resourceVersion": live.GetResourceVersion()}
				if err := c.mergePatch(ctx, live, map[string]any{"metadata": metadata}); err != nil {
					return "", err
				}
			}
			if len(others) > 0 {
				held, waitingFor = append(held, live), append(waitingFor, heldBy(live))
			}
		}
		objects = held
		return Some(waitingFor), nil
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
