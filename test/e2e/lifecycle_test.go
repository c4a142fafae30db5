package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
)

// awaitClaim waits until the scenario has one claim, on which the condition has the given reason.
func (s *scenario) awaitClaim(conditionType, reason string) (claim *v1.NodeClaim) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("one claim whose %s has reason %s", conditionType, reason), func() error {
		claims := s.claims()
		if len(claims) != 1 {
			return fmt.Errorf("there are %d claims", len(claims))
		}
		claim = &claims[0]
		if found := condition.Get(claim, conditionType); found == nil || found.Reason != reason {
			return fmt.Errorf("its conditions are %v", claim.Status.Conditions)
		}
		return nil
	})
	return claim
}

func TestClaimLifecycle(t *testing.T) {
	s := shared(t).scenario(t)
	startup := corev1.Taint{Key: "example.com/starting", Effect: corev1.TaintEffectNoSchedule}
	pool := s.pool("slow", func(pool *v1.NodePool) {
		pool.Spec.Template.Spec.StartupTaints = []corev1.Taint{startup}
		pool.Spec.Template.Metadata.Annotations = map[string]string{"example.com/owner": "platform"}
	})
	s.deploy("web", 1, "1", "1Gi")

	claim := s.awaitClaim(v1.ConditionInitialized, "StartupTaintsExist")
	consistently(t, 12*time.Second, "the pod to wait for its one node", func() error {
		if claims := s.claims(); len(claims) != 1 || condition.IsTrue(&claims[0], v1.ConditionReady) {
			return fmt.Errorf("the claims are %v", claims)
		}
		return nil
	})
	var node corev1.Node
	must(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		must(t, s.kube.Get(t.Context(), client.ObjectKey{Name: claim.Status.NodeName}, &node))
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&startup) })
		return s.kube.Update(t.Context(), &node)
	}))
	s.awaitRunning(1)
	claim, node = s.awaitClaim(v1.ConditionReady, v1.ConditionReady), s.nodes()[0]

	for what, holds := range map[string]bool{
		"the claim names its instance and image": claim.Status.ProviderID == node.Spec.ProviderID && claim.Status.ImageID != "",
		"the claim has both hashes":              claim.Annotations[v1.AnnotationNodePoolHash] != "" && claim.Annotations[v1.AnnotationNodeClassHash] != "",
		"the pool owns the claim":                len(claim.OwnerReferences) == 1 && claim.OwnerReferences[0].UID == pool.UID,
		"the claim owns the node":                len(node.OwnerReferences) == 1 && node.OwnerReferences[0].UID == claim.UID,
		"the node has the finalizer":             slices.Contains(node.Finalizers, v1.FinalizerTermination),
		"the node has the pool's annotation":     node.Annotations["example.com/owner"] == "platform",
		"the node is marked":                     node.Labels[v1.LabelRegistered] == "true" && node.Labels[v1.LabelInitialized] == "true",
		"only the pool's taint is left":          len(node.Spec.Taints) == 1 && node.Spec.Taints[0].Key == scenarioKey,
	} {
		if !holds {
			t.Errorf("it is not so that %s:\n%v\n%v", what, claim, node)
		}
	}
	eventually(t, "the pool to learn that its nodes join", func() error {
		if err := s.kube.Get(t.Context(), client.ObjectKeyFromObject(pool), pool); err != nil || condition.IsTrue(pool, v1.ConditionNodeRegistrationHealthy) {
			return err
		}
		return fmt.Errorf("its conditions are %v", pool.Status.Conditions)
	})
	s.awaitEvent(v1.ConditionInitialized, "to True")

	for message, fields := range map[string][]string{
		"created nodeclaim":     {"NodePool", "requests", "instance-types"},
		"launched nodeclaim":    {"provider-id", "instance-type", "zone", "capacity-type"},
		"registered nodeclaim":  {"Node"},
		"initialized nodeclaim": {"allocatable"},
	} {
		lines := s.logLines(`"message":"`+message+`"`, `"NodeClaim":{"name":"`+claim.Name+`"}`)
		if len(lines) != 1 {
			t.Errorf("%q was logged %d times", message, len(lines))
			continue
		}
		var entry map[string]any
		must(t, json.Unmarshal([]byte(lines[0][strings.Index(lines[0], "{"):]), &entry))
		for _, field := range append(fields, "level", "time", "logger", "commit", "controller") {
			if entry[field] == nil {
				t.Errorf("no %s in %s", field, lines[0])
			}
		}
	}
}

func TestMetricsAreServed(t *testing.T) {
	s := shared(t).scenario(t)
	pool := s.pool("any", limited(v1.ResourceNodes, "5"))
	s.deploy("web", 1, "1", "1Gi")
	s.awaitRunning(1)
	ofPool := func(name string) string { return name + `\{[^}]*nodepool="` + pool.Name + `"[^}]*\} [0-9.]*[1-9]` }
	eventually(t, "the leader's metrics to show the new node", func() error {
		text, err := s.leaderMetrics(t)
		for _, pattern := range []string{
			ofPool("karpenter_nodeclaims_created_total"), ofPool("karpenter_nodes_created_total"), ofPool("karpenter_nodepools_usage"),
			ofPool("karpenter_nodepools_limit"), ofPool("karpenter_nodes_allocatable"), ofPool("karpenter_nodes_total_pod_requests"),
			ofPool("karpenter_pods_state"), ofPool("joiner_nodepools_hourly_cost"),
			"karpenter_build_info", "karpenter_cluster_state_synced 1", "karpenter_pods_startup_duration_seconds_count [1-9]",
			"karpenter_scheduler_scheduling_duration_seconds_count", "karpenter_cloudprovider_instance_type_offering_available",
			`joiner_kubernetes_version_supported\{.*\} 1`, "operator_nodeclaim_status_condition_transitions_total",
			"client_go_request_total", "client_go_request_duration_seconds_count", "aws_sdk_go_request_total",
			`leader_election_master_status\{.*\} 1`, "controller_runtime_reconcile_total", "workqueue_depth", "workqueue_adds_total",
		} {
			if err == nil && !regexp.MustCompile(`(?m)^`+pattern).MatchString(text) {
				return fmt.Errorf("nothing matches %s", pattern)
			}
		}
		return err
	})
}
