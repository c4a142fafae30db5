package solver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/model"
)

// A pod's nodeSelector and node affinity become terms, each a Requirements, of which a node's labels
// must meet one.

func appendNodeAffinityKey(key []byte, pod *corev1.Pod) []byte {
	if selector := pod.Spec.NodeSelector; len(selector) > 0 {
		for _, name := range slices.Sorted(maps.Keys(selector)) {
			key = appendText(appendText(key, name), selector[name])
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		key = appendMessage(append(key, '|'), affinity.NodeAffinity)
	}
	return key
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

// preferredTerms returns the preferred node affinity, heaviest first.
func preferredTerms(pod *corev1.Pod) []Requirements {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return nil
	}
	written := slices.Clone(pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	slices.SortStableFunc(written, func(a, b corev1.PreferredSchedulingTerm) int { return cmp.Compare(b.Weight, a.Weight) })
	var terms []Requirements
	for _, term := range written {
		terms = append(terms, selectorRequirements(term.Preference.MatchExpressions))
	}
	return terms
}

func (f *filter) matchesLabels(labels map[string]string) bool {
	return slices.ContainsFunc(f.terms, func(term Requirements) bool {
		_, violated := term.Violated(labels)
		return !violated
	})
}

// offersWithLabels returns a new set of the offers that meet some term under the variant.
func (f *filter) offersWithLabels(v *variant) bitset {
	offers := newBitset(len(v.pool.listed))
	for _, term := range f.terms {
		if v.satisfies(term) {
			offers = offers.or(v.pool.satisfying(term))
		}
	}
	return offers
}

// termFor returns the first alternative that a planned node satisfies.
func (f *filter) termFor(n *node) Requirements {
	i := slices.IndexFunc(f.terms, func(term Requirements) bool {
		return n.variant.satisfies(term) && n.pool.satisfying(term).has(n.offer.id)
	})
	return f.terms[i]
}

func optOutBlocker(required []Requirements) *model.Reason {
	for _, term := range required {
		if pools := term.get(v1.LabelNodePool); !pools.absent || pools.open {
			return nil
		}
	}
	return &model.Reason{Code: model.ReasonOptedOut, Message: "the pod asks for a node that belongs to no NodePool"}
}

func nodeAffinityBlocker(pod *corev1.Pod, required []Requirements) *model.Reason {
	if slices.ContainsFunc(RequiredNodeAffinity(&pod.Spec), func(term corev1.NodeSelectorTerm) bool { return len(term.MatchFields) > 0 }) {
		return &model.Reason{Code: model.ReasonUnsupported, Message: "the pod's node affinity uses matchFields, which no new node can satisfy; use matchExpressions"}
	}
	for _, term := range required {
		for _, c := range term.conditions {
			if v1.IsRestrictedLabel(c.key) {
				return &model.Reason{Code: model.ReasonUnsupported, Message: fmt.Sprintf("the pod selects nodes by %s, a label that cannot be chosen at launch; select by a well-known label or one of your own", c.key)}
			}
		}
	}
	return nil
}

// nodeAffinityReason also reports a pool that cannot launch, unless the pod could not use it anyway.
func (d *diagnosis) nodeAffinityReason() *model.Reason {
	f, p := d.podSet.onNew, d.pool
	d.offers = newBitset(len(p.offers))
	for _, v := range f.variantsIn(p) {
		d.offers = d.offers.or(f.offersWithLabels(v))
	}
	switch {
	case p.unusable != "" && (d.offers.count() > 0 || len(p.offers) == 0):
		return d.because(model.ReasonNoPool, "cannot launch nodes: %s", p.unusable)
	case len(p.offers) == 0:
		return d.because(model.ReasonRequirements, "matches no instance type%s", p.unmetRequirement())
	case d.offers.count() == 0:
		return d.because(model.ReasonRequirements, "%s", p.conflict(f.terms[0]))
	}
	return nil
}

// conflict explains a term that no offer satisfies, by the one label at fault where there is one.
func (p *pool) conflict(term Requirements) string {
	for _, c := range term.conditions {
		var offered []string
		if i := p.launchLabelIndex(c.key); i >= 0 {
			if len(p.launchLabels[i].valuesFor(c.set)) > 0 {
				continue
			}
			return fmt.Sprintf("allows only %s, but the pod needs %s; change one of the two", condition{c.key, p.launchLabels[i].allowed}, c)
		}
		if p.satisfying(Requirements{[]condition{c}}).count() > 0 {
			continue
		}
		if c.set.impossible() {
			return fmt.Sprintf("cannot help: the pod's selectors, affinity and volumes contradict each other on %s", c.key)
		}
		for _, o := range p.offers {
			if value, present := o.label(c.key); present && !slices.Contains(offered, value) {
				offered = append(offered, value)
			}
		}
		slices.Sort(offered)
		if len(offered) == 0 {
			return fmt.Sprintf("gives no node the label %s, but the pod needs %s; add it to the pool's labels or requirements", c.key, c)
		}
		return fmt.Sprintf("offers only %s [%s], but the pod needs %s; change one of the two", c.key, abridge(offered), c)
	}
	return fmt.Sprintf("has no instance type with all of %s; loosen the pod's selectors or widen the pool", term)
}
