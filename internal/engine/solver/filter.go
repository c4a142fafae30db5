package solver

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/engine/model"
)

// filter is the part of a pod's rules that depends on the node alone. Equal filters are one
// object, so each verdict is worked out once.
type filter struct {
	filterRules
	// verdicts caches the answer for each existing node: 0 unknown, 1 yes, -1 no.
	verdicts []int8
	offers   map[*variant]bitset
	variants map[*pool][]*variant
}

type filterRules struct {
	// terms are alternatives. None at all matches no node.
	terms       []Requirements
	tolerations []corev1.Toleration
	// heedSoftTaints treats PreferNoSchedule as a hard rule.
	heedSoftTaints bool
	// ports must not clash with those of the DaemonSets on a new node.
	ports      []hostPort
	avoidTypes []string
	avoidNodes []string
}

var tolerateEverything = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}

func (m *problem) filter(rules filterRules) *filter {
	key := strconv.AppendBool(nil, rules.heedSoftTaints)
	for _, term := range rules.terms {
		key = appendText(key, term.String())
	}
	key = appendTolerations(append(key, '|'), rules.tolerations)
	if len(rules.ports)+len(rules.avoidTypes)+len(rules.avoidNodes) > 0 {
		key = fmt.Append(key, rules.ports, rules.avoidTypes, rules.avoidNodes)
	}
	f := m.filters[string(key)]
	if f == nil {
		f = &filter{filterRules: rules, offers: map[*variant]bitset{}, variants: map[*pool][]*variant{}}
		m.filters[string(key)] = f
	}
	return f
}

// untolerated returns the first taint that keeps the pod away.
func (f *filterRules) untolerated(taints []corev1.Taint) *corev1.Taint {
	for i := range taints {
		taint := &taints[i]
		if taint.Effect == corev1.TaintEffectPreferNoSchedule && (!f.heedSoftTaints || taint.Key == model.RetiringTaintKey) {
			continue
		}
		if !slices.ContainsFunc(f.tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), taint, true) }) {
			return taint
		}
	}
	return nil
}

func (f *filter) matches(n *node) bool {
	if n.offer != nil {
		return f.offersIn(n.variant).has(n.offer.id)
	}
	if int(n.id) >= len(f.verdicts) {
		f.verdicts = append(f.verdicts, make([]int8, int(n.id)+1-len(f.verdicts))...)
	}
	if f.verdicts[n.id] == 0 {
		f.verdicts[n.id] = -1
		if f.matchesExisting(n) {
			f.verdicts[n.id] = 1
		}
	}
	return f.verdicts[n.id] > 0
}

func (f *filter) matchesExisting(n *node) bool {
	if f.untolerated(n.taints) != nil || slices.Contains(f.avoidNodes, n.source.Name) {
		return false
	}
	if n.source.Node == nil && slices.Contains(f.avoidTypes, n.labels[corev1.LabelInstanceTypeStable]) {
		return false
	}
	return slices.ContainsFunc(f.terms, func(term Requirements) bool {
		_, violated := term.Violated(n.labels)
		return !violated
	})
}

// offersIn returns the offers that pass when the pool's free labels take the variant's values.
func (f *filter) offersIn(v *variant) bitset {
	if offers, known := f.offers[v]; known {
		return offers
	}
	offers := newBitset(len(v.pool.listed))
	if f.untolerated(v.pool.taints()) == nil {
		for _, term := range f.terms {
			if v.satisfies(term) {
				offers = offers.or(v.pool.satisfying(term))
			}
		}
	}
	if len(f.ports)+len(f.avoidTypes) > 0 {
		offers = offers.and(v.pool.where(func(o *offer) bool {
			return !portsClash(f.ports, o.crew.ports) && !slices.Contains(f.avoidTypes, o.kind.Name)
		}))
	}
	f.offers[v] = offers
	return offers
}

// termFor returns the first alternative that a planned node satisfies.
func (f *filter) termFor(n *node) Requirements {
	i := slices.IndexFunc(f.terms, func(term Requirements) bool {
		return n.variant.satisfies(term) && n.pool.satisfying(term).has(n.offer.id)
	})
	return f.terms[i]
}
