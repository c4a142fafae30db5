package solver

import (
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// Floor is a lower bound, in dollars an hour, on the price of nodes that hold the pods beside the
// snapshot's DaemonSets. It may buy fractions of any pool's offerings but reservations, and ignores
// every placement rule, so a real fleet costs more however well it is packed.
func Floor(s *model.Snapshot, pods []*corev1.Pod) float64 {
	if len(pods) == 0 {
		return 0
	}
	total := corev1.ResourceList{}
	var requests corev1.ResourceList
	for _, pod := range pods {
		requests = model.PodRequestsInto(pod, requests)
		for name, quantity := range requests {
			sum := total[name]
			sum.Add(quantity)
			total[name] = sum
		}
	}
	// One pod that requests as much as all gives the problem its dimensions.
	all := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: total}}}}}
	pr := newProblem(&model.Snapshot{Pools: s.Pools, Daemons: s.Daemons, Pending: []*corev1.Pod{all}}, model.Settings{}, nil)
	demand := make([]float64, len(pr.dims.names))
	addDemand(demand, pr.dims.vector(total), 1)
	var offers []*offer
	for _, p := range pr.pools {
		offers = append(offers, p.frontier(p.where(func(o *offer) bool { return !o.Unpriced && !o.reserved() }))...)
	}
	return new(simplex).solve(offers, demand, nil)
}
