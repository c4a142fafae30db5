package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"joiner.dev/joiner/controller/machine"
	"joiner.dev/joiner/controller/services"
	"joiner.dev/joiner/controller/telemetry/events"
	"joiner.dev/joiner/controller/telemetry/metrics"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

const (
	staticInterval = time.Minute
	// staticStep bounds the claims made while other decisions wait.
	staticStep = 100
)

// staticPools keeps each static pool at its number of replicas.
type staticPools struct {
	svc *services.Services
}

func setupStatic(mgr manager.Manager, svc *services.Services) error {
	if !svc.Settings.Gates.StaticCapacity {
		return nil
	}
	changes := svc.Changes(func(before, after client.Object) []string {
		var name string
		switch object := cmp.Or(after, before).(type) {
		case *v1.NodePool:
			if before == nil || after == nil || before.GetGeneration() != after.GetGeneration() {
				name = object.Name
			}
		case *v1.NodeClaim:
			if before == nil || after == nil || !before.GetDeletionTimestamp().Equal(after.GetDeletionTimestamp()) {
				name = object.Labels[v1.LabelNodePool]
			}
		}
		if pool := svc.Cluster.Pool(name); pool == nil || !pool.IsStatic() {
			return nil
		}
		return []string{name}
	})
	return svc.Controller(mgr, "static.provisioning", 1).WatchesRawSource(changes).Complete(&staticPools{svc: svc})
}

func (s *staticPools) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var again time.Duration
	err := s.svc.Cluster.Decide(func() (err error) {
		again, err = s.resize(ctx, request.Name)
		return err
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// resize takes the pool a step towards its replicas, and says when to come back.
func (s *staticPools) resize(ctx context.Context, name string) (time.Duration, error) {
	snapshot := s.svc.Cluster.Snapshot()
	pool := snapshot.Pool(name)
	if pool == nil || !pool.NodePool.IsStatic() || v1.IsLeaving(pool.NodePool) {
		return 0, nil
	}
	var active []*model.Node
	leaving := 0
	for i := range snapshot.Nodes {
		switch node := &snapshot.Nodes[i]; {
		case eligibility.PoolName(node) != name:
		case node.Removing:
			leaving++
		default:
			active = append(active, node)
		}
	}
	missing := int(*pool.NodePool.Spec.Replicas) - len(active)
	if missing <= 0 {
		return staticInterval, s.shrink(ctx, snapshot, pool.NodePool, active, -missing)
	}
	// A static pool's limit bounds its surge, so nodes on their way out count.
	if limit, ok := pool.NodePool.Spec.Limits[v1.ResourceNodes]; ok {
		missing = min(missing, int(limit.Value())-len(active)-leaving)
		if missing <= 0 {
			s.svc.Events.Warning(pool.NodePool, "FailedScaling", "The pool is short of its replicas, but at its limit of %s nodes", limit.String())
		}
	}
	return retryInterval, s.grow(ctx, snapshot, pool, min(missing, staticStep))
}

func (s *staticPools) grow(ctx context.Context, snapshot *model.Snapshot, pool *model.Pool, count int) error {
	var plan model.Plan
	for i := range count {
		node, reason := solver.StaticNode(snapshot, pool, s.svc.Settings.Engine)
		if reason != nil {
			s.svc.Events.Warning(pool.NodePool, "FailedScaling", "The pool is short of its replicas: %s", reason.Message)
			break
		}
		plan.NewNodes = append(plan.NewNodes, node)
		// The next node is planned with this one in view.
		claim := node.NodeClaim()
		claim.Name = fmt.Sprintf("%s-planned-%d", pool.NodePool.Name, i)
		snapshot.Nodes = append(snapshot.Nodes, model.Node{Name: claim.Name, Claim: claim})
	}
	_, err := Launch(ctx, s.svc, reasonProvisioned, plan)
	return err
}

// shrink ignores budgets, except for nodes that are older than their pool. Those were launched for their pods, before
// the pool was made anew with replicas.
func (s *staticPools) shrink(ctx context.Context, snapshot *model.Snapshot, pool *v1.NodePool, nodes []*model.Node, count int) error {
	if count == 0 {
		return nil
	}
	var failures []error
	rules := eligibility.New(snapshot, s.svc.Cluster.Budgets(), s.svc.Clock.Now())
	allowance := rules.Allowance(pool.Name, eligibility.Drifted).Nodes
	for _, node := range leastNeeded(nodes, s.svc.Clock.Now()) {
		if count == 0 {
			break
		}
		if blocker, err := machine.LocalVolume(ctx, s.svc, node.Node); err != nil {
			return errors.Join(append(failures, err)...)
		} else if blocker != nil {
			machine.Announce(s.svc, node.Claim, events.Event{Reason: "DisruptionBlocked", Message: blocker.Message})
			continue
		}
		count--
		if node.Claim.CreationTimestamp.Before(&pool.CreationTimestamp) {
			if allowance == 0 || rules.Protection(node, eligibility.Empty) != nil {
				continue
			}
			allowance--
		}
		err := s.svc.Client.Delete(ctx, node.Claim.DeepCopy())
		if client.IgnoreNotFound(err) != nil {
			failures = append(failures, fmt.Errorf("deleting claim %s: %w", node.Name, err))
			continue
		}
		s.svc.Cluster.MarkRemoving(node.Name)
		metrics.ClaimDisrupted(node.Claim, "scaled_down")
		log.FromContext(ctx).Info("deleted nodeclaim beyond the pool's replicas", "NodeClaim", klog.KObj(node.Claim))
	}
	return errors.Join(failures...)
}

// leastNeeded sorts nodes by how little their removal disturbs.
func leastNeeded(nodes []*model.Node, now time.Time) []*model.Node {
	const (
		unlaunched = iota
		empty
		occupied
		protected
	)
	type rank struct {
		tier int
		cost float64
	}
	ranks := make(map[*model.Node]rank, len(nodes))
	for _, node := range nodes {
		r := rank{tier: empty}
		if node.Claim.Status.ProviderID == "" {
			r.tier = unlaunched
		}
		for _, pod := range node.Pods {
			if model.Movable(pod) {
				r.tier = max(r.tier, occupied)
				r.cost += model.EvictionCost(pod)
			}
			if eligibility.DoNotDisrupt(pod, now) != nil {
				r.tier = protected
			}
		}
		if node.Node != nil && node.Node.Annotations[v1.AnnotationDoNotDisrupt] == "true" {
			r.tier = protected
		}
		if lifetime, finite := node.Claim.Spec.ExpireAfter.Value(); finite && lifetime > 0 {
			r.cost *= max(0, 1-now.Sub(node.Claim.CreationTimestamp.Time).Seconds()/lifetime.Seconds())
		}
		ranks[node] = r
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *model.Node) int {
		return cmp.Or(cmp.Compare(ranks[a].tier, ranks[b].tier), cmp.Compare(ranks[a].cost, ranks[b].cost))
	})
}
