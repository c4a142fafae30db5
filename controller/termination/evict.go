package termination

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const (
	minEvictionRetry = 100 * time.Millisecond
	maxEvictionRetry = 10 * time.Second
	// evictionTimeout cuts short the client's own retries, which would hold up the other pods.
	evictionTimeout = 10 * time.Second
)

// attempt paces the evictions of one pod.
type attempt struct {
	next  time.Time
	delay time.Duration
}

// evictPods takes the next step of a drain over the given pods. It returns how many of them the drain
// still waits for, and when to look again.
func (t *termination) evictPods(ctx context.Context, pods []*corev1.Pod) (remaining int, wait time.Duration, err error) {
	d := drain{
		pods:     pods,
		now:      t.svc.Clock.Now(),
		deadline: t.deadline(),
		reclaim:  machine.Time(t.claim, model.AnnotationReclaimTime),
		hasRoom:  t.hasRoom,
	}
	step := d.next()
	var errs []error
	for _, pod := range step.force {
		errs = append(errs, t.force(ctx, pod, d))
	}
	wait = drainPoll
	for _, pod := range step.evict {
		if !d.now.Before(t.attempts[pod.UID].next) {
			t.evict(ctx, pod)
		}
		wait = min(wait, max(minEvictionRetry, t.attempts[pod.UID].next.Sub(t.svc.Clock.Now())))
	}
	for _, pod := range step.protected {
		blocker := eligibility.DoNotDisrupt(pod, d.now)
		t.svc.Events.Warning(t.node, "FailedDraining", "Waiting to drain: %s", blocker.Message)
		if !blocker.Until.IsZero() {
			t.svc.Events.Normal(pod, "DoNotDisruptUntil", "Not evicted before %s", blocker.Until.UTC().Format(time.RFC3339))
		}
	}
	return step.remaining, wait, errors.Join(errs...)
}

// evict asks once. A blocker is an answer, not a failure: it is shown on the node and asked again later.
func (t *termination) evict(ctx context.Context, pod *corev1.Pod) {
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	err := t.svc.Client.SubResource("eviction").Create(ctx, reference(pod), &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}},
	})
	delay := maxEvictionRetry // once the pod has gone, only a stale cache would ask again
	switch {
	case err == nil:
		t.announceEviction(pod)
	case apierrors.IsNotFound(err):
	default:
		delay = min(max(2*t.attempts[pod.UID].delay, minEvictionRetry), maxEvictionRetry)
		// A conflict means that another pod has taken the name, or that a budget was being updated.
		if !apierrors.IsConflict(err) {
			t.svc.Events.Publish(events.Event{Object: t.node, Warning: true, Reason: "FailedDraining", Key: string(t.node.UID), Message: t.explain(pod, err)})
		}
	}
	t.attempts[pod.UID] = attempt{next: t.svc.Clock.Now().Add(delay), delay: delay}
}

func (t *termination) announceEviction(pod *corev1.Pod) {
	cause := "the node is being deleted"
	if t.claim != nil {
		if c := condition.Get(t.claim, v1.ConditionDisruptionReason); c != nil {
			cause = c.Reason
		}
	}
	if _, annotated := pod.Annotations[v1.AnnotationDoNotDisrupt]; annotated && eligibility.CheckDoNotDisrupt(pod) == nil {
		t.svc.Events.Normal(pod, "DoNotDisruptGracePeriodElapsed", "The pod's %s period has ended", v1.AnnotationDoNotDisrupt)
	}
	t.svc.Events.Normal(pod, "Evicted", "Evicted from node %s: %s", t.node.Name, cause)
}

func (t *termination) explain(pod *corev1.Pod, err error) string {
	if blocker := eligibility.NewPDBs(t.svc.Cluster.Budgets()).Blocks(pod); blocker != nil {
		return "Waiting to drain: " + blocker.Message
	}
	return fmt.Sprintf("Evicting pod %s/%s failed and will be retried: %v", pod.Namespace, pod.Name, err)
}

func (t *termination) force(ctx context.Context, pod *corev1.Pod, d drain) error {
	err := t.svc.Client.Delete(ctx, reference(pod), client.GracePeriodSeconds(d.secondsLeft()), client.Preconditions{UID: &pod.UID})
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return nil
	case err != nil:
		return fmt.Errorf("deleting pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	t.svc.Events.Normal(pod, "Disrupted", "Deleted without regard to budgets or %s, because node %s must be gone by %s",
		v1.AnnotationDoNotDisrupt, t.node.Name, d.deadline.UTC().Format(time.RFC3339))
	return nil
}

// hasRoom reports whether the node on which the provisioner expects the pod can take it now.
func (t *termination) hasRoom(pod *corev1.Pod) bool {
	state := t.svc.Cluster
	name := state.Hint(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}).Node
	if claim := state.Claim(name); claim != nil {
		return claim.DeletionTimestamp == nil && condition.IsTrue(claim, v1.ConditionInitialized)
	}
	return name != t.node.Name && eligibility.Ready(state.Node(name))
}

func reference(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
}
