package nodepool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

// retirement finishes with the pools and classes that are annotated as retiring. Package disruption takes their nodes
// in turn; this deletes each object once nothing uses it, and enforces its drain timeout if it has one.
type retirement struct {
	svc *services.Services
	// progress is kept in memory only, since a new leader that starts counting again forces later and never sooner.
	progress map[types.UID]progress
}

// progress is when a retirement last moved, and how many nodes and pods it had left then.
type progress struct {
	at   time.Time
	left int
}

func (r *retirement) round(ctx context.Context) error {
	var objects []client.Object
	for _, pool := range r.svc.Cluster.Pools() {
		if v1.IsRetiring(pool) && pool.Spec.Template.Spec.NodeClassRef.IsEC2NodeClass() {
			objects = append(objects, pool)
		}
	}
	for _, class := range r.svc.Cluster.Classes() {
		if v1.IsRetiring(class) {
			objects = append(objects, class)
		}
	}
	before := r.progress
	r.progress = map[types.UID]progress{}
	if len(objects) == 0 {
		return nil
	}
	snapshot := r.svc.Cluster.Snapshot()
	var errs []error
	for _, object := range objects {
		if err := r.advance(ctx, object, snapshot, before[object.GetUID()]); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			errs = append(errs, fmt.Errorf("retiring %s: %w", object.GetName(), err))
		}
	}
	return errors.Join(errs...)
}

func (r *retirement) advance(ctx context.Context, object client.Object, snapshot *model.Snapshot, last progress) error {
	if slices.ContainsFunc(r.svc.Cluster.Pools(), func(pool *v1.NodePool) bool { return launchesWith(pool, object) && !v1.IsLeaving(pool) }) {
		return nil
	}
	var nodes []*model.Node
	for i := range snapshot.Nodes {
		if node := &snapshot.Nodes[i]; node.Claim != nil && goesWith(node.Claim, object) {
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		return r.deleteIfUnused(ctx, object)
	}
	timeout, set := v1.DrainTimeout(object)
	if !set {
		return nil
	}
	now := r.svc.Clock.Now()
	if left, moving := remaining(nodes, now); last.at.IsZero() || left < last.left || moving {
		last = progress{now, left}
	}
	if now.Sub(last.at) <= timeout {
		r.progress[object.GetUID()] = last
		return nil
	}
	return r.force(ctx, object, nodes, now.Add(timeout))
}

// remaining counts the nodes and their pods. They are moving while a replacement starts or a pod shuts down.
func remaining(nodes []*model.Node, now time.Time) (left int, moving bool) {
	for _, node := range nodes {
		left++
		moving = moving || node.Claim.DeletionTimestamp == nil && condition.IsTrue(node.Claim, v1.ConditionDisruptionReason)
		for _, pod := range node.Pods {
			if model.Movable(pod) {
				left++
			}
			moving = moving || pod.DeletionTimestamp != nil && pod.DeletionTimestamp.After(now)
		}
	}
	return left, moving
}

func goesWith(claim *v1.NodeClaim, object client.Object) bool {
	if _, isClass := object.(*awsv1.EC2NodeClass); isClass {
		return claim.Spec.NodeClassRef == v1.EC2NodeClassRef(object.GetName())
	}
	return claim.Labels[v1.LabelNodePool] == object.GetName()
}

func launchesWith(pool *v1.NodePool, object client.Object) bool {
	_, isClass := object.(*awsv1.EC2NodeClass)
	return isClass && pool.Spec.Template.Spec.NodeClassRef == v1.EC2NodeClassRef(object.GetName())
}

// deleteIfUnused asks the API server, and deletes only the very version that was seen to be retiring.
func (r *retirement) deleteIfUnused(ctx context.Context, object client.Object) error {
	if slices.ContainsFunc(r.svc.Cluster.Pools(), func(pool *v1.NodePool) bool { return launchesWith(pool, object) }) {
		return nil
	}
	var pools v1.NodePoolList
	var claims v1.NodeClaimList
	if err := errors.Join(r.svc.Reader.List(ctx, &pools), r.svc.Reader.List(ctx, &claims)); err != nil {
		return err
	}
	if slices.ContainsFunc(pools.Items, func(pool v1.NodePool) bool { return launchesWith(&pool, object) }) ||
		slices.ContainsFunc(claims.Items, func(claim v1.NodeClaim) bool { return goesWith(&claim, object) }) {
		return nil
	}
	err := r.svc.Client.Delete(ctx, object.DeepCopyObject().(client.Object), client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())})
	if err == nil {
		r.svc.Events.Normal(object, "Retired", "Deleted, now that nothing uses it")
	}
	return err
}

// force first drops a pool's schedules, if they are what holds it. Otherwise it drains every node at once, to a deadline.
func (r *retirement) force(ctx context.Context, object client.Object, nodes []*model.Node, deadline time.Time) error {
	live := object.DeepCopyObject().(client.Object)
	if err := r.svc.Reader.Get(ctx, client.ObjectKeyFromObject(object), live); err != nil || live.GetResourceVersion() != object.GetResourceVersion() {
		return err
	}
	if pool, isPool := object.(*v1.NodePool); isPool && pool.Annotations[eligibility.AnnotationRetireAnyTime] == "" &&
		eligibility.PolicyOf(pool).Allowance(v1.DisruptionReasonDrifted, eligibility.Usage{Nodes: len(nodes)}, r.svc.Clock.Now()).Nodes == 0 {
		_, err := machine.Edit(ctx, r.svc, pool, func(pool *v1.NodePool) {
			if v1.IsRetiring(pool) {
				metav1.SetMetaDataAnnotation(&pool.ObjectMeta, eligibility.AnnotationRetireAnyTime, "true")
			}
		})
		return err
	}
	var errs []error
	for _, node := range nodes {
		if pool := r.svc.Cluster.Pool(eligibility.PoolName(node)); pool != nil && v1.HasDeletionProtection(pool) {
			continue
		}
		r.svc.Events.Warning(object, "DrainTimeout", "The retirement has stalled for its drain timeout. All its nodes are drained, past their budgets and do-not-disrupt")
		// A deadline on a claim that stays would cut short some later drain, so the deletion comes first.
		err := machine.Remove(ctx, r.svc, node.Claim, "drain_timeout")
		if err == nil {
			_, err = machine.Advance(ctx, r.svc, node.Claim, v1.AnnotationTerminationTimestamp, deadline)
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}
