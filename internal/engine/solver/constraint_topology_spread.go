package solver

import (
	"fmt"
	"math"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A topology spread constraint bounds how far a counter's count in one domain may exceed its least.

func appendSpreadKey(key []byte, pod *corev1.Pod) []byte {
	for i := range pod.Spec.TopologySpreadConstraints {
		rule := &pod.Spec.TopologySpreadConstraints[i]
		key = appendLabels(appendMessage(key, rule), pod.Labels, rule.MatchLabelKeys)
	}
	return key
}

// spreadRule bounds the skew of the pods that a counter selects.
type spreadRule struct {
	counter    *podCounter
	maxSkew    int
	minDomains int
}

func (pr *problem) spreadRules(pod *corev1.Pod, required []Requirements, action corev1.UnsatisfiableConstraintAction) []spreadRule {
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
		rule := spreadRule{counter: pr.topology.counterFor(written.TopologyKey, pr.filter(scope), spreadQuery(pod, written)), maxSkew: int(written.MaxSkew)}
		if written.MinDomains != nil {
			rule.minDomains = int(*written.MinDomains)
		}
		rules = append(rules, rule)
	}
	return rules
}

func spreadQuery(pod *corev1.Pod, rule *corev1.TopologySpreadConstraint) podQuery {
	selector := withLabelKeys(rule.LabelSelector, pod, rule.MatchLabelKeys, metav1.LabelSelectorOpIn)
	if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		selector = nil // For kube-scheduler, a spread rule with an empty selector counts no pod.
	}
	return podQuery{namespaces: []string{pod.Namespace}, selector: selector}
}

// findDomains gives each spread the domains that nodes have or that a usable pool could launch in.
func (pr *problem) findDomains() {
	type scopedKey struct {
		scope *filter
		key   *topologyKey
	}
	found := map[scopedKey][]int32{}
	for _, counter := range pr.topology.counters {
		if counter.scope == nil || counter.key == nil {
			continue
		}
		domains, known := found[scopedKey{counter.scope, counter.key}]
		if !known {
			for _, n := range pr.existing {
				if counter.scope.matches(n) {
					domains = append(domains, counter.domainOf(n))
				}
			}
			for _, p := range pr.usablePools() {
				for _, at := range pr.feasibleIn(p, feasibleKey{filter: counter.scope, exotic: true}).byDomain {
					domains = append(domains, at.domains[counter.key.index])
				}
			}
			slices.Sort(domains)
			domains = slices.DeleteFunc(slices.Compact(domains), func(domain int32) bool { return domain == noDomain })
			found[scopedKey{counter.scope, counter.key}] = domains
		}
		counter.domains = domains
	}
}

func (ps *podSet) spreadRoom(n *node, want int, rules ruleSet) int {
	for _, rule := range ps.spreads {
		if want > 0 && rules.covers(rule.counter) {
			want = rule.room(n, want, ps.countsIn(rule.counter))
		}
	}
	return want
}

// room is told whether the pods count in the rule, or only obey it.
func (r spreadRule) room(n *node, want int, counted bool) int {
	counter := r.counter
	domain := counter.domainOf(n)
	if domain == noDomain {
		return 0
	}
	// The least count elsewhere is zero for hostnames, since one more node can always join.
	least := 0
	balanced := counter.key != nil && len(counter.domains) >= r.minDomains
	if balanced {
		least = math.MaxInt32
		for _, other := range counter.domains {
			if other != domain {
				least = min(least, counter.selected.get(other))
			}
		}
	}
	slack := least + r.maxSkew - counter.selected.get(domain)
	switch {
	case !counted && slack >= 0:
		return want
	case !counted:
		return 0
	case balanced && counter.deferredSkew.active:
		return sort.Search(want, func(pods int) bool { return !r.canEvenOut(domain, pods+1) })
	}
	return max(0, min(want, slack))
}

func (ps *podSet) brokenSpread(n *node) string {
	for _, rule := range ps.spreads {
		if rule.room(n, 1, ps.countsIn(rule.counter)) == 0 {
			return fmt.Sprintf("the pod's spread over %s with maxSkew %d", rule.counter.keyName(), rule.maxSkew)
		}
	}
	return ""
}
