package nodeclaim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/nodesync"
)

const notJoined = "the instance has not joined the cluster"

var nodesCreated = metrics.Counter("karpenter_nodes_created_total", "Nodes that joined for a claim.", "nodepool", "zone")

// register ties the claim's Node to it, and returns the Node once that is done.
func (p *pass) register(ctx context.Context) (*corev1.Node, error) {
	nodes := p.svc.Cluster.NodesByProviderID(p.claim.Status.ProviderID)
	registered := p.is(v1.ConditionRegistered)
	if registered && len(nodes) > 1 {
		nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return node.Name != p.claim.Status.NodeName })
	}
	switch {
	case len(nodes) == 0:
		return nil, p.waitOn(ctx, v1.ConditionRegistered, v1.ReasonNodeNotFound, notJoined)
	case len(nodes) > 1:
		return nil, p.editStatus(ctx, func(claim *v1.NodeClaim, now time.Time) {
			message := fmt.Sprintf("nodes %s and %s both claim to be the instance", nodes[0].Name, nodes[1].Name)
			condition.SetFalse(claim, v1.ConditionRegistered, "MultipleNodesFound", message, now)
		})
	case nodes[0].DeletionTimestamp != nil:
		return nil, nil
	}
	node := nodes[0]
	if !registered {
		if known, err := p.learnPartition(ctx); !known {
			return nil, errors.Join(err, p.waitOn(ctx, v1.ConditionRegistered, "RegistrationHookPending", "EC2 has not said which partition the instance is in"))
		}
		if driver := p.missingDriver(node); driver != "" {
			return nil, p.waitOn(ctx, v1.ConditionRegistered, "RegistrationHookPending", "the volume driver "+driver+" has not registered on the node")
		}
		if held, ready := model.AwaitsNominations(p.claim, node, p.svc.Clock.Now()); ready {
			return nil, p.waitOn(ctx, v1.ConditionRegistered, model.ReasonNominating, "the pods that were planned for the node are being nominated to it")
		} else if held {
			return nil, p.waitOn(ctx, v1.ConditionRegistered, "RegistrationHookPending", "the node is not Ready for the pods that were planned for it")
		}
		if !nodesync.Registered(node) && !model.HasTaint(node, v1.UnregisteredTaint()) && node.Labels[v1.LabelDoNotSyncTaints] != "true" {
			p.svc.Events.Warning(p.claim, "UnregisteredTaintMissing", "Node %s joined without the taint %s:NoExecute, so pods may start on it before the pool's taints are applied; have the user data register the node with that taint", node.Name, v1.TaintKeyUnregistered)
		}
	}
	node, err := kube.Edit(ctx, p.svc, node, func(node *corev1.Node) { nodesync.Register(node, p.claim) })
	if err != nil {
		return nil, fmt.Errorf("registering node %s: %w", node.Name, err)
	}
	if registered {
		return node, nil
	}

	p.booting = nil
	p.svc.Cluster.Report(model.Outcome{Kind: model.Registered, Claim: p.claim})
	err = p.editStatus(ctx, func(claim *v1.NodeClaim, now time.Time) {
		claim.Status.NodeName = node.Name
		condition.SetTrue(claim, v1.ConditionRegistered, now)
	})
	if err != nil {
		return nil, fmt.Errorf("recording node %s: %w", node.Name, err)
	}
	nodesCreated.WithLabelValues(node.Labels[v1.LabelNodePool], node.Labels[corev1.LabelTopologyZone]).Inc()
	log.FromContext(ctx).Info("registered nodeclaim", "Node", klog.KObj(node), "provider-id", p.claim.Status.ProviderID)
	return node, nil
}

// learnPartition labels a claim in a partitioned placement group with the partition that EC2 picked.
func (p *pass) learnPartition(ctx context.Context) (known bool, err error) {
	class := p.svc.Cluster.Class(p.claim.Spec.NodeClassRef.Name)
	if class == nil || p.claim.Labels[v1.LabelPlacementGroupID] == "" || p.claim.Labels[v1.LabelPlacementGroupPartition] != "" ||
		len(p.cloud.Choices(ctx, class)[v1.LabelPlacementGroupPartition]) == 0 {
		return true, nil
	}
	instance, err := p.instance(ctx, p.claim)
	if err != nil || instance.Partition == 0 {
		return false, nil // checkAlive looks again soon, and reports what keeps failing.
	}
	err = p.edit(ctx, func(claim *v1.NodeClaim) {
		claim.Labels[v1.LabelPlacementGroupPartition] = strconv.Itoa(instance.Partition)
	})
	return err == nil, err
}
