package solver

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// stage is a pod's rules with some of its preferences treated as hard. A pod that finds no place
// moves on to the next stage; the last one has only what the pod requires.
type stage struct {
	// onNew admits one more alternative at each stage, so that they are tried in order.
	onNew *filter
	// onExisting admits them all, as kube-scheduler does.
	onExisting *filter
	spreads    []spreadRule
	attracts   []*group
	avoids     []*group
}

// wishes are the preferences that are still in force, each list in the order of giving up.
type wishes struct {
	attracts   []*group
	avoids     []*group
	nodeTerms  []Requirements
	spreads    []spreadRule
	softTaints bool
}

// giveUpOne returns false when none is left.
func (w *wishes) giveUpOne() bool {
	switch {
	case len(w.attracts) > 0:
		w.attracts = w.attracts[1:]
	case len(w.avoids) > 0:
		w.avoids = w.avoids[1:]
	case len(w.nodeTerms) > 0:
		w.nodeTerms = w.nodeTerms[1:]
	case len(w.spreads) > 0:
		w.spreads = w.spreads[1:]
	case w.softTaints:
		w.softTaints = false
	default:
		return false
	}
	return true
}

// maxOrderedAlternatives bounds the stages spent on order; later alternatives are admitted together.
const maxOrderedAlternatives = 4

func (m *problem) stages(pod *corev1.Pod, t *template, volumePlaces []Requirements, hint model.Hint) []*stage {
	required := requiredTerms(pod)
	alternatives := crossAlternatives(required, volumePlaces)
	hard := stage{avoids: t.repels, attracts: m.requiredAffinity(pod), spreads: m.spreadRules(pod, required, corev1.DoNotSchedule)}
	wanted := m.wishes(pod, required)

	var stages []*stage
	for more := true; more; more = wanted.giveUpOne() {
		rules := filterRules{
			terms: alternatives, tolerations: pod.Spec.Tolerations, heedSoftTaints: wanted.softTaints,
			ports: t.ports, avoidTypes: hint.AvoidInstanceTypes, avoidNodes: hint.AvoidNodes,
		}
		if len(wanted.nodeTerms) > 0 {
			rules.terms = crossAlternatives(alternatives, wanted.nodeTerms[:1])
		}
		all := stage{
			onExisting: m.filter(rules),
			spreads:    slices.Concat(hard.spreads, wanted.spreads),
			attracts:   slices.Concat(hard.attracts, wanted.attracts),
			avoids:     slices.Concat(hard.avoids, wanted.avoids),
		}
		for n := 1; n < min(len(all.onExisting.terms), maxOrderedAlternatives); n++ {
			some := all
			rules.terms = all.onExisting.terms[:n]
			some.onNew = m.filter(rules)
			stages = append(stages, &some)
		}
		all.onNew = all.onExisting
		stages = append(stages, &all)
	}
	return stages
}

// requiredTerms returns at least one alternative. Terms that no node can match are left out.
func requiredTerms(pod *corev1.Pod) []Requirements {
	selector := labelRequirements(pod.Spec.NodeSelector)
	written := RequiredNodeAffinity(&pod.Spec)
	if len(written) == 0 {
		return []Requirements{selector}
	}
	var terms []Requirements
	for _, term := range written {
		if len(term.MatchExpressions) > 0 && len(term.MatchFields) == 0 {
			terms = append(terms, selector.and(selectorRequirements(term.MatchExpressions)))
		}
	}
	if terms == nil {
		return []Requirements{selector.with(corev1.LabelHostname, oneOf())}
	}
	return terms
}

// RequiredNodeAffinity returns the spec's own terms, of which a node must match one.
func RequiredNodeAffinity(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	affinity := spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

func (m *problem) requiredAffinity(pod *corev1.Pod) []*group {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return nil
	}
	terms := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	queries := make([]podQuery, len(terms))
	for i := range terms {
		queries[i] = affinityQuery(pod, &terms[i])
	}
	groups := make([]*group, len(terms))
	for i := range terms {
		groups[i] = m.topology.group(terms[i].TopologyKey, nil, queries...)
	}
	return groups
}

