package solver

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// outlook is what a node is, or is expected to be once it has booted.
type outlook struct {
	labels       map[string]string
	taints       []corev1.Taint
	allocatable  corev1.ResourceList
	capacity     corev1.ResourceList
	volumeLimits map[string]int
	// reservation is set for a claim that will use a slot which AWS does not show as taken yet.
	reservation string
}

// foresee combines the Node with its claim. The pool is nil for a node that has none.
func foresee(n *model.Node, p *model.Pool) outlook {
	if n.Initialized() {
		return outlook{labels: n.Node.Labels, taints: nodeTaints(n.Node), allocatable: n.Node.Status.Allocatable, capacity: n.Node.Status.Capacity, volumeLimits: volumeLimits(n, p)}
	}
	claim := n.Claim
	o := outlook{
		labels:       map[string]string{corev1.LabelHostname: n.Name, v1.LabelRegistered: "true", v1.LabelInitialized: "true"},
		taints:       claim.Spec.Taints,
		allocatable:  claim.Status.Allocatable,
		capacity:     atMost(claim.Status.Capacity, claim.Labels),
		volumeLimits: volumeLimits(n, p),
	}
	if len(claim.Status.Allocatable) == 0 && p != nil {
		o.assumeCheapest(claim, p)
	}
	maps.Copy(o.labels, claim.Labels)
	if n.Node != nil {
		maps.Copy(o.labels, n.Node.Labels)
		o.allocatable, o.capacity = reported(o.allocatable, n.Node.Status.Allocatable), reported(o.capacity, n.Node.Status.Capacity)
		o.taints = slices.Concat(o.taints, slices.DeleteFunc(slices.Clone(nodeTaints(n.Node)), func(taint corev1.Taint) bool {
			return model.TransientTaint(taint) || slices.ContainsFunc(claim.Spec.StartupTaints, func(startup corev1.Taint) bool { return startup.MatchTaint(&taint) })
		}))
	}
	return o
}

// assumeCheapest stands in for a launch that has not happened: the node is taken to be the cheapest
// option, but is charged to limits as the largest.
func (o *outlook) assumeCheapest(claim *v1.NodeClaim, p *model.Pool) {
	allowed, limited := newClaimFilter(claim), len(p.NodePool.Spec.Limits) > 0
	var first model.Option
	largest := corev1.ResourceList{}
	for _, kind := range p.InstanceTypes {
		if !allowed.admitsType(kind) {
			continue
		}
		launchable := false
		for i := range kind.Offerings {
			option := model.Option{kind, &kind.Offerings[i]}
			cheaper := first.Offering == nil || compareOptions(option, first) < 0
			if (cheaper || limited && !launchable) && allowed.admits(option) {
				launchable = true
				if cheaper {
					first = option
				}
			}
		}
		if limited && launchable {
			for name, quantity := range atMost(kind.Capacity, kind.Labels) {
				if quantity.Cmp(largest[name]) > 0 {
					largest[name] = quantity
				}
			}
		}
	}
	if first.Offering == nil {
		return
	}
	o.capacity = largest
	o.allocatable, o.volumeLimits, o.reservation = first.InstanceType.Allocatable, first.InstanceType.VolumeLimits, first.Offering.ReservationID
	maps.Copy(o.labels, first.InstanceType.Labels)
	maps.Copy(o.labels, first.Offering.Labels)
	for _, key := range []string{corev1.LabelTopologyZone, v1.LabelCapacityType, corev1.LabelInstanceTypeStable} {
		o.labels[key], _ = first.Label(key)
	}
	requirements := NewRequirements(claim.Spec.Requirements...)
	for key, values := range p.Choices {
		if i := slices.IndexFunc(values, requirements.get(key).has); i >= 0 {
			o.labels[key] = values[i]
		}
	}
}

// reported prefers the kubelet's figures, except for resources that it has not registered yet.
func reported(expected, actual corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	maps.Copy(merged, expected)
	for name, quantity := range actual {
		if !quantity.IsZero() {
			merged[name] = quantity
		}
	}
	return merged
}

