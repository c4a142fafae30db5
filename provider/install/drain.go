package install

import (
	"context"
	"fmt"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/provider/infra"
)

// drain is the first half of Clear.
type drain struct {
	cluster  *Cluster
	scope    infra.Scope
	progress progress
	fleet    Fleet
}

func (d *drain) step(ctx context.Context) (waitingFor string, err error) {
	c := d.cluster
	if d.fleet, err = c.Survey(ctx, d.scope); err != nil {
		return "", err
	}
	for _, object := range slices.Concat(d.fleet.Pools, d.fleet.Classes, d.fleet.Claims) {
		if err := c.startDeleting(ctx, object); err != nil {
			return "", err
		}
	}
	now := time.Now()
	d.progress.observe(d.fleet, now)
	if d.fleet.Size() == 0 {
		// The controller gets a moment to clean up after a class, so that the sweep does not race with it.
		if len(d.fleet.Classes) == 0 || len(obstacles(d.fleet.Classes)) > 0 || now.Sub(d.progress.last) >= briefPatience {
			return "", nil
		}
		if running, err := c.controllerRunning(ctx); err != nil || !running {
			return "", err
		}
		return "the controller to release " + Title(d.fleet.Classes[0]), nil
	}
	if len(d.fleet.Pods) == 0 || d.progress.stalled(now) {
		return "", nil
	}
	return fmt.Sprintf("the drain (nodes left: %d; pods left: %s). Run Terraform again to carry on, or raise timeouts.delete",
		d.fleet.Size(), phrase.Some(podNames(d.fleet.Pods))), c.evict(ctx, d.fleet)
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

// evict honours disruption budgets and do-not-disrupt, as the controller would.
func (c *Cluster) evict(ctx context.Context, fleet Fleet) error {
	for _, node := range fleet.Nodes {
		if cordoned, _, _ := unstructured.NestedBool(node.Object, "spec", "unschedulable"); !cordoned {
			if err := c.mergePatch(ctx, node, map[string]any{"spec": map[string]any{"unschedulable": true}}); err != nil {
				return err
			}
		}
	}
	for _, pod := range fleet.Pods {
		if pod.DeletionTimestamp != nil || eligibility.DoNotDisrupt(pod, time.Now()) != nil {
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
