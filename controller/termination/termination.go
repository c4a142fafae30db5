package termination

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine/eligibility"
)

const (
	drainPoll    = time.Second
	instancePoll = 5 * time.Second
	// minDrain lets a pod that was bound just before the taint show up.
	minDrain = 5 * time.Second
)

var (
	claimsTerminated = metrics.Counter("karpenter_nodeclaims_terminated_total", "Claims whose termination has finished.", "nodepool", "capacity_type", "zone")
	nodesTerminated  = metrics.Counter("karpenter_nodes_terminated_total", "Nodes whose termination has finished.", "nodepool", "zone")
	claimSeconds     = metrics.Histogram("karpenter_nodeclaims_termination_duration_seconds", "Time from a claim's deletion to its release.", "nodepool")
	instanceSeconds  = metrics.Histogram("karpenter_nodeclaims_instance_termination_duration_seconds", "Time from asking EC2 to terminate an instance until it was gone.", "nodepool")
	nodeSeconds      = metrics.Summary("karpenter_nodes_termination_duration_seconds", "Time from a Node's deletion to its release.", "nodepool")
)

var justRegistered, _ = labels.Parse(v1.LabelRegistered + "=true,!" + v1.LabelInitialized)

// termination is one pass over one machine. At least one of claim and node is set.
type termination struct {
	svc   *services.Services
	cloud cloud
	claim *v1.NodeClaim
	node  *corev1.Node
	*progress
}

// progress only paces the work. Losing it repeats a call or a wait, and nothing worse.
type progress struct {
	attempts    map[types.UID]attempt
	cordonedAt  time.Time
	nextLook    time.Time // at the instance of a node that is not Ready
	terminating bool
}

// advance does what can be done now, and says when to come back; zero means that all is done.
func (t *termination) advance(ctx context.Context) (time.Duration, error) {
	if err := t.recordDeadline(ctx); err != nil {
		return 0, err
	}
	if !t.needsDrain() {
		if err := t.rereadNode(ctx); err != nil {
			return 0, err
		}
	}
	if t.needsDrain() {
		if err := t.cordon(ctx); err != nil {
			return 0, err
		}
		dead, err := t.instanceDied(ctx)
		if err != nil {
			// The drain needs nothing from EC2, so an outage there does not stop it.
			log.FromContext(ctx).Error(err, "could not check the instance of a node that is not Ready")
		}
		if !dead {
			if wait, err := t.empty(ctx); wait > 0 || err != nil {
				return wait, err
			}
		}
	}
	if wait, err := t.terminate(ctx); wait > 0 || err != nil {
		return wait, err
	}
	return 0, t.release(ctx)
}

func (t *termination) deadline() time.Time {
	return machine.Time(t.claim, v1.AnnotationTerminationTimestamp)
}

func (t *termination) recordDeadline(ctx context.Context) (err error) {
	if t.claim == nil || !t.deadline().IsZero() {
		return nil
	}
	period, finite := t.claim.Spec.TerminationGracePeriod.Value()
	if !finite {
		return nil
	}
	deadline := t.claim.DeletionTimestamp.Add(period)
	if t.claim, err = machine.Advance(ctx, t.svc, t.claim, v1.AnnotationTerminationTimestamp, deadline); err != nil {
		return fmt.Errorf("recording the termination deadline: %w", err)
	}
	machine.Announce(t.svc, t.claim, events.Event{Warning: true, Reason: "TerminationGracePeriodExpiring",
		Message: "Pods that remain will be deleted so as to end by " + deadline.UTC().Format(time.RFC3339)})
	return nil
}

// needsDrain is false for a Node that never lost its unregistered taint, since it has run nothing.
func (t *termination) needsDrain() bool {
	if t.node == nil || t.terminating || t.is(v1.ConditionInstanceTerminating) {
		return false
	}
	return t.is(v1.ConditionRegistered) || !machine.HasTaint(t.node, v1.UnregisteredTaint())
}

// rereadNode comes before a drain is skipped. After a broken watch the cache may lack a Node that
// runs pods, or show it as it was before it was registered.
func (t *termination) rereadNode(ctx context.Context) error {
	if t.claim == nil || t.claim.Status.ProviderID == "" || t.terminating || t.is(v1.ConditionInstanceTerminating) {
		return nil
	}
	// A Node is labelled as initialized only after its claim has its name, so few can match.
	var filter client.ListOption = client.MatchingLabelsSelector{Selector: justRegistered}
	if name := t.claim.Status.NodeName; name != "" {
		filter = client.MatchingFields{metav1.ObjectNameField: name}
	}
	var nodes corev1.NodeList
	if err := t.svc.Reader.List(ctx, &nodes, filter); err != nil {
		return fmt.Errorf("looking for the node of claim %s: %w", t.claim.Name, err)
	}
	if i := slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return node.Spec.ProviderID == t.claim.Status.ProviderID }); i >= 0 {
		t.node = &nodes.Items[i]
	}
	return nil
}

