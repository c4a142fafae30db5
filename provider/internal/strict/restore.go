package strict

import (
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/zclconf/go-cty/cty"
)

// absent is a dynamic attribute that is not set.
var absent = cty.NullVal(cty.DynamicPseudoType)

// standsFor reports whether a dynamic value converts to the typed one.
func standsFor(dynamic, typed cty.Value) bool {
	var found faults
	converted := found.conform(dynamic, typed.Type(), tftypes.NewAttributePath())
	return len(found) == 0 && unrefined(converted).RawEquals(typed)
}

// unrefined drops what Terraform knows about unknown values, as the framework does.
func unrefined(value cty.Value) cty.Value {
	plain, _ := cty.Transform(value, func(_ cty.Path, part cty.Value) (cty.Value, error) {
		if !part.IsKnown() {
			return cty.UnknownVal(part.Type()), nil
		}
		return part, nil
	})
	return plain
}

// restore returns the dynamic value for a typed one. Terraform takes a difference of type for a change, and finds
// sensitive and ignored fields by their paths, so whatever has not changed keeps the form that it has in like. The
// rest is as a person would write it: objects and tuples, without the fields that are null.
func restore(typed, like cty.Value) cty.Value {
	of := typed.Type()
	switch {
	case standsFor(like, typed):
		return like
	case typed.IsNull():
		return absent
	case !typed.IsKnown():
		return cty.DynamicVal
	case of.IsPrimitiveType():
		return typed
	case of.IsObjectType() || of.IsMapType():
		return restoreMembers(typed, like)
	}
	var before []cty.Value
	if like.IsKnown() && !like.IsNull() && like.CanIterateElements() {
		before = like.AsValueSlice()
	}
	items := typed.AsValueSlice()
	for i := range items {
		model := absent
		if i < len(before) {
			model = before[i]
		}
		items[i] = restore(items[i], model)
	}
	if like.Type().IsListType() && allOfType(items, like.Type().ElementType()) {
		return cty.ListVal(items)
	}
	return cty.TupleVal(items)
}

func restoreMembers(typed, like cty.Value) cty.Value {
	restored, before := map[string]cty.Value{}, members(like)
	for key, member := range members(typed) {
		if model, ok := before[key]; ok {
			restored[key] = restore(member, model)
		} else if !member.IsNull() || typed.Type().IsMapType() {
			restored[key] = restore(member, absent)
		}
	}
	if like.Type().IsMapType() && allOfType(slices.Collect(maps.Values(restored)), like.Type().ElementType()) {
		return cty.MapVal(restored)
	}
	return cty.ObjectVal(restored)
}

func allOfType(values []cty.Value, of cty.Type) bool {
	return len(values) > 0 && !slices.ContainsFunc(values, func(value cty.Value) bool { return !value.Type().Equals(of) })
}
