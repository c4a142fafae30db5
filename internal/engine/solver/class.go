package solver

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"joiner.dev/joiner/internal/engine/model"
)

// template is a pod spec, compiled. Pods that differ in nothing that scheduling reads share one.
type template struct {
	id       int
	requests corev1.ResourceList
	size     *size
	ports    []hostPort
	shared   []sharedVolume
	repels   []*group
	stages   []*stage
	refusal  *model.Reason
}

// size is a request vector. Equal ones are one object.
type size struct {
	requests vector
	// bulk orders sizes; see dimensions.bulkWeights.
	bulk float64
	// extras has a bit for each requested dimension beyond the standard ones.
	extras uint64
	// lean is the rounded logarithm of memory to CPU, and of CPU to devices.
	lean [2]int8
}

// cohort is the pods of one template that also count in the same groups. They are interchangeable.
type cohort struct {
	id int
	footprint
	template *template
	// classes has one entry for each stage.
	classes []*class
	// waiting are the cohort's pods among the snapshot's pending ones.
	waiting []*corev1.Pod
}

// class is a cohort at one stage. The engine places classes by count, and names pods only at the end.
type class struct {
	*cohort
	*stage
	*size
	ports []hostPort
	// next is the class with one preference fewer, or nil.
	next    *class
	pending int
	// market prices the class in the pool that is being packed, and is nil outside a packing.
	market *market
}

func (c *cohort) strictest() *class { return c.classes[0] }
func (c *cohort) loosest() *class   { return c.classes[len(c.classes)-1] }

func (c *class) filterFor(n *node) *filter {
	if n.offer != nil {
		return c.onNew
	}
	return c.onExisting
}

// templateOf must be called for every pod to be placed before the first call of cohortOf.
func (m *problem) templateOf(pod *corev1.Pod) *template {
	m.scratch.requests = model.PodRequestsInto(pod, m.scratch.requests)
	volumes, ports := m.volumes.read(pod), hostPorts(pod)
	hint := m.snapshot.Hints[model.PodName(pod)]
	key := m.templateKey(pod, volumes, ports, hint)
	if t := m.templates[string(key)]; t != nil {
		return t
	}

	t := &template{id: len(m.templates), requests: m.scratch.requests.DeepCopy(), ports: ports, shared: volumes.shared, refusal: refusal(pod, volumes)}
	m.templates[string(key)] = t
	for _, driver := range volumes.drivers {
		name := corev1.ResourceName(attachPrefix + driver)
		slots := t.requests[name]
		t.requests[name] = *resource.NewQuantity(slots.Value()+1, resource.DecimalSI)
	}
	for _, volume := range volumes.shared {
		m.dims.include(corev1.ResourceName(attachPrefix + volume.driver))
	}
	for _, name := range slices.Sorted(maps.Keys(t.requests)) {
		if amountOf(name, t.requests[name]) > 0 {
			m.dims.include(name)
		}
	}
	t.repels = m.topology.repelled(pod)
	t.stages = m.stages(pod, t, volumes.alternatives, hint)
	return t
}

func (m *problem) templateKey(pod *corev1.Pod, volumes podVolumes, ports []hostPort, hint model.Hint) []byte {
	spec := &pod.Spec
	key := appendText(m.scratch.key[:0], pod.Namespace)
	m.scratch.names = slices.AppendSeq(m.scratch.names[:0], maps.Keys(m.scratch.requests))
	slices.Sort(m.scratch.names)
	for _, name := range m.scratch.names {
		key = binary.AppendVarint(appendText(key, string(name)), amountOf(name, m.scratch.requests[name]))
	}
	if key = append(key, '|'); len(spec.NodeSelector) > 0 {
		for _, name := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
			key = appendText(appendText(key, name), spec.NodeSelector[name])
		}
	}
	key = appendTolerations(append(key, '|'), spec.Tolerations)
	if key = append(key, '|'); spec.Affinity != nil {
		key = appendMessage(key, spec.Affinity)
	}
	key = append(key, '|')
	for i := range spec.TopologySpreadConstraints {
		key = appendMessage(key, &spec.TopologySpreadConstraints[i])
	}
	for _, name := range ownLabelKeys(pod) {
		value, set := pod.Labels[name]
		key = fmt.Append(appendText(key, value), set)
	}
	if len(spec.Volumes) > 0 && (len(volumes.alternatives)+len(volumes.drivers)+len(volumes.shared) > 0 || volumes.problem != "") {
		key = fmt.Append(key, "|", volumes.alternatives, volumes.drivers, volumes.shared, volumes.problem)
	}
	if len(ports)+len(hint.AvoidNodes)+len(hint.AvoidInstanceTypes) > 0 || usesDynamicResources(pod) {
		key = fmt.Append(key, "|", ports, hint.AvoidNodes, hint.AvoidInstanceTypes, usesDynamicResources(pod))
	}
	m.scratch.key = key
	return key
}

