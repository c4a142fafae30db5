package nodeclaim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/kube"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/engine"
	"joiner.dev/joiner/internal/engine/drift"
	"joiner.dev/joiner/internal/instancetype"
)

// driftInterval bounds how long drift that no object shows, such as an instance's groups, goes unseen.
const driftInterval = 5 * time.Minute

// driftReconciler keeps each claim's Drifted condition true to the facts, after adopting foreign hashes and
// making the edits that need no new node.
type driftReconciler struct {
	svc *services.Services
	// instances holds a seen by claim name, so that a busy claim does not cost a call to EC2 per update.
	instances sync.Map
	// phase keeps the clusters of one account from all asking EC2 at once.
	phase time.Duration
}

type seen struct {
	instance *drift.Instance
	until    time.Time
}

// nextLook is the same instant for every claim, so that their questions to EC2 share calls.
func (r *driftReconciler) nextLook() time.Time {
	return r.svc.Clock.Now().Add(-r.phase).Truncate(driftInterval).Add(r.phase + driftInterval)
}

func setupDrift(mgr manager.Manager, svc *services.Services) error {
	claimsWhere := func(matches func(claim *v1.NodeClaim, parent string) bool) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, parent client.Object) []reconcile.Request {
			var requests []reconcile.Request
			for _, claim := range svc.Cluster.Claims() {
				if matches(claim, parent.GetName()) {
					requests = append(requests, reconcile.Request{NamespacedName: types.NamespacedName{Name: claim.Name}})
				}
			}
			return requests
		})
	}
	annotated := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := maps.Clone(e.ObjectOld.GetAnnotations()), maps.Clone(e.ObjectNew.GetAnnotations())
		delete(before, engine.AnnotationMemory)
		delete(after, engine.AnnotationMemory)
		return !maps.Equal(before, after)
	}}
	edited := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, annotated)
	resolved := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !equality.Semantic.DeepEqual(e.ObjectOld.(*awsv1.EC2NodeClass).Status, e.ObjectNew.(*awsv1.EC2NodeClass).Status)
	}}
	return svc.Controller(mgr, "nodeclaim.drift", 50).
		For(&v1.NodeClaim{}).
		Watches(&v1.NodePool{}, claimsWhere(func(claim *v1.NodeClaim, pool string) bool { return claim.Labels[v1.LabelNodePool] == pool }),
			builder.WithPredicates(edited)).
		Watches(&awsv1.EC2NodeClass{}, claimsWhere(func(claim *v1.NodeClaim, class string) bool { return claim.Spec.NodeClassRef.Name == class }),
			builder.WithPredicates(predicate.Or(edited, resolved))).
		Complete(&driftReconciler{svc: svc, phase: rand.N(driftInterval)})
}

