package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// change lifts one constraint of a pod or a pool.
type change struct {
	text  string
	apply func(*corev1.PodSpec, *v1.NodePoolSpec)
	// narrow, if set, proposes a smaller change from a trial in which this one worked.
	narrow func(worked trial, places func(change) bool) (change, bool)
}

func ofPod(text string, apply func(*corev1.PodSpec)) change {
	return change{text: text, apply: func(pod *corev1.PodSpec, _ *v1.NodePoolSpec) { apply(pod) }}
}

func ofPool(text string, apply func(*v1.NodePoolSpec)) change {
	return change{text: text, apply: func(_ *corev1.PodSpec, pool *v1.NodePoolSpec) { apply(pool) }}
}

// changes lists what could be changed, from what leaves the workload as its author meant it to what does not.
func (w *workbench) changes() []change {
	return slices.Concat(w.limitChanges(), w.requirementChanges(), w.tolerationChanges(), w.selectorChanges(), w.topologyChanges(), w.requestChanges())
}

func (w *workbench) limitChanges() (changes []change) {
	pool := w.pool.NodePool
	for _, name := range slices.Sorted(maps.Keys(pool.Spec.Limits)) {
		c := ofPool(fmt.Sprintf("raise the %s limit of pool %s", name, pool.Name), func(spec *v1.NodePoolSpec) { delete(spec.Limits, name) })
		c.narrow = func(worked trial, _ func(change) bool) (change, bool) {
			usage := model.Usage(w.snapshot, pool.Name)
			for _, node := range worked.plan.NewNodes {
				model.Add(usage, node.Options[0].InstanceType.Capacity)
				model.Add(usage, corev1.ResourceList{v1.ResourceNodes: *resource.NewQuantity(1, resource.DecimalSI)})
			}
			from, to := pool.Spec.Limits[name], usage[name]
			if model.InBytes(name) {
				const gibibyte = 1 << 30
				to = *resource.NewQuantity((to.Value()+gibibyte-1)/gibibyte*gibibyte, resource.BinarySI)
			}
			return ofPool(fmt.Sprintf("%s from %s to %s", c.text, &from, &to), func(spec *v1.NodePoolSpec) { spec.Limits[name] = to }), true
		}
		changes = append(changes, c)
	}
	return changes
}

func (w *workbench) requirementChanges() (changes []change) {
	name := w.pool.NodePool.Name
	for i, r := range w.pool.NodePool.Spec.Template.Spec.Requirements {
		if r.MinValues != nil {
			changes = append(changes, ofPool(fmt.Sprintf("remove minValues from the requirement on %s of pool %s", r.Key, name),
				func(spec *v1.NodePoolSpec) { spec.Template.Spec.Requirements[i].MinValues = nil }))
		}
		if r.Operator == corev1.NodeSelectorOpExists {
			continue
		}
		set := func(text string, operator corev1.NodeSelectorOperator, values []string) change {
			return ofPool(text, func(spec *v1.NodePoolSpec) {
				spec.Template.Spec.Requirements[i].Operator, spec.Template.Spec.Requirements[i].Values = operator, values
			})
		}
		c := set(fmt.Sprintf("let pool %s use any %s", name, r.Key), corev1.NodeSelectorOpExists, nil)
		c.narrow = func(worked trial, _ func(change) bool) (change, bool) {
			if worked.node == nil || r.Operator != corev1.NodeSelectorOpIn {
				return change{}, false
			}
			value := labelOf(worked.node, r.Key)
			return set(fmt.Sprintf("add %s to the requirement on %s of pool %s", value, r.Key, name), r.Operator, append(slices.Clone(r.Values), value)), value != ""
		}
		changes = append(changes, c)
	}
	return changes
}

func labelOf(node *model.NewNode, key string) string {
	option := node.Options[0]
	bought := map[string]string{
		corev1.LabelTopologyZone: option.Offering.Zone, v1.LabelCapacityType: option.Offering.CapacityType, corev1.LabelInstanceTypeStable: option.InstanceType.Name,
	}
	return cmp.Or(bought[key], option.Offering.Labels[key], option.InstanceType.Labels[key], node.Labels[key])
}

func (w *workbench) tolerationChanges() (changes []change) {
	for _, taint := range w.pool.NodePool.Spec.Template.Spec.Taints {
		changes = append(changes, ofPod("give the pod a toleration for "+taint.ToString(), func(pod *corev1.PodSpec) {
			pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}))
	}
	return changes
}

