package shape

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"k8s.io/apimachinery/pkg/runtime"
)

// Encode returns the metadata and spec that a resource's attributes stand for. Unknown values get stand-ins, so that
// the rest can be validated; Locate tells which faults they caused.
func (s *Shape) Encode(resource tftypes.Value) map[string]any {
	object := s.root.encode(resource).(map[string]any)
	if object["spec"] == nil {
		object["spec"] = map[string]any{}
	}
	return object
}

func (f *field) encode(value tftypes.Value) any {
	switch {
	case value.IsNull():
		return runtime.DeepCopyJSONValue(f.fallback)
	case f.kind == kindString && !value.IsKnown():
		if len(f.choices) > 0 {
			return f.choices[0]
		}
		return "unknown"
	case f.kind == kindObject:
		return f.encodeFields(value)
	case f.kind == kindObjects:
		items := []any{}
		for _, element := range elements(value) {
			items = append(items, f.encodeFields(element))
		}
		return items
	}
	return Plain(value)
}

func (f *field) encodeFields(value tftypes.Value) map[string]any {
	fields, attributes := map[string]any{}, members(value)
	for _, child := range f.fields {
		if encoded := child.encode(attributes[child.name]); encoded != nil {
			put(fields, child.path, encoded)
		}
	}
	return fields
}

// Location is an attribute within a resource.
type Location struct {
	Path path.Path
	// Known means that no part of its value is unknown.
	Known   bool
	Meaning Meaning
}

// Locate finds the attribute for a JSON path such as "spec.template.spec.taints[0].key", or else the closest one that
// holds it.
func (s *Shape) Locate(resource tftypes.Value, jsonPath string) Location {
	at, parent, value := path.Empty(), s.root, resource
	for rest := "." + jsonPath; ; {
		var child *field
		for _, candidate := range parent.fields {
			after, ok := strings.CutPrefix(rest, "."+strings.Join(candidate.path, "."))
			if ok && (after == "" || after[0] == '.' || after[0] == '[') {
				child, rest = candidate, after
				break
			}
		}
		if child == nil || !value.IsKnown() {
			attributes := members(value)
			pending := slices.ContainsFunc(parent.fields, func(f *field) bool { return !attributes[f.name].IsFullyKnown() })
			return Location{Path: at, Known: value.IsKnown() && !pending}
		}
		at, parent, value = at.AtName(child.name), child, members(value)[child.name]
		if child.kind == kindObject {
			continue
		}
		index, after, _ := strings.Cut(strings.TrimPrefix(rest, "["), "]")
		i, err := strconv.Atoi(index)
		if child.kind != kindObjects || err != nil || i < 0 || i >= len(elements(value)) {
			return Location{at, value.IsFullyKnown(), child.meaning}
		}
		at, value, rest = at.AtListIndex(i), elements(value)[i], after
	}
}

// Settle returns a plan in which every attribute that was only respelt keeps its prior spelling, and so shows no change.
func (s *Shape) Settle(planned, prior tftypes.Value) tftypes.Value {
	return s.root.settle(planned, prior)
}

func (f *field) settle(planned, prior tftypes.Value) tftypes.Value {
	if !present(planned) || !present(prior) {
		return planned
	}
	sameText := func(a, b tftypes.Value) bool {
		x, okX := Plain(a).(string)
		y, okY := Plain(b).(string)
		return okX && okY && f.meaning.same(x, y)
	}
	switch _, isObject := planned.Type().(tftypes.Object); {
	case isObject:
		attributes, before := members(planned), members(prior)
		for _, child := range f.fields {
			attributes[child.name] = child.settle(attributes[child.name], before[child.name])
		}
		return tftypes.NewValue(planned.Type(), attributes)
	case f.kind == kindObjects:
		items := []tftypes.Value{}
		for i, element := range elements(planned) {
			items = append(items, f.settle(element, elementOr(prior, i)))
		}
		return tftypes.NewValue(planned.Type(), items)
	case f.kind == kindString && sameText(planned, prior), f.kind == kindMap && maps.EqualFunc(members(planned), members(prior), sameText):
		return prior
	}
	return planned
}