func (m *problem) spreadRules(pod *corev1.Pod, required []Requirements, action corev1.UnsatisfiableConstraintAction) []spreadRule {
	var rules []spreadRule
	for i := range pod.Spec.TopologySpreadConstraints {
		written := &pod.Spec.TopologySpreadConstraints[i]
		if written.WhenUnsatisfiable != action {
			continue
		}
		scope := filterRules{terms: required, tolerations: tolerateEverything}
		if policy := written.NodeAffinityPolicy; policy != nil && *policy == corev1.NodeInclusionPolicyIgnore {
			scope.terms = []Requirements{{}}
		}
		if policy := written.NodeTaintsPolicy; policy != nil && *policy == corev1.NodeInclusionPolicyHonor {
			scope.tolerations = pod.Spec.Tolerations
		}
		// kube-scheduler counts only on nodes that have the keys of all the pod's rules.
		for _, other := range pod.Spec.TopologySpreadConstraints {
			if other.WhenUnsatisfiable == action && other.TopologyKey != written.TopologyKey && other.TopologyKey != corev1.LabelHostname {
				scope.terms = crossAlternatives(scope.terms, []Requirements{Requirements{}.with(other.TopologyKey, valueSet{open: true})})
			}
		}
		rule := spreadRule{group: m.topology.group(written.TopologyKey, m.filter(scope), spreadQuery(pod, written)), maxSkew: int(written.MaxSkew)}
		if written.MinDomains != nil {
			rule.minDomains = int(*written.MinDomains)
		}
		rules = append(rules, rule)
	}
	return rules
}

// HasPreferences reports whether the pod has any of the rules that a plan keeps for as long as it can.
func HasPreferences(pod *corev1.Pod) bool {
	a := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	return a.NodeAffinity != nil && len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.ScheduleAnyway })
}

func (m *problem) wishes(pod *corev1.Pod, required []Requirements) wishes {
	w := wishes{softTaints: m.softTaints}
	if m.settings.IgnorePreferences {
		return w
	}
	w.spreads = m.spreadRules(pod, required, corev1.ScheduleAnyway)
	affinity := pod.Spec.Affinity
	if affinity == nil {
		return w
	}
	if affinity.PodAffinity != nil {
		w.attracts = m.heaviestFirst(pod, affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if affinity.PodAntiAffinity != nil {
		w.avoids = m.heaviestFirst(pod, affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if affinity.NodeAffinity != nil {
		terms := slices.Clone(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		slices.SortStableFunc(terms, func(a, b corev1.PreferredSchedulingTerm) int { return cmp.Compare(b.Weight, a.Weight) })
		for _, term := range terms {
			w.nodeTerms = append(w.nodeTerms, selectorRequirements(term.Preference.MatchExpressions))
		}
	}
	return w
}

func (m *problem) heaviestFirst(pod *corev1.Pod, terms []corev1.WeightedPodAffinityTerm) []*group {
	terms = slices.Clone(terms)
	slices.SortStableFunc(terms, func(a, b corev1.WeightedPodAffinityTerm) int { return cmp.Compare(b.Weight, a.Weight) })
	groups := make([]*group, len(terms))
	for i := range terms {
		term := &terms[i].PodAffinityTerm
		groups[i] = m.topology.group(term.TopologyKey, nil, affinityQuery(pod, term))
	}
	return groups
}

// refusal says why no node is ever planned for the pod, or returns nil.
func refusal(pod *corev1.Pod, volumes podVolumes) *model.Reason {
	required := requiredTerms(pod)
	optsOut := func(term Requirements) bool {
		set := term.get(v1.LabelNodePool)
		return set.absent && !set.open
	}
	if !slices.ContainsFunc(required, func(term Requirements) bool { return !optsOut(term) }) {
		return &model.Reason{model.ReasonOptedOut, "the pod asks for a node that belongs to no NodePool"}
	}
	if usesDynamicResources(pod) {
		return &model.Reason{model.ReasonUnsupported, "the pod has resourceClaims, and Joiner does not plan for dynamic resource allocation; request the device as an extended resource, or provide nodes from a static pool"}
	}
	if slices.ContainsFunc(RequiredNodeAffinity(&pod.Spec), func(term corev1.NodeSelectorTerm) bool { return len(term.MatchFields) > 0 }) {
		return &model.Reason{model.ReasonUnsupported, "the pod's node affinity uses matchFields, which no new node can satisfy; use matchExpressions"}
	}
	for _, term := range required {
		for _, c := range term.conditions {
			if v1.IsRestrictedLabel(c.key) {
				return &model.Reason{model.ReasonUnsupported, fmt.Sprintf("the pod selects nodes by %s, a label that cannot be chosen at launch; select by a well-known label or one of your own", c.key)}
			}
		}
	}
	if volumes.problem != "" {
		return &model.Reason{model.ReasonVolume, volumes.problem}
	}
	return nil
}

func usesDynamicResources(pod *corev1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 }