// ownLabelKeys lists the labels whose values the pod's rules take from the pod itself.
func ownLabelKeys(pod *corev1.Pod) []string {
	var keys []string
	for i := range pod.Spec.TopologySpreadConstraints {
		keys = append(keys, pod.Spec.TopologySpreadConstraints[i].MatchLabelKeys...)
	}
	add := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for i := range required {
			keys = append(append(keys, required[i].MatchLabelKeys...), required[i].MismatchLabelKeys...)
		}
		for i := range preferred {
			keys = append(append(keys, preferred[i].PodAffinityTerm.MatchLabelKeys...), preferred[i].PodAffinityTerm.MismatchLabelKeys...)
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil {
		if rules := affinity.PodAffinity; rules != nil {
			add(rules.RequiredDuringSchedulingIgnoredDuringExecution, rules.PreferredDuringSchedulingIgnoredDuringExecution)
		}
		if rules := affinity.PodAntiAffinity; rules != nil {
			add(rules.RequiredDuringSchedulingIgnoredDuringExecution, rules.PreferredDuringSchedulingIgnoredDuringExecution)
		}
	}
	return keys
}

func (m *problem) cohortOf(pod *corev1.Pod, t *template) *cohort {
	m.scratch.groups = m.topology.memberships(m.scratch.groups[:0], pod)
	key := binary.AppendUvarint(m.scratch.key[:0], uint64(t.id))
	for _, g := range m.scratch.groups {
		key = binary.AppendUvarint(key, uint64(g.id))
	}
	m.scratch.key = key
	if c := m.cohortsByKey[string(key)]; c != nil {
		return c
	}

	c := &cohort{id: len(m.cohorts), template: t, footprint: footprint{memberOf: slices.Clone(m.scratch.groups), repels: t.repels}}
	m.cohorts, m.cohortsByKey[string(key)] = append(m.cohorts, c), c
	if t.size == nil {
		t.size = m.sizeOf(m.dims.vector(t.requests))
	}
	for i, s := range t.stages {
		c.classes = append(c.classes, &class{cohort: c, stage: s, size: t.size, ports: t.ports})
		if i > 0 {
			c.classes[i-1].next = c.classes[i]
		}
	}
	return c
}

func (m *problem) sizeOf(requests vector) *size {
	var key []byte
	for _, amount := range requests {
		key = binary.AppendVarint(key, amount)
	}
	if s := m.sizes[string(key)]; s != nil {
		return s
	}
	s := &size{requests: requests, bulk: requests.dot(m.bulkWeights)}
	var devices float64
	for dim := standardDims; dim < len(requests); dim++ {
		if requests[dim] > 0 {
			s.extras |= 1 << min(dim, 63)
			devices += float64(requests[dim]) * m.bulkWeights[dim]
		}
	}
	octave := func(a, b float64) int8 { return int8(math.Round(max(-4, min(4, math.Log2((a+1e-6)/(b+1e-6)))))) }
	cores := float64(requests[dimCPU]) * m.bulkWeights[dimCPU]
	s.lean = [2]int8{octave(float64(requests[dimMemory])*m.bulkWeights[dimMemory], cores), octave(cores, devices)}
	m.sizes[string(key)] = s
	return s
}
