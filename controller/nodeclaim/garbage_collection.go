package nodeclaim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/services"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/nodesync"
)

const (
	// A new leader sweeps often for a while, since its predecessor may have died in mid-launch.
	earlySweepInterval = 10 * time.Second
	earlySweeps        = 20
	sweepInterval      = 2 * time.Minute
	// minStrayAge leaves time for a launch to be recorded.
	minStrayAge = 30 * time.Second
	// poolTimeout is how long a busy node without a claim waits for its pool to be restored.
	poolTimeout = 10 * time.Minute
)

// collector deals with strays: instances of the cluster that no claim accounts for.
type collector struct {
	svc    *services.Services
	cloud  cloud
	rounds int
	next   time.Time
	// poolless holds, by instance, when a busy stray was first seen to have no pool.
	poolless map[string]time.Time
}

func newCollector(svc *services.Services, cloud cloud) *collector {
	return &collector{svc: svc, cloud: cloud}
}

func (s *collector) round(ctx context.Context) error {
	now := s.svc.Clock.Now()
	if s.rounds++; s.rounds > earlySweeps && now.Before(s.next) && !s.unclaimedNode() {
		return nil
	}
	s.next = now.Add(sweepInterval)
	instances, err := s.cloud.List(ctx)
	if err != nil {
		return fmt.Errorf("listing instances: %w", err)
	}
	instances = slices.DeleteFunc(slices.Clone(instances), func(instance *ec2.Instance) bool {
		return instance.Gone() || now.Sub(instance.LaunchTime) < minStrayAge
	})
	if instances = unclaimed(instances, s.svc.Cluster.Claims()); len(instances) == 0 {
		s.poolless = nil
		return nil
	}

	// The cache may lag, and what follows cannot be undone.
	var claims v1.NodeClaimList
	var nodes corev1.NodeList
	if err := errors.Join(s.svc.Reader.List(ctx, &claims), s.svc.Reader.List(ctx, &nodes)); err != nil {
		return fmt.Errorf("confirming that %d instances have no claim: %w", len(instances), err)
	}
	live := make([]*v1.NodeClaim, len(claims.Items))
	for i := range claims.Items {
		live[i] = &claims.Items[i]
	}
	return s.settle(ctx, unclaimed(instances, live), nodes.Items)
}

// unclaimedNode reports whether a sweep is worth bringing forward.
func (s *collector) unclaimedNode() bool {
	return slices.ContainsFunc(s.svc.Cluster.Nodes(), func(node *corev1.Node) bool {
		return nodesync.Registered(node) && node.DeletionTimestamp == nil && s.svc.Cluster.ClaimOf(node) == nil && s.svc.Clock.Now().After(s.next.Add(minStrayAge-sweepInterval))
	})
}

func unclaimed(instances []*ec2.Instance, claims []*v1.NodeClaim) []*ec2.Instance {
	claimed := map[string]bool{}
	var launching []*v1.NodeClaim
	for _, claim := range claims {
		if id, err := ec2.InstanceID(cmp.Or(claim.Status.ProviderID, claim.Annotations[nodesync.AnnotationAdopted])); err == nil {
			claimed[id] = true
		} else {
			launching = append(launching, claim)
		}
	}
	return slices.DeleteFunc(instances, func(instance *ec2.Instance) bool {
		return claimed[instance.ID] || slices.ContainsFunc(launching, instance.LaunchedFor)
	})
}

