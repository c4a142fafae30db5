// Package provisioning launches nodes: for pods that the scheduler cannot place, and to keep static
// pools at their size. It is the I/O around solver.Provision, and the memory that keeps a pod from
// causing launches without end.
package provisioning

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	name = "provisioner"
	// retryInterval is how often pods that are still pending are planned again.
	retryInterval = 10 * time.Second
	// waveInterval is how often a wave in flight is looked at.
	waveInterval = time.Second
	// reasonProvisioned labels claims that replace nothing.
	reasonProvisioned = "provisioned"
)

// Setup adds the provisioner and the keeper of static pools to the manager.
func Setup(mgr manager.Manager, svc *services.Services) error {
	p := newProvisioner(svc)
	svc.Cluster.Listen(p.notice)
	if err := mgr.Add(manager.RunnableFunc(p.run)); err != nil {
		return err
	}
	if svc.Settings.Observe {
		return nil
	}
	return errors.Join(
		svc.Every(mgr, "nodeclaim.confirmation", retryInterval, func(ctx context.Context) error { return confirmClaims(ctx, svc) }),
		setupStatic(mgr, svc),
	)
}

type provisioner struct {
	svc      *services.Services
	batcher  *batcher
	memory   *memory
	reporter *reporter
	// idleAt is the revision at which nothing was pending, if that was so at the last round.
	idleAt   uint64
	patience time.Duration
}

func newProvisioner(svc *services.Services) *provisioner {
	return &provisioner{
		svc:      svc,
		batcher:  newBatcher(svc.Clock, svc.Settings.BatchIdleDuration, svc.Settings.BatchMaxDuration),
		memory:   newMemory(svc.Settings.Engine, svc.Cluster),
		reporter: newReporter(svc),
	}
}

// notice wakes the provisioner for the changes that can call for a new node. Others wait for the retry.
func (p *provisioner) notice(before, after client.Object) {
	switch after := after.(type) {
	case *corev1.Pod:
		if old, _ := before.(*corev1.Pod); model.Waiting(after) && (old == nil || old.UID != after.UID || !model.Waiting(old)) {
			p.batcher.arrived()
		}
	case *v1.NodeClaim:
		if after.DeletionTimestamp != nil && (before == nil || before.GetDeletionTimestamp() == nil) || failing(after) != nil {
			p.batcher.changed()
		}
	case *corev1.Node:
		if after.DeletionTimestamp != nil {
			p.batcher.changed()
		}
	case *v1.NodePool:
		if before == nil || before.GetGeneration() != after.Generation {
			p.batcher.changed()
		}
	case *awsv1.EC2NodeClass:
		p.batcher.changed()
	case nil:
		if _, isClaim := before.(*v1.NodeClaim); isClaim || before == nil {
			p.batcher.changed()
		}
	}
}

func (p *provisioner) run(ctx context.Context) error {
	p.batcher.changed()
	p.patience = retryInterval
	for p.batcher.wait(ctx, p.patience) {
		p.patience = retryInterval
		p.svc.Round(ctx, name, func(ctx context.Context) error {
			return p.svc.Cluster.Decide(func() error { return p.round(ctx) })
		})
	}
	return nil
}

func (p *provisioner) round(ctx context.Context) error {
	state := p.svc.Cluster
	revision := state.Revision()
	if revision == p.idleAt {
		return nil
	}
	began := p.svc.Clock.Now()
	snapshot := state.Snapshot()
	if len(snapshot.Pending) == 0 {
		p.idleAt = revision
	}
	review := p.memory.review(snapshot, began)
	snapshot.Hints = review.hints
	state.SetHints(review.hints)
	state.Nominate(nominationWindow(p.svc), review.awaited.UnsortedList()...)
	p.reporter.disagreements(ctx, review.disagreements)

	without(snapshot, podsOf(review.paused))
	if p.rescue(ctx, snapshot) {
		return nil
	}
	if review.held.Len() > 0 {
		p.patience = waveInterval
	}
	plan := p.plan(snapshot, review.held)
	unplaced := map[types.NamespacedName]string{}
	for _, pod := range plan.Unschedulable {
		p.memory.unplaced(pod.Pod)
		unplaced[client.ObjectKeyFromObject(pod.Pod)] = ""
	}
	state.Expect(unplaced)
	p.reporter.planned(ctx, snapshot, plan, review.paused, p.svc.Clock.Since(began))
	if p.svc.Settings.Observe {
		return nil
	}

	claims, err := Launch(ctx, p.svc, reasonProvisioned, plan)
	p.reporter.nominated(snapshot, placements(plan, claims))
	if slices.ContainsFunc(claims, func(claim *v1.NodeClaim) bool { return claim != nil }) {
		p.patience = waveInterval
	}
	return err
}

// plan launches nothing for the sake of held pods. They still take part, so that the others do not
// count on the room that they will need.
func (p *provisioner) plan(snapshot *model.Snapshot, held sets.Set[*corev1.Pod]) model.Plan {
	isNew := func(pod *corev1.Pod) bool { return !held.Has(pod) }
	if !slices.ContainsFunc(snapshot.Pending, isNew) {
		return model.Plan{}
	}
	plan := p.solve(snapshot)
	displaced := sets.New[*corev1.Pod]()
	needed := false
	for _, node := range plan.NewNodes {
		for _, pod := range node.Pods {
			if held.Has(pod) {
				displaced.Insert(pod)
			} else {
				needed = true
			}
		}
	}
	if needed && displaced.Len() > 0 {
		without(snapshot, displaced)
		plan = p.solve(snapshot)
	}
	plan.NewNodes = slices.DeleteFunc(plan.NewNodes, func(node *model.NewNode) bool { return !slices.ContainsFunc(node.Pods, isNew) })
	plan.Unschedulable = slices.DeleteFunc(plan.Unschedulable, func(pod model.Unschedulable) bool { return held.Has(pod.Pod) })
	return plan
}

func (p *provisioner) solve(snapshot *model.Snapshot) model.Plan {
	began := p.svc.Clock.Now()
	queueDepth.WithLabelValues(name).Set(float64(len(snapshot.Pending)))
	defer func() {
		queueDepth.WithLabelValues(name).Set(0)
		schedulingDuration.WithLabelValues(name).Observe(p.svc.Clock.Since(began).Seconds())
	}()
	return solver.Provision(snapshot, p.svc.Settings.Engine)
}

func without(snapshot *model.Snapshot, pods sets.Set[*corev1.Pod]) {
	snapshot.Pending = slices.DeleteFunc(snapshot.Pending, pods.Has)
}

func podsOf(list []model.Unschedulable) sets.Set[*corev1.Pod] {
	pods := sets.New[*corev1.Pod]()
	for _, entry := range list {
		pods.Insert(entry.Pod)
	}
	return pods
}
