package solver

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// Requirements is a conjunction of conditions on a node's labels. The zero value allows everything.
type Requirements struct {
	// conditions are sorted by key, one for each key.
	conditions []condition
}

type condition struct {
	key string
	set valueSet
}

// NewRequirements intersects the entries. Deprecated label names count as their stable forms.
func NewRequirements(entries ...v1.Requirement) Requirements {
	var r Requirements
	for _, entry := range entries {
		r = r.with(entry.Key, newValueSet(entry.Operator, entry.Values))
	}
	return r
}

// Allows reports whether a node may carry the label.
func (r Requirements) Allows(key, value string) bool {
	return r.get(v1.NormalizeLabel(key)).has(value)
}

// Violated returns the first key whose condition the labels break.
func (r Requirements) Violated(labels map[string]string) (key string, violated bool) {
	for _, c := range r.conditions {
		if value, present := labels[c.key]; !c.set.admits(value, present) {
			return c.key, true
		}
	}
	return "", false
}

func selectorRequirements(expressions []corev1.NodeSelectorRequirement) Requirements {
	var r Requirements
	for _, expression := range expressions {
		r = r.with(expression.Key, newValueSet(expression.Operator, expression.Values))
	}
	return r
}

func labelRequirements(labels map[string]string) Requirements {
	var r Requirements
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		r = r.with(key, oneOf(labels[key]))
	}
	return r
}

func (r Requirements) find(key string) (int, bool) {
	return slices.BinarySearchFunc(r.conditions, key, func(c condition, key string) int { return strings.Compare(c.key, key) })
}

func (r Requirements) get(key string) valueSet {
	if i, found := r.find(key); found {
		return r.conditions[i].set
	}
	return anyValue
}

func (r Requirements) with(key string, set valueSet) Requirements {
	key = v1.NormalizeLabel(key)
	conditions := slices.Clone(r.conditions)
	if i, found := r.find(key); found {
		conditions[i].set = conditions[i].set.intersect(set)
	} else {
		conditions = slices.Insert(conditions, i, condition{key, set})
	}
	return Requirements{conditions}
}

func (r Requirements) without(key string) Requirements {
	return Requirements{slices.DeleteFunc(slices.Clone(r.conditions), func(c condition) bool { return c.key == key })}
}

func (r Requirements) and(other Requirements) Requirements {
	for _, c := range other.conditions {
		r = r.with(c.key, c.set)
	}
	return r
}

func (r Requirements) entries() []v1.Requirement {
	var entries []v1.Requirement
	for _, c := range r.conditions {
		entries = append(entries, c.set.entries(c.key)...)
	}
	return entries
}

// String is the same for equal requirements, so it also serves as a map key.
func (r Requirements) String() string {
	parts := make([]string, len(r.conditions))
	for i, c := range r.conditions {
		parts[i] = c.String()
	}
	return strings.Join(parts, ", ")
}

func (c condition) String() string {
	var parts []string
	for _, entry := range c.set.entries(c.key) {
		part := entry.Key + " " + string(entry.Operator)
		if len(entry.Values) > 0 || entry.Operator == corev1.NodeSelectorOpIn {
			part += " [" + strings.Join(entry.Values, ", ") + "]"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

// crossAlternatives is the conjunction of two disjunctions, either of which is nil for "anywhere".
// Contradictions are dropped, unless nothing else is left to give as the reason.
func crossAlternatives(a, b []Requirements) []Requirements {
	if len(a) == 0 {
		return b
	}
	if len(b) == 0 {
		return a
	}
	var both []Requirements
	seen := map[string]bool{}
	for _, x := range a {
		for _, y := range b {
			joint := x.and(y)
			contradictory := slices.ContainsFunc(joint.conditions, func(c condition) bool { return c.set.impossible() })
			if key := joint.String(); !contradictory && !seen[key] {
				seen[key] = true
				both = append(both, joint)
			}
		}
	}
	if both == nil {
		return []Requirements{a[0].and(b[0])}
	}
	return both
}