func (s *collector) settle(ctx context.Context, strays []*ec2.Instance, nodes []corev1.Node) error {
	byInstance := map[string]*corev1.Node{}
	for i := range nodes {
		if id, err := ec2.InstanceID(nodes[i].Spec.ProviderID); err == nil {
			byInstance[id] = &nodes[i]
		}
	}
	// No budget covers strays, so busy ones are drained one at a time.
	draining := slices.ContainsFunc(strays, func(stray *ec2.Instance) bool { return leaving(byInstance[stray.ID]) })
	poolless := map[string]time.Time{}
	var failures []error
	for _, stray := range strays {
		ctx := log.IntoContext(ctx, log.FromContext(ctx).WithValues("provider-id", stray.ProviderID()))
		node, pool := byInstance[stray.ID], s.svc.Cluster.Pool(stray.Tags[v1.LabelNodePool])
		var err error
		switch {
		case node == nil:
			err = s.terminate(ctx, stray, "")
		case leaving(node):
		case pool != nil && pool.DeletionTimestamp == nil && node.DeletionTimestamp == nil && !model.HasTaint(node, v1.UnregisteredTaint()):
			err = adopt(ctx, s.svc, pool, stray, node)
		default:
			poolless[stray.ID] = cmp.Or(s.poolless[stray.ID], s.svc.Clock.Now())
			err = s.retire(ctx, stray, node, poolless[stray.ID], &draining)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("instance %s has no claim: %w", stray.ID, err))
		}
	}
	s.poolless = poolless
	return errors.Join(failures...)
}

// leaving reports whether termination has the Node in hand.
func leaving(node *corev1.Node) bool {
	return node != nil && node.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(node, v1.FinalizerTermination)
}

// terminate takes the name of the stray's Node, if it has one.
func (s *collector) terminate(ctx context.Context, stray *ec2.Instance, node string) error {
	s.svc.History.Unclaimed(ctx, &corev1.Node{Spec: corev1.NodeSpec{ProviderID: stray.ProviderID()}, ObjectMeta: metav1.ObjectMeta{Name: node, Labels: map[string]string{
		v1.LabelNodePool: stray.Tags[v1.LabelNodePool], corev1.LabelInstanceTypeStable: stray.Type, corev1.LabelTopologyZone: stray.Zone, v1.LabelCapacityType: stray.CapacityType,
	}}})
	if err := s.cloud.Terminate(ctx, stray.ID); err != nil && !ec2.IsNotFound(err) {
		return err
	}
	log.FromContext(ctx).Info("terminated an instance that has no nodeclaim and runs no workload")
	return nil
}

// retire hands a stray that cannot be adopted to termination, which drains it.
func (s *collector) retire(ctx context.Context, stray *ec2.Instance, node *corev1.Node, since time.Time, draining *bool) error {
	pods, err := kube.LivePods(ctx, s.svc, node.Name)
	if err != nil {
		return err
	}
	busy := slices.ContainsFunc(pods, model.Movable)
	if node.DeletionTimestamp != nil {
		// It is too late for a finalizer, so nothing will drain it.
		if busy {
			return nil
		}
		return s.terminate(ctx, stray, node.Name)
	}
	refusal, err := kube.LocalVolume(ctx, s.svc, node)
	if err != nil {
		return err
	}
	if refusal != nil {
		s.svc.Events.Warning(node, "NodeClaimMissing", "The node has no NodeClaim and no pool to adopt it. It keeps running, and is billed, because %s", refusal.Message)
		return nil
	}
	if busy {
		if *draining || s.svc.Clock.Since(since) < poolTimeout {
			s.svc.Events.Warning(node, "NodeClaimMissing", "The node will be drained and terminated after %s, because it has no NodeClaim. To keep it, create NodePool %s, which adopts it",
				since.Add(poolTimeout).UTC().Format(time.RFC3339), stray.Tags[v1.LabelNodePool])
			return nil
		}
		*draining = true
	}
	node, err = kube.Edit(ctx, s.svc, node, func(node *corev1.Node) {
		controllerutil.AddFinalizer(node, v1.FinalizerTermination)
		addMissing(&node.Labels, map[string]string{v1.LabelNodeClass: stray.Tags[v1.LabelNodeClass]})
	})
	if err == nil {
		err = s.svc.Client.Delete(ctx, node, client.Preconditions{UID: &node.UID})
	}
	if err == nil {
		log.FromContext(ctx).Info("draining a node that has no nodeclaim", "Node", klog.KObj(node))
	}
	return client.IgnoreNotFound(err)
}