func (r *driftReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	claim := &v1.NodeClaim{}
	err := r.svc.Client.Get(ctx, request.NamespacedName, claim)
	if err != nil || claim.DeletionTimestamp != nil {
		r.instances.Delete(request.Name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if !claim.Spec.NodeClassRef.IsEC2NodeClass() || claim.Labels[v1.LabelNodePool] == "" || !condition.IsTrue(claim, v1.ConditionLaunched) {
		return reconcile.Result{}, nil
	}
	if err := r.mark(ctx, claim); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(time.Second, r.nextLook().Sub(r.svc.Clock.Now()))}, nil
}

func (r *driftReconciler) mark(ctx context.Context, claim *v1.NodeClaim) error {
	subject := drift.Subject{Pool: &v1.NodePool{}, Class: &awsv1.EC2NodeClass{}, ClusterCA: r.svc.Cloud.Cluster.CABundle()}
	if err := r.svc.Client.Get(ctx, client.ObjectKey{Name: claim.Labels[v1.LabelNodePool]}, subject.Pool); err != nil {
		return err
	}
	if err := r.svc.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.NodeClassRef.Name}, subject.Class); err != nil {
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		subject.Class = nil
	}
	if err := annotate(ctx, r.svc, claim, drift.Adopt(claim, subject)); err != nil {
		return fmt.Errorf("adopting the claim's hashes: %w", err)
	}
	edited, err := r.editInPlace(ctx, claim, subject.Pool)
	if err != nil {
		return fmt.Errorf("applying the pool's labels and annotations: %w", err)
	}
	lookupErr := r.lookUp(ctx, claim, &subject)
	found := drift.Check(edited, subject, r.svc.Clock.Now())
	if found == nil && lookupErr != nil {
		return lookupErr // what could not be read may be the very cause of an earlier mark
	}
	var news bool
	_, err = kube.EditStatus(ctx, r.svc, claim, func(claim *v1.NodeClaim) {
		// Behind a stale cache, only the second attempt sees the mark that an earlier pass made.
		news = found != nil && !condition.IsTrue(claim, v1.ConditionDrifted)
		if found == nil {
			condition.Remove(claim, v1.ConditionDrifted)
		} else {
			condition.Set(claim, v1.ConditionDrifted, metav1.ConditionTrue, found.Reason, found.Message, r.svc.Clock.Now())
		}
	})
	if news && err == nil {
		log.FromContext(ctx).Info("marking drifted", "reason", found.Reason, "cause", found.Message)
	}
	return err
}

// editInPlace returns the claim as edited, even if the edit has to wait.
func (r *driftReconciler) editInPlace(ctx context.Context, claim *v1.NodeClaim, pool *v1.NodePool) (*v1.NodeClaim, error) {
	node := r.svc.Cluster.NodeOf(claim)
	var pods []*corev1.Pod
	if node != nil {
		pods = r.svc.Cluster.PodsOn(node.Name)
	}
	edit := drift.InPlace(claim, pool, pods)
	// Registration may be copying the old values, and brings the claim back here when it has.
	if edit == nil || node == nil || !condition.IsTrue(claim, v1.ConditionRegistered) {
		return edit.Applied(claim), nil
	}
	patch, err := json.Marshal(map[string]any{"metadata": edit})
	if err != nil {
		return nil, err
	}
	if err := r.svc.Client.Patch(ctx, node.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); err != nil {
		return nil, err
	}
	return claim, r.svc.Client.Patch(ctx, claim, client.RawPatch(types.MergePatchType, patch))
}

// lookUp fills in what AWS knows, as far as it can.
func (r *driftReconciler) lookUp(ctx context.Context, claim *v1.NodeClaim, subject *drift.Subject) error {
	class := subject.Class
	if class == nil {
		return nil
	}
	var typesErr, groupErr, instanceErr error
	if len(class.Status.Subnets) > 0 {
		subject.InstanceTypes, typesErr = r.svc.Cloud.Offerings.InstanceTypes(ctx, class)
	}
	subject.ImageID = instancetype.ImageForClaim(class, claim, subject.InstanceTypes)
	subject.PlacementGroupID, groupErr = r.svc.Cloud.PlacementGroups.ID(ctx, class)
	subject.Instance, instanceErr = r.instance(ctx, claim)
	return errors.Join(typesErr, groupErr, instanceErr)
}

func (r *driftReconciler) instance(ctx context.Context, claim *v1.NodeClaim) (*drift.Instance, error) {
	// A drifted claim is read afresh, so that a repair made by hand is seen before the node is replaced.
	if last, ok := r.instances.Load(claim.Name); ok && r.svc.Clock.Now().Before(last.(seen).until) && !condition.IsTrue(claim, v1.ConditionDrifted) {
		return last.(seen).instance, nil
	}
	id, err := ec2.InstanceID(claim.Status.ProviderID)
	if err != nil {
		return nil, err
	}
	instance, err := r.svc.Cloud.Instances.Get(ctx, id)
	if ec2.Ended(instance, err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	facts := instance.DriftFacts(claim)
	r.instances.Store(claim.Name, seen{facts, r.nextLook()})
	return facts, nil
}
