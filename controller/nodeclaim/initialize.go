package nodeclaim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// consistentShare is how much of a predicted capacity a node must really have.
const consistentShare = 0.9

func (p *pass) initialize(ctx context.Context, node *corev1.Node) error {
	initialized := p.is(v1.ConditionInitialized)
	if reason, message := notInitialized(p.claim, node, p.svc.Cluster.SlicesOf(node.Name)); reason != "" && node.Labels[v1.LabelInitialized] != "true" {
		return p.waitOn(ctx, v1.ConditionInitialized, reason, message)
	}
	node, err := kube.Edit(ctx, p.svc, node, func(node *corev1.Node) { node.Labels[v1.LabelInitialized] = "true" })
	if err != nil {
		return fmt.Errorf("labelling node %s: %w", node.Name, err)
	}
	shortfall := inconsistency(p.claim, node)
	if shortfall != "" && !condition.IsFalse(p.claim, v1.ConditionConsistentStateFound) {
		p.svc.Events.Warning(p.claim, "FailedConsistencyCheck", "The node is smaller than predicted, so the pods that were planned for it may not fit: %s", shortfall)
	}
	err = p.editStatus(ctx, func(claim *v1.NodeClaim, now time.Time) {
		condition.SetTrue(claim, v1.ConditionInitialized, now)
		if shortfall == "" {
			condition.SetTrue(claim, v1.ConditionConsistentStateFound, now)
		} else {
			condition.SetFalse(claim, v1.ConditionConsistentStateFound, "ConsistencyCheckFailed", shortfall, now)
		}
	})
	if err == nil && !initialized {
		log.FromContext(ctx).Info("initialized nodeclaim", "Node", klog.KObj(node), "provider-id", p.claim.Status.ProviderID, "allocatable", node.Status.Allocatable)
	}
	return err
}

// notInitialized gives the first thing that the node still lacks, or nothing.
func notInitialized(claim *v1.NodeClaim, node *corev1.Node, published []*resourcev1.ResourceSlice) (reason, message string) {
	if !eligibility.Ready(node) {
		return "NodeNotReady", "the node is not Ready"
	}
	for _, taint := range claim.Spec.StartupTaints {
		if model.HasTaint(node, taint) {
			return "StartupTaintsExist", fmt.Sprintf("the startup taint %s has not been removed; check the agent that should remove it", taint.ToString())
		}
	}
	if i := slices.IndexFunc(node.Spec.Taints, model.TransientTaint); i >= 0 {
		return "KnownEphemeralTaintsExist", fmt.Sprintf("the taint %s has not been removed", node.Spec.Taints[i].ToString())
	}
	for _, name := range requested(claim) {
		if allocatable := node.Status.Allocatable[name]; allocatable.IsZero() {
			return "ResourceNotRegistered", fmt.Sprintf("the node reports no %s; is its device plugin running?", name)
		}
	}
	if missing := model.MissingDevices(claim, node, published); missing != nil {
		return "DevicesNotPublished", fmt.Sprintf("the node offers no devices of %s; is that driver or device plugin running there?", strings.Join(missing, " or "))
	}
	return "", ""
}

func requested(claim *v1.NodeClaim) []corev1.ResourceName {
	requests := claim.Spec.Resources.Requests
	return slices.DeleteFunc(slices.Sorted(maps.Keys(requests)), func(name corev1.ResourceName) bool {
		quantity := requests[name]
		return quantity.IsZero()
	})
}

func inconsistency(claim *v1.NodeClaim, node *corev1.Node) string {
	var found []string
	for _, name := range requested(claim) {
		actual, predicted := node.Status.Capacity[name], claim.Status.Capacity[name]
		if actual.AsApproximateFloat64() < consistentShare*predicted.AsApproximateFloat64() {
			found = append(found, fmt.Sprintf("expected %s of %s, but the node has %s", predicted.String(), name, actual.String()))
		}
	}
	return strings.Join(found, "; ")
}
