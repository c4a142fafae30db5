package statemetrics

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// kind holds the condition metrics of one kind of object.
type kind struct {
	count, age, terminating *family
	transitions             *prometheus.CounterVec
	dwell, terminated       *prometheus.HistogramVec
}

func newKind(name string) *kind {
	prefix := "operator_" + name + "_"
	return &kind{
		count:       gauge(prefix+"status_condition_count", "Always 1; the labels describe a condition of one object. By name, type, status and reason."),
		age:         gauge(prefix+"status_condition_current_status_seconds", "How long a condition has had its status. By name, type, status and reason."),
		terminating: gauge(prefix+"termination_current_time_seconds", "How long an object has been terminating. By name."),
		transitions: metrics.Counter(prefix+"status_condition_transitions_total", "Changes of a condition to a status.", "type", "status", "reason"),
		dwell:       metrics.Histogram(prefix+"status_condition_transition_seconds", "How long a condition had a status before it changed.", "type", "status"),
		terminated:  metrics.Histogram(prefix+"termination_duration_seconds", "Time from an object's deletion until it was gone."),
	}
}

var claimKind, nodeKind, poolKind, classKind = newKind("nodeclaim"), newKind("node"), newKind("nodepool"), newKind("ec2nodeclass")

// conditionsOf gives no kind for an object that is not reported on.
func (c *collector) conditionsOf(object client.Object) (*kind, []metav1.Condition) {
	detailed := !c.svc.Settings.DisableClusterStateObservability
	switch object := object.(type) {
	case *v1.NodeClaim:
		return claimKind, object.Status.Conditions
	case *awsv1.EC2NodeClass:
		return classKind, object.Status.Conditions
	case *v1.NodePool:
		if detailed {
			return poolKind, object.Status.Conditions
		}
	case *corev1.Node:
		if detailed {
			var conditions []metav1.Condition
			for _, n := range object.Status.Conditions {
				if meta.FindStatusCondition(conditions, string(n.Type)) == nil {
					conditions = append(conditions, metav1.Condition{
						Type: string(n.Type), Status: metav1.ConditionStatus(n.Status), Reason: n.Reason, Message: n.Message, LastTransitionTime: n.LastTransitionTime,
					})
				}
			}
			return nodeKind, conditions
		}
	}
	return nil, nil
}

func (c *collector) collectConditions(s *scrape) {
	state, now := c.svc.Cluster, c.svc.Clock.Now()
	for _, object := range slices.Concat(objects(state.Claims()), objects(state.Nodes()), objects(state.Pools()), objects(state.Classes())) {
		k, conditions := c.conditionsOf(object)
		if k == nil {
			continue
		}
		base := s.labels("name", object.GetName())
		for _, condition := range conditions {
			labels := s.extend(base, "type", condition.Type, "status", string(condition.Status), "reason", condition.Reason)
			s.add(k.count, 1, labels)
			s.add(k.age, seconds(condition.LastTransitionTime, now), labels)
		}
		if deleted := object.GetDeletionTimestamp(); deleted != nil {
			s.add(k.terminating, seconds(*deleted, now), base)
		}
	}
}

func objects[T client.Object](typed []T) []client.Object {
	all := make([]client.Object, len(typed))
	for i, object := range typed {
		all[i] = object
	}
	return all
}

func seconds(from metav1.Time, to time.Time) float64 {
	if from.IsZero() {
		return 0
	}
	return max(0, to.Sub(from.Time).Seconds())
}

func (c *collector) noteTransitions(before, after client.Object) {
	k, old := c.conditionsOf(before)
	if k == nil {
		return
	}
	if after == nil {
		if deleted := before.GetDeletionTimestamp(); deleted != nil {
			k.terminated.WithLabelValues().Observe(seconds(*deleted, c.svc.Clock.Now()))
			for _, finalizer := range before.GetFinalizers() {
				c.announce(before, "Finalized", "Finalized "+finalizer)
			}
		}
		return
	}
	_, conditions := c.conditionsOf(after)
	for _, condition := range conditions {
		previous := meta.FindStatusCondition(old, condition.Type)
		was := cmp.Or(previous, &metav1.Condition{Status: metav1.ConditionUnknown}).Status
		if was == condition.Status {
			continue
		}
		k.transitions.WithLabelValues(condition.Type, string(condition.Status), condition.Reason).Inc()
		if previous != nil {
			k.dwell.WithLabelValues(condition.Type, string(was)).Observe(seconds(previous.LastTransitionTime, condition.LastTransitionTime.Time))
		}
		message := fmt.Sprintf("%s changed from %s to %s (%s)", condition.Type, was, condition.Status, condition.Reason)
		if condition.Message != "" {
			message += ": " + condition.Message
		}
		c.announce(after, condition.Type, message)
	}
}

// announce is silent in observe mode, where the changes are another controller's.
func (c *collector) announce(object client.Object, reason, message string) {
	if !c.svc.Settings.Observe {
		c.svc.Events.Normal(object, reason, "%s", message)
	}
}
