package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/action"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// evictionTimeout cuts short the client's own retries, which would hold up the other pods.
const evictionTimeout = 10 * time.Second

var evictionRequests = metrics.Counter("karpenter_pods_eviction_requests_total", "Evictions asked of the API server, by its answer.", "code")

// statusCode is 0 for a request that got no answer.
func statusCode(err error) string {
	if err == nil {
		return "200"
	}
	var code int32
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code = refusal.Status().Code
	}
	return fmt.Sprint(code)
}

func (e *Executor) evictPods(ctx context.Context, a action.EvictPods) error {
	var errs []error
	for _, pod := range a.Delete {
		errs = append(errs, e.deletePod(ctx, pod, a))
	}
	for _, pod := range a.Evict {
		if other := a.Beside[pod.UID]; other != nil && !e.stillBeside(ctx, pod, other) {
			e.svc.Cluster.Report(model.Outcome{Kind: model.EvictionRefused, Node: a.Node.Name, Pod: pod.UID})
			continue
		}
		e.evict(ctx, pod, a.Node)
	}
	return errors.Join(errs...)
}

func (e *Executor) evict(ctx context.Context, pod *corev1.Pod, node model.Node) {
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	err := e.svc.Client.SubResource("eviction").Create(ctx, reference(pod), &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}},
	})
	evictionRequests.WithLabelValues(statusCode(err)).Inc()
	switch refusal := (model.Outcome{Kind: model.EvictionRefused, Node: node.Name, Pod: pod.UID}); {
	case err == nil:
		e.announceEviction(pod, node)
	case apierrors.IsNotFound(err):
	case apierrors.IsConflict(err):
		e.svc.Cluster.Report(refusal) // Another pod has taken the name, or a budget was being updated.
	default:
		refusal.Message = err.Error()
		e.svc.Cluster.Report(refusal)
	}
}

func (e *Executor) announceEviction(pod *corev1.Pod, node model.Node) {
	cause := "the node is being deleted"
	if node.Is(v1.ConditionDisruptionReason) {
		cause = condition.Get(node.Claim, v1.ConditionDisruptionReason).Reason
	}
	if _, annotated := pod.Annotations[v1.AnnotationDoNotDisrupt]; annotated && eligibility.CheckDoNotDisrupt(pod) == nil {
		e.svc.Events.Normal(pod, "DoNotDisruptGracePeriodElapsed", "The pod is evicted, because its %s period has ended", v1.AnnotationDoNotDisrupt)
	}
	e.svc.Events.Normal(pod, "Evicted", "Evicted from node %s: %s", node.Node.Name, cause)
}

func (e *Executor) deletePod(ctx context.Context, pod *corev1.Pod, a action.EvictPods) error {
	err := e.svc.Client.Delete(ctx, reference(pod), client.GracePeriodSeconds(a.GraceSeconds), client.Preconditions{UID: &pod.UID})
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return nil
	case err != nil:
		return fmt.Errorf("deleting pod %s: %w", model.PodName(pod), err)
	}
	if a.GraceSeconds == 0 {
		e.svc.Events.Normal(pod, "Disrupted", "Deleted, because the instance of node %s has ended", a.Node.Node.Name)
		return nil
	}
	e.svc.Events.Normal(pod, "Disrupted", "Deleted without regard to PodDisruptionBudgets or %s, because node %s must be terminated by %s",
		v1.AnnotationDoNotDisrupt, a.Node.Node.Name, a.Deadline.UTC().Format(time.RFC3339))
	return nil
}

func reference(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
}