func (w *workbench) selectorChanges() (changes []change) {
	spec := &w.pod.Spec
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		changes = append(changes, ofPod(fmt.Sprintf("remove %s=%s from the pod's nodeSelector", key, spec.NodeSelector[key]),
			func(pod *corev1.PodSpec) { delete(pod.NodeSelector, key) }))
	}
	var keys []string
	for _, term := range solver.RequiredNodeAffinity(spec) {
		for _, expression := range term.MatchExpressions {
			keys = append(keys, expression.Key)
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		changes = append(changes, ofPod("remove "+key+" from the pod's required node affinity", func(pod *corev1.PodSpec) {
			terms := solver.RequiredNodeAffinity(pod)
			for i := range terms {
				before := len(terms[i].MatchExpressions)
				terms[i].MatchExpressions = slices.DeleteFunc(terms[i].MatchExpressions, func(e corev1.NodeSelectorRequirement) bool { return e.Key == key })
				// An empty term matches no node, where this one now stands for every node.
				if before > 0 && len(terms[i].MatchExpressions)+len(terms[i].MatchFields) == 0 {
					pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
				}
			}
		}))
	}
	return changes
}

func (w *workbench) topologyChanges() (changes []change) {
	spec := &w.pod.Spec
	for i, spread := range spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			changes = append(changes, ofPod("make the pod's spread over "+spread.TopologyKey+" ScheduleAnyway", func(pod *corev1.PodSpec) {
				pod.TopologySpreadConstraints[i].WhenUnsatisfiable, pod.TopologySpreadConstraints[i].MinDomains = corev1.ScheduleAnyway, nil
			}))
		}
	}
	if a := spec.Affinity; a != nil && a.PodAffinity != nil {
		changes = append(changes, ofPod("remove the pod's required pod affinity", func(pod *corev1.PodSpec) { pod.Affinity.PodAffinity = nil }))
	}
	if a := spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		changes = append(changes, ofPod("remove the pod's required pod anti-affinity", func(pod *corev1.PodSpec) { pod.Affinity.PodAntiAffinity = nil }))
	}
	// Trimming has left only the ports that are on the host.
	if slices.ContainsFunc(containersOf(spec), func(c *corev1.Container) bool { return len(c.Ports) > 0 }) {
		changes = append(changes, ofPod("give the pod other host ports", func(pod *corev1.PodSpec) {
			for _, container := range containersOf(pod) {
				container.Ports = nil
			}
		}))
	}
	return changes
}

func containersOf(pod *corev1.PodSpec) (all []*corev1.Container) {
	for _, containers := range [][]corev1.Container{pod.Containers, pod.InitContainers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}

// requestChanges never go down to nothing: a pod that asks for a GPU needs one.
func (w *workbench) requestChanges() (changes []change) {
	bare := *w.pod
	bare.Spec.Overhead = nil
	requests := model.PodRequests(&bare)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		asked := requests[name]
		amount := func(steps int) *resource.Quantity { return resource.NewQuantity(int64(steps), resource.DecimalSI) }
		if name == corev1.ResourceCPU {
			amount = func(steps int) *resource.Quantity {
				return resource.NewMilliQuantity(10*int64(steps), resource.DecimalSI)
			}
		} else if model.InBytes(name) {
			amount = func(steps int) *resource.Quantity { return resource.NewQuantity(int64(steps)<<20, resource.BinarySI) }
		}
		most := int(min(asked.AsApproximateFloat64()/amount(1).AsApproximateFloat64(), 1<<30))
		if most <= 1 {
			continue
		}
		lower := func(steps int) change {
			text := fmt.Sprintf("lower the pod's %s request from %s to %s", name, &asked, amount(steps))
			return ofPod(text, func(pod *corev1.PodSpec) { setRequest(pod, name, *amount(steps)) })
		}
		c := lower(1)
		c.narrow = func(_ trial, places func(change) bool) (change, bool) {
			steps := sort.Search(most, func(i int) bool { return !places(lower(i + 1)) })
			return lower(steps), steps > 0
		}
		changes = append(changes, c)
	}
	return changes
}

// setRequest puts the whole of a request on the first container.
func setRequest(pod *corev1.PodSpec, name corev1.ResourceName, amount resource.Quantity) {
	if pod.Resources != nil {
		delete(pod.Resources.Requests, name)
	}
	for i, container := range containersOf(pod) {
		if delete(container.Resources.Requests, name); i == 0 {
			if container.Resources.Requests == nil {
				container.Resources.Requests = corev1.ResourceList{}
			}
			container.Resources.Requests[name] = amount
		}
	}
}