func nodeTaints(node *corev1.Node) []corev1.Taint {
	if !node.Spec.Unschedulable {
		return node.Spec.Taints
	}
	return append(slices.Clip(node.Spec.Taints), corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
}

// volumeLimits are the reported limits, and the predicted ones for drivers that have not registered.
func volumeLimits(n *model.Node, p *model.Pool) map[string]int {
	kind := model.InstanceTypeOf(n, p)
	if kind == nil || len(kind.VolumeLimits) == 0 {
		return n.VolumeLimits
	}
	if len(n.VolumeLimits) == 0 {
		return kind.VolumeLimits
	}
	limits := maps.Clone(kind.VolumeLimits)
	maps.Copy(limits, n.VolumeLimits)
	return limits
}

// loadNode adds a node of the snapshot. Pods with a template can be moved; the others are residents.
func (m *problem) loadNode(source *model.Node, movers map[*corev1.Pod]*template) {
	n := &node{id: m.nextNodeID(), source: source, pool: m.poolNamed(source.Label(v1.LabelNodePool))}
	var view outlook
	if n.pool == nil {
		view = foresee(source, nil)
	} else {
		view = foresee(source, n.pool.Pool)
		n.charge = n.pool.charge(view.capacity)
	}
	if _, listed := m.reservations[view.reservation]; listed {
		m.reservations[view.reservation]--
	}
	n.labels, n.taints = view.labels, view.taints
	n.allocatable = m.dims.supply(view.allocatable, view.volumeLimits)
	n.free = slices.Clone(n.allocatable)
	for _, key := range m.topology.keys {
		value, present := n.labels[key.name]
		n.domains = append(n.domains, key.domain(value, present))
	}
	for _, pod := range source.Pods {
		if movers[pod] == nil && !model.Finished(pod) {
			m.loadResident(n, pod)
		}
	}
	m.awaitDaemons(n)
	m.account(n, 1)
	for _, pod := range source.Pods {
		if t := movers[pod]; t != nil {
			c := m.cohortOf(pod, t)
			n.riders = append(n.riders, rider{pod: pod, cohort: c})
			m.board(c.strictest(), n, 1)
		}
	}
	m.existing = append(m.existing, n)
}

func (m *problem) loadResident(n *node, pod *corev1.Pod) {
	m.takeRequests(n.free, pod)
	n.ports = append(n.ports, hostPorts(pod)...)
	volumes := m.volumes.read(pod)
	for _, driver := range volumes.drivers {
		m.takeSlots(n, driver, 1)
	}
	for _, volume := range volumes.shared {
		if !slices.Contains(n.volumes, volume) {
			n.volumes = append(n.volumes, volume)
			m.takeSlots(n, volume.driver, 1)
		}
	}
	if pod.DeletionTimestamp == nil {
		if f := (footprint{memberOf: m.topology.memberships(nil, pod), repels: m.topology.repelled(pod)}); !f.empty() {
			n.fixed = append(n.fixed, &f)
		}
	}
}

// takeRequests subtracts the pod's requests from what a node has free.
func (m *problem) takeRequests(free vector, pod *corev1.Pod) {
	requests := m.requestsOf(pod)
	for dim, name := range m.dims.names {
		if dim == dimPods {
			free[dim]--
		} else if quantity, requested := requests[name]; requested {
			free[dim] -= amountOf(name, quantity)
		}
	}
}

// requestsOf is model.PodRequests, but for the pod slot, in a list that must not be kept or changed.
// It copies nothing for a pod whose one container is all there is to add up.
func (m *problem) requestsOf(pod *corev1.Pod) corev1.ResourceList {
	if spec := &pod.Spec; len(spec.Containers) == 1 && len(spec.InitContainers)+len(spec.Overhead)+len(pod.Status.ContainerStatuses) == 0 && spec.Resources == nil {
		return spec.Containers[0].Resources.Requests
	}
	m.scratch.requests = model.PodRequestsInto(pod, m.scratch.requests)
	return m.scratch.requests
}
