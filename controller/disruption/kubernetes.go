package disruption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/provisioning"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
)

const parallelCalls = 16

// kubernetes is the real world.
type kubernetes struct {
	svc          *services.Services
	shiftedZones func() []string
	// looked is the time spent building snapshots since it was last reset.
	looked time.Duration
}

func (k *kubernetes) now() time.Time { return k.svc.Clock.Now() }

func (k *kubernetes) look() *view {
	start := k.now()
	defer func() { k.looked += k.svc.Clock.Since(start) }()
	return &view{
		snapshot:       k.svc.Cluster.Snapshot(),
		pdbs:           k.svc.Cluster.Budgets(),
		now:            start,
		settings:       k.svc.Settings,
		nominatedUntil: k.svc.Cluster.NominatedUntil,
		shiftedZones:   k.shiftedZones(),
	}
}

// each calls do for every node, several at a time. A node that has gone needs nothing done.
func each(nodes []*model.Node, do func(*model.Node) error) error {
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	errs := make([]error, len(nodes))
	for i, node := range nodes {
		group.Go(func() error {
			if err := client.IgnoreNotFound(do(node)); err != nil {
				errs[i] = fmt.Errorf("node %s: %w", node.Name, err)
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(errs...))
}

func (k *kubernetes) lookLive(ctx context.Context, names []string) (*view, error) {
	v := k.look()
	nodes := v.staying(&move{Move: model.Move{Remove: names}})
	pools := sets.New[string]()
	for _, node := range nodes {
		pools.Insert(eligibility.PoolName(node))
	}
	for name := range pools {
		if err := k.refreshPool(ctx, v, name); err != nil {
			return nil, fmt.Errorf("reading pool %s: %w", name, err)
		}
	}
	var budgets policyv1.PodDisruptionBudgetList
	if err := k.svc.Reader.List(ctx, &budgets); err != nil {
		return nil, fmt.Errorf("listing PodDisruptionBudgets: %w", err)
	}
	v.pdbs = nil
	for i := range budgets.Items {
		v.pdbs = append(v.pdbs, &budgets.Items[i])
	}
	volumes, err := machine.LiveVolumes(ctx, k.svc)
	if err != nil {
		return nil, err
	}
	v.snapshot.Storage.Volumes = volumes
	// Pods come last, to leave the least time between reading them and acting.
	return v, each(nodes, func(node *model.Node) error {
		// Not %w: a cached object that turns out to be gone must stop the commit, not pass for read.
		if err := k.refreshNode(ctx, node); err != nil {
			return errors.New(err.Error())
		}
		return nil
	})
}

// refreshPool catches the deletions that the cache has yet to show, a previous leader's among them.
func (k *kubernetes) refreshPool(ctx context.Context, v *view, name string) error {
	if pool := v.pool(name); pool != nil {
		pool.NodePool = &v1.NodePool{}
		if err := k.svc.Reader.Get(ctx, client.ObjectKey{Name: name}, pool.NodePool); err != nil {
			return err
		}
	}
	var claims metav1.PartialObjectMetadataList
	claims.SetGroupVersionKind(v1.GroupVersion.WithKind("NodeClaimList"))
	if err := k.svc.Reader.List(ctx, &claims, client.MatchingLabels{v1.LabelNodePool: name}); err != nil {
		return err
	}
	for _, claim := range claims.Items {
		if node := v.node(claim.Name); claim.DeletionTimestamp != nil && !deleted(node) {
			node.Claim = node.Claim.DeepCopy()
			node.Claim.DeletionTimestamp, node.Removing = claim.DeletionTimestamp, true
		}
	}
	return nil
}

func (k *kubernetes) refreshNode(ctx context.Context, node *model.Node) (err error) {
	claim, live := &v1.NodeClaim{}, &corev1.Node{}
	if err := k.svc.Reader.Get(ctx, client.ObjectKey{Name: node.Name}, claim); err != nil {
		return err
	}
	if err := k.svc.Reader.Get(ctx, client.ObjectKey{Name: claim.Status.NodeName}, live); err != nil {
		return err
	}
	node.Claim, node.Node = claim, live
	node.Pods, err = machine.LivePods(ctx, k.svc, live.Name)
	return err
}

func (k *kubernetes) taint(ctx context.Context, node *corev1.Node, taint corev1.Taint, present bool) error {
	_, err := machine.Edit(ctx, k.svc, node, func(node *corev1.Node) { machine.SetTaint(node, taint, present) })
	return err
}

func (k *kubernetes) cordon(ctx context.Context, nodes []*model.Node, method eligibility.Method) error {
	return each(nodes, func(node *model.Node) error {
		// A cached Node may still show a taint that was lifted a moment ago.
		live := &corev1.Node{}
		if err := k.svc.Reader.Get(ctx, client.ObjectKeyFromObject(node.Node), live); err != nil {
			return err
		}
		if err := k.taint(ctx, live, v1.DisruptedTaint(), true); err != nil {
			return err
		}
		_, err := machine.EditStatus(ctx, k.svc, node.Claim, func(claim *v1.NodeClaim) {
			condition.Set(claim, v1.ConditionDisruptionReason, metav1.ConditionTrue, string(method.Reason()), string(method), k.now())
		})
		return err
	})
}

func (k *kubernetes) release(ctx context.Context, nodes []*model.Node) error {
	return each(nodes, func(node *model.Node) error {
		// The taint may be that of a drain whose deletion the cache does not show yet.
		live := model.Node{Claim: &v1.NodeClaim{}}
		if err := k.svc.Reader.Get(ctx, client.ObjectKey{Name: node.Name}, live.Claim); err != nil {
			return err
		}
		if node.Node != nil {
			live.Node = &corev1.Node{}
			if err := k.svc.Reader.Get(ctx, client.ObjectKeyFromObject(node.Node), live.Node); err != nil || deleted(&live) {
				return err
			}
			if err := k.taint(ctx, live.Node, v1.DisruptedTaint(), false); err != nil {
				return err
			}
		}
		_, err := machine.EditStatus(ctx, k.svc, live.Claim, func(claim *v1.NodeClaim) { condition.Remove(claim, v1.ConditionDisruptionReason) })
		return err
	})
}

func (k *kubernetes) begin(ctx context.Context, m *move) (replacements []string, err error) {
	err = k.svc.Cluster.Decide(func() error {
		if slices.ContainsFunc(m.Remove, k.svc.Cluster.Nominated) {
			return errWanted
		}
		k.svc.Cluster.MarkRemoving(m.Remove...)
		claims, err := provisioning.Launch(ctx, k.svc, strings.ToLower(string(m.method.Reason())), m.Plan)
		for _, claim := range claims {
			if claim != nil {
				replacements = append(replacements, claim.Name)
				k.svc.Events.Normal(claim, "DisruptionLaunching", "Launching to replace %s: %s", strings.Join(m.Remove, ", "), m.method)
			}
		}
		return err
	})
	return replacements, err
}

func (k *kubernetes) end(m *move) {
	_ = k.svc.Cluster.Decide(func() error {
		k.svc.Cluster.UnmarkRemoving(m.Remove...)
		// The move's pods were nominated to its destinations. With nothing waiting, those nominations
		// protect no pod, and would only hold up the next move.
		if m.Evictions > 0 && !slices.ContainsFunc(k.svc.Cluster.Pods(), model.Waiting) {
			k.svc.Cluster.Nominate(0, m.destinations()...)
		}
		return nil
	})
}

func (k *kubernetes) retire(ctx context.Context, nodes []*model.Node, retiring bool) error {
	return each(nodes, func(node *model.Node) error { return k.taint(ctx, node.Node, retiringTaint, retiring) })
}

func (k *kubernetes) record(ctx context.Context, pool *v1.NodePool, recent string) error {
	changed := pool.DeepCopy()
	metav1.SetMetaDataAnnotation(&changed.ObjectMeta, eligibility.AnnotationRecent, recent)
	return k.svc.Client.Patch(ctx, changed, client.MergeFrom(pool))
}

func (k *kubernetes) remove(ctx context.Context, nodes []*model.Node, reason string) error {
	return each(nodes, func(node *model.Node) error { return machine.Remove(ctx, k.svc, node.Claim, reason) })
}