func (t *termination) is(conditionType string) bool {
	return t.claim != nil && condition.IsTrue(t.claim, conditionType)
}

func (t *termination) cordon(ctx context.Context) (err error) {
	t.node, err = machine.Edit(ctx, t.svc, t.node, func(node *corev1.Node) {
		machine.SetTaint(node, v1.DisruptedTaint(), true)
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "karpenter")
	})
	if err != nil {
		return fmt.Errorf("tainting node %s: %w", t.node.Name, err)
	}
	if t.cordonedAt.IsZero() {
		t.cordonedAt = t.svc.Clock.Now()
	}
	// Without the finalizer the Node would vanish with its pods still running.
	if t.node.DeletionTimestamp == nil && controllerutil.ContainsFinalizer(t.node, v1.FinalizerTermination) {
		return t.deleteNode(ctx, t.node)
	}
	return nil
}

func (t *termination) deleteNode(ctx context.Context, node *corev1.Node) error {
	if err := t.svc.Client.Delete(ctx, node.DeepCopy(), client.Preconditions{UID: &node.UID}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting node %s: %w", node.Name, err)
	}
	return nil
}

// instanceDied reports whether there is no machine left to drain. A Node that is Ready outweighs
// anything EC2 says.
func (t *termination) instanceDied(ctx context.Context) (bool, error) {
	now := t.svc.Clock.Now()
	if eligibility.Ready(t.node) || now.Before(t.nextLook) {
		return false, nil
	}
	id := t.namedInstance(t.node.Spec.ProviderID)
	if id == "" {
		return false, nil
	}
	instance, err := t.cloud.Get(ctx, id)
	if ec2.Ended(instance, err) {
		return true, nil
	}
	t.nextLook = now.Add(instancePoll)
	return false, err
}

// empty returns zero once the node has neither pods nor volumes to wait for.
func (t *termination) empty(ctx context.Context) (time.Duration, error) {
	remaining, wait, err := t.evictPods(ctx, t.svc.Cluster.PodsOn(t.node.Name))
	if err != nil {
		return 0, err
	}
	early := t.cordonedAt.Add(minDrain).Sub(t.svc.Clock.Now())
	if remaining > 0 || early > 0 && !t.is(v1.ConditionDrained) {
		return wait, t.setConditions(ctx, draining)
	}
	if wait, err := t.awaitVolumes(ctx); wait > 0 || err != nil {
		return wait, err
	}
	if t.shifted() {
		return 0, nil // terminate waits, and this is reached again afterwards
	}
	// The cache may lag, and what follows cannot be undone.
	pods, err := machine.LivePods(ctx, t.svc, t.node.Name)
	if err != nil {
		return 0, err
	}
	if remaining, wait, err = t.evictPods(ctx, pods); remaining > 0 && err == nil {
		return wait, t.setConditions(ctx, draining)
	}
	return 0, err
}

func draining(claim *v1.NodeClaim, now time.Time) {
	condition.SetUnknown(claim, v1.ConditionDrained, "Draining", "waiting for the node's pods to leave", now)
}

func (t *termination) awaitVolumes(ctx context.Context) (time.Duration, error) {
	volumes, err := t.attachedVolumes(ctx)
	if err != nil {
		return 0, err
	}
	deadline := t.deadline()
	waiting := len(volumes) > 0 && (deadline.IsZero() || t.svc.Clock.Now().Before(deadline))
	message := "still attached: " + strings.Join(volumes, ", ")
	err = t.setConditions(ctx, func(claim *v1.NodeClaim, now time.Time) {
		condition.SetTrue(claim, v1.ConditionDrained, now)
		switch {
		case waiting:
			condition.SetUnknown(claim, v1.ConditionVolumesDetached, "AwaitingVolumeDetachment", message, now)
		case len(volumes) > 0:
			condition.SetFalse(claim, v1.ConditionVolumesDetached, "TerminationGracePeriodElapsed", message, now)
		default:
			condition.SetTrue(claim, v1.ConditionVolumesDetached, now)
		}
	})
	if !waiting {
		return 0, err
	}
	t.svc.Events.Normal(t.node, "AwaitingVolumeDetachment", "Volumes are %s", message)
	return drainPoll, err
}

func (t *termination) setConditions(ctx context.Context, set func(*v1.NodeClaim, time.Time)) (err error) {
	if t.claim == nil {
		return nil
	}
	if t.claim, err = machine.EditStatus(ctx, t.svc, t.claim, func(claim *v1.NodeClaim) { set(claim, t.svc.Clock.Now()) }); err != nil {
		return fmt.Errorf("writing the status of claim %s: %w", t.claim.Name, err)
	}
	return nil
}

func (t *termination) subject() client.Object {
	if t.claim != nil {
		return t.claim
	}
	return t.node
}

