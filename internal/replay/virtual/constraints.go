package virtual

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"joiner.dev/joiner/internal/engine/model"
)

// resources are in thousandths of a CPU, and in whole units otherwise.
type resources struct {
	milliCPU, memory, pods int64
	others                 map[corev1.ResourceName]int64
}

func newResources(list corev1.ResourceList) resources {
	r := resources{milliCPU: list.Cpu().MilliValue(), memory: list.Memory().Value(), pods: list.Pods().Value(), others: map[corev1.ResourceName]int64{}}
	for name, amount := range list {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourcePods {
			r.others[name] = amount.Value()
		}
	}
	return r
}

func (r *resources) add(more resources, times int64) {
	r.milliCPU, r.memory, r.pods = r.milliCPU+times*more.milliCPU, r.memory+times*more.memory, r.pods+times*more.pods
	for name, amount := range more.others {
		if r.others == nil {
			r.others = map[corev1.ResourceName]int64{}
		}
		r.others[name] += times * amount
	}
}

// constraints are a pod's scheduling rules, parsed. They are read apart from the solver, which they judge.
type constraints struct {
	requests  resources
	scored    struct{ milliCPU, memory int64 }
	ports     []corev1.ContainerPort
	required  nodeaffinity.RequiredNodeAffinity
	preferred *nodeaffinity.PreferredSchedulingTerms

	hardSpreads, softSpreads []spread
	// A weighted term is a preference, and counts against a node if its weight is negative.
	affinity, antiAffinity, weighted []term
}

// term selects pods, and names the topology in which they are counted.
type term struct {
	topologyKey       string
	selector          labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector
	weight            int64
}

type spread struct {
	term
	maxSkew, minDomains        int
	honorAffinity, honorTaints bool
}

// scoredDefaults are what the scheduler takes a container that requests nothing to use.
var scoredDefaults = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("200Mi")}

