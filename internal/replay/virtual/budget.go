package virtual

import (
	"errors"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// budget is a PodDisruptionBudget, whose status is brought up to date when it is read.
type budget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
	stale    bool
}

func (c *Cluster) applyBudget(object *policyv1.PodDisruptionBudget) error {
	selector, err := metav1.LabelSelectorAsSelector(object.Spec.Selector)
	if err != nil {
		return fmt.Errorf("spec.selector: %w", err)
	}
	c.budgets[keyOf(object)] = &budget{PodDisruptionBudget: object.DeepCopy(), selector: selector, stale: true}
	c.matchBudgets()
	return nil
}

func (c *Cluster) matchBudgets() {
	for group := range c.groups {
		c.matchGroup(group)
	}
}

func (c *Cluster) matchGroup(group *podGroup) {
	group.budgets = nil
	for _, b := range c.budgets {
		if b.Namespace == group.prototype.Namespace && b.selector.Matches(labels.Set(group.prototype.Labels)) {
			group.budgets = append(group.budgets, b)
		}
	}
}

func (g *podGroup) touchBudgets() {
	for _, b := range g.budgets {
		b.stale = true
	}
}

// refresh is the disruption controller. Percentages and maxUnavailable are of the workloads' replicas, and round up.
func (c *Cluster) refresh(b *budget) {
	if !b.stale {
		return
	}
	b.stale = false
	healthy, pods, scale := 0, 0, 0
	owners := sets.New[workload]()
	for group := range c.groups {
		if slices.Contains(group.budgets, b) {
			healthy, pods = healthy+group.ready, pods+len(group.pods)
			owners.Insert(group.owner)
		}
	}
	for owner := range owners {
		scale += owner.base().replicas
	}
	expected, wanted := 0, 0
	if b.Spec.MaxUnavailable != nil {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(b.Spec.MaxUnavailable, scale, true)
		expected, wanted = scale, max(0, scale-unavailable)
	} else if b.Spec.MinAvailable != nil {
		wanted, _ = intstr.GetScaledValueFromIntOrPercent(b.Spec.MinAvailable, scale, true)
		expected = scale
		if b.Spec.MinAvailable.Type == intstr.Int {
			expected = pods
		}
	}
	b.Status = policyv1.PodDisruptionBudgetStatus{CurrentHealthy: int32(healthy), DesiredHealthy: int32(wanted), ExpectedPods: int32(expected)}
	if expected > 0 {
		b.Status.DisruptionsAllowed = int32(max(0, healthy-wanted))
	}
}

// evict is the Eviction API.
func (c *Cluster) evict(p *pod) error {
	if budgets := p.group.budgets; len(budgets) > 1 && p.DeletionTimestamp == nil {
		return errors.New("the pod has more than one PodDisruptionBudget")
	} else if len(budgets) == 1 && p.DeletionTimestamp == nil {
		b := budgets[0]
		c.refresh(b)
		healthyEnough := b.Status.DesiredHealthy > 0 && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
		waived := !p.ready && (healthyEnough || ptr.Deref(b.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow)
		if !waived && b.Status.DisruptionsAllowed == 0 {
			return errors.New("the eviction would violate the pod's disruption budget")
		}
	}
	c.disrupt(p)
	c.deletePod(p, p.group.grace)
	return nil
}
