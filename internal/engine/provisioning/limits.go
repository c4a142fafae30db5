package provisioning

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// headroom is the last check of pools' limits. The solver keeps to them too, but counts only the offerings that are available now.
type headroom struct {
	fleet *model.Snapshot
	used  map[string]corev1.ResourceList
}

func newHeadroom(fleet *model.Snapshot) *headroom {
	return &headroom{fleet: fleet, used: map[string]corev1.ResourceList{}}
}

// take charges a node to its pool, unless the largest of its options would overshoot a limit.
func (h *headroom) take(node *model.NewNode) error {
	name := node.Pool.Name
	pool := h.fleet.Pool(name)
	if pool == nil || pool.NodePool.UID != node.Pool.UID || v1.IsLeaving(pool.NodePool) {
		return fmt.Errorf("pool %s is being removed", name)
	}
	limits := pool.NodePool.Spec.Limits
	if len(limits) == 0 {
		return nil
	}
	if h.used[name] == nil {
		h.used[name] = h.committed(pool)
	}
	charge := largest(node.Options)
	charge[v1.ResourceNodes] = *resource.NewQuantity(1, resource.DecimalSI)
	after := h.used[name].DeepCopy()
	model.Add(after, charge)
	for _, limited := range slices.Sorted(maps.Keys(limits)) {
		if limit, total, added := limits[limited], after[limited], charge[limited]; !added.IsZero() && total.Cmp(limit) > 0 {
			return fmt.Errorf("another node would take pool %s past its limit of %s %s", name, limit.String(), limited)
		}
	}
	h.used[name] = after
	return nil
}

// committed is the pool's usage if each claim that has yet to launch gets its largest option.
func (h *headroom) committed(pool *model.Pool) corev1.ResourceList {
	used := model.Usage(h.fleet, pool.NodePool.Name)
	for _, node := range h.fleet.Nodes {
		claim := node.Claim
		if claim != nil && !node.Removing && claim.Labels[v1.LabelNodePool] == pool.NodePool.Name && len(claim.Status.Capacity) == 0 {
			model.Add(used, largest(prospects(claim, pool.InstanceTypes)))
		}
	}
	return used
}

// prospects include the listed types that are unavailable now, since a shortage may end before the launch.
func prospects(claim *v1.NodeClaim, instanceTypes []*model.InstanceType) []model.Option {
	options := solver.LaunchOptions(claim, instanceTypes)
	listed := func(r v1.Requirement) bool {
		return r.Key == corev1.LabelInstanceTypeStable && r.Operator == corev1.NodeSelectorOpIn
	}
	if !slices.ContainsFunc(claim.Spec.Requirements, listed) {
		return options
	}
	requirements := solver.NewRequirements(claim.Spec.Requirements...)
	for _, instanceType := range instanceTypes {
		if requirements.Allows(corev1.LabelInstanceTypeStable, instanceType.Name) {
			options = append(options, model.Option{InstanceType: instanceType})
		}
	}
	return options
}

func largest(options []model.Option) corev1.ResourceList {
	most := corev1.ResourceList{}
	for _, option := range options {
		for name, quantity := range option.InstanceType.Capacity {
			if quantity.Cmp(most[name]) > 0 {
				most[name] = quantity
			}
		}
	}
	return most
}