func (t *termination) shifted() bool {
	return slices.Contains(t.cloud.ShiftedZones(), t.subject().GetLabels()[corev1.LabelTopologyZone])
}

// terminate returns zero once EC2 no longer has the instance.
func (t *termination) terminate(ctx context.Context) (time.Duration, error) {
	if t.shifted() {
		t.svc.Events.Normal(t.subject(), "ZonalShiftActive", "The instance is not terminated until the zonal shift ends")
		return instancePoll, nil
	}
	id, err := t.instanceID(ctx)
	if id != "" {
		err = t.cloud.Terminate(ctx, id)
	}
	switch {
	case ec2.IsNotFound(err), id == "" && err == nil:
		return 0, nil
	case err != nil:
		t.svc.Events.Publish(events.Event{Object: t.subject(), Warning: true, Reason: "FailedTermination", Key: string(t.subject().GetUID()), Message: err.Error()})
		return 0, fmt.Errorf("terminating the instance of %s: %w", t.subject().GetName(), err)
	}
	t.terminating = true
	return instancePoll, t.setConditions(ctx, func(claim *v1.NodeClaim, now time.Time) {
		condition.SetTrue(claim, v1.ConditionInstanceTerminating, now)
	})
}

// namedInstance returns "" for a provider id that names no EC2 instance. If the machine has one all the same, the
// sweep for instances without a claim finds it.
func (t *termination) namedInstance(providerID string) string {
	id, err := ec2.InstanceID(providerID)
	if err != nil {
		t.svc.Events.Warning(t.subject(), "InvalidProviderID", "No instance is terminated, because %v", err)
	}
	return id
}

// instanceID returns "" and no error if there is nothing to terminate.
func (t *termination) instanceID(ctx context.Context) (string, error) {
	if t.claim == nil {
		return t.namedInstance(t.node.Spec.ProviderID), nil
	}
	if t.claim.Status.ProviderID != "" {
		return t.namedInstance(t.claim.Status.ProviderID), nil
	}
	// A launch may have succeeded without being recorded.
	instance, err := t.cloud.InstanceOf(ctx, t.claim)
	if err != nil {
		return "", err
	}
	return instance.ID, nil
}

// release lets the Nodes go before the claim, which is what brings a new leader back here.
func (t *termination) release(ctx context.Context) error {
	if t.node != nil {
		nodes := t.svc.Cluster.NodesByProviderID(t.node.Spec.ProviderID)
		if t.node.Spec.ProviderID == "" {
			nodes = []*corev1.Node{t.node}
		}
		for _, node := range nodes {
			if err := t.releaseNode(ctx, node); err != nil {
				return err
			}
		}
	}
	if t.claim == nil {
		return nil
	}
	// No retry on a conflict: the change may be a launch that has just been recorded.
	released := t.claim.DeepCopy()
	controllerutil.RemoveFinalizer(released, v1.FinalizerTermination)
	if err := t.svc.Client.Patch(ctx, released, client.MergeFromWithOptions(t.claim, client.MergeFromWithOptimisticLock{})); err != nil {
		return client.IgnoreNotFound(err)
	}
	pool := t.claim.Labels[v1.LabelNodePool]
	claimsTerminated.WithLabelValues(pool, t.claim.Labels[v1.LabelCapacityType], t.claim.Labels[corev1.LabelTopologyZone]).Inc()
	claimSeconds.WithLabelValues(pool).Observe(t.svc.Clock.Since(t.claim.DeletionTimestamp.Time).Seconds())
	if c := condition.Get(t.claim, v1.ConditionInstanceTerminating); c != nil {
		instanceSeconds.WithLabelValues(pool).Observe(t.svc.Clock.Since(c.LastTransitionTime.Time).Seconds())
	}
	log.FromContext(ctx).Info("deleted nodeclaim", "NodeClaim", map[string]string{"name": t.claim.Name}, "provider-id", t.claim.Status.ProviderID)
	return nil
}

func (t *termination) releaseNode(ctx context.Context, node *corev1.Node) error {
	deleted := t.svc.Clock.Now()
	if node.DeletionTimestamp != nil {
		deleted = node.DeletionTimestamp.Time
	} else if err := t.deleteNode(ctx, node); err != nil {
		return err
	}
	_, err := machine.Edit(ctx, t.svc, node, func(node *corev1.Node) { controllerutil.RemoveFinalizer(node, v1.FinalizerTermination) })
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	pool := node.Labels[v1.LabelNodePool]
	nodesTerminated.WithLabelValues(pool, node.Labels[corev1.LabelTopologyZone]).Inc()
	nodeSeconds.WithLabelValues(pool).Observe(t.svc.Clock.Since(deleted).Seconds())
	log.FromContext(ctx).Info("deleted node", "Node", map[string]string{"name": node.Name})
	return nil
}
