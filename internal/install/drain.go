package install

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "joiner.dev/joiner/controller/api/v1"
	"joiner.dev/joiner/controller/engine/permit"
	"joiner.dev/joiner/internal/infra"
	"joiner.dev/joiner/internal/phrase"
)

// terminationPatience is how long a running controller gets to finish with nodes that have no pods left to move.
const terminationPatience = time.Minute

// successorPatience is how long the same apply gets to make a pool for the pods of the last one.
const successorPatience = time.Minute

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

	paced, err := d.deleteClaims(ctx, running && !stalled, now)
	if err != nil {
		return "", err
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
		max(len(d.fleet.Nodes), len(d.fleet.Claims)), cmp.Or(phrase.Some(podNames(d.fleet.Pods)), "none")), nil
}

// deleteClaims reports whether it left any claim to the controller. A working one retires a deleted pool's nodes, and
// replaces those whose pool has moved to another class, within the budgets. Any other claim is deleted here.
func (d *drain) deleteClaims(ctx context.Context, controllerWorks bool, now time.Time) (paced bool, err error) {
	if d.fleet.poolRemains || d.poolSeen.IsZero() {
		d.poolSeen = now
	}
	// With no pool left to make room, pacing would only run a large fleet into the timeout.
	pacing := controllerWorks && now.Sub(d.poolSeen) < successorPatience
	for _, claim := range d.fleet.Claims {
		if claim.GetDeletionTimestamp() != nil {
			continue
		}
		class, pooled := d.fleet.poolClass[claim.GetLabels()[poolLabel]]
		if pacing && pooled && (len(d.fleet.Pools) > 0 || class != claimClass(claim)) {
			paced = true
			continue
		}
		if err := d.cluster.startDeleting(ctx, claim); err != nil {
			return false, err
		}
		d.progress.extend(now)
	}
	return paced, nil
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
		if pod.DeletionTimestamp != nil || permit.DoNotDisrupt(pod, time.Now()) != nil {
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
