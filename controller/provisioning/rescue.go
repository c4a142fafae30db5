package provisioning

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"joiner.dev/joiner/controller/outcomes"
	"joiner.dev/joiner/controller/telemetry/metrics"
	"joiner.dev/joiner/internal/api/condition"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// How long a claim may retry before its pods look for another pool. A failure that is not known to be
// the pool's, such as a throttle, would meet another pool too, and usually passes.
const (
	refusalPatience = 5 * time.Second
	passingPatience = 2 * time.Minute
)

// failing returns the condition of a claim whose last attempt to launch failed, or nil.
func failing(claim *v1.NodeClaim) *metav1.Condition {
	launched := condition.Get(claim, v1.ConditionLaunched)
	if launched == nil || launched.Status == metav1.ConditionTrue || launched.Reason == condition.ReasonAwaitingReconciliation {
		return nil
	}
	return launched
}

// rescue gives up claims that cannot launch, if another pool can take their pods. Otherwise a claim
// keeps trying, and its pods are told why they wait. It reports whether the snapshot is now stale. A
// claim that cannot be deleted is only logged, or it would keep every other pod from a node.
func (p *provisioner) rescue(ctx context.Context, snapshot *model.Snapshot) (stale bool) {
	stuck, pools := map[string]*v1.NodeClaim{}, sets.New[string]()
	for _, node := range snapshot.Nodes {
		if node.Claim == nil || node.Removing || failing(node.Claim) == nil {
			continue
		}
		patience := passingPatience
		if p.svc.Outcomes.Troubled(node.Claim.Labels[v1.LabelNodePool]) {
			patience = refusalPatience
		}
		if p.svc.Clock.Since(node.Claim.CreationTimestamp.Time) >= patience {
			stuck[node.Name] = node.Claim
			pools.Insert(node.Claim.Labels[v1.LabelNodePool])
		}
	}
	if len(stuck) == 0 || len(snapshot.Pending) == 0 || p.svc.Settings.Observe {
		return false
	}

	elsewhere := *snapshot
	elsewhere.Nodes = slices.DeleteFunc(slices.Clone(snapshot.Nodes), func(node model.Node) bool { return stuck[node.Name] != nil })
	elsewhere.Pools = slices.DeleteFunc(slices.Clone(snapshot.Pools), func(pool model.Pool) bool {
		return pools.Has(pool.NodePool.Name) || p.svc.Outcomes.Troubled(pool.NodePool.Name)
	})
	stranded := podsOf(p.solve(&elsewhere).Unschedulable)
	abandoned := sets.New[string]()
	var waiting []model.Unschedulable
	for _, pod := range snapshot.Pending {
		claim := stuck[snapshot.Hints[client.ObjectKeyFromObject(pod)].Node]
		switch {
		case claim == nil:
		case !stranded.Has(pod) && p.replaceable(claim):
			abandoned.Insert(claim.Name)
		default:
			waiting = append(waiting, model.Unschedulable{Pod: pod, Reason: model.Reason{Code: model.ReasonNoPool, Message: fmt.Sprintf(
				"pool %s cannot launch its node, and no other pool can take it: %s", claim.Labels[v1.LabelNodePool], failing(claim).Message)}})
		}
	}
	p.reporter.unschedulable(ctx, waiting)

	for _, name := range sets.List(abandoned) {
		if err := p.abandon(ctx, stuck[name]); err != nil {
			log.FromContext(ctx).Error(err, "could not make way for another pool")
		} else {
			stale = true
		}
	}
	return stale
}

// replaceable leaves out hand-made claims and those of static pools, which are wanted with or without pods.
func (p *provisioner) replaceable(claim *v1.NodeClaim) bool {
	pool := p.svc.Cluster.Pool(claim.Labels[v1.LabelNodePool])
	return pool != nil && !pool.IsStatic()
}

func (p *provisioner) abandon(ctx context.Context, claim *v1.NodeClaim) error {
	// The version guards against a launch that has just succeeded.
	unchanged := client.Preconditions{UID: &claim.UID, ResourceVersion: &claim.ResourceVersion}
	if err := p.svc.Client.Delete(ctx, claim.DeepCopy(), unchanged); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("giving up claim %s: %w", claim.Name, err)
	}
	failure := failing(claim)
	p.svc.Outcomes.Failed(claim, outcomes.Failure{Kind: outcomes.Refused, Reason: failure.Reason, Message: failure.Message})
	p.svc.Cluster.MarkRemoving(claim.Name)
	metrics.ClaimDisrupted(claim, "launch_failed")
	if pool := p.svc.Cluster.Pool(claim.Labels[v1.LabelNodePool]); pool != nil {
		p.svc.Events.Warning(pool, "LaunchFailed", "Other pools take this pool's pods while it cannot launch: %s", failure.Message)
	}
	log.FromContext(ctx).Info("gave up nodeclaim in favour of another pool", "NodeClaim", klog.KObj(claim), "reason", failure.Reason, "error", failure.Message)
	return nil
}