// newConstraints gives a replicated pod that has no spread rule the scheduler's default ones.
func newConstraints(pod *corev1.Pod, replicated bool) (c constraints, err error) {
	scored := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{NonMissingContainerRequests: scoredDefaults})
	c.requests, c.required = newResources(model.PodRequests(pod)), nodeaffinity.GetRequiredNodeAffinity(pod)
	c.scored.milliCPU, c.scored.memory = scored.Cpu().MilliValue(), scored.Memory().Value()
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(container corev1.Container) bool { return container.RestartPolicy == nil })
	for _, container := range slices.Concat(sidecars, pod.Spec.Containers) {
		c.ports = append(c.ports, slices.DeleteFunc(slices.Clone(container.Ports), func(port corev1.ContainerPort) bool { return port.HostPort == 0 })...)
	}

	rules := pod.Spec.TopologySpreadConstraints
	if own := (&metav1.LabelSelector{MatchLabels: pod.Labels}); len(rules) == 0 && replicated {
		rules = []corev1.TopologySpreadConstraint{
			{TopologyKey: corev1.LabelHostname, MaxSkew: 3, LabelSelector: own},
			{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 5, LabelSelector: own},
		}
	}
	for _, rule := range rules {
		s := spread{
			term:    newTerm(pod, corev1.PodAffinityTerm{TopologyKey: rule.TopologyKey, LabelSelector: rule.LabelSelector, MatchLabelKeys: rule.MatchLabelKeys}, 0),
			maxSkew: int(rule.MaxSkew), minDomains: int(ptr.Deref(rule.MinDomains, 1)),
			honorAffinity: ptr.Deref(rule.NodeAffinityPolicy, "") != corev1.NodeInclusionPolicyIgnore,
			honorTaints:   ptr.Deref(rule.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor,
		}
		if s.selector.Empty() {
			s.selector = labels.Nothing()
		}
		if rule.WhenUnsatisfiable == corev1.DoNotSchedule {
			c.hardSpreads = append(c.hardSpreads, s)
		} else {
			c.softSpreads = append(c.softSpreads, s)
		}
	}

	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	read := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm, sign int64) (terms []term) {
		for _, t := range preferred {
			c.weighted = append(c.weighted, newTerm(pod, t.PodAffinityTerm, sign*int64(t.Weight)))
		}
		for _, t := range required {
			terms = append(terms, newTerm(pod, t, 1))
		}
		return terms
	}
	if a := affinity.PodAffinity; a != nil {
		c.affinity = read(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution, 1)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		c.antiAffinity = read(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution, -1)
	}
	if a := affinity.NodeAffinity; a != nil {
		c.preferred, err = nodeaffinity.NewPreferredSchedulingTerms(a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return c, err
}

func newTerm(pod *corev1.Pod, written corev1.PodAffinityTerm, weight int64) term {
	selector := written.LabelSelector.DeepCopy()
	for operator, keys := range map[metav1.LabelSelectorOperator][]string{metav1.LabelSelectorOpIn: written.MatchLabelKeys, metav1.LabelSelectorOpNotIn: written.MismatchLabelKeys} {
		for _, key := range keys {
			if value, set := pod.Labels[key]; set && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
	}
	t := term{topologyKey: written.TopologyKey, weight: weight, namespaces: written.Namespaces, selector: parseSelector(selector)}
	if written.NamespaceSelector != nil {
		t.namespaceSelector = parseSelector(written.NamespaceSelector)
	} else if len(t.namespaces) == 0 {
		t.namespaces = []string{pod.Namespace}
	}
	return t
}

func parseSelector(written *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func (c *Cluster) matches(t *term, g *podGroup) bool {
	if !t.selector.Matches(labels.Set(g.prototype.Labels)) {
		return false
	}
	name := g.prototype.Namespace
	if slices.Contains(t.namespaces, name) || t.namespaceSelector == nil {
		return slices.Contains(t.namespaces, name)
	}
	if namespace := c.namespaces[name]; namespace != nil {
		return t.namespaceSelector.Matches(labels.Set(namespace.Labels))
	}
	return t.namespaceSelector.Matches(labels.Set{corev1.LabelMetadataName: name})
}

func (g *podGroup) selects(n *node) bool {
	matches, _ := g.required.Match(n.object)
	return matches
}

func (g *podGroup) tolerates(n *node) bool {
	return g.untolerated(n, corev1.TaintEffectNoSchedule)+g.untolerated(n, corev1.TaintEffectNoExecute) == 0
}

func (g *podGroup) untolerated(n *node, effect corev1.TaintEffect) (count int) {
	for i := range n.object.Spec.Taints {
		taint := &n.object.Spec.Taints[i]
		count += number(taint.Effect == effect && (taint.Key != corev1.TaintNodeUnschedulable || !g.isDaemon()) &&
			!corev1helpers.TolerationsTolerateTaint(klog.Logger{}, g.prototype.Spec.Tolerations, taint, false))
	}
	return count
}

// holds reports whether the node has the resources and host ports for one more pod of the group.
func (n *node) holds(g *podGroup) bool {
	if n.requested.milliCPU+n.nominated.milliCPU+g.requests.milliCPU > n.allocatable.milliCPU ||
		n.requested.memory+n.nominated.memory+g.requests.memory > n.allocatable.memory || n.requested.pods+n.nominated.pods >= n.allocatable.pods {
		return false
	}
	for name, amount := range g.requests.others {
		if amount > 0 && n.requested.others[name]+n.nominated.others[name]+amount > n.allocatable.others[name] {
			return false
		}
	}
	anyAddress := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	for _, wanted := range g.ports {
		for _, p := range n.pods {
			if slices.ContainsFunc(p.group.ports, func(used corev1.ContainerPort) bool {
				return used.HostPort == wanted.HostPort && used.Protocol == wanted.Protocol && (used.HostIP == wanted.HostIP || anyAddress(used.HostIP) || anyAddress(wanted.HostIP))
			}) {
				return false
			}
		}
	}
	return true
}
