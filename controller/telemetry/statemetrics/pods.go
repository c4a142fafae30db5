package statemetrics

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/telemetry/metrics"
	v1 "joiner.dev/joiner/internal/api/v1"
)

var (
	podState     = gauge("karpenter_pods_state", "Always 1; the labels describe a pod and its node. By name, namespace, owner, node, scheduled, nodepool, zone, arch, capacity_type, instance_type, phase, ready and managed.")
	podUnbound   = gauge("karpenter_pods_unbound_time_seconds", "Age of a pod that has no node. By name and namespace.")
	podUnstarted = gauge("karpenter_pods_unstarted_time_seconds", "Age of a pod that is still pending. By name and namespace.")
	podBinding   = metrics.Histogram("karpenter_pods_bound_duration_seconds", "Time from a pod's creation until it was bound.").WithLabelValues()
	podStartup   = metrics.Summary("karpenter_pods_startup_duration_seconds", "Time from a pod's creation until it was first ready.").WithLabelValues()
)

func (c *collector) collectPods(s *scrape) {
	for _, pod := range c.svc.Cluster.Pods() {
		var on map[string]string
		if node := c.svc.Cluster.Node(pod.Spec.NodeName); node != nil {
			on = node.Labels
		}
		if pod.Status.Phase == corev1.PodPending {
			age, named := seconds(pod.CreationTimestamp, c.svc.Clock.Now()), s.labels("name", pod.Name, "namespace", pod.Namespace)
			s.add(podUnstarted, age, named)
			if pod.Spec.NodeName == "" {
				s.add(podUnbound, age, named)
			}
		}
		of := func(key string) string { return cmp.Or(on[key], "N/A") }
		s.add(podState, 1, s.labels(
			"name", pod.Name, "namespace", pod.Namespace, "owner", ownerPath(pod), "node", pod.Spec.NodeName,
			"scheduled", strconv.FormatBool(pod.Spec.NodeName != ""), "phase", string(pod.Status.Phase), "ready", strconv.FormatBool(trueSince(pod, corev1.PodReady) != nil),
			"nodepool", of(v1.LabelNodePool), "zone", of(corev1.LabelTopologyZone), "arch", of(corev1.LabelArchStable),
			"capacity_type", of(v1.LabelCapacityType), "instance_type", of(corev1.LabelInstanceTypeStable), "managed", strconv.FormatBool(on[v1.LabelNodeClass] != ""),
		))
	}
}

func ownerPath(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	owner := pod.OwnerReferences[0]
	return fmt.Sprintf("/apis/%s/namespaces/%s/%ss/%s", owner.APIVersion, pod.Namespace, strings.ToLower(owner.Kind), owner.Name)
}

func trueSince(pod *corev1.Pod, conditionType corev1.PodConditionType) *metav1.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == conditionType && c.Status == corev1.ConditionTrue {
			return &c.LastTransitionTime
		}
	}
	return nil
}

// startups times the pods that this leader has seen pending. Informers deliver pods one at a time.
type startups map[types.UID]struct{}

func (s startups) note(before, after client.Object) {
	pod, ok := cmp.Or(after, before).(*corev1.Pod)
	if !ok {
		return
	}
	if old, _ := before.(*corev1.Pod); pod.Status.Phase == corev1.PodPending || old != nil && old.Status.Phase == corev1.PodPending {
		s[pod.UID] = struct{}{}
	}
	if old, _ := before.(*corev1.Pod); old != nil && old.Spec.NodeName == "" && pod.Spec.NodeName != "" {
		if bound := trueSince(pod, corev1.PodScheduled); bound != nil {
			podBinding.Observe(seconds(pod.CreationTimestamp, bound.Time))
		}
	}
	_, starting := s[pod.UID]
	ready := trueSince(pod, corev1.PodReady)
	if starting && ready != nil {
		podStartup.Observe(max(0, ready.Sub(pod.CreationTimestamp.Time).Seconds()))
	}
	if ready != nil || after == nil {
		delete(s, pod.UID)
	}
}
